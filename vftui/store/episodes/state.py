"""Sums up the traces of one attempt as the row of its rollout."""

from collections.abc import Sequence
from operator import itemgetter
from typing import TYPE_CHECKING

from vftui.core import bad_values
from vftui.core.timing import DONE_PHASES, Phase, Span, Timing
from vftui.core.traces.rewards import applicable, total_reward
from vftui.store import codec
from vftui.store.connection import Row
from vftui.store.episodes.scores import mean_metrics, mean_rewards
from vftui.store.schema import ATTEMPT_COLUMNS

if TYPE_CHECKING:
    from vftui.store.recorder import Recorder

_in_state_order = itemgetter(*ATTEMPT_COLUMNS)


def state_of(first: "Recorder", recorders: Sequence["Recorder"]) -> Row:
    """The values of STATE_COLUMNS. `first` is the trace that speaks for the rollout."""
    done, turns, branches, diverged = first.phase in DONE_PHASES, 0, 0, False
    if not done:  # Else each trace's own row has just been made. Until then only these two are read.
        for each in {first, recorders[0]}:
            bad_values.replace_bad_progress(each.trace)
    for each in recorders:
        turns, branches = turns + each.turns, branches + len(each.leaves)
        diverged = diverged or bool(each.diverged)
    rewards = metrics = None
    counted = []
    if done:
        wanted = [each for each in recorders if each.trainable] or recorders
        counted = [each.trace for each in wanted if not each.is_tolerated]
    if first.phase is Phase.SUCCESS:
        rewards = mean_rewards([trace.rewards for trace in counted])
        metrics = mean_metrics([applicable(trace.metrics) for trace in counted])
    timing = _joined(recorders, done) if recorders[1:] else first.trace.timing
    state = {
        "phase": str(first.phase),
        "note": first.note and str(first.note),
        "turns": turns,
        "branches": branches,
        "stop_condition": first.trace.stored_stop,
        "truncated": done and any(trace.is_cut_short for trace in counted),
        "diverged": diverged,
        "reward": total_reward(rewards) if rewards else None,
        "rewards": codec.json_or_null(rewards),
        "metrics": codec.json_or_null(metrics),
        "error": codec.error_to_column(first.trace.error),
        "timing": codec.timing_to_column(timing),
    }
    return (*_in_state_order(state), *codec.time_columns(timing))


def _joined(recorders: Sequence["Recorder"], done: bool) -> Timing:
    """An episode of several traces has one span, from its first boot to its end. Only its traces have phases."""
    begun = recorders if done else recorders[:1]
    spans = [span for each in begun for span in each.trace.timing.spans().values()]
    whole = Span(min((span.start for span in spans if span.start), default=None))
    if not done:
        return Timing(running=whole)
    whole.end = max((span.end for span in spans if span.end), default=None)
    if whole.start is not None:  # After a rescoring, the episode is taken to begin that much later.
        whole.start += _wait_for_scoring([each.trace.timing for each in recorders])
    # Agents may work at once, so their times overlap and must not add up to more than the whole.
    calls = [call.time for each in recorders for call in each.trace.calls]
    model = min(sum(each.trace.timing.model_seconds for each in recorders), _covered(calls), whole.duration)
    waiting = sum(max(0.0, each.trace.timing.waiting_seconds - each.idle_seconds) for each in recorders)
    return Timing(running=whole, model_seconds=model, waiting_seconds=min(waiting, whole.duration - model))


def _wait_for_scoring(timings: list[Timing]) -> float:
    """The seconds from the end of every agent's other phases to the start of the first scoring, if that came later."""
    ends = [span.end for timing in timings for span in timing.all_spans()[:-1] if span.end]
    starts = [timing.scoring.start for timing in timings if timing.scoring.start]
    return max(0.0, min(starts) - max(ends)) if starts and ends else 0.0


def _covered(spans: list[Span]) -> float:
    """The seconds in which at least one of the spans was open."""
    seconds = reached = 0.0
    for start, end in sorted((span.start, span.end) for span in spans if span.start and span.end):
        seconds += max(0.0, end - max(start, reached))
        reached = max(reached, end)
    return seconds
