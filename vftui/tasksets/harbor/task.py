"""Sets up, steps through and grades a Harbor task."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from pathlib import Path

from vftui.core.errors import InputError, TaskError
from vftui.core.trace import Trace, TraceTask
from vftui.runtimes.base import Runtime
from vftui.runtimes.placement import RuntimeNeeds
from vftui.tasks.decorators import inject, reward
from vftui.tasks.task import Step, Task
from vftui.tasksets.harbor.containers import Shell, agent_needs, expand_env, prepare_container
from vftui.tasksets.harbor.data import HarborData
from vftui.tasksets.harbor.files import check_links
from vftui.tasksets.harbor.folder import Stage, TaskFolder, refusal
from vftui.tasksets.harbor.grading import Scores, combined, falls_short, grade

_EXTRAS = "the verifier's other keys"
_FORGET_TESTS = "rm -rf /tests /logs/verifier && mkdir -m 777 /logs/verifier"


class HarborTask(Task[HarborData]):
    """A task in Harbor's folder format, rewarded by its own verifier."""

    NEEDS_CONTAINER = True

    def runtime_needs(self) -> RuntimeNeeds:
        task, options = self._folder(), self.data.options
        if reason := refusal(task, options):
            raise TaskError(f"task {self.data.name} is refused: {reason}")
        # What would fail only at grading must fail now, before the agent is paid for.
        for stage in task.stages:
            expand_env(self.data.verifier_env | stage.verifier_env, options.allow_env)
            if stage.verifier_container:
                expand_env(stage.verifier_container.settings.env, options.allow_env)
            for folder in (*stage.tests, stage.folder / "workdir"):
                try:
                    check_links(task.path, folder)
                except InputError as error:
                    raise TaskError(str(error)) from None
        return agent_needs(task, self.data)

    async def setup(self, trace: Trace[HarborData], runtime: Runtime) -> None:
        task = self._folder()
        shell, first = Shell(runtime, task.path, self.data.options), task.stages[0]
        trace.info["harbor"] = {"origin": self.data.origin, "graded": {}}
        await prepare_container(shell, task.container, first.agent_user)
        await shell.wait_until_healthy(task.container.settings.healthcheck, None)
        await _begin(shell, first)

    async def iter_steps(self, trace: Trace[HarborData], runtime: Runtime) -> AsyncGenerator[Step, None]:
        """Yield each step, and grade it before the next. The last step is left for `solved` to grade."""
        if "harbor" not in trace.info:  # A subclass written for verifiers has no `setup` to call.
            await HarborTask.setup(self, trace, runtime)
        task, options = self._folder(), self.data.options
        shell = Shell(runtime, task.path, options)
        yield Step(self.data.prompt, self.data.timeout.harness)
        for done, stage in zip(task.stages, task.stages[1:], strict=False):
            scores = _graded(trace)[done.name or ""] = await grade(shell, task, done, self.data)
            if falls_short(scores, done.min_reward, options.reward_key):
                trace.info["harbor"]["below_min_reward"] = done.name
                return
            if not done.verifier_container:
                await shell.run_script("remove the last step's tests", _FORGET_TESTS)
            await _begin(shell, stage)
            yield Step(
                task.instruction(stage), options.limit(stage.agent_seconds, options.agent_timeout_multiplier)
            )

    @reward
    async def solved(self, runtime: Runtime, trace: Trace[HarborData] | None = None) -> float:
        task, options = self._folder(), self.data.options
        if trace is None:
            if len(task.stages) > 1:
                raise TaskError(
                    "a task with steps is graded by super().solved(runtime, trace). Pass the trace"
                )
            trace = Trace(task=TraceTask(type(self).__name__, self.data))
        graded, last = _graded(trace), task.stages[-1]
        if "below_min_reward" not in trace.info["harbor"]:
            graded[last.name or "task"] = await grade(
                Shell(runtime, task.path, options), task, last, self.data
            )
        extras = dict(combined(list(graded.values()), task.manifest.multi_step_reward_strategy))
        value = extras.pop(options.reward_key)
        if last.name:
            extras |= {f"step/{name}": scores[options.reward_key] for name, scores in graded.items()}
        trace.runtime_scores[_EXTRAS] = extras  # There, they outlive the container for `vftui rescore`.
        return value

    async def score(self, trace: Trace[HarborData], runtime: Runtime | None = None) -> None:
        await super().score(trace, runtime)
        trace.record_metrics(trace.runtime_scores.get(_EXTRAS, {}))

    async def validate(self, runtime: Runtime, trace: Trace[HarborData]) -> bool | None:  # type: ignore[override]
        """Whether the task's own solution earns the full reward. None if it has no solution."""
        task, options = self._folder(), self.data.options
        solutions = [(stage, folder) for stage in task.stages if (folder := task.solution(stage))]
        if len(solutions) < len(task.stages):
            return None
        shell = Shell(runtime, task.path, options)
        env = {"DEBIAN_FRONTEND": "noninteractive"}
        env |= expand_env(task.manifest.solution.env, options.allow_env)
        async with aclosing(self.iter_steps(trace, runtime)) as steps:
            async for step in steps:
                stage, folder = solutions.pop(0)
                await shell.upload([folder], "/solution", "solve.sh")
                result = await shell.run("/solution/solve.sh 2>&1", stage.agent_user, step.timeout, env)
                failed = result.exit_code or result.timed_out
                shell.log(stage.label("solution"), shell.summary(result) if failed else result.stdout)
        available = {"task": self.data, "trace": trace, "runtime": runtime}
        await inject(self.finalize, available)
        value: float = await inject(self.solved, available)
        trace.log("reward", f"the solution earned {value:g}")
        return value >= 1

    def _folder(self) -> TaskFolder:
        return TaskFolder(Path(self.data.task_dir))


def _graded(trace: Trace[HarborData]) -> dict[str, Scores]:
    """The scores of each step so far."""
    graded: dict[str, Scores] = trace.info.setdefault("harbor", {"graded": {}})["graded"]
    return graded


async def _begin(shell: Shell, stage: Stage) -> None:
    shell.runtime.set_user(stage.agent_user)
    if stage.name is None:
        return
    await shell.fill_workdir(stage.folder / "workdir", stage.agent_user)
    if (stage.folder / "workdir" / "setup.sh").is_file():
        result = await shell.run('"$0" ./setup.sh', stage.agent_user, None)
        shell.log(stage.label("setup"), result.stdout + result.stderr)
        if result.exit_code:
            raise TaskError(f"setup.sh of step {stage.name} failed: {shell.summary(result)}")
    await shell.wait_until_healthy(stage.healthcheck, stage.agent_user)
