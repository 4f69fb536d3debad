"""Records what an agent's run changes on its trace between the moments at which an env's code has it.

An env may write to a trace too: between turns, and after the run. With the agent's part kept apart, the env's code can
be run again over stored traces, and sees at each moment just what it saw the first time.
"""

import time
from enum import StrEnum
from typing import Any

from pydantic import BaseModel

from vftui.core.bad_values import is_plain, made_finite
from vftui.core.messages import Messages, to_dict
from vftui.core.text import Json, content_key, from_json, to_json
from vftui.core.traces.rewards import Reward
from vftui.core.traces.trace import Trace
from vftui.store.traces import ScoringInputs

HANDOVERS = "handovers"
"""The key of the list in a trace's `scoring` column."""
LISTS = ("nodes", "calls", "judge_calls", "logs", "interventions", "request_rewrites", "response_rewrites")
"""The parts of a trace that only grow."""
# A large state that changes at every turn would outgrow what a row can hold, and so fail its rollout.
_MOST_BYTES = 32 << 20


class Moment(StrEnum):
    TURN = "turn"
    """The agent waits for the env's next message."""
    LEFT = "left"
    """It will take no further turn, and waits to be closed."""
    SCORING = "scoring"
    SCORED = "scored"
    FAILED = "failed"
    CUT_OFF = "cut off"


class TraceChanges:
    """One trace's entries. Each has a moment, its time, and what was added or changed since the one before."""

    def __init__(self, trace: Trace[Any, Any]) -> None:
        self.entries: list[Json] = []
        self._trace = trace
        self._bytes = 0
        self._sizes: dict[str, int] = {}
        self._values: dict[str, dict[str, bytes]] = {}

    def begin(self) -> None:
        """What is on the trace by now is not the agent's doing."""
        self._sizes = {name: _size(getattr(self._trace, name)) for name in LISTS}
        self._values = {
            name: {str(key): _written(value) for key, value in table.items()}
            for name, table in _tables_of(self._trace).items()
        }

    def note(self, moment: Moment) -> None:
        if moment is Moment.SCORING and self.entries and self.entries[-1]["moment"] is moment:
            return  # Scoring a stored trace begins earlier, with what is kept of its first scoring.
        sizes, values = self._sizes, self._values
        self.begin()
        entry = {
            "stop": self._trace.stored_stop,
            "added": {
                name: [sizes.get(name, 0), size]
                for name, size in self._sizes.items()
                if size != sizes.get(name, 0)
            },
            "set": {
                name: changed
                for name, now in self._values.items()
                if (changed := {k: from_json(v) for k, v in now.items() if values.get(name, {}).get(k) != v})
            },
            "removed": {
                name: gone
                for name, was in values.items()
                if (gone := sorted(was.keys() - self._values[name].keys()))
            },
        }
        self._bytes += len(to_json(entry))
        if self._bytes > _MOST_BYTES:
            entry = {}
        self.entries.append(
            {"moment": moment, "at": time.monotonic_ns(), **{k: v for k, v in entry.items() if v}}
        )

    def note_answer(self, said: Messages | None) -> None:
        """Keep a hash of all that the env has given the agent: its messages, and what it wrote in the state."""
        was, state = self._values["state"], _tables_of(self._trace)["state"]
        self.begin()
        # The text of any other value may hold its address in memory.
        wrote = {
            name: value if is_plain(value) else None
            for name, value in state.items()
            if self._values["state"][str(name)] != was.get(name)
        }
        messages = None if said is None else [to_dict(message) for message in said]
        self.entries[-1]["answer"] = content_key([messages, wrote, self._trace.stored_stop])[:16]

    def end(self, moment: Moment, inputs: ScoringInputs) -> None:
        """Fix what is stored for scoring, since whatever the env does later it would do again."""
        self.note(moment)
        entries = self.entries if self._bytes <= _MOST_BYTES else []
        inputs.inherit(inputs.column(is_plain(self._trace.info)) | {HANDOVERS: entries})


def _tables_of(trace: Trace[Any, Any]) -> dict[str, dict[str, Any]]:
    """The parts of a trace that hold values by name. One that an author has replaced with something else is empty."""
    state = trace.state
    fields = {}
    if isinstance(state, BaseModel):
        left_out = {name for name, field in type(state).model_fields.items() if field.exclude}
        fields = {name: value for name, value in state if name not in left_out}
    tables = {name: getattr(trace, name) for name in ("info", "rewards", "metrics")}
    tables = {name: own if isinstance(own, dict) else {} for name, own in tables.items()}
    rewards = {
        name: (r.score, r.weight) if isinstance(r, Reward) else r for name, r in tables["rewards"].items()
    }
    return tables | {"state": fields, "rewards": rewards}


def _size(items: object) -> int:
    return len(items) if isinstance(items, list) else 0


def _written(value: Any) -> bytes:
    try:
        return to_json(made_finite(value))
    except Exception:  # An author's __str__ may raise anything. The recorder then fails the rollout.
        return b"null"
