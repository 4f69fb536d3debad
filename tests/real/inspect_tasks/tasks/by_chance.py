"""A task of two turns that shuffles its rows, its choices and its hints, all without a seed.

It also writes beside its code as it loads, and its samples hold ids that are made up at each load.
"""

import random
import uuid
from pathlib import Path

from inspect_ai import Task, task
from inspect_ai.dataset import MemoryDataset, Sample
from inspect_ai.model import ChatMessageUser
from inspect_ai.scorer import includes
from inspect_ai.solver import prompt_template, solver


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
    Path("data/generated.txt").write_text("new")
    words = Path("data/words.csv").read_text().split()
    rows = MemoryDataset(
        [Sample(input=f"Say {word}.", choices=list("pqrstuvw"), target="A") for word in words]
    )
    for row in rows:
        row.metadata = {"uuid": str(uuid.uuid4()), "message": ChatMessageUser(content="Hello.")}
    rows[0].files = {"notes": "data/notes"}
    rows.shuffle()
    rows.shuffle_choices()
    return Task(dataset=rows, solver=[prompt_template("prompt.md"), ask_twice()], scorer=includes(), epochs=2)
