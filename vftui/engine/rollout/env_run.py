"""Plays one episode by its env's code, and gives that code an agent for each role."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from vftui.clients.context import CallContext
from vftui.clients.replay.cache import ReplayCache
from vftui.clients.replay.recording import ReplayError
from vftui.core.aio import end_tasks, uninterrupted
from vftui.core.clock import OutOfTime, time_limit
from vftui.core.errors import EnvError, Error, InputError, RolloutError, SandboxError, blame
from vftui.core.generation import OLD, generation_of, reading_as
from vftui.core.timing import Phase
from vftui.core.traces.episode import EnvInfo, Episode
from vftui.core.traces.trace import Trace
from vftui.engine.context import Job, RunContext
from vftui.engine.disk import DiskAccount
from vftui.engine.plan.plan import AgentPlan
from vftui.engine.rollout.agent_run import AgentRun, is_being_cancelled, placement_for, start_runtime
from vftui.engine.rollout.finalizing import finalize
from vftui.engine.rollout.role_agent import AgentLimit, RoleAgent, is_inside_a_run
from vftui.envs.agents import MOST_TRACES, Agents, OnTrace
from vftui.envs.base import AnyEnv, Env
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
        self.agent_limit = AgentLimit(env.config.max_concurrent_agents)
        self._env, self._job, self._context, self._disk, self._add_run = env, job, context, disk, add_run
        self._episode: Episode[Any, Any] = Episode(
            id=f"{context.run_uid}-{job.name}", env=EnvInfo(env.config.env_id), task=trace_task(job.task)
        )
        self._at_work: dict[AgentRun, asyncio.Task[Any]] = {}
        self._askers: dict[AgentRun, asyncio.Task[Any]] = {}
        """The task of the env's code that began each run. An interaction is at work in another."""
        self._provided: dict[AsyncExitStack, Runtime | None] = {}
        """What stops each runtime that the env has provisioned and not yet left."""
        self._left: list[Runtime] = []
        self._provisions = 0
        self._unrecorded: ReplayError | None = None

    async def play(self) -> None:
        """Run the env's code. Raises the episode's error, unless the env accepts the episode as it is."""
        with (
            provisioning_beside(partial(self._next_placement, self._job.task)),
            reading_as(generation_of(self._env)),
        ):
            # A task of its own, since the env's code may swallow a cancellation, and must then pay for no more.
            playing = asyncio.create_task(self._play())
        try:
            while not playing.done():
                try:
                    await asyncio.wait([playing])
                except asyncio.CancelledError:
                    self.agent_limit.is_closed = True
                    playing.cancel()
            playing.result()
        except asyncio.CancelledError as error:
            if is_being_cancelled():
                raise
            what = str(error) or "awaited an asyncio task that was cancelled"
            self.failure = EnvError(f"{type(self._env).__name__} {what}")
            raise self.failure from error
        finally:
            async with AsyncExitStack() as cleanup:
                for resources in self._provided:
                    cleanup.push_async_callback(uninterrupted, resources.aclose)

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
            is_accepted = await call(env.complete, episode)
        # With no trace to give it a reward, it would be in neither the mean nor the count of errors.
        counted = [run for run in self.runs if run.recorder.trainable] or self.runs
        if not (is_accepted and any(run.trace.ok for run in counted)):
            if failure := next((run.own_failure for run in self.runs if run.own_failure), None):
                raise failure
            broken_off = next((str(run.failure) for run in self.runs if run.failure), None)
            if is_accepted and not broken_off:
                broken_off = f"{self._hook('run')} let no trainable agent finish, so there is no reward"
            self.failure = EnvError(broken_off or f"{self._hook('complete')} rejected the episode")
            raise self.failure
        for run in self.runs:
            run.recorder.is_tolerated = not run.trace.ok

    def new_run(
        self,
        agent: RoleAgent,
        task: AnyTask,
        runtime: Runtime | None,
        tools: Mapping[str, AnyToolset] | None,
        on_trace: OnTrace | None,
        has_user: bool = False,
    ) -> AgentRun:
        role = agent.plan
        if not isinstance(task, Task):
            raise TypeError(f"an agent runs on a Task, not on a {type(task).__name__}")
        if len(self.runs) >= MOST_TRACES:
            raise EnvError(f"an episode may run its agents at most {MOST_TRACES:,} times")
        if self._job.is_regrade and not any(key[0] == role.name for key in self._job.replay_caches):
            self._unrecorded = ReplayError(f"the env now runs '{role.name}' more often than it did")
            raise self._unrecorded
        if has_user and task.user:
            raise EnvError(f"{type(task).__name__} has a user of its own, so use run and not interaction")
        if any(runtime is each for each in self._left):
            raise EnvError("the runtime has been stopped. Run the agent inside the block of its `provision`")
        self._check_fit(role, task, runtime, has_user)
        run, asker = self._add_run(role.name, task), asyncio.current_task()
        assert asker
        self._askers[run] = asker
        self._take_back_replies(run.caller.replay_cache)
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
        outside = is_inside_a_run.set(True)
        try:
            with reading_as(OLD):  # The task's code and the harness get the task's own meanings.
                await run.run(resources)
            await self._context.disk.check_limit(self._disk)
        except (Exception, SystemExit):
            pass  # It is the run's `failure`.
        finally:
            is_inside_a_run.reset(outside)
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
        self._provided[resources] = None
        try:
            with blame(SandboxError, "starting the runtime"):
                try:
                    async with time_limit(role.config.timeout.boot or task.data.timeout.boot):
                        runtime = await start_runtime(role, task, placement, resources)
                except OutOfTime as error:
                    raise SandboxError(f"boot {error}. timeout.boot sets the limit") from None
            self._provided[resources] = runtime
            yield runtime
            if await self._is_any_left_at_work(lambda run: run.borrowed is runtime):
                raise EnvError("a provisioned runtime was left while an agent was at work in it")
            await self._context.disk.check_limit(self._disk)
        finally:
            self._left += filter(None, [self._provided.pop(resources)])
            await uninterrupted(resources.aclose)

    async def _is_any_left_at_work(self, among: Callable[[AgentRun], bool] = lambda run: True) -> bool:
        """Wait for the runs that the env has cancelled, such as a race's loser, and say whether others go on."""
        if not any(map(among, self._at_work)):
            return False
        await asyncio.sleep(0)  # A cancelled task passes that on to those that it has started.
        runs = [run for run in self._at_work if among(run)]
        if not all(self._askers[run].cancelling() for run in runs):
            return True
        await end_tasks([self._at_work[run] for run in runs])
        return False

    def _take_back_replies(self, cache: ReplayCache) -> None:
        """Take stored replies from a run that turns out to be a new one, and clear its marks of divergence."""
        for run in self.runs:
            if run.caller.replay_cache is cache and not any(each.replay_of for each in run.trace.calls):
                run.caller.replay_cache = ReplayCache()
                for number in list(run.recorder.diverged):
                    run.trace.nodes[number].change = None
                    run.recorder.save_node(number)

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
            if await self._is_any_left_at_work():
                raise EnvError(f"{self._hook('run')} returned while an agent was at work. Await each run")
            if not self._episode.traces:
                raise EnvError(f"{self._hook('run')} ran no agent to its end")
        except OutOfTime as error:
            self._episode.is_timeout = True
            raise EnvError(f"the episode {error}. env.timeout.episode sets the limit") from None
        finally:
            self.agent_limit.is_closed = True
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
