"""Variables from `runtime_env`, a judge whose prompt is a file, and rewards that the config plugs in."""

import verifiers.v1 as vf


class Warmth(vf.Judge[bool]):
    prompt = "This text is replaced by the config's file: {reply}"

    def parse(self, response: vf.JudgeResponse[bool]) -> bool:
        return response.text == "warm"


class Place(vf.TaskData):
    town: str


class CardTaskConfig(vf.TaskConfig):
    judge: vf.JudgeConfig = vf.JudgeConfig()


class CardConfig(vf.TasksetConfig):
    task: CardTaskConfig = CardTaskConfig()


class CardTask(vf.Task[Place, vf.State, CardTaskConfig]):
    @property
    def key(self) -> str:
        return self.data.town

    def runtime_env(self) -> dict[str, str]:
        return {"TOWN": self.data.town}

    async def setup(self, trace: vf.Trace, runtime: vf.Runtime) -> None:
        await runtime.run(["sh", "-c", 'printf %s "$TOWN" > town.txt'], {})

    @vf.reward
    async def names_the_town(self, trace: vf.Trace, runtime: vf.Runtime) -> float:
        now = await runtime.run(["sh", "-c", 'printf %s "$TOWN"'], {})
        before = (await runtime.read("town.txt", max_bytes=100)).decode()
        return bool(before) and before == now.stdout == trace.task.key and before in trace.last_reply

    @vf.reward
    async def warm(self, trace: vf.Trace) -> float:
        verdict = await Warmth(self.config.judge).evaluate(trace=trace, reply=trace.last_reply)
        return verdict.parsed

    async def finalize(self, trace: vf.Trace, runtime: vf.Runtime) -> None:
        trace.metrics["stamps"] = 2 if self.data.town == "Bergen" else None


async def length(trace: vf.Trace) -> float:
    return len(trace.last_reply)


class CardTaskset(vf.Taskset[CardTask, CardConfig]):
    def load(self):
        for town in ("Bergen", "Cork", "Delft", "Essen"):
            data = Place(id=town.lower(), prompt=f"Write from {town}", town=town, timeout={"agent": 600})
            yield CardTask(data, self.config.task)


__all__ = ["CardTaskset"]
