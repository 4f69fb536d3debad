"""Boots and sets up tasks with no model, for `vftui validate` and `vftui debug`."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal

from vftui.core.aio import uninterrupted
from vftui.core.clock import ActiveClock, OutOfTime
from vftui.core.errors import RolloutError, describe
from vftui.core.secrets import redact
from vftui.core.traces.trace import LogEntry, Trace
from vftui.engine.plan.plan import EvalPlan
from vftui.engine.rollout.agent_run import set_up_task, start_runtime
from vftui.runtimes.auto import host_side
from vftui.runtimes.base import Runtime
from vftui.runtimes.placement import Placement
from vftui.runtimes.queueing import Queueing
from vftui.runtimes.work_folders import remove_folder, run_work_folder
from vftui.tasks.decorators import inject
from vftui.tasks.task import AnyTask, Task, trace_task

Result = Literal["valid", "invalid", "error", "unchecked"]

_LAST_LOGS, _LAST_LINES, _LINE_CHARS = 3, 12, 300


@dataclass
class SetupCheck:
    """One task's way through the stages."""

    task: AnyTask
    trace: Trace[Any, Any]
    seconds: dict[str, float] = field(default_factory=dict)
    """Of each stage that began."""
    failed_stage: str | None = None
    failure: str | None = None
    outcome: Any = None
    """What the last stage gave."""
    _began: float = 0.0

    @asynccontextmanager
    async def stage(self, name: str, limit: float | None) -> AsyncIterator[None]:
        self._began = time.monotonic()
        self.failed_stage = name
        try:
            async with ActiveClock().limit(limit):
                yield
            self.failed_stage = None
        finally:
            self.seconds[name] = time.monotonic() - self._began

    @contextmanager
    def queued(self) -> Iterator[None]:
        """Leave a wait in a queue out of the stage's seconds."""
        since = time.monotonic()
        try:
            yield
        finally:
            self._began += time.monotonic() - since

    def arguments(self, runtime: Runtime) -> dict[str, Any]:
        return {"task": self.task.data, "trace": self.trace, "runtime": runtime}


LastStage = Callable[[SetupCheck, Runtime], Awaitable[Any]]


async def try_tasks(
    plan: EvalPlan, last_stage: LastStage, report: Callable[[SetupCheck], None], as_task: bool = False
) -> None:
    """Boot and set up each task, and then run `last_stage` on it.

    `as_task` says that the last stage is the task's own code, and not a command of the user's.
    """
    positions, uid = iter(range(len(plan.tasks))), secrets.token_hex(5)

    async def last(trial: SetupCheck, runtime: Runtime) -> Any:
        return await last_stage(trial, runtime if as_task else host_side(runtime))

    async def work() -> None:
        for position in positions:
            task = plan.tasks.task(position)
            trial = SetupCheck(task, Trace(task=trace_task(task)))
            queueing = Queueing(lambda: not plan.config.sets_concurrency, on_wait=trial.queued)
            placement = Placement(uid, uid, str(position), task.data, log=trial.trace.log, queueing=queueing)
            await _try(plan, trial, placement, last)
            report(trial)

    try:
        async with AsyncExitStack() as cleanup, asyncio.TaskGroup() as group:
            await plan.taskset._vftui_open_for_setup(cleanup)
            for _ in range(min(plan.config.max_concurrent, len(plan.tasks))):
                group.create_task(work())
    finally:
        remove_folder(run_work_folder(uid))


async def _try(plan: EvalPlan, trial: SetupCheck, placement: Placement, last_stage: LastStage) -> None:
    task, limits, resources = trial.task, plan.agent.config.timeout, AsyncExitStack()
    try:
        async with trial.stage("boot", limits.boot or task.data.timeout.boot):
            runtime = await start_runtime(plan.agent, task, placement, resources)
        async with trial.stage("setup", limits.setup or task.data.timeout.setup):
            await set_up_task(task, trial.trace, runtime)
            await runtime.prepare_execution()
        trial.outcome = await last_stage(trial, runtime)
    except (Exception, SystemExit) as error:
        trial.failure = str(error) if isinstance(error, OutOfTime | RolloutError) else describe(error)
    finally:
        await uninterrupted(resources.aclose)


@dataclass(frozen=True, slots=True)
class TaskFinding:
    idx: int
    name: str | None
    result: Result
    """unchecked: it was set up, but has no `validate` of its own."""
    stage: str | None
    message: str | None
    seconds: float
    logs: list[str]
    """Of a task that did not pass."""
    last_lines: list[str]
    """The end of its last few logs, such as a verifier's, each under the name of its source."""


async def validate_tasks(plan: EvalPlan, report: Callable[[TaskFinding], None]) -> None:
    async def validate(trial: SetupCheck, runtime: Runtime) -> Result:
        task, limits = trial.task, plan.agent.config.timeout
        # The reference does the agent's work and is then scored, so it gets the time of both.
        parts = (limits.rollout or task.data.timeout.harness, limits.scoring or task.data.timeout.scoring)
        async with trial.stage("validate", sum(filter(None, parts)) if all(parts) else None):
            valid = await inject(task.validate, trial.arguments(runtime))
        if valid is None or type(task).validate is Task.validate:
            return "unchecked"
        return "valid" if valid else "invalid"

    await try_tasks(plan, validate, lambda trial: report(_finding(trial)), as_task=True)


def _finding(trial: SetupCheck) -> TaskFinding:
    data = trial.task.data
    result: Result = trial.outcome or "error"
    entries = trial.trace.logs if result in ("invalid", "error") else []
    logs = [f"{entry.source}: {entry.text}" for entry in entries]
    last_lines = [line for entry in entries[-_LAST_LOGS:] for line in _end_of(entry)]
    seconds = sum(trial.seconds.values())
    return TaskFinding(
        data.idx or 0, data.name, result, trial.failed_stage, trial.failure, seconds, logs, last_lines
    )


def _end_of(entry: LogEntry) -> list[str]:
    lines = [line[:_LINE_CHARS] for line in redact(entry.text).splitlines() if line.strip()][-_LAST_LINES:]
    if len(lines) == 1:
        return [f"{entry.source}: {lines[0]}"]
    return [f"{entry.source}:", *(f"  {line}" for line in lines)]
