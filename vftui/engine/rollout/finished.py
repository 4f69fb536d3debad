"""Stores traces that were made elsewhere: on a worker, on a server, or in an earlier attempt."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from vftui.core.calls import ModelCall
from vftui.core.timing import Phase
from vftui.core.traces.trace import Trace
from vftui.engine.rollout.agent_run import AgentRun
from vftui.engine.rollout.episode_run import EpisodeRun
from vftui.engine.rollout.outcome import Outcome
from vftui.store.rows import StoredTrace, left_out


class FinishedRun(AgentRun):
    """A run whose trace is given. One that comes without a task is of the rollout's."""

    def __init__(self, trace: Trace[Any, Any], *arguments: Any) -> None:
        self._given = trace
        super().__init__(*arguments)

    def _new_trace(self, trace_id: str) -> Trace[Any, Any]:
        vars(self._given).setdefault("task", super()._new_trace(trace_id).task)
        return self._given


class FinishedEpisode(EpisodeRun):
    """An episode that plays nothing, and stores the traces that it is given."""

    def _take(self, traces: Sequence[StoredTrace], origin: int | None = None) -> None:
        """Store the traces. With `origin`, the attempt that they come from, their calls are replays and add no cost."""
        self.runs = []
        for stored in traces:
            trace: Trace[Any, Any] = replace(stored.trace, calls=[], judge_calls=[])
            if stored.task is None:
                del trace.task
            role = stored.agent if stored.agent in self.job.plan.agents else None
            recorder = self._add_run(role, new_run=partial(FinishedRun, trace)).recorder
            recorder.agent, recorder.trainable = stored.agent, stored.trainable
            if stored.scoring:
                recorder.scoring_inputs.inherit(stored.scoring)
            for call in all_calls(stored.trace):
                recorder.begin_call(as_replay(call, origin) if origin else call)

    def _end_as(self, traces: Sequence[StoredTrace], phase: Phase, error: str | None) -> None:
        """End each trace as it first did. `error` is the message of the rollout's."""
        for run, is_left_out in zip(self.runs, left_out(traces, phase, error), strict=True):
            run.recorder.is_tolerated = is_left_out
        self.outcome = Outcome.ENDED
        for run, stored in zip(self.runs, traces, strict=True):
            run.recorder.enter(stored.phase)


def all_calls(trace: Trace[Any, Any]) -> list[ModelCall]:
    return sorted([*trace.calls, *trace.judge_calls], key=lambda call: call.number)


def as_replay(call: ModelCall, attempt: int) -> ModelCall:
    return replace(call, replay_of=call.replay_of or f"{attempt}.{call.number}")
