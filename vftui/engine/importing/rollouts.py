"""Decides whether an imported rollout is scored, is an error or is unfinished, and records its traces."""

import math
from contextlib import suppress
from dataclasses import replace
from typing import Any

from vftui.core.bad_values import is_time
from vftui.core.errors import Error, TaskError
from vftui.core.task_data import TaskData
from vftui.core.timing import Phase, Span, Timing
from vftui.core.traces.rewards import Reward, applicable, finite
from vftui.core.traces.trace import Trace, TraceTask
from vftui.engine.importing.calls import calls_to_store, is_timed
from vftui.engine.importing.records import ImportedRollout, ImportedTrace
from vftui.store.recorder import Recorder
from vftui.store.writer import Sink

UNCOUNTED = "uncounted scores"
"""The note that holds what the source scored in a rollout that is not scored here."""

_NO_TASK = TraceTask("", TaskData())


def recorders_of(rollout: ImportedRollout, sink: Sink, rollout_id: int) -> list[Recorder]:
    """Queue the rollout's traces and its state."""
    given, recorders = rollout.traces or [ImportedTrace(made_no_call=True)], list[Recorder]()
    traces = [_trace_of(each) for each in given]
    phase = _phase_of(rollout, given, traces)
    for own, trace in zip(given, traces, strict=True):
        task = own.task and {"type": rollout.task.type, "data": own.task}
        recorder = Recorder(sink, rollout_id, 1, trace, own.agent, own.trainable, task, [*recorders])
        recorder.scoring_inputs.inherit({})
        recorder.is_tolerated = phase is Phase.SUCCESS and trace.error is not None
        if phase is not Phase.SUCCESS or trace.error:
            _note_scores(own, trace)
        for call in calls_to_store(own, rollout.eval.model):
            recorder.begin_call(call)
        recorders.append(recorder)
    for recorder in recorders:
        recorder.enter(Phase.ERROR if recorder.is_tolerated else phase)
    return recorders


def _phase_of(rollout: ImportedRollout, given: list[ImportedTrace], traces: list[Trace[Any, Any]]) -> Phase:
    """The rollout's phase. An error that is no trace's own is put on one."""
    if rollout.is_unfinished:
        return Phase.RUNNING
    counted = [trace for own, trace in zip(given, traces, strict=True) if own.trainable] or traces
    sound = [trace for trace in counted if not trace.error]
    failed = [trace for trace in traces if trace.error]
    if failed and (rollout.error or not (rollout.tolerates_errors and sound)):
        if rollout.error:
            failed[0].info["error of the episode"] = f"{rollout.error.type}: {rollout.error.message}"
        return Phase.ERROR
    error = rollout.error
    if not error and rollout.needs_a_reward and not any(applicable(trace.rewards) for trace in sound):
        error = Error(TaskError.__name__, "the source gives this rollout no score", str(Phase.SCORING))
    if error:
        _fail(sound[-1], error)
    return Phase.ERROR if error else Phase.SUCCESS


def _trace_of(own: ImportedTrace) -> Trace[Any, Any]:
    trace: Trace[Any, Any] = Trace(
        task=_NO_TASK,
        nodes=own.nodes,
        info=dict(own.info),
        logs=own.logs,
        timing=_timing_of(own),
        stop_condition=own.stop_condition,
    )
    for name, value in own.metrics.items():
        with suppress(TaskError):  # One that is no number is unknown, and leaves the reward as it is.
            trace.record_metric(name, value)
    if own.error:
        _fail(trace, own.error)
        return trace
    try:
        for name, score in own.rewards.items():
            what, weight = f"reward '{name}'", own.weights.get(name, 1.0)
            if score is not None:
                finite(what, finite(what, score) * finite(f"the weight of {what}", weight))
            trace.rewards[name] = None if score is None else Reward(score, weight)
    except TaskError as error:
        _fail(trace, Error(TaskError.__name__, str(error), str(Phase.SCORING)))
    return trace


def _fail(trace: Trace[Any, Any], error: Error) -> None:
    """Put an error on a trace. One with no phase gets the last phase that began."""
    last = next(reversed(trace.timing.spans()), None)
    trace.errors.append(replace(error, phase=error.phase or (last and str(last))))
    trace.stop_condition = trace.stop_condition or "error"


def _note_scores(own: ImportedTrace, trace: Trace[Any, Any]) -> None:
    if scores := applicable(own.metrics) | applicable(own.rewards):
        trace.info[UNCOUNTED] = {
            name: value if math.isfinite(value) else str(value) for name, value in scores.items()
        }


def _timing_of(own: ImportedTrace) -> Timing:
    """The trace's whole spans. Where the source does not give the model's time, it is that of the agent's calls."""
    given = own.timing
    boot, setup, running, finalize, scoring = (
        each if is_timed(each) else Span() for each in given.all_spans()
    )
    model, calls = given.model_seconds, [call.time for call in own.calls if call.role == "agent"]
    if not model and all(map(is_timed, calls)):
        model = sum(each.duration for each in calls)
    model, waiting = (
        min(max(0.0, seconds), running.duration) if is_time(seconds) else 0.0
        for seconds in (model, given.waiting_seconds)
    )
    return Timing(boot, setup, running, finalize, scoring, model, waiting)
