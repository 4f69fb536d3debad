"""Chat Completions requests."""

from collections.abc import Mapping

from vftui.core.exchange import Request
from vftui.core.messages import AssistantMessage, Message, Tool
from vftui.core.text import Json
from vftui.dialects.base import BadRequest, Dialect, Incoming, Outgoing
from vftui.dialects.chat.turns import read_message, rewrite_assistant, write_message
from vftui.dialects.content import fold, read_tool, write_tool
from vftui.dialects.fields import as_object, maybe, need, note, objects, only, section, without
from vftui.dialects.settings import (
    CHAT_ONLY,
    TOOL_SETTINGS,
    given_in,
    label_of,
    nest,
    overlay,
    passed_on,
    read_format,
    refuse_choices,
    unknown_keys,
)

_LIMITS = ("max_tokens", "max_completion_tokens")
_SETTINGS = (
    *("temperature", "top_p", "top_k", "stop", "reasoning_effort", "verbosity", "response_format"),
    *_LIMITS,
    *TOOL_SETTINGS,
    *CHAT_ONLY,
)
_KNOWN = frozenset((*_SETTINGS, "model", "messages", "tools", "stream", "stream_options"))


def read_request(dialect: Dialect, body: Json, headers: Mapping[str, str]) -> Incoming:
    as_object(body, "the request body")
    if not need(body, "messages", list):
        raise BadRequest("messages must hold at least one message")
    refuse_choices(body)
    read_format(body)
    request = Request(messages=[], settings=overlay(only(body, *_SETTINGS), {}, has_tools=True))
    incoming = Incoming(
        dialect,
        body,
        request,
        model=maybe(body, "model", str) or "",
        stream=bool(maybe(body, "stream", bool)),
        label=label_of(headers),
        headers=passed_on(headers, "openai-beta"),
        dropped=unknown_keys(body, _KNOWN),
        untranslatable=[key for key in ("functions", "audio") if body.get(key)],
    )
    request.messages += [read_message(source, at, incoming) for at, source in objects(body, "messages")]
    request.tools = _read_tools(body, incoming) or None
    return incoming


def _read_tools(body: Json, incoming: Incoming) -> list[Tool]:
    tools = []
    for at, tool in objects(body, "tools"):
        kind = maybe(tool, "type", str, at) or "function"
        if kind == "function":
            tools.append(read_tool(need(tool, kind, dict, at), "parameters", f"{at}.{kind}"))
        elif kind == "custom":
            tools.append(read_tool(need(tool, kind, dict, at), "parameters", f"{at}.{kind}"))
            note(incoming.untranslatable, f"custom tool {tools[-1].name}")
        else:
            note(incoming.dropped, f"{kind} tool")
    return tools


def relay_request(
    incoming: Incoming, replaced: Mapping[int, Message], model: str, sampling: Json, stream: bool
) -> Outgoing:
    body = dict(incoming.body)
    if replaced:
        messages = body["messages"] = list(body["messages"])
        for index, message in replaced.items():
            source = messages[index]
            if isinstance(message, AssistantMessage):
                messages[index] = rewrite_assistant(source, message)
            elif message.role == incoming.request.messages[index].role:
                messages[index] = {**source, "content": write_message(message)["content"]}
            else:
                messages[index] = write_message(message)
    return _finish(body, only(body, *_LIMITS), model, sampling, stream, [])


def write_request(request: Request, model: str, sampling: Json, stream: bool) -> Outgoing:
    dropped: list[str] = []
    messages = fold(request.messages, dropped, lift_images=True)
    body: Json = {"model": model, "messages": [write_message(message) for message in messages]}
    if request.tools:
        body["tools"] = [
            {"type": "function", "function": write_tool(tool, "parameters")} for tool in request.tools
        ]
    return _finish(body, request.settings, model, sampling, stream, dropped)


def _finish(body: Json, own: Json, model: str, sampling: Json, stream: bool, dropped: list[str]) -> Outgoing:
    settings = overlay(own, sampling, bool(body.get("tools")))
    # The limit keeps the name that the run gives it, or else the harness's.
    namer = only(given_in(sampling), *_LIMITS) or own
    if "max_tokens" in settings and "max_completion_tokens" in namer:
        settings["max_completion_tokens"] = settings.pop("max_tokens")
    body = {**without(body, *_LIMITS, "stream"), **settings, "model": model}
    if stream:
        body["stream"] = True
        nest(body, "stream_options", "include_usage", True)
    else:
        body.pop("stream_options", None)
    return Outgoing(body, without(body, "messages", "tools"), dropped)


def wants_usage(incoming: Incoming) -> bool:
    return bool(section(incoming.body, "stream_options").get("include_usage"))
