"""One attempt at a rollout: the runs of its agents, its cancellation and its outcome."""

import asyncio
import contextlib
from collections.abc import Callable
from contextlib import AsyncExitStack
from functools import partial
from typing import Any

from vftui.clients.context import CallContext
from vftui.core.aio import uninterrupted
from vftui.core.errors import Error, InputError, SandboxError
from vftui.core.text import Json
from vftui.core.timing import Phase
from vftui.engine.context import Job, RunContext
from vftui.engine.disk import DiskAccount
from vftui.engine.rollout.agent_run import AgentRun, is_being_cancelled
from vftui.engine.rollout.env_run import EnvRun
from vftui.engine.rollout.outcome import EpisodeEnding, Outcome, outcome_of
from vftui.envs.base import AnyEnv
from vftui.interception.steering.commands import SteeringCommand
from vftui.store.recorder import Recorder, leading
from vftui.tasks.task import AnyTask, has_group_rewards

RunFactory = Callable[..., AgentRun]


class EpisodeRun:
    """Plays one attempt at a rollout. Its traces end together, when its outcome is known."""

    ran_on_a_server = False
    """An env server has already retried it, and scored it with its group."""

    def __init__(self, job: Job, context: RunContext, new_run: RunFactory = AgentRun) -> None:
        self.job = job
        self.runs: list[AgentRun] = []
        self.outcome = Outcome.UNFINISHED
        self.in_group = job.plan.env is None and has_group_rewards(job.task)
        self.is_cancelled = self.is_superseded = False
        self._context = context
        self._new_run = new_run
        self._disk = DiskAccount(job.name, self._end_with)
        self._resources = AsyncExitStack()
        self._task: asyncio.Task[Any] | None = None
        self._env_run: EnvRun | None = None
        self._is_playing = False
        self._runtime_failure: SandboxError | None = None

    @property
    def phase(self) -> Phase:
        recorders = [caller.recorder for caller in self._callers()]
        return leading(recorders).phase if recorders else Phase.PENDING

    @property
    def error(self) -> Error | None:
        return leading(self._recorders()).trace.error if self.runs else None

    @property
    def failures(self) -> list[tuple[str | None, Error]]:
        """Each error with the role that met it, also those that the env has accepted. The env's own has None."""
        if self._env_run is None:
            return [(run.agent.name, run.trace.error) for run in self.runs if run.trace.error]
        failed = [(run.agent.name, run.own_failure) for run in self.runs]
        own = self._env_run.failure or self._runtime_failure
        return [(role, Error.of(error)) for role, error in [*failed, (None, own)] if error]

    @property
    def awaits_group(self) -> bool:
        return self.outcome is Outcome.AWAITS_GROUP

    @property
    def is_waiting(self) -> bool:
        """Whether a call of its is held back, by a pause, a stop, the budget or a backoff."""
        return any(caller.is_waiting for caller in self._callers())

    @property
    def is_held(self) -> bool:
        """Whether it waits and has no call in flight, so that to end it now would lose no reply."""
        return self.is_waiting and not any(caller.streams for caller in self._callers())

    @property
    def is_queued(self) -> bool:
        """Whether it waits for room on the machine, or for a turn to get an image."""
        return any(caller.queues for caller in self._callers())

    @property
    def failing_since(self) -> float | None:
        """When a call that is still unanswered first had to wait for its endpoint."""
        return min(filter(None, (run.caller.failing_since for run in self.runs)), default=None)

    def live_text(self) -> str:
        return next(filter(None, (run.caller.live_text() for run in reversed(self.runs))), "")

    async def run(self) -> Outcome:
        """Never raises for a failure of the rollout's own, and always frees its runtimes."""
        self._task = asyncio.current_task()
        await self._run()
        return self.outcome

    def cancel(self) -> None:
        """End it as cancelled, for the user. Cancelling its task instead leaves it unfinished, as in a stop."""
        self.is_cancelled = True
        if self.awaits_group:
            self.finish(Phase.CANCELLED)
        elif self._task:
            for run in self.runs:
                run.files.outlasts_cancelling = True
            self._task.cancel()

    async def steer(self, command: SteeringCommand) -> Json:
        """Pass a user's command to the agent that it is about, or else to the one at work."""
        if not self.runs or self.ran_on_a_server:
            raise InputError("it runs on a server." if self.ran_on_a_server else "it has not started yet.")
        runs = [
            run
            for number, run in enumerate(self.runs)
            if command.role in (None, run.agent.name) and command.trace in (None, number)
        ]
        if not runs:
            begun = ", ".join(dict.fromkeys(run.agent.name for run in self.runs))
            raise InputError(f"no such agent has begun. Those that have are: {begun}.")
        at_work = leading([run.recorder for run in runs])
        run = max(runs, key=lambda run: (run.steering.takes(command), run.recorder is at_work))
        answer = await run.steering.carry_out(command)
        if "text" in answer and len(self.job.plan.agents) > 1:  # It has a gap for the rollout's name.
            answer["text"] = answer["text"].replace("{}", f"{run.agent.name} in {{}}")
        return answer

    def supersede(self) -> None:
        """Leave it unfinished, since another attempt is to take its place."""
        self.is_superseded = True
        if self._task:
            self._task.cancel()

    def finish(self, phase: Phase) -> None:
        self.outcome = Outcome.ENDED
        for run in self.runs or [self._add_run()]:
            is_left_out = phase is Phase.SUCCESS and run.recorder.is_tolerated
            # One that has not failed was cancelled by the env's own code.
            run.finish((Phase.ERROR if run.failure else Phase.CANCELLED) if is_left_out else phase)

    def fail(self, error: BaseException) -> None:
        """End it in an error, which goes on the trace that failed, or else on the last."""
        self.outcome, runs = Outcome.ENDED, self.runs or [self._add_run()]
        failed = next((run for run in runs if run.own_failure), runs[-1])
        for run in runs:
            run.recorder.is_tolerated = run is not failed
        failed.fail(error)
        for run in runs:
            if run is not failed:
                run.finish(failed.recorder.phase)

    def _recorders(self) -> list[Recorder]:
        return [run.recorder for run in self.runs]

    def _callers(self) -> list[CallContext]:
        if not self.runs and self._env_run and self._env_run.first_boot:
            return [self._env_run.first_boot]
        return [run.caller for run in self.runs]

    def _add_run(
        self, role: str | None = None, task: AnyTask | None = None, new_run: RunFactory | None = None
    ) -> AgentRun:
        job, new_run = self.job, new_run or self._new_run
        agent, task = job.plan.agents[role] if role else job.plan.agent, job.task if task is None else task
        self.runs.append(run := new_run(job, self._context, self._recorders(), self._disk, agent, task))
        return run

    async def _run(self) -> None:
        self._resources.enter_context(self._context.disk.watching(self._disk))
        failure = await self._play()
        try:
            if self._runtime_failure:  # Its files may be what keeps the result from being stored.
                await self._free()
            self._conclude(failure)
        finally:
            await self._free()

    async def _play(self) -> BaseException | None:
        self._is_playing = True
        try:
            if not (self.is_cancelled or self.is_superseded):
                if env := self.job.plan.env:
                    self._env_run = self._new_env_run(env)
                    await self._env_run.play()
                else:
                    await self._add_run().run(self._resources)
                await self._context.disk.check_limit(self._disk)
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            return error
        finally:
            self._is_playing = False
            if self._task and self._runtime_failure:
                self._task.uncancel()
        return None

    def _new_env_run(self, env: AnyEnv) -> EnvRun:
        return EnvRun(env, self.job, self._context, self._disk, self._add_run)

    def _end_with(self, error: SandboxError) -> None:
        """Fail by cancelling it, since a harness or a task could catch an exception and go on to a score."""
        if self._task and self._is_playing and not self._runtime_failure:
            self._runtime_failure = error
            self._task.cancel()

    def _conclude(self, failure: BaseException | None) -> None:
        is_stopping = self._context.gate.stop_of(self.job.plan.id) is not None
        if is_stopping:  # A failure that the env has accepted may then not be the agent's own.
            failure = failure or next((run.failure for run in self.runs if run.failure), None)
        ending = EpisodeEnding(
            is_cancelled=self.is_cancelled,
            is_superseded=self.is_superseded,
            interrupted=is_being_cancelled(),
            run_is_stopping=is_stopping,
            disk_breach=self._disk.breach,
            met_a_full_disk=partial(self._context.disk.must_run_again, self._disk),
            failure=self._runtime_failure or failure,
        )
        match outcome_of(ending):
            case BaseException() as error:
                self.fail(error)
            case Phase.SUCCESS if self.in_group:
                self._wait_for_group()
            case Phase() as phase:
                self.finish(phase)
            case Outcome() as unfinished:
                self.outcome = unfinished
                for run in self.runs:
                    run.recorder.enter(run.recorder.phase)

    def _wait_for_group(self) -> None:
        self.outcome = Outcome.AWAITS_GROUP
        for run in self.runs:
            run.recorder.enter(Phase.SCORING, "waiting for its group")

    async def _free(self) -> None:
        # A cancellation has done its work by now: the episode is concluded, and its group must still hear of that.
        with contextlib.suppress(asyncio.CancelledError):
            await uninterrupted(self._resources.aclose)
