"""A judge of the taskset's own, both plugged in and called from a reward, beside the built-in ones."""

import verifiers.v1 as vf
from verifiers.v1.judge import judge_question, judge_verdict


class ToneJudge(vf.Judge[float]):
    prompt = "TONE of {response!r} to {question!r}?"

    def parse(self, response: vf.JudgeResponse[float]) -> float:
        return float(judge_verdict(response.text, ("warm", "cold")) == "warm")

    async def score(self, task: vf.TaskData, trace: vf.Trace) -> float:
        question = judge_question(task, "")
        return (await self.evaluate(trace=trace, question=question, response=trace.last_reply)).parsed


class CityData(vf.TaskData):
    answer: str


class CityTaskConfig(vf.TaskConfig):
    tone: vf.JudgeConfig = vf.JudgeConfig()


class CityConfig(vf.TasksetConfig):
    task: CityTaskConfig = CityTaskConfig()


class CityTask(vf.Task[CityData, vf.State, CityTaskConfig]):
    @vf.reward(weight=0.25)
    async def called(self, task: CityData, trace: vf.Trace) -> float:
        score = await ToneJudge(self.config.tone).score(task, trace)
        trace.record_metric("judge_calls", len(trace.extra_usage))
        return score


class CityTaskset(vf.Taskset[CityTask, CityConfig]):
    def load(self) -> list[CityTask]:
        rows = enumerate([("France", "Paris"), ("Peru", "Lima")])
        return [
            CityTask(CityData(idx=idx, prompt=f"Capital of {land}?", answer=city), self.config.task)
            for idx, (land, city) in rows
        ]


__all__ = ["CityTaskset", "ToneJudge"]
