"""One attempt at a rollout, through its phases: boot, setup, running, finalize, scoring."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from functools import partial
from typing import Any, TypeVar, TypeVarTuple

from vftui.clients.context import CallContext
from vftui.core.aio import uninterrupted
from vftui.core.clock import OutOfTime
from vftui.core.errors import HarnessError, SandboxError, TaskError, blame, describe
from vftui.core.messages import calls_of, text_of
from vftui.core.task_data import State
from vftui.core.timing import Phase
from vftui.core.trace import Trace, TraceTask
from vftui.engine.context import Job, RunContext
from vftui.engine.disk import DiskAccount
from vftui.engine.rollout.agent_run import run_harness, run_steps
from vftui.engine.rollout.outcome import AttemptEnding, Outcome, check_judges, outcome_of
from vftui.plugins.loading import type_argument
from vftui.runtimes.base import Runtime
from vftui.runtimes.placement import Placement
from vftui.store.recorder import Recorder
from vftui.tasks.decorators import inject
from vftui.tasks.judges.context import JudgeContext, judging
from vftui.tasks.scoring import score_trace
from vftui.tasks.task import Step, has_group_rewards
from vftui.tasks.tools.rollout_tools import RolloutTools, start_tools
from vftui.tasks.tools.toolset import ToolContext

log = logging.getLogger(__name__)

T = TypeVar("T")
Ts = TypeVarTuple("Ts")


class Attempt:
    ran_on_a_server = False
    """An env server has already retried it, and scored it with its group."""

    def __init__(self, job: Job, context: RunContext) -> None:
        self.job = job
        self.trace: Trace[Any, Any] = Trace(
            id=f"{context.run_uid}-{job.name}", task=TraceTask(type(job.task).__name__, job.task.data)
        )
        self.recorder = Recorder(context.sink, job.rollout_id, job.attempt, self.trace)
        self.caller = CallContext(self.recorder, job.replay_cache)
        self.cancel_wanted = False
        """Set by the user's cancel. Any other cancellation is a stop of the run, and leaves it unfinished."""
        self.superseded = False
        """Set when the user has asked for a new attempt in this one's place."""
        self.lost = False
        """Set when the machine that ran it went away or had a full disk, which is no fault of the rollout's."""
        self.in_group = has_group_rewards(job.task)
        self.awaits_group = False
        self._context = context
        self._disk = DiskAccount(job.name, self._end_with)
        self._working: asyncio.Task[Any] | None = None
        self._runtime_failure: SandboxError | None = None

    @property
    def phase(self) -> Phase:
        return self.recorder.phase

    async def run(self) -> None:
        """Never raises for a failure of the rollout's own, and always frees its runtime."""
        resources = AsyncExitStack()
        resources.enter_context(self._context.disk.watching(self._disk))
        failure = await self._work(resources)
        try:
            if self._runtime_failure:  # Its files may be what keeps the result from being stored.
                await _free(resources)
            self._conclude(failure)
        finally:
            await _free(resources)

    async def _work(self, resources: AsyncExitStack) -> BaseException | None:
        self._working = task = asyncio.current_task()
        try:
            if not self.cancel_wanted:
                with judging(JudgeContext(self._context.connections, [self.caller])):
                    await self._pass_through_phases(resources)
                await self._context.disk.settle(self._disk)
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            return error
        finally:
            self._working = None
            if task and self._runtime_failure:
                task.uncancel()
        return None

    def _end_with(self, error: SandboxError) -> None:
        """By cancelling it, since a harness or a task could catch an exception and go on to a score."""
        if self._working and not self._runtime_failure:
            self._runtime_failure = error
            self._working.cancel()

    def finish(self, phase: Phase) -> None:
        for span in self.trace.timing.spans().values():
            span.end = span.end or time.time()
        self.awaits_group = False
        self.recorder.phase, self.recorder.note = phase, None
        self.recorder.save()

    def finish_cancelled(self) -> None:
        self.trace.stop_condition = "cancelled"
        self.finish(Phase.CANCELLED)

    def fail(self, error: BaseException) -> None:
        log.info("rollout %s failed in %s: %s", self.job.name, self.phase, describe(error))
        self.trace.capture_error(error, str(self.phase))
        self.finish(Phase.ERROR)

    async def _pass_through_phases(self, resources: AsyncExitStack) -> None:
        runtime = await self._in_phase(Phase.BOOT, self._boot, resources)
        rollout_tools = await self._in_phase(Phase.SETUP, self._set_up, runtime, resources)
        await self._in_phase(Phase.RUNNING, self._run_harness, runtime, rollout_tools)
        await self._in_phase(Phase.FINALIZE, self._call_task, self.job.task.finalize, runtime)
        await self._in_phase(Phase.SCORING, self._score, runtime)

    async def _in_phase(self, phase: Phase, work: Callable[[*Ts], Awaitable[T]], *arguments: *Ts) -> T:
        if _is_cancelled():  # The last phase swallowed it.
            raise asyncio.CancelledError
        span = self.trace.timing.span(phase)
        span.start = time.time()
        self.recorder.phase, self.recorder.note = phase, None
        self.recorder.save()
        try:
            async with self.caller.clock.limit(self._limit_of(phase)):
                result = await work(*arguments)
        except OutOfTime as error:
            blamed = SandboxError if phase is Phase.BOOT else TaskError
            raise blamed(f"{phase} {error}. timeout.{phase} sets the limit") from None
        span.end = time.time()
        return result

    def _limit_of(self, phase: Phase) -> float | None:
        if phase is Phase.RUNNING:  # Each of its steps has a limit of its own.
            return None
        for_all: float | None = getattr(self._context.plan.config.timeout, phase)
        return for_all or getattr(self.job.task.data.timeout, phase)

    async def _boot(self, resources: AsyncExitStack) -> Runtime:
        context, job = self._context, self.job
        placement = Placement(
            owner=context.owner,
            run=context.run_uid,
            rollout=job.name,
            task=job.task.data,
            report=self.recorder.show,
            log=self.trace.log,
            model_text=partial(_model_text, self.trace),
            off_the_clock=self.caller.clock.held,
            fail=self._end_with,
            halt=partial(context.gate.halt, "runtime"),
            watch_disk=partial(context.disk.add, self._disk),
        )
        with blame(SandboxError, "starting the runtime"):
            runtime = context.plan.build_runtime(job.task, placement)
            resources.push_async_callback(runtime.stop)
            await runtime.start()
        return runtime

    async def _set_up(self, runtime: Runtime, resources: AsyncExitStack) -> RolloutTools:
        task, plan = self.job.task, self._context.plan
        with blame(TaskError):
            self.trace.state = type_argument(type(task), State)()
        await self._call_task(task.setup, runtime)
        with blame(HarnessError):
            await plan.harness.setup(plan.harness_runtime(runtime))
        shared, disabled = plan.checks.shared_tools, plan.harness.config.disabled_tools or ()
        return await start_tools(task, ToolContext(self.trace, runtime), shared, disabled, resources)

    async def _run_harness(self, runtime: Runtime, rollout_tools: RolloutTools) -> None:
        context, task = self._context, self.job.task

        async def run_step(step: Step) -> None:
            limit = context.plan.config.timeout.rollout or step.timeout
            await run_harness(
                context, task, self.caller, context.plan.harness_runtime(runtime), rollout_tools, limit
            )

        await run_steps(task, self.trace, runtime, run_step)

    async def _call_task(self, method: Callable[..., Any], runtime: Runtime) -> None:
        with blame(TaskError):
            await inject(method, {"task": self.job.task.data, "trace": self.trace, "runtime": runtime})

    async def _score(self, runtime: Runtime | None) -> None:
        with blame(TaskError):
            plan = self._context.plan
            await score_trace(plan.harness, self.trace, runtime and plan.harness_runtime(runtime))
            await self.job.task.score(self.trace, runtime)
            self.trace.check_scores()
        check_judges(self.trace)

    def _conclude(self, failure: BaseException | None) -> None:
        ending = AttemptEnding(
            cancel_wanted=self.cancel_wanted,
            superseded=self.superseded,
            interrupted=_is_cancelled(),
            run_is_stopping=self._context.gate.stop is not None,
            disk_breach=self._disk.breach,
            met_a_full_disk=partial(self._context.disk.spoiled, self._disk),
            failure=self._runtime_failure or failure,
        )
        match outcome_of(ending):
            case BaseException() as error:
                self.fail(error)
            case Outcome.CANCELLED:
                self.finish_cancelled()
            case Outcome.SCORED if self.in_group:
                self.awaits_group = True
                self.recorder.show("waiting for its group")
            case Outcome.SCORED:
                self.finish(Phase.SUCCESS)
            case unfinished:
                self.lost = unfinished is Outcome.LOST
                self._leave_unfinished()

    def _leave_unfinished(self) -> None:
        self.recorder.note = None
        self.recorder.save()


def _model_text(trace: Trace[Any, Any]) -> str:
    replies = [node.message for node in trace.nodes if node.sampled]
    return "\n".join(
        part for said in replies for part in (text_of(said.content), *(c.arguments for c in calls_of(said)))
    )


async def _free(resources: AsyncExitStack) -> None:
    # Whoever cancelled has had its way: the attempt is concluded, and its group must still hear of that.
    with contextlib.suppress(asyncio.CancelledError):
        await uninterrupted(resources.aclose)


def _is_cancelled() -> bool:
    task = asyncio.current_task()
    return task is not None and task.cancelling() > 0
