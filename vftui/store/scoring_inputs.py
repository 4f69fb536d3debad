"""What a finished rollout keeps beside its trace, so that it can be scored again: the `scoring` column."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel

from vftui.core.bad_values import is_plain, made_finite
from vftui.core.text import Json, from_json, to_json
from vftui.core.trace import Trace

WHOLE = "whole"
"""The key that says whether the stored state and info are just what scoring began with. Early runs lack it."""
LOSSY = "lossy"
"""The key that lists the state's fields and the info's keys that would not come back from JSON as they were."""
FIRST_STATE = "state before scoring"
"""Kept where scoring changed the state, and all of that scoring can run again."""
EARLY_REWARDS, EARLY_METRICS = "rewards before scoring", "metrics before scoring"
"""Keys of `runtime_scores`, for what a tool, a user or `finalize` recorded."""


class ScoringInputs:
    def __init__(self, trace: Trace[Any, Any]) -> None:
        self.inherited: Json | None = None
        """For an attempt that scores a stored trace: the column of the attempt that made that trace."""
        self._trace = trace
        self._at_start: tuple[bytes | None, list[str]] | None = None

    def note_start(self) -> None:
        """As scoring begins, which may change the state."""
        trace = self._trace
        if self._at_start is not None or self.inherited is not None:
            return
        for key, scores in ((EARLY_REWARDS, trace.rewards), (EARLY_METRICS, trace.metrics)):
            if scores:
                trace.runtime_scores[key] = dict(scores)
        self._at_start = _exact_json(trace.state), list(trace.info)

    def column(self, info_is_plain: bool) -> Json:
        trace = self._trace
        if self.inherited is not None:
            return self.inherited | {"runtime_scores": trace.runtime_scores}
        state = _exact_json(trace.state)
        state_at_start, noted = self._at_start or (state, [])
        keeps_info = info_is_plain and all(key in trace.info for key in noted)
        kept: Json = {"state": _fields_of(trace.state), "runtime_scores": trace.runtime_scores}
        kept[LOSSY] = _lossy_fields(trace.state) if state is None else []
        kept[LOSSY] += (
            [] if info_is_plain else [str(k) for k, v in trace.info.items() if not is_plain({k: v})]
        )
        if state_at_start not in (None, state) and trace.runtime_scores.keys() <= {
            EARLY_REWARDS,
            EARLY_METRICS,
        }:
            kept[FIRST_STATE] = from_json(state_at_start or b"")
        whole = state is not None and state == state_at_start and keeps_info
        return {name: value for name, value in kept.items() if value} | {WHOLE: whole}


def _fields_of(state: BaseModel | Mapping[str, Any]) -> Json:
    # Given the model itself, dict() would look for `keys`, and pydantic is slow to say no.
    return dict(iter(state)) if isinstance(state, BaseModel) else dict(state)


def _lossy_fields(state: BaseModel | Mapping[str, Any]) -> list[str]:
    fields = _fields_of(state)
    if not isinstance(state, BaseModel):
        return list(fields)
    try:
        back = _fields_of(type(state).model_validate(from_json(to_json(made_finite(fields)))))
        return [name for name, value in fields.items() if back.get(name) != value]
    except Exception:  # As in `_exact_json`.
        return [name for name, value in fields.items() if not is_plain({name: value})]


def _exact_json(state: BaseModel | Mapping[str, Any]) -> bytes | None:
    """None if the state would not come back from JSON as it is."""
    if not isinstance(state, BaseModel):
        return None
    if not (fields := _fields_of(state)):
        return b"{}"
    try:
        data = to_json(fields if is_plain(fields) else made_finite(fields))
        return data if _fields_of(type(state).model_validate(from_json(data))) == fields else None
    except Exception:  # An author's types may raise anything, even when they are compared.
        return None
