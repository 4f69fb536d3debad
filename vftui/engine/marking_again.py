"""Marks a stored reply again after vftui's own matchers or verdict readers have changed."""

import logging
from collections.abc import Callable
from typing import Any

from vftui.core.errors import JudgeError, ProviderError, describe
from vftui.core.task_data import State
from vftui.core.timing import Phase
from vftui.engine.authors_code import code_of
from vftui.engine.marking_code import uses_marking_code
from vftui.engine.plan import Plan
from vftui.engine.restoring import can_read_stored, has_own_scoring
from vftui.engine.stored_scoring import RescoringInPlace, scoring_handlers
from vftui.engine.workshop import Job, Workshop
from vftui.store.reader import RunReader
from vftui.tasks.decorators import handlers
from vftui.tasks.invoke import parameters
from vftui.tasks.judges.docket import MarkingCaller
from vftui.tasks.task import AnyTask

log = logging.getLogger(__name__)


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
        shop: Workshop,
        source: int,
        marks: Marks,
        is_whole: bool,
        is_free: bool,
    ) -> None:
        super().__init__(reader, job, shop, source)
        self._verdicts = MarkingCaller(self.recorder, job.record)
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
