"""Scores an episode again, by running its env's code over the stored traces. No agent, tool or runtime runs.

Only that code knows the tasks that it makes and what it records. Each run that it asks for gives back a stored trace,
a turn at a time and in the order that things happened, and is scored by the task that the env gives it now.
"""

import asyncio
import contextlib
from collections import deque
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn, cast

from vftui.clients.replay.recording import ReplayError
from vftui.core.errors import Error, TaskError, blame
from vftui.core.task_data import State
from vftui.core.text import Json, from_json, to_json
from vftui.core.timing import Phase, Span
from vftui.core.traces.rewards import Reward
from vftui.engine.context import Job, RunContext, prompts_of
from vftui.engine.plan.plan import AgentPlan
from vftui.engine.rescoring.agent_run import Rescoring, as_exception, scoring_handlers
from vftui.engine.rollout.agent_run import AgentRun
from vftui.engine.rollout.env_run import EnvRun
from vftui.engine.rollout.episode_run import EpisodeRun
from vftui.engine.rollout.outcome import Outcome
from vftui.engine.rollout.role_agent import RoleAgent
from vftui.envs.agents import OnTrace
from vftui.envs.base import AnyEnv
from vftui.plugins.loading import type_argument
from vftui.runtimes.base import Runtime
from vftui.store import files
from vftui.store.episodes.handovers import HANDOVERS, Moment
from vftui.store.recorder import Recorder
from vftui.store.rows import StoredAttempt
from vftui.store.traces import LOSSY
from vftui.tasks.task import AnyTask
from vftui.tasks.tools.toolset import AnyToolset

# How long a run waits for one that came before it, while nothing in the episode is being scored or asked.
_MOST_QUIET_SECONDS = 10
# The field of a task's data that stands for the files which its agent is given to read.
_FILES_KEY = "vftui_files_key"


def was_played_out(stored: StoredAttempt) -> bool:
    """Whether each agent of an episode ran to an end of its own, and so has a whole trace to give."""
    ends = [(each.scoring.get(HANDOVERS) or [{}])[-1].get("moment") for each in stored.traces]
    is_whole = all(end in (Moment.SCORED, Moment.FAILED) for end in ends)
    return stored.row.phase is Phase.SUCCESS or (stored.row.phase is Phase.ERROR and is_whole)


class StoredPlay:
    """Hands an episode's stored traces to the runs that its env asks for, and holds those to the stored order."""

    def __init__(self, stored: StoredAttempt, is_busy: Callable[[], bool]) -> None:
        self.stored = stored
        self.problem: ReplayError | None = None
        """Why it cannot be reproduced. It is kept here, since the env's code may catch what is raised."""
        self.untaken = dict(enumerate(stored.traces))
        self._is_busy = is_busy
        self._to_come = [
            deque(
                entry["at"] for entry in each.scoring.get(HANDOVERS, ()) if entry["moment"] != Moment.SCORING
            )
            for each in stored.traces
        ]
        self._changed = asyncio.Event()

    def refuse(self, why: str) -> NoReturn:
        self.problem = self.problem or ReplayError(why)
        self._wake()
        raise self.problem

    def take(self, role: str, task: AnyTask) -> int:
        """Take the role's first trace that had this task's prompts, and return its number."""
        own = [number for number, each in self.untaken.items() if each.agent == role]
        if not own:
            self.refuse(f"the env now runs '{role}' more often than it did")
        prompts = prompts_of(task.data)
        same = [number for number in own if prompts_of(self.untaken[number].trace.task.data) == prompts]
        if not same:
            self.refuse(f"the env now gives '{role}' another prompt than the stored replies answered")
        data = from_json(to_json(task.data.model_dump(mode="json")))
        number = max(same, key=lambda number: (self.untaken[number].task or {}).get("data") == data)
        if (self.untaken[number].task or {}).get("data", {}).get(_FILES_KEY) != data.get(_FILES_KEY):
            self.refuse(f"the env now gives '{role}' other files than it read")
        entries = self.untaken.pop(number).scoring.get(HANDOVERS)
        if not entries:
            self.refuse(f"the state of '{role}' was too large to keep turn by turn")
        if entries[-1]["moment"] == Moment.CUT_OFF:
            self.refuse(f"the env cut a run of '{role}' short, at a moment that cannot be found again")
        return number

    async def wait_for_its_turn(self, number: int) -> None:
        quiet = 0
        while any(other and other[0] < self._to_come[number][0] for other in self._to_come):
            if self.problem:
                raise self.problem
            try:
                async with asyncio.timeout(1):
                    await self._changed.wait()
                quiet = 0
            except TimeoutError:
                quiet = 0 if self._is_busy() else quiet + 1
            if quiet >= _MOST_QUIET_SECONDS:
                self.refuse("the env no longer runs its agents in the order that it did")

    def step(self, number: int, is_last: bool = False) -> None:
        if is_last:
            self._to_come[number].clear()
        else:
            self._to_come[number].popleft()
        self._wake()

    def _wake(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()


class StoredRun(Rescoring):
    """Gives an env's code one stored trace, as it grew, and scores it again."""

    def __init__(
        self,
        play: StoredPlay,
        number: int,
        job: Job,
        context: RunContext,
        earlier: list[Recorder],
        *others: Any,
    ) -> None:
        self._stored_play, self._number, self._position = play, number, len(earlier)
        stored = replace(play.stored, traces=[play.stored.traces[number]])
        super().__init__(stored, job, context, earlier, *others)
        self._entries: list[Json] = self._inputs[HANDOVERS]

    def end_alone(self) -> None:
        super().end_alone()
        self._stored_play.step(self._number, is_last=True)

    async def _pass_through_phases(self, resources: contextlib.AsyncExitStack) -> None:
        old, trace, job = self._stored.trace, self.trace, self.job
        moved = self._number, self._position
        files.repeat(self._context.sink, job.rollout_id, self._stored.row.attempt, job.attempt, moved)
        trace.state, trace.runtime_scores = type_argument(type(self.task), State)(), dict(old.runtime_scores)
        trace.timing = replace(old.timing, scoring=Span())
        self.recorder.enter(Phase.RUNNING)
        try:
            await self._take_turns(
                [each for each in self._entries if each["moment"] in (Moment.TURN, Moment.LEFT)]
            )
            trace.timing.waiting_seconds = old.timing.waiting_seconds
            await self._end()
        except Exception:
            await self._stored_play.wait_for_its_turn(self._number)
            raise
        await self._stored_play.wait_for_its_turn(self._number)

    async def _take_turns(self, waits: list[Json]) -> None:
        role, user, own = self.agent.name, self.user, self.handovers
        has_begun = len(self._entries) > 1
        if has_begun and bool(waits) != bool(user):
            self._stored_play.refuse(f"the env now {'talks' if user else 'does not talk'} with '{role}'")
        for turn, entry in enumerate(waits):
            assert user and own
            await self._stored_play.wait_for_its_turn(self._number)
            self._apply(entry)
            self._stored_play.step(self._number)
            if entry["moment"] == Moment.LEFT:
                await user.leave()
            else:
                await (
                    user.answer("")
                    if turn
                    else user.open(_Unavailable.of(self._stored_play, "steers an agent mid-turn"))
                )
            if own.entries[-1]["answer"] != entry.get("answer"):
                self._stored_play.refuse(
                    f"after turn {turn}, the env now gives '{role}' another message or state than it did"
                )

    async def _end(self) -> None:
        *earlier, last = self._entries
        if not (earlier and earlier[-1]["moment"] == Moment.SCORING):
            self._fail_as_before()
        self._apply(earlier[-1])
        self.recorder.enter(Phase.SCORING, saves=False)
        await self._score_from(last)

    async def _score_from(self, last: Json) -> None:
        """Score the trace again. `last` is the entry that records what its first scoring did."""
        assert self.handovers
        self._keep_runtime_scores()
        self.handovers.note(Moment.SCORING)
        if self.trace.runtime_scores.keys() & scoring_handlers(self.task).keys():
            self._set(last, "state", "info")  # A reward that is not run again may have written them.
        await self._in_phase(Phase.SCORING, self._score, None)

    def _fail_as_before(self) -> NoReturn:
        error = self._stored.trace.error
        assert error
        self._apply(self._entries[-1])
        self.recorder.enter(Phase(error.phase or Phase.RUNNING), saves=False)
        raise as_exception(error)

    def _apply(self, entry: Json) -> None:
        old, trace = self._stored.trace, self.trace
        added = {name: getattr(old, name)[start:end] for name, (start, end) in entry.get("added", {}).items()}
        calls = [*added.pop("calls", ()), *added.pop("judge_calls", ())]
        for name, items in added.items():
            getattr(trace, name).extend(items)
        self._repeat(sorted(calls, key=lambda call: call.number))
        self._set(entry, "state", "info", "rewards", "metrics")
        trace.stop_condition, trace.is_completed = entry.get("stop"), "stop" in entry

    def _set(self, entry: Json, *tables: str) -> None:
        trace = self.trace
        for table in tables:
            values = entry.get("set", {}).get(table, {})
            if table == "state":
                with blame(TaskError, "the stored state does not fit the task's State"):
                    for name in values.keys() - set(self._inputs.get(LOSSY, ())):
                        trace.state.__pydantic_validator__.validate_assignment(
                            trace.state, name, values[name]
                        )
                continue
            for name in entry.get("removed", {}).get(table, ()):
                getattr(trace, table).pop(name, None)
            for name, value in values.items():
                is_pair = table == "rewards" and isinstance(value, list)
                getattr(trace, table)[name] = Reward(*value) if is_pair else value


class _Unavailable:
    """Stands in for a runtime or a harness's session. Any use of it refuses the episode."""

    def __init__(self, refuse: Callable[[], NoReturn]) -> None:
        self._refuse = refuse

    @classmethod
    def of(cls, play: StoredPlay, use: str) -> Any:
        return cls(partial(play.refuse, f"the env {use}, which needs more than the stored traces"))

    def __getattr__(self, name: str) -> NoReturn:
        self._refuse()


class _StoredEnvRun(EnvRun):
    """Runs an env's code, and refuses whatever would need more than the stored traces."""

    def __init__(self, play: StoredPlay, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._stored_play = play

    def new_run(
        self,
        agent: RoleAgent,
        task: AnyTask,
        runtime: Runtime | None,
        tools: Mapping[str, AnyToolset] | None,
        on_trace: OnTrace | None,
        has_user: bool = False,
    ) -> AgentRun:
        run = super().new_run(agent, task, runtime, tools, on_trace, has_user)
        shared = {id(each) for each in self._job.plan.shared_tools}
        if any(id(each) not in shared for each in (tools or {}).values()):
            self._stored_play.refuse("the env gives an agent tools of its own, and may read what those hold")
        return run

    @contextlib.asynccontextmanager
    async def provision(self, role: AgentPlan, task: AnyTask) -> AsyncIterator[Runtime]:
        yield cast(Runtime, _Unavailable.of(self._stored_play, "works in a runtime"))

    def _check_fit(self, role: AgentPlan, task: AnyTask, runtime: Runtime | None, has_user: bool) -> None:
        """Check nothing, since no harness or runtime is started."""

    def _next_placement(self, task: AnyTask) -> NoReturn:
        self._stored_play.refuse("the env starts a runtime, which needs more than the stored traces")


class EpisodeScoredAgain(EpisodeRun):
    """Plays an env over stored traces. If they do not fit, `give_up` is told why, and the attempt is lost."""

    def __init__(
        self,
        job: Job,
        context: RunContext,
        stored: StoredAttempt,
        new_run: Callable[..., StoredRun],
        give_up: Callable[[ReplayError], None],
    ) -> None:
        super().__init__(job, context)
        self._stored_play = StoredPlay(stored, self._is_busy)
        self._new_stored_run, self._give_up = new_run, give_up

    @property
    def failures(self) -> list[tuple[str | None, Error]]:
        """The failures that may earn a retry. One that the env has accepted was only repeated, and earns none."""
        return [] if self.phase is Phase.SUCCESS else super().failures

    def _is_busy(self) -> bool:
        spans = (run.trace.timing.scoring for run in self.runs)
        is_scoring = any(span.start and not span.end for span in spans)
        return is_scoring or self.is_waiting or any(run.caller.streams for run in self.runs)

    def _new_env_run(self, env: AnyEnv) -> EnvRun:
        play = self._stored_play

        def add_run(role: str, task: AnyTask) -> AgentRun:
            return self._add_run(role, task, partial(self._new_stored_run, play, play.take(role, task)))

        return _StoredEnvRun(play, env, self.job, self._context, self._disk, add_run)

    def _conclude(self, failure: BaseException | None) -> None:
        if isinstance(failure, asyncio.CancelledError) or not (problem := self._problem(failure)):
            return super()._conclude(failure)
        self.outcome = Outcome.LOST
        self._give_up(problem)

    def _problem(self, failure: BaseException | None) -> ReplayError | None:
        play = self._stored_play
        if play.untaken and not (play.problem or failure):
            return ReplayError(
                f"the env now runs '{next(iter(play.untaken.values())).agent}' less often than it did"
            )
        return play.problem
