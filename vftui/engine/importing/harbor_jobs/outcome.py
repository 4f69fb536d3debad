"""Decides from Harbor's record of an exception whose failure it was, by the rules of vftui's own rollouts."""

from dataclasses import dataclass
from datetime import datetime

from vftui.core.errors import STOPPED_BY_A_CRASH, BlockedError, Error, HarnessError
from vftui.core.timing import Phase
from vftui.engine.importing.harbor_jobs.documents import ExceptionInfo, Interval, Stage, TrialResult

_STOPS_OF_THE_JOB = ("CancelledError", "KeyboardInterrupt")
_BLOCKS = ("AgentSafetyRefusalError", "ContentPolicyViolationError")
_TIMEOUT = "harness_timeout"
_OWN_FAILURES = {
    "AgentTimeoutError": _TIMEOUT,
    "NonZeroAgentExitCodeError": STOPPED_BY_A_CRASH,
    "ContextLengthExceededError": "context_length",
    "ContextWindowExceededError": "context_length",
    "OutputLengthExceededError": "max_tokens",
    "OutputTokenExceededError": "max_tokens",
}


@dataclass(frozen=True, slots=True)
class Outcome:
    stop_condition: str | None = None
    error: Error | None = None
    is_unfinished: bool = False


def outcome_of(result: TrialResult, has_replied: bool | None) -> Outcome:
    """How a trial ended. `has_replied` is None if nothing tells whether the model ever replied."""
    failures = [
        (stage, found)
        for stage in result.stages
        if (found := stage.exception_info) and not _came_after_grading(result, found)
    ]
    if any(found.exception_type in _STOPS_OF_THE_JOB for _, found in failures):
        return Outcome(is_unfinished=True)
    agent = result.config.agent
    has_no_model = agent.calls_no_model or not (agent.model_name or result.agent_info.model_info)
    stop = None
    for stage, found in failures:
        own = _OWN_FAILURES.get(found.exception_type)
        if own is None:
            return _failed(result, stage, found)
        # An agent that ran until its time was up was at work, unless its record shows that it was not.
        if not (has_replied or has_no_model or (own == _TIMEOUT and has_replied is None)):
            return _failed(result, stage, found, "Nothing shows that the model had replied.")
        if not stage.rewards:
            return _failed(result, stage, found, "Harbor did not grade it.")
        stop = stop or own
    if has_replied is False and not has_no_model:
        error = Error(
            HarnessError.__name__, "the agent ended with no reply from the model", Phase.RUNNING.value
        )
        return Outcome("error", error)
    return Outcome(stop or "agent_completed")


def _came_after_grading(result: TrialResult, found: ExceptionInfo) -> bool:
    """Whether an exception has no bearing on the score, as when the container could not be removed afterwards."""
    ends = [stage.verifier.finished_at for stage in result.stages if stage.verifier]
    is_of_the_trial = found is result.exception_info and found.exception_type not in _OWN_FAILURES
    return is_of_the_trial and bool(result.rewards and ends) and _is_after(found, ends[-1])


def _is_after(found: ExceptionInfo, time: datetime | None) -> bool:
    return bool(time and found.occurred_at and found.occurred_at.tzinfo and found.occurred_at > time)


def _failed(result: TrialResult, stage: Stage, found: ExceptionInfo, remark: str = "") -> Outcome:
    kind, message = found.exception_type, found.exception_message
    if kind in _BLOCKS:
        kind, message = BlockedError.__name__, f"{kind}: {message}"
    step = f"In step {stage.step_name}:" if stage.step_name else ""
    message = " ".join(filter(None, (remark, step, message)))
    phase = _phase_of(result, stage, found).value
    return Outcome("error", Error(kind, message, phase, traceback=found.exception_traceback))


def _phase_of(result: TrialResult, stage: Stage, found: ExceptionInfo) -> Phase:
    """The phase in which an exception came. Harbor grades after most failures, so it need not be the last."""
    if stage.verifier and (
        _is_after(found, stage.verifier.started_at) or _may_be_the_verifiers(stage, found)
    ):
        return Phase.SCORING
    if _began(stage.agent_execution) or (stage is result and result.step_results):
        return Phase.RUNNING
    return Phase.SETUP if _began(result.agent_setup) else Phase.BOOT


def _may_be_the_verifiers(stage: Stage, found: ExceptionInfo) -> bool:
    has_a_zone = found.occurred_at and found.occurred_at.tzinfo
    return not (has_a_zone or stage.rewards or found.exception_type in _OWN_FAILURES)


def _began(interval: Interval | None) -> bool:
    return bool(interval and interval.started_at)
