"""Sets up, steps through and grades a Harbor task."""

from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack, aclosing, suppress
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Any
from weakref import WeakSet

from vftui.core.errors import InputError, RolloutError, TaskError
from vftui.core.generation import NEW, generation_of
from vftui.core.traces.trace import Trace, TraceTask
from vftui.runtimes.base import Runtime
from vftui.runtimes.placement import RuntimeNeeds
from vftui.tasks.decorators import inject, reward
from vftui.tasks.task import Step, Task
from vftui.tasks.tools.runtime_tools import RuntimeTools
from vftui.tasksets.harbor.containers import Shell, agent_needs, prepare_container, with_setups_network
from vftui.tasksets.harbor.data import HarborData
from vftui.tasksets.harbor.format.files import check_links
from vftui.tasksets.harbor.format.folder import TaskFolder, TaskStep, refusal
from vftui.tasksets.harbor.format.tools import tools_of
from vftui.tasksets.harbor.format.variables import expand_env
from vftui.tasksets.harbor.grading import artifacts
from vftui.tasksets.harbor.grading.start_failures import StartFailure
from vftui.tasksets.harbor.grading.verifier import (
    Scores,
    Staging,
    TestsDidNotStart,
    combined,
    falls_short,
    grade,
    how_to_grade_again,
    start_sibling,
)
from vftui.tasksets.harbor.subclasses import check_data, check_hooks

_EXTRAS = "the verifier's other keys"
_NO_AGENT = "no_agent"
_FORGET_TESTS = """
rm -rf /tests || exit
# A folder that is shared with another service is a mount, which can only be emptied.
rm -rf /logs/verifier 2> /dev/null || [ -z "$(ls -A /logs/verifier)" ] || exit
mkdir -p /logs/verifier && chmod 777 /logs/verifier
"""

_set_up: WeakSet[Runtime] = WeakSet()
"""The runtimes that `HarborTask.setup` has prepared. A subclass's own `setup` need not call it."""


class HarborTask(Task[HarborData]):
    """A task in Harbor's folder format, rewarded by its own verifier."""

    NEEDS_CONTAINER = True

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        check_hooks(cls)

    def needs_compose(self) -> bool:
        task = self._folder()
        return any(one.compose_file for one in task.containers) and not refusal(task, self.data.options)

    def runtime_needs(self) -> RuntimeNeeds:
        task, options = self._folder(), self.data.options
        if reason := refusal(task, options):
            raise TaskError(f"task {self.data.name} is refused: {reason}")
        check_data(self.data)
        own = type(self)
        has_only_setup = own.setup is not HarborTask.setup and own.stage_verifier is Task.stage_verifier
        if (
            has_only_setup
            and generation_of(self) == NEW
            and any(each.verifier_container for each in task.steps)
        ):
            raise TaskError(
                f"task {self.data.name} is refused: {own.__name__}.setup does not run in its separate verifier's "
                "container. Define stage_verifier, which does"
            )
        # What would fail only at grading must fail now, before the agent is paid for.
        for step in task.steps:
            expand_env(self.data.verifier_env | step.verifier_env, options.allow_env)
            if step.verifier_container:
                expand_env(step.verifier_container.settings.env, options.allow_env)
            for folder in (*step.tests, step.folder / "workdir"):
                try:
                    check_links(task.path, folder)
                except InputError as error:
                    raise TaskError(str(error)) from None
        return agent_needs(task, self.data)

    def runtime_tools(self) -> RuntimeTools:
        return tools_of(self._folder().container.settings, self.data.options.allow_env)

    async def setup(
        self, trace: Trace[HarborData] | Runtime | None = None, runtime: Runtime | None = None
    ) -> None:
        """Prepare the container, and wait until it is healthy. A subclass may call this with the runtime alone."""
        if isinstance(trace, Runtime):
            trace, runtime = None, trace
        if runtime is None:
            raise TypeError("HarborTask.setup needs the runtime")
        task = self._folder()
        _set_up.add(runtime)
        shell, first = Shell(runtime, task.path, self.data.options), task.steps[0]
        if trace:
            trace.info["harbor"] = {"origin": self.data.origin, "graded": {}}
        artifacts.declare(runtime, task.steps, self.data.options)
        await prepare_container(shell, task.container, first.agent_user)
        await shell.wait_until_healthy(task.container.settings.healthcheck, None)
        await _begin(shell, first)

    async def iter_steps(self, trace: Trace[HarborData], runtime: Runtime) -> AsyncGenerator[Step, None]:
        """Yield each step, and grade it before the next. The last step is left for `solved` to grade."""
        await self._finish_setup(trace, runtime)
        task, options = self._folder(), self.data.options
        shell = Shell(runtime, task.path, options)
        keeper = runtime.placement.keeper
        yield Step(self.data.prompt, self.data.timeout.harness)
        for done, step in zip(task.steps, task.steps[1:], strict=False):
            if keeper:
                await keeper.agent_has_ended(runtime)
            scores = _graded(trace)[done.name or ""] = await self._grade(shell, done, trace)
            if falls_short(scores, done.min_reward, options.reward_key):
                trace.info["harbor"]["below_min_reward"] = done.name
                return
            await _go_on(shell, done, step)
            if keeper:
                await keeper.agent_begins(runtime)
            yield Step(
                task.instruction(step), options.limit(step.agent_seconds, options.agent_timeout_multiplier)
            )

    @reward
    async def solved(self, runtime: Runtime, trace: Trace[HarborData] | None = None) -> float:
        task, options = self._folder(), self.data.options
        if trace is None:
            if len(task.steps) > 1:
                raise TaskError(
                    "a task with steps is graded by super().solved(runtime, trace). Pass the trace"
                )
            trace = Trace(task=TraceTask(type(self).__name__, self.data))
        graded, last = _graded(trace), task.steps[-1]
        if "below_min_reward" not in trace.info["harbor"]:
            graded[last.name or "task"] = await self._grade(Shell(runtime, task.path, options), last, trace)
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
        task = self._folder()
        if not all(map(task.solution, task.steps)):
            return None
        env = expand_env(task.manifest.solution.env, self.data.options.allow_env)
        shell, trace.info[_NO_AGENT] = Shell(runtime, task.path, self.data.options), True
        available, remaining = {"task": self.data, "trace": trace, "runtime": runtime}, iter(task.steps)
        try:
            async with aclosing(self.iter_steps(trace, runtime)) as runs:
                async for run in runs:
                    await _run_solution(shell, task, next(remaining), run.timeout, env)
            await inject(self.finalize, available)
            value: float = await inject(self.solved, available)
        except TestsDidNotStart as error:
            raise TaskError(str(error)) from None
        trace.log("reward", f"the solution earned {value:g}")
        return value >= 1

    async def _grade(self, shell: Shell, step: TaskStep, trace: Trace[HarborData]) -> Scores:
        """Grade a step. A 0 from tests that never started stands only if they do start without the agent."""
        run_verifier = partial(grade, shell, self._folder(), step, self.data, self._staging(trace))
        try:
            return await run_verifier()
        except TestsDidNotStart as raised:
            if _NO_AGENT in trace.info:
                raise
            first = raised
        shell.log("check", f"{first}. Trying them in a fresh container, with no agent.")
        advice = how_to_grade_again(step, self.data)
        try:
            without = await self._failure_without_agent(shell, step, trace)
        except RolloutError as error:
            raise TaskError(f"{first}. A check with no agent failed too: {error!s:.300}. {advice}") from None
        if without and not first.failure.lacks_an_installer_of(without):
            raise TaskError(f"{first}. Nor could it in a fresh container with no agent. {advice}")
        scores = first.scores
        if first.failure.failed_install:  # The network may have come back since.
            try:
                return await run_verifier()
            except TestsDidNotStart as second:
                scores = second.scores
        shell.log("check", "That did not happen without the agent, so the reward stands.")
        return scores

    async def _failure_without_agent(
        self, shell: Shell, step: TaskStep, trace: Trace[HarborData]
    ) -> StartFailure | None:
        """What a step's verifier meets in a fresh container."""
        async with AsyncExitStack() as stack:
            runtime = await start_sibling(shell, "check", self.runtime_needs(), self.data.timeout.boot, stack)
            # Its files are not the rollout's, and its logs are told from the rollout's own.
            runtime.placement = replace(
                runtime.placement, keeper=None, log=lambda source, text: shell.log(f"check: {source}", text)
            )
            try:
                await self._solve_up_to(step, runtime, Trace(task=trace.task, state=type(trace.state)()))
            except TestsDidNotStart as error:
                return error.failure
        return None

    async def _solve_up_to(self, last: TaskStep, runtime: Runtime, trace: Trace[HarborData]) -> None:
        """Solve and grade the steps up to `last`, whatever they earn. The task may be to mend pip, so solutions run."""
        task, options = self._folder(), self.data.options
        shell = Shell(runtime, task.path, options)
        available = {"task": self.data, "trace": trace, "runtime": runtime}
        env: dict[str, str] = {}
        with suppress(TaskError):  # A run need not allow the variables that only the solution asks for.
            env = expand_env(task.manifest.solution.env, options.allow_env)
        async with with_setups_network(runtime):
            await inject(self.setup, available)
        await self._finish_setup(trace, runtime)
        for step, following in zip_longest(task.steps, task.steps[1:]):
            limit = options.limit(step.agent_seconds, options.agent_timeout_multiplier)
            await _run_solution(shell, task, step, limit, env)
            if step.name == last.name:
                break
            with suppress(TestsDidNotStart, TaskError):  # It runs only for what it installs.
                await grade(shell, task, step, self.data, self._staging(trace))
            await _go_on(shell, step, following)
        if following is None:
            await inject(self.finalize, available)
        await grade(shell, task, last, self.data, self._staging(trace))

    async def _finish_setup(self, trace: Trace[HarborData], runtime: Runtime) -> None:
        if runtime not in _set_up:
            await HarborTask.setup(self, runtime)
        trace.info.setdefault("harbor", {"origin": self.data.origin, "graded": {}})

    def _staging(self, trace: Trace[HarborData]) -> Staging:
        return lambda runtime: inject(
            self.stage_verifier, {"task": self.data, "trace": trace, "runtime": runtime}
        )

    def _folder(self) -> TaskFolder:
        return TaskFolder(Path(self.data.task_dir))


def _graded(trace: Trace[HarborData]) -> dict[str, Scores]:
    """The scores of each step so far."""
    graded: dict[str, Scores] = trace.info.setdefault("harbor", {"graded": {}})["graded"]
    return graded


async def _run_solution(
    shell: Shell, task: TaskFolder, step: TaskStep, limit: float | None, env: dict[str, str]
) -> None:
    """Run a step's own solution, if it has one."""
    if not (folder := task.solution(step)):
        return
    await shell.upload([folder], "/solution", "solve.sh")
    env = {"DEBIAN_FRONTEND": "noninteractive"} | env
    result = await shell.run("/solution/solve.sh 2>&1", step.agent_user, limit, env)
    failed = result.exit_code or result.timed_out
    shell.log(step.label("solution"), shell.summary(result) if failed else result.stdout)


async def _go_on(shell: Shell, done: TaskStep, step: TaskStep) -> None:
    if not done.verifier_container:
        await shell.run_script("remove the last step's tests", _FORGET_TESTS)
    await _begin(shell, step)


async def _begin(shell: Shell, step: TaskStep) -> None:
    shell.runtime.set_user(step.agent_user)
    if step.name is None:
        return
    await shell.fill_workdir(step.folder / "workdir", step.agent_user)
    if (step.folder / "workdir" / "setup.sh").is_file():
        async with with_setups_network(shell.runtime):
            result = await shell.run('"$0" ./setup.sh', step.agent_user, None)
        shell.log(step.label("setup"), result.stdout + result.stderr)
        if result.exit_code:
            raise TaskError(f"setup.sh of step {step.name} failed: {shell.summary(result)}")
    await shell.wait_until_healthy(step.healthcheck, step.agent_user)
