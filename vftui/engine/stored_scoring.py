"""Attempts that score a stored trace again. No agent, tool or user runs."""

import contextlib
import logging
from dataclasses import replace

from vftui.core.calls import ModelCall
from vftui.core.errors import TaskError, blame
from vftui.core.task_data import State
from vftui.core.text import Json, from_json
from vftui.core.timing import Phase, Span
from vftui.engine.attempt import Attempt
from vftui.engine.workshop import Job, Workshop
from vftui.plugins.generics import type_argument
from vftui.store.reader import RunReader
from vftui.store.scoring_inputs import EARLY_METRICS, EARLY_REWARDS, FIRST_STATE
from vftui.tasks.decorators import Handler, handlers
from vftui.tasks.invoke import parameters
from vftui.tasks.scoring import needs_runtime
from vftui.tasks.task import AnyTask, judge_handlers

log = logging.getLogger(__name__)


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

    def __init__(self, reader: RunReader, job: Job, shop: Workshop, source: int = 1) -> None:
        super().__init__(job, shop)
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
