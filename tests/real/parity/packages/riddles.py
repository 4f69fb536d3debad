"""One agent sets a sum, several solve it at once, and `finalize` scores the setter by them."""

import asyncio

import verifiers.v1 as vf


class SetTask(vf.Task[vf.TaskData]):
    @vf.reward
    async def well_formed(self, trace: vf.Trace) -> float:
        return "=" in trace.last_reply


class Sum(vf.TaskData):
    answer: str


class SolveTask(vf.Task[Sum]):
    @vf.reward(weight=3)
    async def right(self, task: Sum, trace: vf.Trace) -> float:
        return trace.last_reply == task.answer


class RiddleEnvConfig(vf.EnvConfig):
    setter: vf.AgentConfig = vf.AgentConfig()
    solver: vf.AgentConfig = vf.AgentConfig()
    solvers: int = 2


class RiddleEnv(vf.Env[RiddleEnvConfig]):
    async def start(self):
        self.lead = "Work out"

    async def run(self, task, agents):
        question, _, answer = (await agents.setter.run(task)).last_reply.partition("=")
        made = SolveTask(Sum(prompt=f"{self.lead} {question}", answer=answer))
        await asyncio.gather(*(agents.solver.run(made) for _ in range(self.config.solvers)))

    async def finalize(self, task, episode):
        (setter,), solvers = episode.by_agent["setter"], episode.by_agent["solver"]
        rate = sum(trace.rewards["right"].score for trace in solvers) / len(solvers)
        setter.rewards["well_formed"].weight = 0.5
        setter.record_reward("hard", 1 - rate, weight=2)
        setter.record_metrics({"solved": rate, "total": setter.reward, "all_ok": all(t.ok for t in solvers)})


class RiddleTaskset(vf.Taskset[SetTask]):
    def load(self):
        return [SetTask(vf.TaskData(prompt=f"Set a sum with {n}."), self.config.task) for n in (2, 7)]


__all__ = ["RiddleEnv", "RiddleTaskset"]
