"""Picks the episode for a rollout whose stored traces are to be scored again, in a rescoring or on a resume."""

import logging
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from vftui.clients.context import CallContext
from vftui.clients.replay.cache import ReplayCache
from vftui.clients.replay.recording import ReplayError
from vftui.core.errors import Error, JudgeError, ProviderError, describe
from vftui.core.text import Json, from_json, to_json
from vftui.core.timing import Phase
from vftui.engine.context import Job, RunContext
from vftui.engine.plan.plan import EvalPlan
from vftui.engine.rescoring.agent_run import (
    HandlersToMark,
    MarkingAgain,
    Rescoring,
    RescoringInPlace,
    marking_context,
    scoring_handlers,
    warn_of_kept_scores,
)
from vftui.engine.rescoring.checks import (
    can_read_stored,
    is_likely_whole,
    lossy_names_read,
    why_env_needs_play,
)
from vftui.engine.rescoring.env_run import EpisodeScoredAgain, StoredPlay, StoredRun, was_played_out
from vftui.engine.rollout.episode_run import EpisodeRun
from vftui.engine.rollout.finished import FinishedEpisode
from vftui.store import files
from vftui.store.episodes.handovers import Moment
from vftui.store.lifecycle import MARK_AGAIN
from vftui.store.queries.resuming import kept_attempt
from vftui.store.reader import RunReader
from vftui.store.rows import StoredAttempt
from vftui.store.traces import LOSSY, WHOLE
from vftui.tasks.decorators import parameters
from vftui.tasks.judges.context import MarkingContext
from vftui.tasks.task import AnyTask

log = logging.getLogger(__name__)

NewEpisode = Callable[[Job, RunContext], EpisodeRun]


class RescoredEpisodes:
    """Makes the episodes of a rescored run, in which attempt 1 is the old run's."""

    def __init__(self, reader: RunReader) -> None:
        self._reader = reader
        self._problems: dict[int, ReplayError] = {}

    def episode(self, job: Job, context: RunContext) -> EpisodeRun:
        stored = self._reader.attempt(job.rollout_id, 1)
        if not job.plan.env:
            episode = EpisodeRun(job, context, partial(Rescoring, stored))
            if stored.row.phase is Phase.CANCELLED:
                episode.cancel()
            return episode
        if problem := self._problems.pop(job.rollout_id, None):
            advice = "To play it again, resume the first run with the change and --rerun-changed"
            return _RepeatedEpisode(job, context, stored, ReplayError(f"{problem}. {advice}"))
        if not was_played_out(stored):
            return _RepeatedEpisode(job, context, stored)
        give_up = partial(self._problems.__setitem__, job.rollout_id)
        return EpisodeScoredAgain(job, context, stored, StoredRun, give_up)


class EpisodeChooser:
    """Picks each rollout's episode: one that scores its stored traces, if a resume kept them, or one that runs it."""

    def __init__(self, reader: RunReader, otherwise: NewEpisode) -> None:
        self._reader = reader
        self._otherwise = otherwise
        self._marks: dict[tuple[object, ...], HandlersToMark] = {}
        self._reads_stored: dict[tuple[int, type], tuple[bool, bool]] = {}
        self._problems: dict[int, ReplayError] = {}
        """Of the episodes that could not be played from their traces."""
        self._why_needs_play = cache(why_env_needs_play)

    def episode(self, job: Job, context: RunContext) -> EpisodeRun:
        plan = job.plan
        kept = job.attempt > 1 and kept_attempt(self._reader, job.rollout_id)
        if not kept or plan.config.executor.type == "server":
            return self._otherwise(job, context)
        source, note, is_free = kept
        stored = self._reader.attempt(job.rollout_id, source)
        if plan.env:
            return self._of_an_env(job, context, stored, note == MARK_AGAIN, is_free)
        is_whole = stored.traces[0].scoring.get(WHOLE, self._what_is_stored(plan, job.task)[1])
        if note == MARK_AGAIN:
            marks = self._marks_of(plan, job.task)
            return EpisodeRun(job, context, partial(MarkingAgain, stored, marks, is_whole, is_free))
        if is_whole and self._can_score(plan, job.task, stored.trace.runtime_scores):
            return EpisodeRun(job, context, partial(RescoringInPlace, stored))
        return self._otherwise(job, context)

    def _of_an_env(
        self, job: Job, context: RunContext, stored: StoredAttempt, only_marks: bool, is_free: bool
    ) -> EpisodeRun:
        problem = self._problems.pop(job.rollout_id, None) or self._why_needs_play(job.plan)
        if problem and only_marks:
            warn_of_kept_scores(job.name, str(problem))
            return _RepeatedEpisode(job, context, stored)
        if problem:
            log.info("rollout %s is replayed, since %s", job.name, problem)
            return self._otherwise(job, context)
        give_up = partial(self._problems.__setitem__, job.rollout_id)
        if only_marks:
            marked = partial(_MarkedRun, partial(self._marks_of, job.plan), is_free)
            return _EpisodeMarkedAgain(job, context, stored, marked, give_up)
        in_place = partial(_RunInPlace, partial(self._can_score, job.plan))
        return EpisodeScoredAgain(job, context, stored, in_place, give_up)

    def _what_is_stored(self, plan: EvalPlan, task: AnyTask) -> tuple[bool, bool]:
        """Whether the task's scoring reads only what is stored, and whether an old trace is likely to be whole."""
        if (key := (plan.id, cls := type(task))) not in self._reads_stored:
            self._reads_stored[key] = can_read_stored(plan, cls), is_likely_whole(plan, cls)
        return self._reads_stored[key]

    def _can_score(self, plan: EvalPlan, task: AnyTask, runtime_scores: Json) -> bool:
        found = scoring_handlers(task).items()
        live = {what for what, handler in found if "runtime" in parameters(handler.function)}
        return self._what_is_stored(plan, task)[0] and live <= runtime_scores.keys()

    def _marks_of(self, plan: EvalPlan, task: AnyTask) -> HandlersToMark:
        if (kind := (plan.id, type(task), *scoring_handlers(task))) not in self._marks:
            self._marks[kind] = HandlersToMark(plan, task)
        return self._marks[kind]


class _RepeatedEpisode(FinishedEpisode):
    """Stores an earlier attempt's traces as they were, or with an error in place of their scores."""

    def __init__(
        self, job: Job, context: RunContext, stored: StoredAttempt, error: ReplayError | None = None
    ) -> None:
        super().__init__(job, context)
        self._stored, self._error = stored, error

    @property
    def failures(self) -> list[tuple[str | None, Error]]:
        """None earns a retry, since nothing was tried."""
        return []

    async def _run(self) -> None:
        row, traces = self._stored.row, self._stored.traces
        self._take(traces, row.attempt)
        files.repeat(self._context.sink, row.id, row.attempt, self.job.attempt)
        if self._error:
            for run in self.runs:
                run.recorder.enter(Phase.SCORING, saves=False)
            self.fail(self._error)
        else:
            self._end_as(traces, row.phase, row.error.message if row.error else None)


class _RunInPlace(StoredRun, RescoringInPlace):
    """Scores one trace of an episode in its own run. It refuses anything unsure, since a replay can follow."""

    def __init__(self, can_score: Callable[[AnyTask, Json], bool], play: StoredPlay, *arguments: Any) -> None:
        self._can_score = can_score
        super().__init__(play, *arguments)

    async def _take_turns(self, waits: list[Json]) -> None:
        own = self._stored.traces[0].task
        if own and own["data"] != from_json(to_json(self.task.data.model_dump(mode="json"))):
            self._stored_play.refuse(f"the env now makes another task for '{self.agent.name}'")
        await super()._take_turns(waits)

    async def _score_from(self, last: Json) -> None:
        is_lossy = lossy_names_read(self.job.plan, self._inputs.get(LOSSY, ()))
        if is_lossy or not self._can_score(self.task, self._stored.trace.runtime_scores):
            self._stored_play.refuse(f"scoring '{self.agent.name}' needs more than is stored")
        await super()._score_from(last)


class _MarkedRun(StoredRun, RescoringInPlace):
    """A run of an episode whose replies are marked again, as `MarkingAgain` does it for a lone trace."""

    def __init__(
        self, marks_of: Callable[[AnyTask], HandlersToMark], is_free: bool, play: StoredPlay, *arguments: Any
    ) -> None:
        self._marks_of, self._is_free = marks_of, is_free
        super().__init__(play, *arguments)

    def _new_caller(self, replay_cache: ReplayCache) -> CallContext:
        if self._is_free:
            return marking_context(self, self._stored.trace, replay_cache)
        return super()._new_caller(replay_cache)

    def finish(self, phase: Phase) -> None:
        self._repeat_other_verdicts()
        super().finish(phase)

    async def _score_from(self, last: Json) -> None:
        marks, trace = self._marks_of(self.task), self.trace
        assert self.handovers
        self.handovers.note(Moment.SCORING)
        if last["moment"] == Moment.FAILED:
            self._fail_as_before()
        if not marks.can_run or lossy_names_read(self.job.plan, self._inputs.get(LOSSY, ())):
            self._stored_play.refuse("their scoring needs more than is stored")
        self._set(last, "info", "rewards", "metrics")
        kept = trace.runtime_scores
        try:
            await self._mark_what_is_due(marks, marks.beyond_reach)
        except Exception as error:
            if not isinstance(error, JudgeError | ProviderError):
                self._stored_play.refuse(describe(error))
            raise
        finally:
            trace.runtime_scores = kept
        self._set(last, "state")


class _EpisodeMarkedAgain(EpisodeScoredAgain):
    """An episode whose replies are marked again, after vftui's own marking code has changed."""

    def _problem(self, failure: BaseException | None) -> ReplayError | None:
        """Why the episode cannot be marked again, if so. A judge's own failure is an error, and no such reason."""
        if any(isinstance(run.caller, MarkingContext) and run.caller.missed for run in self.runs):
            return ReplayError("a judge was asked a question that has no stored verdict")
        if failure and not isinstance(failure, JudgeError | ProviderError):
            return ReplayError(describe(failure))
        return super()._problem(failure)
