import gc
import weakref

import vftui as vf
from tests.in_process import run_in_process


class Ballast:
    """Stands for whatever a finished rollout keeps in a cycle."""


async def test_large_rollouts_in_cycles_are_freed_by_their_size(tmp_path, endpoint):
    alive, counts = weakref.WeakSet(), []

    class Cyclic(vf.Task):
        @vf.reward
        async def knot(self, trace):
            ballast = Ballast()
            ballast.cycle = ballast, trace
            alive.add(ballast)
            counts.append(len(alive))
            return 1

    endpoint.script, prompts = "Yes.", [f"{number}{'.' * 500_000}" for number in range(16)]
    gc.disable()
    try:
        run = await run_in_process(tmp_path, endpoint, task=Cyclic, prompts=prompts, max_concurrent=1)
    finally:
        gc.enable()
    assert run.json["rollouts"]["scored"] == 16
    assert max(counts) <= 5


async def test_a_finished_rollout_is_freed_with_no_collection(tmp_path, endpoint):
    alive, counts = weakref.WeakSet(), []

    class Plain(vf.Task):
        @vf.reward
        async def ballast(self, trace):
            trace.info["ballast"] = ballast = Ballast()
            alive.add(ballast)
            counts.append(len(alive))
            return 1

    endpoint.script, prompts = "Yes.", [f"Question {number}" for number in range(12)]
    gc.disable()
    try:
        await run_in_process(tmp_path, endpoint, task=Plain, prompts=prompts, max_concurrent=1)
    finally:
        gc.enable()
    assert len(counts) == 12 and max(counts) <= 3
