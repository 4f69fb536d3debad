"""Rewards the right capital, and gives a bonus to the briefest right reply of each group."""

import vftui as vf

CAPITALS = {"France": "Paris", "Japan": "Tokyo", "Kenya": "Nairobi"}


class CapitalData(vf.TaskData):
    answer: str


class CapitalTask(vf.Task[CapitalData]):
    async def validate(self) -> bool:
        return self.data.answer not in self.data.prompt_text

    @vf.reward
    async def correct(self, task: CapitalData, trace: vf.Trace) -> float:
        return float(task.answer in trace.last_reply)

    @vf.group_reward(weight=0.5)
    async def briefest(self, traces: list[vf.Trace]) -> list[float]:
        lengths = [len(trace.last_reply) if trace.rewards["correct"] else None for trace in traces]
        shortest = min(filter(None, lengths), default=-1)
        return [float(length == shortest) for length in lengths]


class BrevityTaskset(vf.Taskset[CapitalTask]):
    def load(self) -> list[CapitalTask]:
        return [
            CapitalTask(
                CapitalData(idx=idx, prompt=f"What is the capital of {country}?", answer=city),
                self.config.task,
            )
            for idx, (country, city) in enumerate(CAPITALS.items())
        ]
