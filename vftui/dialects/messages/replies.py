"""Messages responses, whole and streamed."""

from collections.abc import Iterator

from vftui.core.calls import BLOCKED, PAUSED, Response, Usage
from vftui.core.messages import calls_of
from vftui.core.text import Json, to_json_text
from vftui.dialects.base import BadRequest, Incoming
from vftui.dialects.content import rewritten
from vftui.dialects.failures import error_in, no_answer
from vftui.dialects.fields import arguments_object, maybe, need, objects, only, section, string, without
from vftui.dialects.messages.blocks import read_assistant, rewrite_assistant, state_of, write_assistant
from vftui.dialects.replies import read_finish_reason, response_from
from vftui.dialects.sse import EventAssembler, named_event
from vftui.dialects.usage import read_anthropic_usage, write_anthropic_usage

_STOP_REASONS = {"length": "max_tokens", BLOCKED: "refusal", PAUSED: "pause_turn"}

_PIECES = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}
_INPUT_COUNTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_STOP_FIELDS = ("stop_reason", "stop_sequence", "stop_details")


def read_response(body: Json) -> Response:
    if not isinstance(body, dict):
        raise no_answer("the reply is not a JSON object")
    usage = read_anthropic_usage(section(body, "usage"))
    if body.get("error") or body.get("type") == "error":
        raise error_in(body, usage=usage)
    reason = string(body.get("stop_reason"))
    try:
        if not need(body, "content", list) and not reason:
            raise no_answer("the reply is empty and has no stop reason", usage)
        message, layout = read_assistant(objects(body, "content"), [])
    except BadRequest as error:
        raise no_answer(f"the reply is malformed: {error}", usage) from None
    message.provider_state = state_of(message, layout)
    return response_from(body, message, read_finish_reason(reason, message, usage), usage)


def relay_response(body: Json, response: Response) -> Json:
    before, _ = read_assistant(objects(body, "content"), [])
    if rewritten(before, response.message):
        content = rewrite_assistant(objects(body, "content"), response.message, None)
        return {**_body(response, content, response.model), **only(body, "model", "usage")}
    calls = iter(calls_of(response.message))
    content = [
        {**block, "id": next(calls).id} if block["type"] == "tool_use" else block for block in body["content"]
    ]
    return {**body, "id": response.id, "content": content}


def write_response(response: Response, incoming: Incoming) -> Json:
    return _body(response, write_assistant(response.message, None), response.model or incoming.model)


def _body(response: Response, content: list[Json], model: str) -> Json:
    ordinary = "tool_use" if response.message.tool_calls else "end_turn"
    return {
        "id": response.id,
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": content,
        "stop_reason": _STOP_REASONS.get(response.finish_reason, ordinary),
        "stop_sequence": None,
        # The protocol has no way to say that usage is unknown.
        "usage": write_anthropic_usage(response.usage or Usage()),
    }


class MessagesAssembler(EventAssembler):
    """Gathers the block events of a Messages stream into one message."""

    def __init__(self) -> None:
        super().__init__()
        self._message: Json = {}
        self._usage: Json = {}
        self._counted = False
        self._blocks: list[tuple[Json, dict[str, list[str]]]] = []
        self._block_at: dict[int, tuple[Json, dict[str, list[str]]]] = {}

    def take(self, event: Json, name: str) -> str:
        if name == "content_block_delta":
            return self._take_delta(need(event, "index", int), need(event, "delta", dict))
        if name == "content_block_start":
            self._blocks.append((need(event, "content_block", dict), {}))
            self._block_at[need(event, "index", int)] = self._blocks[-1]
        elif name == "message_start":
            self._message = without(need(event, "message", dict), "stop_reason")
            self._usage = section(self._message, "usage")
        elif name == "message_delta":
            fields = {**without(event, "type", "delta", "usage"), **section(event, "delta")}
            self._message.update(
                {key: value for key, value in fields.items() if value or key not in self._message}
            )
            self._take_usage(section(event, "usage"))
        return ""

    def _take_delta(self, index: int, delta: Json) -> str:
        if index not in self._block_at:
            raise BadRequest(f"block {index} was never started")
        block, pieces = self._block_at[index]
        kind = need(delta, "type", str, "delta")
        if key := _PIECES.get(kind):
            piece = need(delta, key, str, "delta")
            pieces.setdefault(key, []).append(piece)
            return piece if key in ("text", "thinking") else ""
        if kind == "citations_delta":
            block["citations"] = [*(maybe(block, "citations", list) or ()), delta.get("citation")]
        else:
            block.update(without(delta, "type"))
        return ""

    def _take_usage(self, usage: Json) -> None:
        # Counts are cumulative. Some gateways fill in zeros for the input that they reported at the start.
        if not any(usage.get(key) for key in _INPUT_COUNTS):
            usage = {**usage, **only(self._usage, *_INPUT_COUNTS)}
        self._usage.update(only(usage, *usage))
        self._counted = self._counted or usage.get("output_tokens") is not None

    def body(self) -> Json | None:
        if not self._message.get("stop_reason"):
            return None
        for block, pieces in self._blocks:
            for key, parts in pieces.items():
                text = "".join(parts)
                if key != "partial_json":
                    block[key] = string(block.get(key)) + text
                elif text:
                    block["input"] = arguments_object(text)
            pieces.clear()
        body = {"type": "message", "role": "assistant", **without(self._message, "usage")}
        body["content"] = [block for block, _ in self._blocks]
        # The output count in the opening event is a placeholder, not a bill.
        return {**body, "usage": self._usage} if self._counted else body


def write_stream(body: Json, incoming: Incoming) -> bytes:
    usage = {"input_tokens": 0, "output_tokens": 0, **section(body, "usage")}
    opening: Json = {
        **without(body, "stop_details"),
        "content": [],
        "stop_reason": None,
        "stop_sequence": None,
    }
    events = [named_event("message_start", message={**opening, "usage": {**usage, "output_tokens": 0}})]
    for index, block in enumerate(body["content"]):
        events += _block_events(index, block)
    ending = {"stop_reason": "end_turn", "stop_sequence": None, **only(body, *_STOP_FIELDS)}
    events += [named_event("message_delta", delta=ending, usage=usage), named_event("message_stop")]
    return b"".join(events)


def _block_events(index: int, block: Json) -> Iterator[bytes]:
    # Claude Code reads text, thinking and tool input from deltas only.
    start, deltas = dict(block), []
    if block["type"] in ("tool_use", "server_tool_use", "mcp_tool_use"):
        start["input"] = {}
        deltas.append({"type": "input_json_delta", "partial_json": to_json_text(block.get("input") or {})})
    for key in {"text": ("text",), "thinking": ("thinking", "signature")}.get(block["type"], ()):
        start[key] = ""
        deltas.append({"type": f"{key}_delta", key: string(block.get(key))})
    yield named_event("content_block_start", index=index, content_block=start)
    for delta in deltas:
        yield named_event("content_block_delta", index=index, delta=delta)
    yield named_event("content_block_stop", index=index)
