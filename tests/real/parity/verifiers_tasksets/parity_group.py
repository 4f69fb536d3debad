"""A task's rollouts scored against each other."""

import verifiers.v1 as vf


class BriefTask(vf.Task):
    @vf.metric
    async def length(self, trace: vf.Trace) -> float:
        return len(trace.last_reply)

    @vf.reward
    async def answered(self, trace: vf.Trace) -> float:
        return float(trace.has_response)

    @vf.group_reward(weight=0.5)
    async def briefest(self, task: vf.TaskData, traces: list[vf.Trace]) -> list[float]:
        least = min(trace.metrics["length"] for trace in traces)
        return [task.idx + trace.reward * least / trace.metrics["length"] for trace in traces]


class BriefTaskset(vf.Taskset[BriefTask]):
    def load(self) -> list[BriefTask]:
        return [BriefTask(vf.TaskData(idx=idx, prompt=f"Be brief {idx}.")) for idx in range(2)]


__all__ = ["BriefTaskset"]
