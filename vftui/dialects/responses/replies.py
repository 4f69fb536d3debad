"""Replies in the Responses dialect, whole and streamed."""

import time
from collections.abc import Iterator

from vftui.core.calls import BLOCKED, Response
from vftui.core.messages import calls_of
from vftui.core.text import Json
from vftui.dialects.base import BadRequest, Failure, FailureKind, Incoming
from vftui.dialects.content import rewritten
from vftui.dialects.failures import error_in, no_answer, openai_error
from vftui.dialects.fields import maybe, need, objects, only, section, string, without
from vftui.dialects.layout import state_for
from vftui.dialects.replies import read_finish_reason, response_from
from vftui.dialects.responses.incoming import ResponsesIncoming
from vftui.dialects.responses.items import read_assistant, rewrite_assistant, write_assistant
from vftui.dialects.responses.tools import is_call
from vftui.dialects.sse import EventAssembler, named_event
from vftui.dialects.usage import read_openai_usage, write_openai_usage

_USAGE_KEYS = ("input_tokens", "output_tokens")
_INCOMPLETE = {"length": "max_output_tokens", BLOCKED: "content_filter"}
_ID_PREFIXES = {"message": "msg", "reasoning": "rs", "custom_tool_call": "ctc"}
_ECHOED = ("parallel_tool_calls", "tool_choice", "tools")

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


def read_response(body: Json) -> Response:
    if not isinstance(body, dict):
        raise no_answer("the reply is not a JSON object")
    usage = read_openai_usage(section(body, "usage"), *_USAGE_KEYS)
    if body.get("error") or body.get("object") == "error":
        raise error_in(only(body, "error") or body, usage=usage)
    status = string(body.get("status")) or "completed"
    if status not in ("completed", "incomplete"):
        raise no_answer(f"the reply's status is {status!r:.40}", usage)
    try:
        if not need(body, "output", list) and status == "completed":
            raise no_answer("the reply has no output", usage)
        message, layout = read_assistant(objects(body, "output"), [])
    except BadRequest as error:
        raise no_answer(f"the reply is malformed: {error}", usage) from None
    if not all(map(_is_plain, layout)) or sum(item["type"] == "message" for item in layout) > 1:
        message.provider_state = state_for("responses", message, layout)
    finish = "tool_calls" if message.tool_calls else "stop"
    if status == "incomplete":
        reason = string(section(body, "incomplete_details").get("reason"))
        finish = read_finish_reason(reason or "length", message, usage)
    return response_from(body, message, finish, usage)


def paid_tool(item: object) -> str | None:
    """For an output item that is billed by the call, the name of its count, in the style of Anthropic's usage."""
    if not isinstance(item, dict):
        return None
    # Opening a page that a search found is free.
    if item.get("type") == "web_search_call" and section(item, "action").get("type") in (None, "search"):
        return "web_search_requests"
    return "file_search_requests" if item.get("type") == "file_search_call" else None


def _is_plain(item: Json) -> bool:
    """Whether the core message alone is enough to send the item back."""
    plain_keys = {"type", "id", "status", "role", "content", "name"}
    cites = item["type"] == "message" and any(part.get("annotations") for part in item["content"])
    return item["type"] in ("message", "function_call") and item.keys() <= plain_keys and not cites


def relay_response(body: Json, response: Response) -> Json:
    body = _completed(body, response)
    before, _ = read_assistant(objects(body, "output"), [])
    if rewritten(before, response.message):
        output = rewrite_assistant(objects(body, "output"), response.message, {}, None)
        return {**_body(response, output), **only(body, "created_at", "model", "usage", *_ECHOED)}
    calls = iter(calls_of(response.message))
    output = [{**item, "call_id": next(calls).id} if is_call(item) else item for item in body["output"]]
    return {**body, "id": response.id, "output": output}


def _completed(body: Json, response: Response) -> Json:
    """The body with the fields that the SDK requires and some servers, llama.cpp for one, leave out."""
    body = {**only(empty_response(""), "object", "created_at", "model", *_ECHOED), **body}
    if response.usage:
        usage = dict(section(body, "usage"))
        for key, value in write_openai_usage(response.usage, *_USAGE_KEYS).items():
            usage[key] = (
                {**value, **section(usage, key)} if isinstance(value, dict) else usage.get(key, value)
            )
        body["usage"] = usage
    return body


def write_response(response: Response, incoming: Incoming) -> Json:
    routes = incoming.routes if isinstance(incoming, ResponsesIncoming) else {}
    body = _body(response, write_assistant(response.message, routes, None))
    return {**body, "model": response.model or incoming.model, **only(incoming.body, *_ECHOED)}


def _body(response: Response, output: list[Json]) -> Json:
    reason = _INCOMPLETE.get(response.finish_reason)
    return {
        **empty_response(response.id),
        "model": response.model,
        "status": "incomplete" if reason else "completed",
        "incomplete_details": {"reason": reason} if reason else None,
        "output": [with_item_id(item, response.id, index) for index, item in enumerate(output)],
        "usage": response.usage and write_openai_usage(response.usage, *_USAGE_KEYS),
    }


def empty_response(response_id: str) -> Json:
    return {
        "id": response_id,
        "object": "response",
        "created_at": int(time.time()),
        "model": "",
        "error": None,
        "output": [],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
    }


def with_item_id(item: Json, response_id: str, index: int) -> Json:
    kind = string(item.get("type")) or "message"
    made_up = f"{_ID_PREFIXES.get(kind, 'fc')}_{response_id[-48:]}_{index}"
    status = {} if kind == "reasoning" else {"status": "completed"}
    return {**status, **item, "type": kind, "id": item.get("id") or made_up}


class ResponsesAssembler(EventAssembler):
    """Gathers the finished items of a Responses stream into one response."""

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
    output = [with_item_id(item, response_id, index) for index, item in enumerate(body["output"])]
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
    holder, name = "content_part", kind
    if listed_in == "summary":
        holder, name = "reasoning_summary_part", "reasoning_summary_text"
    logprobs = {"logprobs": part.get("logprobs") or []} if kind == "output_text" else {}
    yield f"{holder}.added", {**of, "part": {**part, key: ""}}
    yield f"{name}.delta", {**of, **logprobs, "delta": part.get(key)}
    yield f"{name}.done", {**of, **logprobs, key: part.get(key)}
    yield f"{holder}.done", {**of, "part": part}


def write_stream_error(failure: Failure) -> bytes:
    """An error as two events: the SDKs raise on the first; Codex reads the second, and retries on an unknown code."""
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
