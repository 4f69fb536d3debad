"""Responses streams."""

from collections.abc import Iterator

from vftui.core.text import Json
from vftui.dialects.base import Failure, FailureKind, Incoming
from vftui.dialects.failures import openai_error
from vftui.dialects.fields import maybe, need, section, string, without
from vftui.dialects.responses.replies import empty_response, identified
from vftui.dialects.sse import EventAssembler, named_event

_SHOWN = frozenset(
    f"response.{kind}.delta"
    for kind in ("output_text", "refusal", "reasoning_text", "reasoning_summary_text")
)
_ENDINGS = frozenset(f"response.{status}" for status in ("completed", "incomplete", "failed"))
_CALL_TEXT = {
    "function_call": ("arguments", "function_call_arguments"),
    "custom_tool_call": ("input", "custom_tool_call_input"),
}
_PART_TEXT = {"output_text": "text", "refusal": "refusal", "reasoning_text": "text", "summary_text": "text"}

_Events = Iterator[tuple[str, Json]]


class ResponsesAssembler(EventAssembler):
    def __init__(self) -> None:
        super().__init__()
        self._opening: Json = {}
        self._ending: Json | None = None
        self._items: list[tuple[int, Json]] = []

    def take(self, event: Json, name: str) -> str:
        if name in _SHOWN:
            return string(event.get("delta"))
        if name == "response.output_item.done":
            index = maybe(event, "output_index", int)
            self._items.append((len(self._items) if index is None else index, need(event, "item", dict)))
        elif name == "response.created":
            self._opening = without(section(event, "response"), "status", "output", "usage")
        elif name in _ENDINGS:
            self._ending = need(event, "response", dict)
            if name != "response.completed" or not self._ending.get("status"):
                self._ending["status"] = name.removeprefix("response.")
        return ""

    def body(self) -> Json | None:
        if self._ending is None:
            return None
        # Some servers list the items only as they finish, and some only at the end.
        output = self._ending.get("output") or [
            item for _, item in sorted(self._items, key=lambda pair: pair[0])
        ]
        return {**self._opening, **self._ending, "output": output}


def write_stream(body: Json, incoming: Incoming) -> bytes:
    response_id = string(body.get("id"))
    output = [identified(item, response_id, index) for index, item in enumerate(body["output"])]
    status = string(body.get("status")) or "completed"
    body = {**empty_response(response_id), **body, "status": status, "output": output}
    opening = {**without(body, "output_text"), "status": "in_progress", "output": []}
    opening |= {"usage": None, "incomplete_details": None}
    events: list[tuple[str, Json]] = [
        ("created", {"response": opening}),
        ("in_progress", {"response": opening}),
    ]
    for index, item in enumerate(output):
        events += [(name, {"output_index": index, **fields}) for name, fields in _item_events(item)]
    events.append((status, {"response": body}))
    return b"".join(
        named_event(f"response.{name}", sequence_number=number, **fields)
        for number, (name, fields) in enumerate(events)
    )


def _item_events(item: Json) -> _Events:
    kind, of = item["type"], {"item_id": item["id"]}
    start = {**item, "status": "in_progress"} if "status" in item else item
    if kind in _CALL_TEXT:
        key, name = _CALL_TEXT[kind]
        yield "output_item.added", {"item": {**start, key: ""}}
        yield f"{name}.delta", {**of, "delta": string(item.get(key))}
        yield f"{name}.done", {**of, key: string(item.get(key))}
    elif kind in ("message", "reasoning"):
        lists = {key: item[key] for key in ("summary", "content") if isinstance(item.get(key), list)}
        yield "output_item.added", {"item": {**start, **{key: [] for key in lists}}}
        for key, parts in lists.items():
            for index, part in enumerate(parts):
                if isinstance(part, dict):
                    yield from _part_events(part, key, {**of, f"{key}_index": index})
    else:
        yield "output_item.added", {"item": item}
    yield "output_item.done", {"item": item}


def _part_events(part: Json, listed_in: str, of: Json) -> _Events:
    kind = string(part.get("type"))
    if not (key := _PART_TEXT.get(kind)):
        return
    holder, name = (
        ("reasoning_summary_part", "reasoning_summary_text")
        if listed_in == "summary"
        else ("content_part", kind)
    )
    logprobs = {"logprobs": part.get("logprobs") or []} if kind == "output_text" else {}
    yield f"{holder}.added", {**of, "part": {**part, key: ""}}
    yield f"{name}.delta", {**of, **logprobs, "delta": part.get(key)}
    yield f"{name}.done", {**of, **logprobs, key: part.get(key)}
    yield f"{holder}.done", {**of, "part": part}


def write_stream_error(failure: Failure) -> bytes:
    """The SDKs raise on the first event. Codex reads the second, and retries unless it knows the code."""
    error = openai_error(failure)["error"]
    code = {
        FailureKind.OVERFLOW: "context_length_exceeded",
        FailureKind.QUOTA: "insufficient_quota",
        FailureKind.RATE_LIMIT: "rate_limit_exceeded",
        **dict.fromkeys((FailureKind.REFUSED, FailureKind.FORBIDDEN), "invalid_prompt"),
    }.get(failure.kind, "server_error")
    failed = {
        **empty_response("resp_failed"),
        "status": "failed",
        "error": {"code": code, "message": error["message"]},
    }
    first = named_event("error", sequence_number=0, **without(error, "type"), error=error)
    return first + named_event("response.failed", sequence_number=1, response=failed)
