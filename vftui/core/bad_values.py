"""Finds what an author's code has put on a trace that cannot be stored, and puts something harmless in its place.

Nothing is raised where the value is set: a tool's exception goes to the model, and the rollout would be scored.
The trace keeps a description in `bad_value` instead, and the rollout ends in that error.
"""

import dataclasses
import math
import reprlib
from collections import deque
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from vftui.core.calls import ModelCall
from vftui.core.errors import Error
from vftui.core.messages import AssistantMessage, UserMessage, parse_message
from vftui.core.task_data import State
from vftui.core.text import MAX_DEPTH
from vftui.core.timing import Timing
from vftui.core.traces.graph import MessageNode
from vftui.core.traces.rewards import FloatReward

if TYPE_CHECKING:
    from vftui.core.traces.trace import Trace

MOST_CHARS = 200_000_000
"""Of one stored text. SQLite takes 1,000,000,000 bytes, and a character may need four."""
_MOST_BITS = 14_000  # Python refuses to read a number of more than 4,300 digits back.
_DEEPEST = MAX_DEPTH - 10  # With room for the records that hold it.
_SCALARS = frozenset((str, bool, type(None)))
_FLOATS = (float, FloatReward)
_SEQUENCES = (list, tuple, set, frozenset, deque)
_SHORT = reprlib.Repr()
_SHORT.maxother = _SHORT.maxstring = 120
_CONTAINERS = {
    **dict.fromkeys(("nodes", "calls", "judge_calls", "logs", "interventions"), list),
    **dict.fromkeys(("request_rewrites", "response_rewrites"), list),
    **dict.fromkeys(("info", "rewards", "metrics", "runtime_scores"), dict),
}


def note_bad_value(trace: "Trace[Any, Any]", where: str, value: object, wanted: str) -> None:
    if trace.bad_value is None:
        trace.bad_value = f"{where} is {shown(value)}, which cannot be stored. It must be {wanted}"


def shown(value: object) -> str:
    try:
        return _SHORT.repr(value)
    except Exception:
        return f"a {type(value).__name__}"


def replace_bad_fields(trace: "Trace[Any, Any]") -> None:
    """Replace the trace's unstorable fields. Nodes and logs are checked as each is saved, and free-form data apart."""
    fields = vars(trace)  # To read `rewards` or `stop_condition` as an attribute is slower.
    for name, kind in _CONTAINERS.items():
        if not isinstance(value := fields.get(name), kind):
            setattr(trace, name, dict(value) if kind is dict and isinstance(value, Mapping) else kind())
            if not (kind is dict and (value is None or isinstance(value, Mapping))):
                note_bad_value(trace, f"trace.{name}", value, f"a {kind.__name__}")
    replace_bad_progress(trace)
    if not isinstance(trace.state, BaseModel | Mapping):
        note_bad_value(trace, "trace.state", trace.state, "the task's State")
        trace.state = State()
    for records in filter(None, (trace.request_rewrites, trace.response_rewrites)):
        for record in [each for each in records if not isinstance(getattr(each, "handler", None), str)]:
            note_bad_value(trace, "a record of a rewrite", record, "an InterceptRecord")
            records[:] = [other for other in records if other is not record]
    for calls in (trace.calls, trace.judge_calls):
        if not {ModelCall}.issuperset(map(type, calls)):
            bad = next(call for call in calls if type(call) is not ModelCall)
            note_bad_value(trace, "an item of trace.calls", bad, "a call that vftui made")
            calls[:] = [call for call in calls if type(call) is ModelCall]


def replace_bad_progress(trace: "Trace[Any, Any]") -> None:
    """Replace the unstorable fields that the row of an unfinished rollout shows: the stop, the times and the errors."""
    if not isinstance(trace.errors, list):
        note_bad_value(trace, "trace.errors", trace.errors, "a list")
        trace.errors = []
    if type(stop := vars(trace)["stop_condition"]) not in (str, type(None)):
        text = as_text(stop)
        if text is None:
            note_bad_value(trace, "the stop condition", stop, "text")
        trace.stop_condition = text or "error"
    if not _is_timing(trace.timing):
        note_bad_value(trace, "trace.timing", trace.timing, "left as it is")
        trace.timing = Timing()
    for error in [error for error in trace.errors if not _is_error(error)]:
        note_bad_value(trace, "an item of trace.errors", error, "raised instead, to fail the rollout")
        trace.errors = [other for other in trace.errors if other is not error]


def replace_bad_node(trace: "Trace[Any, Any]", number: int) -> None:
    """Replace a node that cannot be stored with a placeholder, so that the other nodes keep their numbers."""
    bad: object = trace.nodes[number]
    if (
        isinstance(node := bad, MessageNode)
        and (node.parent is None or (type(node.parent) is int and 0 <= node.parent < number))
        and type(node.sampled) is bool
        and is_time(node.timestamp)
    ):
        if not _is_message(node.message):
            bad = node.message
        elif node.original is None or _is_message(node.original):
            return
    note_bad_value(trace, f"trace.nodes[{number}]", bad, "a node that holds a valid message")
    trace.nodes[number] = MessageNode(parent=None, message=UserMessage(content=shown(bad)))


def as_text(value: object) -> str | None:
    """Text of any kind, or a number, as plain text. None for anything else."""
    if isinstance(value, str):
        return str.__str__(value) if len(value) <= MOST_CHARS else None
    return str(value + 0) if isinstance(value, int | float) and abs(value) < 2**63 else None


def is_time(value: object) -> bool:
    return isinstance(value, float | int) and abs(value) < 1e11


def is_plain(value: Any, depth: int = 0) -> bool:
    """Whether JSON gives back the very same value."""
    kind = type(value)
    if kind in _SCALARS:
        return True
    if kind is dict:
        return {str}.issuperset(map(type, value)) and _are_plain(value.values(), depth)
    if kind is list:
        return _are_plain(value, depth)
    return (kind is int and value.bit_length() < _MOST_BITS) or (kind in _FLOATS and math.isfinite(value))


def _are_plain(items: Any, depth: int) -> bool:
    return depth < _DEEPEST and all(type(item) in _SCALARS or is_plain(item, depth + 1) for item in items)


def made_finite(value: Any, within: tuple[int, ...] = ()) -> Any:
    """Free-form data, with a description in place of each cycle, iterator or value that could not be read back."""
    if id(value) in within or len(within) >= _DEEPEST or isinstance(value, Iterator):
        return shown(value)
    if isinstance(value, int) and value.bit_length() >= _MOST_BITS:
        return hex(value)
    parts = _parts_of(value)
    finite = {key: made_finite(part, (*within, id(value))) for key, part in parts.items()}
    if all(finite[key] is part for key, part in parts.items()):
        return value  # It keeps its own way of being written.
    return list(finite.values()) if isinstance(value, _SEQUENCES) else finite


def _parts_of(value: Any) -> dict[Any, Any]:
    if isinstance(value, _SEQUENCES):
        return dict(enumerate(value))
    if isinstance(value, BaseModel):
        return dict(iter(value))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return value if isinstance(value, dict) else {}


def _is_timing(timing: object) -> bool:
    if not (isinstance(timing, Timing) and is_time(timing.model_seconds) and is_time(timing.waiting_seconds)):
        return False
    try:  # As `is_time`, which is too slow to call for each span at each save.
        return sum([abs(span.start or 0) + abs(span.end or 0) for span in timing.all_spans()]) < 1e12
    except (AttributeError, TypeError):
        return False


def _is_error(error: object) -> bool:
    return (
        isinstance(error, Error)
        and isinstance(error.type, str)
        and isinstance(error.message, str)
        and isinstance(error.phase, str | None)
        and isinstance(error.traceback, str | None)
        and is_plain(error.status_code)
    )


def _is_message(message: Any) -> bool:
    """Whether a message could be read back from the store. Assigning to a field skips its validation."""
    try:
        if parse_message(message) is not message:
            return False
        if type(message.content) is str and not (
            isinstance(message, AssistantMessage) and message.tool_calls
        ):
            return len(message.content) <= MOST_CHARS
        parse_message(message.model_dump(warnings=False))
    except Exception:
        return False
    return True
