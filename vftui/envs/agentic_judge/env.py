"""`agentic-judge` and `shared-agentic-judge`: a solver works, and a judge with a shell grades what it left."""

from typing import Any, ClassVar

from vftui.core.errors import InputError
from vftui.core.traces.episode import Episode
from vftui.core.traces.trace import Trace
from vftui.envs.agentic_judge.config import AgenticJudgeEnvConfig
from vftui.envs.agentic_judge.task import JudgeTask
from vftui.envs.agentic_judge.verdict import grades_of
from vftui.envs.agents import Agents
from vftui.envs.base import Env
from vftui.envs.isolated_verifier import in_isolation
from vftui.plugins import registry
from vftui.runtimes.artifacts.transfer import check_artifacts
from vftui.tasks.judges.rubric import Verdicts, weighted_mean
from vftui.tasks.task import AnyTask, trace_task


class AgenticJudgeEnv(Env[AgenticJudgeEnvConfig]):
    """What the two share: the judge's verdict becomes the solver's reward `judge`."""

    SHARES_RUNTIME: ClassVar[bool] = False

    def __init__(self, config: AgenticJudgeEnvConfig) -> None:
        super().__init__(config)
        self._criteria = config.task.criteria()
        if harness := config.judge.harness:
            cls = registry.resolve(registry.HARNESS, harness.id)
            if cls.IN_PROCESS and not cls.EXECUTES_CODE:
                raise InputError(
                    f"the judge must run commands, which harness '{harness.name}' cannot. Set env.judge.harness.id "
                    'to "bash" or an outside agent. A judge that only reads goes in taskset.task.judges.'
                )
        if self.SHARES_RUNTIME and config.judge.runtime != config.solver.runtime:
            raise InputError("this judge works in the solver's runtime. Remove env.judge.runtime.")

    def task_for(self, role: str, task: AnyTask) -> AnyTask:
        return (
            self._judges_task(task, Trace(task=trace_task(task))) if role == "judge" else in_isolation(task)
        )

    async def setup(self, agents: Agents) -> None:
        agents.judge.trainable = False

    async def finalize(self, task: AnyTask, episode: Episode[Any, Any]) -> None:
        traces, score = episode.by_agent, self.config.score
        if "judge" not in traces or not traces["judge"][-1].ok:
            return
        solution, verdicts = traces["solver"][-1], traces["judge"][-1].info.get("verdict")
        grades = grades_of(Verdicts.model_validate(verdicts), self._criteria)
        solution.record_metrics({f"judge/{each.name}": grades[each.name] for each in self._criteria})
        for name, (own, weight) in solution.scores().items():
            solution.record_reward(name, own, weight * score.task_weight)
        solution.record_reward("judge", weighted_mean(self._criteria, grades), score.judge_weight)

    def _judges_task(self, task: AnyTask, solution: Trace[Any, Any]) -> JudgeTask:
        return JudgeTask.from_trace(solution, self.config.task, self.SHARES_RUNTIME, task)


class IsolatedAgenticJudgeEnv(AgenticJudgeEnv):
    """The judge gets a fresh runtime, with the solver's artifacts."""

    RUN_ON_THE_TASK = ("solver", "judge")

    def check(self, task: AnyTask) -> None:
        check_artifacts(task.data)

    async def run(self, task: AnyTask, agents: Agents) -> None:
        solution = await agents.solver.run(in_isolation(task), collect_artifacts=True)
        if solution.ok:
            await agents.judge.run(self._judges_task(task, solution))


class SharedAgenticJudgeEnv(AgenticJudgeEnv):
    """The judge works in the solver's own runtime, where its servers still run."""

    RUN_ON_THE_TASK = ("solver", "judge")
    SHARES_RUNTIME = True

    async def run(self, task: AnyTask, agents: Agents) -> None:
        async with agents.solver.provision(in_isolation(task)) as runtime:
            solution = await agents.solver.run(task, runtime=runtime)
            if solution.ok:
                await agents.judge.run(self._judges_task(task, solution), runtime=runtime)
