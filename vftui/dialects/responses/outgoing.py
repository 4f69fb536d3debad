"""Writes a Responses request."""

from collections.abc import Mapping, Sequence

from vftui.config.providers import Provider, family_of
from vftui.core.calls import Request
from vftui.core.messages import AssistantMessage, Message, ToolMessage, text_of
from vftui.core.text import Json
from vftui.dialects.base import Incoming, Outgoing
from vftui.dialects.content import without_names, write_tool
from vftui.dialects.fields import note, only, valid_arguments, without
from vftui.dialects.responses.incoming import ResponsesIncoming, input_items
from vftui.dialects.responses.items import rewrite_assistant, write_assistant, write_content
from vftui.dialects.settings import CHAT_ONLY, chosen_tool, nest, overlay, read_format

_LACKING = (*CHAT_ONLY, "stop")


def relay_request(
    incoming: Incoming, replaced: Mapping[int, Message], model: str, sampling: Json, stream: bool
) -> Outgoing:
    assert isinstance(incoming, ResponsesIncoming)
    body = dict(incoming.body)
    dropped: list[str] = []
    if replaced:
        named = input_items(body)
        items = body["input"] = [item for _, item in named]
        # From the end, because a turn may come back as more or fewer items.
        for index, message in sorted(replaced.items(), reverse=True):
            position = incoming.positions[index]
            if position is None:
                body["instructions"] = text_of(message.content)
            elif isinstance(message, AssistantMessage):
                turn = slice(position.start, position.stop)
                items[turn] = rewrite_assistant(named[turn], message, incoming.routes, dropped)
            else:
                items[position.start] = _replace(items[position.start], message, dropped)
    return _finish(body, {}, model, sampling, stream, dropped, bool(incoming.request.tools))


def _replace(item: Json, message: Message, dropped: list[str]) -> Json:
    kind, content = item.get("type") or "message", message.content or ""
    if kind == "message":
        return {**item, "content": write_content(content)}
    if kind in ("function_call_output", "custom_tool_call_output"):
        return {**item, "output": write_content(content)}
    if kind == "shell_call_output":
        outcome = {"type": "exit", "exit_code": 0}
        return {**item, "output": [{"stdout": text_of(content), "stderr": "", "outcome": outcome}]}
    if kind == "tool_search_output":
        note(dropped, "text of a rewritten tool search")
        return {**item, "tools": []}
    if isinstance(message, ToolMessage):
        return {**item, "output": text_of(content)}
    return _write_message(message, dropped)[0]


def insert_messages(incoming: Incoming, inserted: Mapping[int, Sequence[Message]]) -> Json:
    assert isinstance(incoming, ResponsesIncoming)
    items = [item for _, item in input_items(incoming.body)]
    starts = [*(position.start if position else 0 for position in incoming.positions), len(items)]
    for index in sorted(inserted, reverse=True):
        written = (
            [_write_result(message, incoming.routes.get(message.name or "", {}))]
            if isinstance(message, ToolMessage)
            else _write_message(message, [], incoming.routes)
            for message in inserted[index]
        )
        items[starts[index] : starts[index]] = [item for each in written for item in each]
    return {**incoming.body, "input": items}


def _write_result(message: ToolMessage, route: Json) -> Json:
    """The result of a call that never ran, as the kind of item that answers such a call."""
    kind = route.get("type") or "function_call"
    item = {
        "type": f"{kind.replace('tool_search_call', 'tool_search')}_output",
        "call_id": message.tool_call_id,
    }
    if kind == "apply_patch_call":
        item["status"] = "failed"
    return _replace(item, message, [])


def write_request(request: Request, model: str, sampling: Json, stream: bool) -> Outgoing:
    dropped: list[str] = []
    messages = without_names(request.messages, dropped)
    items = [item for message in messages for item in _write_message(message, dropped)]
    body: Json = {"model": model, "input": items, "store": False}
    # Nothing is left on the server, so reasoning has to travel with the history. A model with none refuses this.
    if family_of(model).thinking != "never":
        body["include"] = ["reasoning.encrypted_content"]
    if request.tools:
        # Unlike Chat Completions, Responses makes a function strict unless told otherwise.
        body["tools"] = [
            {"type": "function", "strict": False, **write_tool(tool, "parameters")} for tool in request.tools
        ]
    return _finish(body, request.settings, model, sampling, stream, dropped, bool(request.tools))


def _write_message(
    message: Message, dropped: list[str], routes: Mapping[str, Json] | None = None
) -> list[Json]:
    if isinstance(message, AssistantMessage):
        return write_assistant(message, routes or {}, dropped)
    content = write_content(message.content)
    if isinstance(message, ToolMessage):
        return [{"type": "function_call_output", "call_id": message.tool_call_id, "output": content}]
    return [{"type": "message", "role": message.role, "content": content}]


def _finish(
    body: Json, own: Json, model: str, sampling: Json, stream: bool, dropped: list[str], has_tools: bool
) -> Outgoing:
    for key, value in overlay(own, sampling, has_tools).items():
        if not _apply(body, key, value) and key != "n":
            note(dropped, key)
    streaming = {"stream": True, **only(body, "stream_options")} if stream else {}
    body = {**without(body, "stream", "stream_options"), "model": model, **streaming}
    return Outgoing(body, without(body, "input", "instructions", "tools"), dropped)


def adapt(body: Json, provider: Provider, given: Json) -> Json:
    items = body.get("input")
    return {**body, "input": list(map(_with_valid_arguments, items))} if isinstance(items, list) else body


def _with_valid_arguments(item: Json) -> Json:
    if item.get("type") != "function_call" or not isinstance(item.get("arguments"), str):
        return item
    return {**item, "arguments": valid_arguments(item["arguments"])}


def _apply(body: Json, key: str, value: object) -> bool:
    """Put one setting under its Responses name. False if it has none."""
    if key == "max_tokens":
        body["max_output_tokens"] = value
    elif key == "reasoning_effort":
        nest(body, "reasoning", "effort", value)
    elif key == "verbosity":
        nest(body, "text", "verbosity", value)
    elif key == "response_format":
        kind, details = read_format({key: value})
        lax = {"strict": False} if details else {}  # As for functions.
        nest(body, "text", "format", {**lax, **details, "type": kind})
    elif key == "tool_choice" and not isinstance(value, str):
        if not (name := chosen_tool(value)):
            return False
        body[key] = {"type": "function", "name": name}
    elif key in _LACKING:
        return False
    else:
        body[key] = value
    return True
