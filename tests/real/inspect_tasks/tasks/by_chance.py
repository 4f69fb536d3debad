"""A task of two turns that shuffles its rows, its choices and its hints, all without a seed."""

import random
from pathlib import Path

from inspect_ai import Task, task
from inspect_ai.dataset import MemoryDataset, Sample
from inspect_ai.model import ChatMessageUser
from inspect_ai.scorer import includes
from inspect_ai.solver import solver


@solver
def ask_twice():
    async def solve(state, generate):
        state.user_prompt.text += f" Epoch {state.epoch}. {[choice.value for choice in state.choices]}"
        await generate(state)
        hint = f"{random.randrange(10**9)} {random.Random().choice('abcdefghijklmnopqrstuvwxyz')}"
        state.messages.append(ChatMessageUser(content=f"Are you sure? Hint: {hint}"))
        return await generate(state)

    return solve


@task
def by_chance():
    words = Path("words.txt").read_text().split()
    rows = MemoryDataset(
        [Sample(input=f"Say {word}.", choices=list("pqrstuvw"), target="A") for word in words]
    )
    rows.shuffle()
    rows.shuffle_choices()
    return Task(dataset=rows, solver=ask_twice(), scorer=includes(), epochs=2)
