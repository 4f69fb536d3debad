"""A task whose samples each go wrong in the way that their id names."""

import asyncio
import json
import os
import signal
import subprocess
import time
from pathlib import Path

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessageUser, ContentImage, ContentText
from inspect_ai.scorer import Score, accuracy, scorer
from inspect_ai.solver import solver

BROKEN = Path.home() / "broken"
if BROKEN.exists():
    os._exit(4)

answered, scored = set(), set()


async def until(condition):
    while not condition():
        await asyncio.sleep(0.1)


@solver
def misbehave():
    async def solve(state, generate):
        case = state.sample_id
        if case == "fails_at_once":
            raise KeyError("no such template")
        await generate(state)
        answered.add(case)
        if case == "blocks":
            await until(lambda: len(answered) == 4)
            time.sleep(12)
            answered.add("after the block")
        if case == "bystander":
            await until(lambda: "after the block" in answered)
        if case == "dies_solving":
            os.kill(os.getpid(), signal.SIGKILL)
        if case == "dies_for_good":
            BROKEN.touch()
            os._exit(3)
        if case == "never_ends":
            await asyncio.Event().wait()
        while case == "talks_on":
            state.messages.append(ChatMessageUser(content="Go on."))
            await generate(state)
        return state

    return solve


@scorer(metrics=[accuracy()])
def looks_around():
    async def score(state, target):
        if state.sample_id == "dies_scoring":
            os._exit(0)
        if state.sample_id == "scorer_raises":
            raise ZeroDivisionError("nothing to divide by")
        if state.sample_id == "stuck":
            await until(lambda: len(scored) == 3)
            await asyncio.sleep(2)
            time.sleep(600)
        scored.add(state.sample_id)
        subprocess.Popen(["sleep", "600"], start_new_session=True)
        seen = {"env": dict(os.environ), "files": sorted(path.name for path in Path().iterdir())}
        return Score(value="C", explanation=json.dumps(seen))

    return score


@task
def awkward(cases, seconds=None):
    def input_of(case):
        picture = [ContentText(text=case), ContentImage(image=str(Path("dot.png").absolute()))]
        return [ChatMessageUser(content=picture)] if case == "picture" else case

    samples = [Sample(id=case, input=input_of(case)) for case in cases]
    return Task(dataset=samples, solver=misbehave(), scorer=looks_around(), time_limit=seconds)
