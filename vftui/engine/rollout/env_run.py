"""Plays one episode by its env's code, and gives that code an agent for each role."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

from vftui.clients.context import CallContext
from vftui.clients.replay.cache import ReplayCache
from vftui.clients.replay.recording import ReplayError
from vftui.config.env import AgentConfig
from vftui.core.aio import end_tasks, uninterrupted
from vftui.core.clock import OutOfTime, time_limit
from vftui.core.episode import EnvInfo, Episode
from vftui.core.errors import EnvError, Error, InputError, RolloutError, SandboxError, blame
from vftui.core.generation import OLD, generation_of, reading_as
from vftui.core.task_data import TaskData
from vftui.core.timing import Phase
from vftui.core.trace import Trace
from vftui.engine.context import Job, RunContext
from vftui.engine.disk import DiskAccount
from vftui.engine.plan.plan import AgentPlan
from vftui.engine.rollout.agent_run import AgentRun, placement_for, start_runtime
from vftui.engine.rollout.finalizing import finalize
from vftui.engine.rollout.interaction import HeldRun
from vftui.envs.agents import MOST_TRACES, Agent, Agents, Interaction, OnTrace
from vftui.envs.base import AnyEnv, Env
from vftui.harnesses.base import AnyHarness
from vftui.runtimes.base import Runtime
from vftui.runtimes.placement import Placement
from vftui.runtimes.provisioning import provisioning_beside
from vftui.store.recorder import Recorder
from vftui.tasks.decorators import call
from vftui.tasks.judges.context import JudgeContext, judging
from vftui.tasks.task import AnyTask, Task, trace_task
from vftui.tasks.tools.toolset import AnyToolset


class EnvRun:
    """One episode of an env: its hooks, the runs that they start, and the runtimes that those share."""

    def __init__(
        self,
        env: AnyEnv,
        job: Job,
        context: RunContext,
        disk: DiskAccount,
        add_run: Callable[[str, AnyTask], AgentRun],
    ) -> None:
        self.runs: list[AgentRun] = []
        self.callers: list[CallContext] = []
        """Those of its runs, which a judge's call is billed to."""
        self.first_boot: CallContext | None = None
        """Shows on the row a runtime that boots before any agent has begun."""
        self.failure: RolloutError | None = None
        """Of the env's own code."""
        limit = env.config.max_concurrent_agents
        self.place: AbstractAsyncContextManager[object] = asyncio.Semaphore(limit) if limit else nullcontext()
        self._env, self._job, self._context, self._disk, self._add_run = env, job, context, disk, add_run
        self._episode: Episode[Any, Any] = Episode(
            id=f"{context.run_uid}-{job.name}", env=EnvInfo(env.config.env_id), task=trace_task(job.task)
        )
        self._at_work: dict[AgentRun, asyncio.Task[Any]] = {}
        self._provisions = 0
        self._is_over = False
        self._unrecorded: ReplayError | None = None

    async def play(self) -> None:
        """Raises the episode's error, unless the env accepts the episode as it is."""
        with (
            provisioning_beside(partial(self._next_placement, self._job.task)),
            reading_as(generation_of(self._env)),
        ):
            await self._play()

    async def _play(self) -> None:
        env, episode = self._env, self._episode
        try:
            with judging(JudgeContext(self._context.clients, self._job.plan.config, self.callers)):
                await self._run_hooks()
            if self._job.is_regrade:
                self._check_rebuilt()
            if self.runs[-1].recorder.phase is Phase.SCORING and type(env).finalize is not Env.finalize:
                self.runs[-1].recorder.show("finalizing the episode")
            work = partial(call, env.finalize, self._job.task, episode)
            limit = ("env.timeout.finalize", env.config.timeout.finalize)
            await finalize(self._context, self._job, self.runs, work, EnvError, self._hook("finalize"), limit)
            episode.ok = all(trace.ok for trace in episode.traces)
        except RolloutError as error:
            if not any(error is run.failure for run in self.runs):
                self.failure = error
            episode.errors.append(Error.of(error))
            # An agent's failure is most likely what the env's code then stumbled on.
            first = next((run.own_failure for run in self.runs if run.own_failure), error)
            raise first from first.__cause__
        for run in self.runs:
            run.recorder.trainable = bool(run.trace.agent.trainable)
        with blame(EnvError, self._hook("complete")):
            is_complete = await call(env.complete, episode) and any(trace.ok for trace in episode.traces)
        if not is_complete:
            if failure := next((run.own_failure for run in self.runs if run.own_failure), None):
                raise failure
            broken_off = next((str(run.failure) for run in self.runs if run.failure), None)
            self.failure = EnvError(broken_off or f"{self._hook('complete')} rejected the episode")
            raise self.failure
        for run in self.runs:
            run.recorder.is_tolerated = not run.trace.ok

    def new_run(
        self,
        agent: "RoleAgent",
        task: AnyTask,
        runtime: Runtime | None,
        tools: Mapping[str, AnyToolset] | None,
        on_trace: OnTrace | None,
        has_user: bool = False,
    ) -> AgentRun:
        role = agent.plan
        if self._is_over:  # The env's code has left an asyncio task behind.
            raise asyncio.CancelledError
        if not isinstance(task, Task):
            raise TypeError(f"an agent runs on a Task, not on a {type(task).__name__}")
        if len(self.runs) >= MOST_TRACES:
            raise EnvError(f"an episode may run its agents at most {MOST_TRACES:,} times")
        if self._job.is_regrade and not any(key[0] == role.name for key in self._job.replay_caches):
            self._unrecorded = ReplayError(f"the env now runs '{role.name}' more often than it did")
            raise self._unrecorded
        if has_user and task.user:
            raise EnvError(f"{type(task).__name__} has a user of its own, so use run and not interaction")
        self._check_fit(role, task, runtime, has_user)
        run = self._add_run(role.name, task)
        run.recorder.trainable = run.trace.agent.trainable = bool(agent.trainable)
        run.borrowed = runtime
        run.has_runtime_to_itself = not any(other.borrowed is runtime for other in self._at_work)
        if tools is not None:
            run.shared_tools = list(tools.values())
        if self.first_boot and not self.runs:
            run.trace.logs += self.first_boot.recorder.trace.logs
        self.runs.append(run)
        self.callers.append(run.caller)
        if on_trace:
            on_trace(run.trace)
        return run

    async def complete_run(self, run: AgentRun) -> Trace[Any, Any]:
        """Take a run to its end, and free its runtime. A failure goes on its trace."""
        resources, current = AsyncExitStack(), asyncio.current_task()
        assert current
        self._at_work[run] = current
        try:
            with reading_as(OLD):  # The task's code and the harness get the task's own meanings.
                await run.run(resources)
            await self._context.disk.check_limit(self._disk)
        except (Exception, SystemExit):
            pass  # It is the run's `failure`.
        finally:
            run.end_alone()
            if run.trace.ok or run.failure:
                self._episode.traces.append(run.trace)
            try:
                await uninterrupted(resources.aclose)
            finally:
                del self._at_work[run]
        return run.trace

    @asynccontextmanager
    async def provision(self, role: AgentPlan, task: AnyTask) -> AsyncIterator[Runtime]:
        resources, roles = AsyncExitStack(), self._job.plan.agents.values()
        # Any role may come to work in it.
        mounts = tuple(mount for each in roles for mount in each.runtimes.mounts)
        placement = replace(self._next_placement(task), mounts=mounts)
        try:
            with blame(SandboxError, "starting the runtime"):
                try:
                    async with time_limit(role.config.timeout.boot or task.data.timeout.boot):
                        runtime = await start_runtime(role, task, placement, resources)
                except OutOfTime as error:
                    raise SandboxError(f"boot {error}. timeout.boot sets the limit") from None
            yield runtime
            if any(run.borrowed is runtime for run in self._at_work):
                raise EnvError("a provisioned runtime was left while an agent was at work in it")
            await self._context.disk.check_limit(self._disk)
        finally:
            await uninterrupted(resources.aclose)

    def _check_fit(self, role: AgentPlan, task: AnyTask, runtime: Runtime | None, has_user: bool) -> None:
        try:
            role.check(task, has_user, is_placed=runtime is not None)
            if runtime is not None:
                role.runtimes.check_borrowed(task, runtime)
        except InputError as error:
            raise EnvError(str(error)) from None

    def _next_placement(self, task: AnyTask) -> Placement:
        self._provisions += 1
        name = f"{self._job.name}.r{self._provisions}"
        caller = self.callers[-1] if self.callers else self._caller_of_first_boot()
        return placement_for(self._job, self._context, self._disk, caller, name, task.data)

    def _caller_of_first_boot(self) -> CallContext:
        if self.first_boot is None:
            job = self._job
            # A lone trace has no row of its own until it ends, so this writes only the rollout's.
            recorder = Recorder(
                self._context.sink, job.rollout_id, job.attempt, Trace(task=self._episode.task)
            )
            recorder.trace.timing.boot.start = time.time()
            recorder.enter(Phase.BOOT)
            self.first_boot = CallContext(recorder, ReplayCache(), job.plan.id)
        return self.first_boot

    def _check_rebuilt(self) -> None:
        """Raise ReplayError unless a regrade has played each recorded run, whatever the env would accept."""
        for failure in (self._unrecorded, *(run.failure for run in self.runs)):
            if isinstance(failure, ReplayError):
                raise failure
        for role, *_ in self._job.replay_caches:
            raise ReplayError(f"the env now runs '{role}' less often than it did")

    def _hook(self, name: str) -> str:
        return f"{type(self._env).__name__}.{name}"

    async def _run_hooks(self) -> None:
        env, own = self._env, asyncio.current_task()
        agents = Agents({name: RoleAgent(self, plan) for name, plan in self._job.plan.agents.items()})
        try:
            async with time_limit(env.config.timeout.episode):
                with blame(EnvError, self._hook("setup")):
                    await call(env.setup, agents)
                with blame(EnvError, self._hook("run")):
                    await _first_error(call(env.run, self._job.task, agents))
            if self._at_work:
                raise EnvError(f"{self._hook('run')} returned while an agent was at work. Await each run")
            if not self._episode.traces:
                raise EnvError(f"{self._hook('run')} ran no agent to its end")
        except OutOfTime as error:
            self._episode.is_timeout = True
            raise EnvError(f"the episode {error}. env.timeout.episode sets the limit") from None
        finally:
            self._is_over = True
            if others := [task for task in self._at_work.values() if task is not own]:
                await uninterrupted(partial(end_tasks, others))


async def _first_error(work: Awaitable[object]) -> None:
    """Await it. Of a task group's errors, raise the first, which names the cause."""
    try:
        await work
    except ExceptionGroup as group:
        first: BaseException = group
        while isinstance(first, ExceptionGroup):
            first = first.exceptions[0]
        raise first from first.__cause__


class RoleAgent(Agent):
    """One role, in one episode."""

    def __init__(self, episode: EnvRun, plan: AgentPlan) -> None:
        self.plan = plan
        self._episode = episode

    @property
    def config(self) -> AgentConfig:
        return self.plan.role

    @property
    def harness(self) -> AnyHarness:
        return self.plan.harness

    async def run(
        self,
        task: AnyTask,
        *,
        runtime: Runtime | None = None,
        tools: Mapping[str, AnyToolset] | None = None,
        on_trace: OnTrace | None = None,
        collect_artifacts: bool = False,
    ) -> Trace[Any, Any]:
        async with self._episode.place:
            run = self._episode.new_run(self, task, runtime, tools, on_trace)
            run.collects_artifacts = collect_artifacts
            return await self._episode.complete_run(run)

    @asynccontextmanager
    async def interaction(
        self,
        task: AnyTask,
        *,
        runtime: Runtime | None = None,
        tools: Mapping[str, AnyToolset] | None = None,
        on_trace: OnTrace | None = None,
    ) -> AsyncIterator[Interaction]:
        episode, held = self._episode, None
        try:
            async with episode.place:
                run = episode.new_run(self, task, runtime, tools, on_trace, has_user=True)
                held = HeldRun(run, episode.complete_run, episode.place)
                await held.open()
            yield held
            await held.close()
        except BaseException as error:
            if held:
                await held.abort(error)
            raise

    def provision(self, task: AnyTask | None = None) -> AbstractAsyncContextManager[Runtime]:
        return self._episode.provision(self.plan, task or Task(TaskData()))
