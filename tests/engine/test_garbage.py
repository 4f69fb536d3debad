import gc
import weakref

import vftui as vf
from tests.in_process import run_in_process


class Ballast:
    """Stands for whatever a finished rollout keeps."""


async def most_alive(tmp_path, endpoint, prompts, in_a_cycle):
    """How many rollouts were ever in memory at once, with Python's own collector off."""
    alive, counts = weakref.WeakSet(), []

    class Weighted(vf.Task):
        @vf.reward
        async def weigh(self, trace):
            ballast = Ballast()
            if in_a_cycle:
                ballast.cycle = ballast, trace
            else:
                trace.info["ballast"] = ballast
            alive.add(ballast)
            counts.append(len(alive))
            return 1

    endpoint.script = "Yes."
    gc.disable()
    try:
        run = await run_in_process(tmp_path, endpoint, task=Weighted, prompts=prompts, max_concurrent=1)
    finally:
        gc.enable()
    assert run.json["rollouts"]["scored"] == len(counts) == len(prompts)
    return max(counts)


async def test_large_rollouts_in_cycles_are_freed_by_their_size(tmp_path, endpoint):
    prompts = [f"{number}{'.' * 500_000}" for number in range(16)]
    assert await most_alive(tmp_path, endpoint, prompts, in_a_cycle=True) <= 5


async def test_a_finished_rollout_is_freed_with_no_collection(tmp_path, endpoint):
    prompts = [f"Question {number}" for number in range(12)]
    assert await most_alive(tmp_path, endpoint, prompts, in_a_cycle=False) <= 3
