"""Agents' runs that score a stored trace again. No agent, tool or user runs."""

import contextlib
import logging
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from vftui.clients.context import CallContext
from vftui.clients.replay.cache import ReplayCache
from vftui.core.calls import ModelCall
from vftui.core.errors import Error, JudgeError, ProviderError, TaskError, blame, describe
from vftui.core.task_data import State
from vftui.core.timing import Phase, Span
from vftui.core.traces.rewards import with_weights
from vftui.core.traces.trace import Trace
from vftui.engine.plan.plan import EvalPlan
from vftui.engine.rescoring.checks import can_read_stored, has_own_scoring
from vftui.engine.resume.code.authors_code import code_of
from vftui.engine.resume.code.marking import uses_marking_code
from vftui.engine.rollout.agent_run import AgentRun
from vftui.engine.rollout.finished import as_replay
from vftui.plugins.loading import type_argument
from vftui.store import files
from vftui.store.rows import StoredAttempt
from vftui.store.traces import EARLY_METRICS, EARLY_REWARDS, FIRST_STATE
from vftui.tasks.decorators import Handler, handlers, parameters
from vftui.tasks.judges.context import MarkingContext
from vftui.tasks.scoring import needs_runtime
from vftui.tasks.task import AnyTask, judge_handlers

log = logging.getLogger(__name__)


def scoring_handlers(task: AnyTask) -> dict[str, Handler]:
    """A task's metrics, rewards and judges, by the name that each has in `runtime_scores`."""
    found = {
        "metric": handlers(task, "metric"),
        "reward": handlers(task, "reward"),
        "judge": judge_handlers(task),
    }
    return {f"{kind} '{handler.name}'": handler for kind in found for handler in found[kind]}


def as_exception(error: Error) -> Exception:
    """An exception that is stored with the same type and message as this earlier error."""
    exception: Exception = type(error.type, (TaskError,), {})(error.message)
    return exception


class Rescoring(AgentRun):
    """Scores the trace of an earlier attempt, in place of running the agent."""

    def __init__(self, stored: StoredAttempt, *arguments: Any) -> None:
        self._stored = stored
        self._inputs = stored.traces[0].scoring
        super().__init__(*arguments)
        self.recorder.scoring_inputs.inherit(self._inputs)

    async def _pass_through_phases(self, resources: contextlib.AsyncExitStack) -> None:
        old = self._stored.trace
        self._restore_trace()
        files.repeat(self._context.sink, self.job.rollout_id, self._stored.row.attempt, self.job.attempt)
        if self._stored.row.phase is Phase.ERROR and old.error and old.error.phase != Phase.SCORING:
            self.recorder.enter(Phase(old.error.phase or Phase.RUNNING), saves=False)
            raise as_exception(old.error)
        self.recorder.enter(Phase.SCORING, saves=False)
        await self._score_again()

    async def _score_again(self) -> None:
        trace = self.trace
        self._restore_state()
        trace.rewards = with_weights(trace.runtime_scores.get(EARLY_REWARDS, {}), self._stored.trace.rewards)
        trace.metrics = dict(trace.runtime_scores.get(EARLY_METRICS, {}))
        self._keep_runtime_scores()
        await self._in_phase(Phase.SCORING, self._score, None)

    def _keep_runtime_scores(self) -> None:
        trace = self.trace
        for what, handler in scoring_handlers(self.task).items():
            if "runtime" not in parameters(handler.function):
                trace.runtime_scores.pop(what, None)
            elif what in trace.runtime_scores:
                self._note_kept(what)
            elif needs_runtime(handler):
                raise TaskError(f"{what} needs a runtime and has no stored value. Use `vftui regrade`")

    def _note_kept(self, what: str) -> None:
        log.warning("%s needs a runtime, so it was not run again: its stored values were kept.", what)

    def _restore_trace(self) -> None:
        old, trace = self._stored.trace, self.trace
        trace.nodes, trace.logs, trace.info = old.nodes, old.logs, dict(old.info)
        trace.interventions = old.interventions
        trace.request_rewrites, trace.response_rewrites = old.request_rewrites, old.response_rewrites
        trace.runtime_scores, trace.is_completed = dict(old.runtime_scores), True
        trace.timing, trace.stop_condition = replace(old.timing, scoring=Span()), old.stop_condition
        began = old.timing.scoring.start
        early = [call for call in old.judge_calls if began and (call.time.start or began) < began]
        self._repeat([*old.calls, *early])

    def _restore_state(self) -> None:
        stored = self._inputs.get(FIRST_STATE, self._stored.state)
        with blame(TaskError, "the stored state does not fit the task's State"):
            self.trace.state = type_argument(type(self.task), State).model_validate(stored)

    def _repeat(self, calls: list[ModelCall]) -> None:
        """Store calls again as replays, which no total counts."""
        for call in calls:
            self.recorder.begin_call(as_replay(call, self._stored.row.attempt))


class RescoringInPlace(Rescoring):
    """Scores a stored trace in its own run. The resume has made sure that what needs a runtime is as it was."""

    def finish(self, phase: Phase) -> None:
        self.trace.timing = self._stored.trace.timing  # The rollout did not last until today.
        super().finish(phase)

    def _note_kept(self, what: str) -> None:
        pass

    async def _mark_what_is_due(self, marks: "HandlersToMark", kept: set[str]) -> None:
        """Run only the handlers that are due, apart from those whose values are `kept`."""
        for what in sorted(kept):
            log.warning(
                "%s needs more than is stored, so it was not marked again: its values were kept.", what
            )
        # A handler that has an entry here is not run, and with an empty one it records nothing.
        skipped = (scoring_handlers(self.task).keys() - marks.due) | kept
        self.trace.runtime_scores = {what: {} for what in skipped}
        await self._in_phase(Phase.SCORING, self._mark)

    async def _mark(self) -> None:
        await self.task.score(self.trace, None)
        self.trace.check_scores()

    def _repeat_other_verdicts(self) -> None:
        """Keep the calls of the judges that were not asked again."""
        shown, attempt = {call.replay_of for call in self.trace.judge_calls}, self._stored.row.attempt
        self._repeat(
            [c for c in self._stored.trace.judge_calls if as_replay(c, attempt).replay_of not in shown]
        )


class HandlersToMark:
    """Which of a task's rewards, metrics and judges a change of vftui's marking code bears on."""

    def __init__(self, plan: EvalPlan, task: AnyTask) -> None:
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
    """Marks a stored reply again, after vftui's own matchers or verdict readers have changed.

    Only what uses the changed code runs. All else keeps its stored value, and so does what cannot run.
    While `is_free`, judges are answered from their stored verdicts alone.
    """

    def __init__(
        self, stored: StoredAttempt, marks: HandlersToMark, is_whole: bool, is_free: bool, *arguments: Any
    ) -> None:
        self._marks, self._is_whole, self._is_free = marks, is_whole, is_free
        self._keeps_all = False
        super().__init__(stored, *arguments)

    def _new_caller(self, replay_cache: ReplayCache) -> CallContext:
        self._verdicts = marking_context(self, self._stored.trace, replay_cache)
        return self._verdicts if self._is_free else super()._new_caller(replay_cache)

    def fail(self, error: BaseException) -> None:
        """Fail for a judge's error. After any other, the reply cannot be marked again, and keeps its scores."""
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
        self._repeat_other_verdicts()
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
        await self._mark_what_is_due(
            marks, marks.beyond_reach | (set() if self._is_whole else marks.read_state)
        )

    def _keep_all(self, why: str) -> None:
        if not self._keeps_all:
            self._keeps_all = True
            warn_of_kept_scores(self.job.name, why)


def marking_context(run: AgentRun, stored: Trace[Any, Any], replay_cache: ReplayCache) -> MarkingContext:
    """A call context that answers the run's judges from their stored verdicts alone."""
    own = {j.reward_name for j in run.task.plugged_judges() if type(j).__module__.startswith("vftui.")}
    stand_ins = [call for call in stored.judge_calls if call.label in own and not call.error]
    return MarkingContext(run.recorder, replay_cache, stand_ins)


def warn_of_kept_scores(rollout: str, why: str) -> None:
    log.info("rollout %s keeps its scores: %s", rollout, why)
    log.warning("some rollouts could not be marked again, and keep their scores. run.log says why.")
