"""The benchmark's tasks, for verifiers. vftui runs this same file."""

import itertools

import verifiers.v1 as vf


class SumData(vf.TaskData):
    answer: str


class SumTask(vf.Task[SumData]):
    @vf.reward
    async def correct(self, task, trace):
        return float(trace.last_reply == task.answer)


class Sums(vf.Taskset[SumTask]):
    INFINITE = True

    def load(self):
        for number in itertools.count():
            yield SumTask(
                SumData(idx=number, prompt=f"What is {number} + 7?", answer=str(number + 7)), self.config.task
            )


__all__ = ["Sums"]
