"""Chat Completions responses, whole and streamed."""

import time
from typing import Any

from vftui.core.calls import BLOCKED, MALFORMED, Response, Usage
from vftui.core.messages import calls_of
from vftui.core.text import Json
from vftui.dialects.base import BadRequest, Incoming
from vftui.dialects.chat.incoming import wants_usage
from vftui.dialects.chat.turns import (
    REASONING_KEYS,
    read_assistant,
    rewrite_assistant,
    state_of,
    write_assistant,
)
from vftui.dialects.content import rewritten
from vftui.dialects.failures import error_in, no_answer
from vftui.dialects.fields import (
    arguments_text,
    as_object,
    maybe,
    need,
    objects,
    only,
    parsed_object,
    section,
    string,
    without,
)
from vftui.dialects.replies import read_finish_reason, response_from
from vftui.dialects.sse import DONE, EventAssembler, data_event
from vftui.dialects.usage import read_openai_usage, write_openai_usage

_USAGE_KEYS = ("prompt_tokens", "completion_tokens")

# Strings under these keys arrive in pieces. Any other is sent whole, perhaps again and again.
_PIECEWISE = frozenset(
    ("content", "refusal", "arguments", "input", "text", "summary", "transcript", *REASONING_KEYS)
)


def usage_of(body: Json) -> Usage | None:
    return read_openai_usage(section(body, "usage"), *_USAGE_KEYS)


def read_response(body: Json) -> Response:
    if not isinstance(body, dict):
        raise no_answer("the reply is not a JSON object")
    usage = usage_of(body)
    if body.get("error") or body.get("object") == "error":
        raise error_in(body, usage=usage)
    try:
        choices = maybe(body, "choices", list)
        if not choices:
            raise no_answer("the reply has no choices", usage)
        choice = as_object(choices[0], "choices[0]")
        if choice.get("error"):
            raise error_in(only(choice, "error"), usage=usage)
        source = maybe(choice, "message", dict, "choices[0]") or {}
        message = read_assistant(source, "choices[0].message")
        reason, native = string(choice.get("finish_reason")), string(choice.get("native_finish_reason"))
        finish = read_finish_reason(reason, message, usage, native)
        if finish not in (BLOCKED, MALFORMED):
            need(choice, "message", dict, "choices[0]")
    except BadRequest as error:
        raise no_answer(f"the reply is malformed: {error}", usage) from None
    if not (reason or message.content or message.reasoning_content or message.tool_calls):
        raise no_answer("the reply is empty and has no finish reason", usage)
    message.provider_state = state_of(source, message)
    return response_from(body, message, finish, usage)


def relay_response(body: Json, response: Response) -> Json:
    choice = body["choices"][0]
    source, message = choice["message"], response.message
    if rewritten(read_assistant(source, "message"), message):
        kept = only(body, "object", "created", "model", "usage", "service_tier", "system_fingerprint")
        return {**kept, "id": response.id, "choices": [_choice(rewrite_assistant(source, message), response)]}
    if isinstance(source.get("content"), list):  # Mistral's form, on which OpenAI's clients fail.
        source = {**source, "content": message.content, "reasoning_content": message.reasoning_content}
    if source.get("tool_calls"):
        pairs = zip(source["tool_calls"], calls_of(message), strict=False)
        source = {**source, "tool_calls": [{**sent, "id": call.id} for sent, call in pairs]}
    return {**body, "id": response.id, "choices": [{**choice, "message": source}]}


def write_response(response: Response, incoming: Incoming) -> Json:
    body: Json = {
        "id": response.id,
        "object": "chat.completion",
        "created": int(time.time()),
        "model": response.model or incoming.model,
        "choices": [_choice(write_assistant(response.message, {}), response)],
    }
    if response.usage:
        body["usage"] = write_openai_usage(response.usage, *_USAGE_KEYS)
    return body


def _choice(message: Json, response: Response) -> Json:
    finish = response.finish_reason
    if finish not in ("length", BLOCKED):
        finish = "tool_calls" if response.message.tool_calls else "stop"
    return {"index": 0, "message": message, "finish_reason": finish, "logprobs": None}


class _Pieces(list[str]):
    """A string that is still arriving."""


def _merge(into: Json, delta: Json, depth: int = 0) -> None:
    for key, value in delta.items():
        held = into.get(key)
        if isinstance(value, str) and key in _PIECEWISE:
            if isinstance(held, _Pieces):
                held.append(value)
            elif key == "content" and isinstance(held, list):
                held.append({"type": "text", "text": value})
            else:
                into[key] = _Pieces([value])
        elif isinstance(value, dict) and depth < 3:
            if not isinstance(held, dict):
                held = into[key] = {}
            _merge(held, value, depth + 1)
        elif isinstance(value, list):
            if isinstance(held, _Pieces):
                held = into[key] = [{"type": "text", "text": "".join(held)}]
            elif not isinstance(held, list):
                held = into[key] = []
            held.extend(value)
        elif value or (held is None and value is not None):
            into[key] = value


def _joined(value: Any, depth: int = 0) -> Any:
    if isinstance(value, _Pieces):
        return "".join(value)
    if isinstance(value, dict) and depth <= 3:
        return {key: _joined(item, depth + 1) for key, item in value.items()}
    return value


class ChatAssembler(EventAssembler):
    """Merges the deltas of a Chat Completions stream into one message."""

    def __init__(self) -> None:
        super().__init__()
        self._head: Json = {}
        self._choice: Json = {}
        self._message: Json = {}
        self._details: list[Json] = []
        self._calls: list[Json] = []
        self._call_at: dict[int | None, Json] = {}
        self._just_named: Json | None = None

    def take(self, event: Json, name: str) -> str:
        for key, value in event.items():
            if key == "usage":
                self._take_usage(value)
            elif key != "choices" and value and not self._head.get(key):
                self._head[key] = value
        shown = ""
        for at, choice in objects(event, "choices"):
            if choice.get("error"):
                raise error_in(only(choice, "error"))
            if choice.get("index"):
                continue
            for key, value in choice.items():
                if key == "usage":
                    self._take_usage(value)
                elif value and key not in ("delta", "message"):
                    _merge(self._choice, {key: value})
            delta = maybe(choice, "delta", dict, at) or {}
            if "tool_calls" in delta or "reasoning_details" in delta:
                for where, fragment in objects(delta, "tool_calls"):
                    self._take_call(fragment, where)
                for _, detail in objects(delta, "reasoning_details"):
                    self._take_detail(detail)
                delta = without(delta, "tool_calls", "reasoning_details")
            _merge(self._message, delta)
            reasoning = string(delta.get("reasoning_content") or delta.get("reasoning"))
            shown += reasoning + string(delta.get("content"))
        return shown

    def has_content(self, event: Json, name: str) -> bool:
        return any(
            choice.get("finish_reason") or any(without(section(choice, "delta"), "role").values())
            for _, choice in objects(event, "choices")
        )

    def _take_usage(self, usage: object) -> None:
        if isinstance(usage, dict):
            held = self._head.setdefault("usage", {})
            held.update({key: value for key, value in usage.items() if value or held.get(key) is None})

    def _take_detail(self, detail: Json) -> None:
        last = self._details[-1] if self._details else None
        if last is None or "data" in detail or only(last, "type", "index") != only(detail, "type", "index"):
            self._details.append(last := {})
        _merge(last, detail)

    def _take_call(self, fragment: Json, where: str) -> None:
        index, function = maybe(fragment, "index", int, where), section(fragment, "function")
        call = self._continued(index, string(fragment.get("id")), function)
        if call is None:
            self._calls.append(call := {})
        self._call_at[index] = self._call_at[None] = call
        fragment = without(fragment, "index", *(("id",) if call.get("id") else ()))
        if function:
            fragment["function"] = {**function, "arguments": arguments_text(function.get("arguments"))}
        _merge(call, fragment)

    def _continued(self, index: int | None, call_id: str, function: Json) -> Json | None:
        """The call that a fragment belongs to. Servers repeat, omit and reuse both ids and indexes."""
        current = self._call_at.get(index)
        if current is None:
            return None
        if call_id and call_id != current.get("id", call_id):
            known = next((call for call in self._calls if call.get("id") == call_id), None)
            return known or (None if function.get("name") else current)
        held, name = section(current, "function"), function.get("name")
        if name and held.get("name", name) != name:
            return None
        # Some servers repeat the name in every fragment, so it opens a call only if arguments start afresh.
        arguments = arguments_text(function.get("arguments"))
        named = bool(name) or self._just_named is current
        self._just_named = current if name and not arguments else None
        if named and arguments.startswith("{") and _is_whole(held):
            function["name"] = name or held.get("name")
            return None
        return current

    def body(self) -> Json | None:
        if not self._choice.get("finish_reason"):
            if not self._message and not self._calls:
                raise no_answer("the stream has no choices", usage_of(self._head))
            return None
        message = {"content": None, **_joined(self._message), "role": "assistant"}
        if self._details:
            message["reasoning_details"] = [_joined(detail) for detail in self._details]
        if self._calls:
            message["tool_calls"] = [{"id": "", "type": "function", **_joined(call)} for call in self._calls]
        choice = {**_joined(self._choice), "index": 0, "message": message}
        head = without(self._head, "obfuscation")
        return {"id": "", "created": 0, "model": "", **head, "object": "chat.completion", "choices": [choice]}


def _is_whole(function: Json) -> bool:
    text = string(_joined(function.get("arguments")))
    return bool(text.strip()) and parsed_object(text) is not None


def write_stream(body: Json, incoming: Incoming) -> bytes:
    head = {**without(body, "choices", "usage"), "object": "chat.completion.chunk"}
    choice = body["choices"][0]
    message = choice["message"]

    def chunk(delta: Json) -> bytes:
        return data_event({**head, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]})

    events = [chunk({**without(message, "tool_calls"), "role": "assistant"})]
    for index, call in enumerate(message.get("tool_calls") or ()):
        if function := section(call, "function"):
            call = {**call, "function": {**function, "arguments": arguments_text(function.get("arguments"))}}
        events.append(chunk({"tool_calls": [{**call, "index": index}]}))
    ending = {**without(choice, "message"), "finish_reason": choice.get("finish_reason") or "stop"}
    events.append(data_event({**head, "choices": [{**ending, "index": 0, "delta": {}}]}))
    if body.get("usage") and wants_usage(incoming):
        events.append(data_event({**head, "choices": [], "usage": body["usage"]}))
    return b"".join((*events, DONE))
