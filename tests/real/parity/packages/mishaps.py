"""Tasks that each end in another way. A task's prompt says how."""

import asyncio

import verifiers.v1 as vf

ENDS = ("right", "wrong", "refused", "bad setup", "bad reward", "slow reward")


class Mishap(vf.Task):
    async def setup(self, trace: vf.Trace, runtime: vf.Runtime) -> None:
        if self.data.prompt == "bad setup":
            raise ValueError("no room")

    @vf.reward
    async def right(self, trace: vf.Trace) -> float:
        if self.data.prompt == "bad reward":
            raise ValueError("no scale")
        if self.data.prompt == "slow reward":
            await asyncio.Event().wait()
        return self.data.prompt == "right"


class Mishaps(vf.Taskset[Mishap]):
    def load(self):
        for end in ENDS:
            timeout = {"scoring": 0.1} if end == "slow reward" else {}
            yield Mishap(vf.TaskData(prompt=end, timeout=timeout), self.config.task)


__all__ = ["Mishaps"]
