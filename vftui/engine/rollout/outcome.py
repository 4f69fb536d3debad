"""Decides whose failure it is, and so whether a rollout is scored, is an error or stays unfinished.

The model's own failure is scored: a wrong or missing answer, a malformed tool call, or running out of turns, tokens,
context or its own time. So is the crash of an agent's program that the model was driving. Anyone else's is an error,
outside the mean: the endpoint's, its filter's, the runtime's, a judge's, the task's, and an exception in a harness.
A stop of the run is no one's, and leaves the rollout unfinished.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from vftui.clients.stopped_replies import blocked_error
from vftui.config.plugins import HarnessConfig
from vftui.core.calls import BLOCKED, MALFORMED, PAUSED, ModelCall
from vftui.core.clock import OutOfTime
from vftui.core.errors import STOPPED_BY_A_CRASH, HarnessError, ProviderError, RolloutError
from vftui.core.timing import Phase
from vftui.core.traces.trace import Trace
from vftui.dialects.base import BadRequest, Failure, FailureKind


class Outcome(Enum):
    """Where an episode stands once it has run."""

    ENDED = auto()
    """It was scored, failed or was cancelled."""
    AWAITS_GROUP = auto()
    UNFINISHED = auto()
    LOST = auto()
    """Unfinished through the machine's fault, so it runs again at once from its stored replies."""


@dataclass(frozen=True, slots=True, kw_only=True)
class EpisodeEnding:
    """How an episode's runs ended, and what was happening around them."""

    is_cancelled: bool
    is_superseded: bool
    interrupted: bool
    run_is_stopping: bool
    disk_breach: RolloutError | None
    met_a_full_disk: Callable[[], bool]
    failure: BaseException | None


def outcome_of(ending: EpisodeEnding) -> Phase | Outcome | BaseException:
    """The phase or the error that the episode ends in, or else how it is left unfinished."""
    if ending.is_cancelled:
        return Phase.CANCELLED
    if ending.is_superseded:
        return Outcome.UNFINISHED
    # Ahead of the runtime's own failure, which may be only that it was killed for this.
    if ending.disk_breach:
        return ending.disk_breach
    if ending.interrupted:
        return Outcome.UNFINISHED
    # A result reached on a full disk, or a failure while the run is stopping, may not be the rollout's own.
    if ending.met_a_full_disk():
        return Outcome.LOST
    if ending.failure:
        return Outcome.UNFINISHED if ending.run_is_stopping else ending.failure
    return Phase.SUCCESS


@dataclass(frozen=True, slots=True, kw_only=True)
class HarnessEnding:
    """How one run of a harness ended."""

    calls: list[ModelCall]
    """Those of this run. A task with several steps has one run for each."""
    fault: RolloutError | None
    """What made the proxy end it."""
    refusal: Failure | BadRequest | None
    """Why its latest request got no answer, if it got none."""
    failure: RolloutError | None
    """What the harness raised, or its bad exit."""
    crashed: bool
    """The failure is a bad exit, and the program was not waiting for the model."""
    timeout: OutOfTime | None
    closed_by_user: bool = False
    """An env has ended its interaction with the agent, which may not have had a turn."""


def stop_condition(trace: Trace[Any, Any], ending: HarnessEnding, harness: HarnessConfig) -> str:
    """Why the agent stopped, if that leaves something fair to score. Otherwise raises the rollout's error."""
    calls, refusal, failure, timeout = ending.calls, ending.refusal, ending.failure, ending.timeout
    replied = any(call.node is not None for call in calls)
    if ending.fault:
        raise ending.fault
    if failure and not isinstance(failure, HarnessError):
        raise failure
    if ending.closed_by_user and not (failure or (refusal and calls and calls[-1].error)):
        return trace.stop_condition or "user_closed"
    # A limit or the task ended it. That may come at the very start of a later step.
    if trace.stop_condition and (trace.num_turns or not harness.calls_model):
        return trace.stop_condition
    if replied and isinstance(refusal, Failure) and refusal.kind is FailureKind.OVERFLOW:
        return "context_length"
    # An agent may do without one refused call, but not without all of them.
    if refusal and (failure or not replied or calls[-1].error):
        if isinstance(refusal, Failure) and calls and calls[-1].error:
            raise ProviderError(str(refusal), refusal.status)
        raise HarnessError(f"the proxy refused the harness's request: {refusal}")
    if timeout and timeout.stalled:
        raise ProviderError(f"the endpoint kept a call open and sent no content, until the rollout {timeout}")
    if timeout and (replied or timeout.mid_reply):
        return "harness_timeout"
    if replied and trace.last_finish_reason == "length":
        return "max_tokens"
    if replied and trace.last_finish_reason == MALFORMED:
        return MALFORMED
    if replied and trace.last_finish_reason == PAUSED:
        raise ProviderError(
            "the provider paused the model's turn (pause_turn), and the harness did not go on"
        )
    if ending.crashed and trace.num_turns:  # Those of earlier steps count: the program is known to work.
        return STOPPED_BY_A_CRASH
    if failure:
        raise failure
    if not replied and (calls or harness.calls_model):
        raise _no_reply(trace, ending, harness)
    return "harness_timeout" if timeout else "agent_completed"


def _no_reply(trace: Trace[Any, Any], ending: HarnessEnding, harness: HarnessConfig) -> RolloutError:
    if ending.calls and ending.timeout:
        return ProviderError(
            f"the model had not begun to reply when the rollout {ending.timeout}. "
            "Check the endpoint, or raise timeout.rollout"
        )
    if ending.calls:
        return ProviderError("the harness ended before the model had replied to any call")
    how = ending.timeout or (f"was stopped by '{trace.stop_condition}'" if trace.stop_condition else "ended")
    return HarnessError(
        f"harness '{harness.name}' {how} without calling the model. Check that it uses the address that it is "
        "given, or set harness.calls_model = false if it is not meant to"
    )


def check_judges(trace: Trace[Any, Any]) -> None:
    """Raise if a judge's endpoint left a question unanswered, though the task's code went on to a score.

    The code may put the question to another judge, or a shorter one after an overflow.
    """
    answered: list[object] = []
    for call in reversed(trace.judge_calls):
        error = call.error
        if call.finish_reason == BLOCKED:
            if call.prompt not in answered:
                raise blocked_error(call)
        elif error is None:
            answered.append(call.prompt)
        elif call.prompt in answered or (answered and error.type == FailureKind.OVERFLOW):
            continue
        elif error.type in set(FailureKind):
            raise ProviderError(f"judge '{call.label}': {error.message}", error.status_code)
