"""Attempts that score a stored trace again. No agent, tool or user runs."""

import contextlib
import logging
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from vftui.core.calls import ModelCall
from vftui.core.errors import JudgeError, ProviderError, TaskError, blame, describe
from vftui.core.task_data import State
from vftui.core.text import Json, from_json
from vftui.core.timing import Phase, Span
from vftui.engine.context import Job, RunContext
from vftui.engine.plan.plan import Plan
from vftui.engine.resume.code.authors_code import code_of
from vftui.engine.resume.code.marking import uses_marking_code
from vftui.engine.resume.restoring import can_read_stored, has_own_scoring, is_likely_whole
from vftui.engine.rollout.episode import Attempt
from vftui.plugins.loading import type_argument
from vftui.store.lifecycle import MARK_AGAIN, SCORE_AGAIN
from vftui.store.reader import RunReader
from vftui.store.scoring_inputs import EARLY_METRICS, EARLY_REWARDS, FIRST_STATE, WHOLE
from vftui.tasks.decorators import Handler, handlers, parameters
from vftui.tasks.judges.context import MarkingContext
from vftui.tasks.scoring import needs_runtime
from vftui.tasks.task import AnyTask, judge_handlers

log = logging.getLogger(__name__)

_LATEST_SCORED = """SELECT max(attempt) FROM attempts
                    WHERE rollout_id = r.id AND phase = 'success' AND attempt >= r.replay_from"""
_KEPT = f"""FROM rollouts r JOIN attempts a ON a.rollout_id = r.id AND a.attempt = ({_LATEST_SCORED})
            WHERE a.note IN ('{SCORE_AGAIN}', '{MARK_AGAIN}')"""
# After an error, such as a stored verdict that cannot be read, the next attempt may ask the judge.
_IS_FREE = f"""a.note = '{MARK_AGAIN}' AND NOT EXISTS (
               SELECT 1 FROM attempts WHERE rollout_id = r.id AND attempt > a.attempt AND phase = 'error')"""


def scoring_handlers(task: AnyTask) -> dict[str, Handler]:
    """By the name that each has in `runtime_scores`."""
    found = {
        "metric": handlers(task, "metric"),
        "reward": handlers(task, "reward"),
        "judge": judge_handlers(task),
    }
    return {f"{kind} '{handler.name}'": handler for kind in found for handler in found[kind]}


def stored_inputs(reader: RunReader, rollout_id: int, attempt: int) -> Json:
    query = """SELECT scoring FROM attempts WHERE rollout_id = ? AND attempt = ?
               UNION ALL SELECT scoring FROM rollouts WHERE id = ? AND attempt = ?"""
    [(column,)] = reader.query(query, *(rollout_id, attempt) * 2)
    return from_json(column) if column else {}


class Rescoring(Attempt):
    """Scores the trace of an earlier attempt. In a rescored run, attempt 1 is the old run's trace."""

    def __init__(self, reader: RunReader, job: Job, context: RunContext, source: int = 1) -> None:
        super().__init__(job, context)
        self._stored = reader.attempt(job.rollout_id, source)
        self._inputs = self.recorder.scoring_inputs.inherited = stored_inputs(reader, job.rollout_id, source)
        self.cancel_wanted = self._stored.row.phase is Phase.CANCELLED

    async def _pass_through_phases(self, resources: contextlib.AsyncExitStack) -> None:
        old = self._stored.trace
        self._restore_trace()
        if self._stored.row.phase is Phase.ERROR and old.error and old.error.phase != Phase.SCORING:
            self.recorder.phase = Phase(old.error.phase or Phase.RUNNING)
            raise type(old.error.type, (TaskError,), {})(old.error.message)
        self.recorder.phase = Phase.SCORING
        await self._score_again()

    async def _score_again(self) -> None:
        trace = self.trace
        self._restore_state()
        trace.rewards = dict(trace.runtime_scores.get(EARLY_REWARDS, {}))
        trace.metrics = dict(trace.runtime_scores.get(EARLY_METRICS, {}))
        for what, handler in scoring_handlers(self.job.task).items():
            if "runtime" not in parameters(handler.function):
                trace.runtime_scores.pop(what, None)
            elif what in trace.runtime_scores:
                self._note_kept(what)
            elif needs_runtime(handler):
                raise TaskError(f"{what} needs a runtime and has no stored value. Use resume --rerun-changed")
        await self._in_phase(Phase.SCORING, self._score, None)

    def _note_kept(self, what: str) -> None:
        log.warning("%s needs a runtime, so it was not run again: its stored values were kept.", what)

    def _restore_trace(self) -> None:
        old, trace = self._stored.trace, self.trace
        trace.nodes, trace.logs, trace.info = old.nodes, old.logs, dict(old.info)
        trace.runtime_scores, trace.is_completed = dict(old.runtime_scores), True
        trace.timing, trace.stop_condition = replace(old.timing, scoring=Span()), old.stop_condition
        began = old.timing.scoring.start
        early = [call for call in old.judge_calls if began and (call.time.start or began) < began]
        self._repeat([*old.calls, *early])

    def _restore_state(self) -> None:
        stored = self._inputs.get(FIRST_STATE, self._stored.state)
        with blame(TaskError, "the stored state does not fit the task's State"):
            self.trace.state = type_argument(type(self.job.task), State).model_validate(stored)

    def _repeat(self, calls: list[ModelCall]) -> None:
        """As answers from the record, which no total counts."""
        for call in calls:
            origin = call.replay_of or f"{self._stored.row.attempt}.{call.number}"
            self.recorder.begin_call(replace(call, replay_of=origin))


class RescoringInPlace(Rescoring):
    """For a resume, which has made sure that what needs a runtime is as it was."""

    def finish(self, phase: Phase) -> None:
        self.trace.timing = self._stored.trace.timing  # The rollout did not last until today.
        super().finish(phase)

    def _note_kept(self, what: str) -> None:
        pass


class Marks:
    """Which of a task's rewards, metrics and judges a change of vftui's marking code bears on."""

    def __init__(self, plan: Plan, task: AnyTask) -> None:
        code = code_of(plan)

        def mentions(function: Callable[..., Any], *names: str) -> bool:
            return any(part.mentions.intersection(names) for part in code.used_by(function))

        found = {what: handler.function for what, handler in scoring_handlers(task).items()}
        together = [handler.function for handler in handlers(task, "group_reward")]
        direct = {what for what, function in found.items() if uses_marking_code(plan, function)}
        self.is_any = bool(direct) or any(uses_marking_code(plan, function) for function in together)
        self.due = {
            what
            for what, function in found.items()
            if what in direct or mentions(function, "metrics", "rewards")
        }
        self.beyond_reach = {
            what
            for what in self.due
            if "runtime" in parameters(found[what]) or not can_read_stored(plan, type(task), [found[what]])
        }
        self.read_state = {what for what in self.due if mentions(found[what], "state", "info")}
        is_usual = task.score_group.__module__.startswith("vftui.") and not has_own_scoring(type(task))
        self.can_run = is_usual and can_read_stored(plan, type(task), together)
        self.group_reads_state = any(mentions(function, "state", "info") for function in together)


class MarkingAgain(RescoringInPlace):
    """Only what uses the changed code runs. All else keeps its stored value, and so does what cannot run.

    While `is_free`, judges are answered from their stored verdicts alone.
    """

    def __init__(
        self,
        reader: RunReader,
        job: Job,
        context: RunContext,
        source: int,
        marks: Marks,
        is_whole: bool,
        is_free: bool,
    ) -> None:
        super().__init__(reader, job, context, source)
        self._verdicts = MarkingContext(self.recorder, job.replay_cache)
        if is_free:
            self.caller = self._verdicts
        own = {j.reward_name for j in job.task.plugged_judges() if type(j).__module__.startswith("vftui.")}
        self._verdicts.stand_ins = [
            c for c in self._stored.trace.judge_calls if c.label in own and not c.error
        ]
        self._marks = marks
        self._is_whole = is_whole
        self._keeps_all = False

    def fail(self, error: BaseException) -> None:
        """A verdict that cannot be read is the judge's failure. Any other says only that this cannot be redone."""
        if isinstance(error, JudgeError | ProviderError) and not (self._keeps_all or self._verdicts.missed):
            super().fail(error)
        else:
            self._keep_all(describe(error))
            self.finish(Phase.SUCCESS)

    def finish(self, phase: Phase) -> None:
        old, trace = self._stored.trace, self.trace
        if self._verdicts.missed:
            self._keep_all("a judge was asked a question that has no stored verdict")
        if self._keeps_all:
            trace.rewards, trace.metrics, trace.info = old.rewards, old.metrics, old.info
        shown = {call.replay_of for call in trace.judge_calls}
        origin = f"{self._stored.row.attempt}."
        self._repeat([c for c in old.judge_calls if (c.replay_of or f"{origin}{c.number}") not in shown])
        trace.runtime_scores = old.runtime_scores
        super().finish(phase)

    async def _score_again(self) -> None:
        old, trace, marks = self._stored.trace, self.trace, self._marks
        trace.rewards, trace.metrics = dict(old.rewards), dict(old.metrics)
        if self._is_whole:
            self._restore_state()
        else:
            trace.state = State()
        if not marks.can_run or (marks.group_reads_state and not self._is_whole):
            self._keep_all("their scoring needs more than is stored")
            return
        kept = marks.beyond_reach | (set() if self._is_whole else marks.read_state)
        for what in sorted(kept):
            log.warning(
                "%s needs more than is stored, so it was not marked again: its values were kept.", what
            )
        # A handler that has an entry here is not run, and with an empty one it records nothing.
        skipped = (scoring_handlers(self.job.task).keys() - marks.due) | kept
        trace.runtime_scores = {what: {} for what in skipped}
        await self._in_phase(Phase.SCORING, self._mark)

    async def _mark(self) -> None:
        await self.job.task.score(self.trace, None)
        self.trace.check_scores()

    def _keep_all(self, why: str) -> None:
        if not self._keeps_all:
            self._keeps_all = True
            log.info("rollout %s keeps its scores: %s", self.job.name, why)
            log.warning("some rollouts could not be marked again, and keep their scores. run.log says why.")


def count_to_mark(reader: RunReader) -> int:
    [(count,)] = reader.query(f"SELECT count(*) {_KEPT} AND r.phase = 'pending' AND r.counted AND {_IS_FREE}")
    return int(count)


class KeptTraces:
    def __init__(self, reader: RunReader, otherwise: Callable[[Job, RunContext], Attempt]) -> None:
        self._reader = reader
        self._otherwise = otherwise
        self._marks: dict[tuple[object, ...], Marks] = {}
        self._reads_stored: dict[type, tuple[bool, bool]] = {}

    def attempt(self, job: Job, context: RunContext) -> Attempt:
        query = f"SELECT a.attempt, a.note, {_IS_FREE} {_KEPT} AND r.id = ?"
        kept = job.attempt > 1 and self._reader.query(query, job.rollout_id)
        if not kept or context.plan.config.executor.type == "server":
            return self._otherwise(job, context)
        [(source, note, is_free)], cls = kept, type(job.task)
        if cls not in self._reads_stored:
            self._reads_stored[cls] = can_read_stored(context.plan, cls), is_likely_whole(context.plan, cls)
        can_read, likely_whole = self._reads_stored[cls]
        inputs, found = stored_inputs(self._reader, job.rollout_id, source), scoring_handlers(job.task)
        is_whole = inputs.get(WHOLE, likely_whole)
        if note == MARK_AGAIN:
            if (kind := (cls, *found)) not in self._marks:
                self._marks[kind] = Marks(context.plan, job.task)
            return MarkingAgain(self._reader, job, context, source, self._marks[kind], is_whole, is_free)
        live = {what for what, handler in found.items() if "runtime" in parameters(handler.function)}
        if is_whole and can_read and live <= inputs.get("runtime_scores", {}).keys():
            return RescoringInPlace(self._reader, job, context, source)
        return self._otherwise(job, context)
