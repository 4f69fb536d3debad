"""One run of one agent, through its phases: boot, setup, running, finalize, scoring."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar, TypeVarTuple

from vftui.clients.context import CallContext
from vftui.clients.replay.cache import ReplayCache
from vftui.core.clock import OutOfTime
from vftui.core.errors import EnvError, HarnessError, SandboxError, TaskError, blame, describe
from vftui.core.generation import NEW, generation_of
from vftui.core.messages import calls_of, text_of
from vftui.core.task_data import State, TaskData
from vftui.core.timing import Phase
from vftui.core.traces.trace import AgentInfo, Trace
from vftui.engine.context import Job, RunContext
from vftui.engine.disk import DiskAccount
from vftui.engine.plan.plan import AgentPlan
from vftui.engine.plan.runtimes import sets_up_online, variables_of
from vftui.engine.rollout.harness_run import run_harness, run_steps
from vftui.engine.rollout.keeping import FileKeeper
from vftui.engine.rollout.outcome import check_judges
from vftui.engine.rollout.queue_waits import queueing_for
from vftui.engine.rollout.turns import SimulatedUser, UserSide
from vftui.harnesses.base import AnyHarness
from vftui.interception.steering.steering import Steering
from vftui.plugins.loading import type_argument
from vftui.runtimes.base import Runtime
from vftui.runtimes.placement import Placement
from vftui.runtimes.provisioning import provisioning_beside
from vftui.runtimes.users import as_agent_user
from vftui.store.episodes.handovers import Moment, TraceChanges
from vftui.store.recorder import Recorder
from vftui.store.rows import trace_name
from vftui.tasks.decorators import call, inject
from vftui.tasks.judges.context import JudgeContext, judging
from vftui.tasks.scoring import score_trace
from vftui.tasks.task import AnyTask, Step, trace_task
from vftui.tasks.tools.rollout_tools import RolloutTools, start_tools
from vftui.tasks.tools.toolset import ToolContext

log = logging.getLogger(__name__)

T = TypeVar("T")
Ts = TypeVarTuple("Ts")


class AgentRun:
    """Gives an agent a runtime and a task, runs its harness and scores its trace. Its episode then ends it."""

    def __init__(
        self,
        job: Job,
        context: RunContext,
        earlier: list[Recorder],
        disk: DiskAccount,
        agent: AgentPlan,
        task: AnyTask,
    ) -> None:
        self.job, self.agent, self.task = job, agent, task
        self.name = trace_name(job.name, len(earlier))
        self.failure: BaseException | None = None
        self._captured: BaseException | None = None
        self.trace: Trace[Any, Any] = self._new_trace(f"{context.run_uid}-{self.name}")
        self.trace.agent = AgentInfo(agent.name, config=agent.role if job.plan.env else None)
        self.user: UserSide | None = None
        """An env's interaction with it. Otherwise its user is the task's, if that has one."""
        self.borrowed: Runtime | None = None
        """A runtime that an env has provisioned, which it neither starts nor stops."""
        self.shared_tools = agent.planner.checks.shared_tools_for(task)
        self.has_runtime_to_itself = True
        self.collects_artifacts = False
        self.handovers = TraceChanges(self.trace) if job.plan.env else None
        given = self.trace.task
        own_task = None
        if given.data is not job.task.data:
            own_task = {"type": given.type, "data": given.data.model_dump(mode="json")}
        self.recorder = Recorder(
            context.sink, job.rollout_id, job.attempt, self.trace, agent.name, True, own_task, earlier
        )
        self.caller = self._new_caller(job.take_replay_cache(agent.name, task.data))
        self.steering = Steering(self.caller, context.gate, agent.config.approve)
        key = (job.rollout_id, job.attempt, len(earlier))
        self.files = FileKeeper(job.plan.config.keep, context.sink, key, self.recorder, self.caller.clock)
        self._context = context
        self._disk = disk

    @property
    def own_failure(self) -> BaseException | None:
        """Its failure, unless that is only that its env broke it off."""
        return None if isinstance(self.failure, EnvError) else self.failure

    async def run(self, resources: AsyncExitStack) -> None:
        """What it puts on `resources`, such as its runtime, is freed once the episode has ended."""
        job = self.job
        if self.handovers:
            self.handovers.begin()
        # An episode may set an agent another task.
        baselines = job.baselines if self.task is job.task else {}
        try:
            with judging(
                JudgeContext(self._context.clients, job.plan.config, [self.caller], baselines=baselines)
            ):
                await self._pass_through_phases(resources)
            self.trace.ok = True
        except (Exception, SystemExit) as error:
            self.failure = self.failure or error
            raise
        finally:
            await self.steering.close()

    def end_alone(self) -> None:
        """Close its trace while its episode goes on. Its phase stays, since the rollout's row follows that."""
        if self.handovers:
            moment = Moment.FAILED if self.failure else Moment.SCORED if self.trace.ok else Moment.CUT_OFF
            self.handovers.end(moment, self.recorder.scoring_inputs)
        if self.failure:
            self._capture(self.failure)
        self._close_spans()
        self.recorder.has_ended = True
        self.recorder.save()

    def finish(self, phase: Phase) -> None:
        self._close_spans()
        if phase is Phase.CANCELLED:
            self.trace.stop_condition = "cancelled"
        self.recorder.enter(phase)

    def fail(self, error: BaseException) -> None:
        self._capture(error)
        self.finish(Phase.ERROR)

    def _capture(self, error: BaseException) -> None:
        if error is not self._captured:
            self._captured, self.trace.ok = error, False
            log.info("rollout %s failed in %s: %s", self.name, self.recorder.phase, describe(error))
            self.trace.capture_error(error, str(self.recorder.phase))

    def _close_spans(self) -> None:
        for span in self.trace.timing.spans().values():
            span.end = span.end or time.time()

    def _new_trace(self, trace_id: str) -> Trace[Any, Any]:
        plan, cls = self.job.plan, type(self.task)
        is_the_envs = plan.env and cls is not type(self.job.task) and cls not in plan.task_types
        return Trace(
            id=trace_id, task=trace_task(self.task, generation_of(plan.env if is_the_envs else plan))
        )

    def _new_caller(self, replay_cache: ReplayCache) -> CallContext:
        return CallContext(self.recorder, replay_cache, self.job.plan.id)

    async def _pass_through_phases(self, resources: AsyncExitStack) -> None:
        runtime = await self._in_phase(Phase.BOOT, self._boot, resources)
        self.steering.runtime = self.agent.harness_runtime(runtime)
        with provisioning_beside(lambda: runtime.placement):
            own, tools = await self._in_phase(Phase.SETUP, self._set_up, runtime, resources)
            self.steering.runtime = own
            running = partial(self._in_phase, Phase.RUNNING, self._run_harness, runtime, own, tools)
            await self.files.watch(runtime, running)
            await self._in_phase(Phase.FINALIZE, self._finalize, runtime)
            await self._in_phase(Phase.SCORING, self._score, runtime)

    async def _in_phase(self, phase: Phase, work: Callable[[*Ts], Awaitable[T]], *arguments: *Ts) -> T:
        if is_being_cancelled():  # The last phase swallowed it.
            raise asyncio.CancelledError
        span = self.trace.timing.span(phase)
        span.start = time.time()
        self.recorder.enter(phase)
        try:
            async with self.caller.clock.limit(self._limit_of(phase)):
                result = await work(*arguments)
        except OutOfTime as error:
            blamed = SandboxError if phase is Phase.BOOT else TaskError
            raise blamed(f"{phase} {error}. timeout.{phase} sets the limit") from None
        await self.steering.wait_for_shells()
        span.end = time.time()
        return result

    def _limit_of(self, phase: Phase) -> float | None:
        if phase is Phase.RUNNING:  # Each of its steps has a limit of its own.
            return None
        for_all: float | None = getattr(self.agent.config.timeout, phase)
        return for_all or getattr(self.task.data.timeout, phase)

    async def _boot(self, resources: AsyncExitStack) -> Runtime:
        with blame(TaskError):
            self.agent.harness.admit(self.task)
            if (harness := self.agent.harness.for_task(self.task)) is not self.agent.harness:
                self.agent = replace(self.agent, harness=harness, served_by=self.agent.endpoint)
        if self.borrowed:
            view = self.borrowed.with_env(variables_of(self.task))
            view.placement = replace(view.placement, log=self.trace.log, keeper=self.files)
            return view
        placement = replace(
            placement_for(self.job, self._context, self._disk, self.caller, self.name, self.task.data),
            model_text=partial(_model_text, self.trace),
            fail=self._runtime_failed,
            keeper=self.files,
        )
        with blame(SandboxError, "starting the runtime"):
            return await start_runtime(self.agent, self.task, placement, resources)

    def _runtime_failed(self, error: SandboxError) -> None:
        self.failure = self.failure or error
        self.files.outlasts_cancelling = True
        self._disk.fail(error)

    async def _set_up(self, runtime: Runtime, resources: AsyncExitStack) -> tuple[Runtime, RolloutTools]:
        """Set up the task and the harness. Returns the runtime as the harness has it, and the tools."""
        harness, task = self.agent.harness, self.task
        # What an earlier agent has left running would have the network too, so it comes back only for a need.
        if self.borrowed and self.has_runtime_to_itself and sets_up_online(task):
            await runtime.prepare_setup()
        with blame(TaskError):
            await set_up_task(task, self.trace, runtime)
            as_agent = await as_agent_user(runtime, task.data.agent_user)
        own = self.agent.harness_runtime(as_agent)
        with blame(HarnessError):
            await harness.setup(own)
        resources.push_async_callback(_clean_up, harness, self.trace, own)
        shared, disabled = self.shared_tools, harness.config.disabled_tools or ()
        rollout, headers = ToolContext(self.trace, as_agent), harness.config.resolve_mcp_headers
        tools = await start_tools(task, rollout, shared, disabled, resources, harness.reaches, headers)
        with blame(SandboxError, "ending the set-up"):
            await runtime.prepare_execution()
        return own, tools

    async def _run_harness(self, runtime: Runtime, own: Runtime, tools: RolloutTools) -> None:
        agent, task = self.agent, self.task
        user = self.user or (SimulatedUser(tools) if tools.user else None)

        async def run_step(step: Step) -> None:
            limit = agent.config.timeout.rollout or step.timeout
            await run_harness(self._context, agent, task, self.caller, self.steering, own, tools, limit, user)
            await self.steering.wait_for_shells()

        has_notice = agent.config.network_notice and runtime.network_restricted
        await run_steps(task, self.trace, runtime, run_step, has_notice)
        if user:
            await user.leave()
        self.caller.replay_cache.check_played(self.trace)

    async def _finalize(self, runtime: Runtime) -> None:
        await self._call_task(self.task.finalize, runtime)
        if self.collects_artifacts:
            from vftui.runtimes.artifacts.transfer import collect_onto  # Few runs need it.

            with blame(TaskError, "collecting the artifacts"):
                await collect_onto(self.trace, runtime)

    async def _call_task(self, method: Callable[..., Any], runtime: Runtime) -> None:
        with blame(TaskError):
            await inject(method, {"task": self.task.data, "trace": self.trace, "runtime": runtime})

    async def _score(self, runtime: Runtime | None) -> None:
        if self.handovers:
            self.handovers.note(Moment.SCORING)
        with blame(TaskError):
            await score_trace(self.agent.harness, self.trace, runtime and self.agent.harness_runtime(runtime))
            await self.task.score(self.trace, runtime)
            self.trace.check_scores()
        check_judges(self.trace)


def placement_for(
    job: Job, context: RunContext, disk: DiskAccount, caller: CallContext, name: str, data: TaskData
) -> Placement:
    """Return the placement of one of a rollout's runtimes, whose waits and notes go on the caller's trace."""
    return Placement(
        owner=context.owner,
        run=context.run_uid,
        rollout=name,
        task=data,
        hidden=context.hidden(),
        report=caller.recorder.show,
        log=caller.recorder.trace.log,
        pause_timeout=caller.clock.held,
        fail=lambda error: disk.fail(error),
        halt=partial(context.gate.halt_eval, job.plan.id, "runtime"),
        watch_disk=partial(context.disk.add, disk),
        queueing=queueing_for(job, context, caller),
        setup_expects_network=generation_of(job.plan) == NEW,
    )


async def start_runtime(
    agent: AgentPlan, task: AnyTask, placement: Placement, resources: AsyncExitStack
) -> Runtime:
    runtime = agent.runtimes.build(task, placement)
    resources.push_async_callback(runtime.stop)
    await runtime.start()
    return runtime


async def set_up_task(task: AnyTask, trace: Trace[Any, Any], runtime: Runtime) -> None:
    trace.state = type_argument(type(task), State)()
    await inject(task.setup, {"task": task.data, "trace": trace, "runtime": runtime})


async def _clean_up(harness: AnyHarness, trace: Trace[Any, Any], runtime: Runtime) -> None:
    try:
        await call(harness.cleanup, trace, runtime)
    except Exception as error:
        log.warning("harness '%s' failed in cleanup: %s", harness.config.name, describe(error))


def _model_text(trace: Trace[Any, Any]) -> str:
    replies = [node.message for node in trace.nodes if node.sampled]
    return "\n".join(
        part for said in replies for part in (text_of(said.content), *(c.arguments for c in calls_of(said)))
    )


def is_being_cancelled() -> bool:
    task = asyncio.current_task()
    return task is not None and task.cancelling() > 0
