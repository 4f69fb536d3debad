"""Reads a Chat Completions request."""

from collections.abc import Mapping

from vftui.core.messages import Tool
from vftui.core.text import Json
from vftui.dialects.base import BadRequest, Dialect, Incoming
from vftui.dialects.chat.turns import read_message
from vftui.dialects.content import read_tool
from vftui.dialects.fields import (
    as_object,
    maybe,
    need,
    note,
    objects,
    only,
    section,
)
from vftui.dialects.settings import (
    CHAT_LIMITS,
    CHAT_ONLY,
    TOOL_SETTINGS,
    new_incoming,
    overlay,
    read_format,
    refuse_choices,
    unknown_keys,
)

_SETTINGS = (
    *("temperature", "top_p", "top_k", "stop", "reasoning_effort", "verbosity", "response_format"),
    *CHAT_LIMITS,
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
    incoming = new_incoming(Incoming, dialect, body, headers, ["openai-beta"])
    incoming.dropped += unknown_keys(body, _KNOWN)
    incoming.untranslatable += [key for key in ("functions", "audio") if body.get(key)]
    request = incoming.request
    request.settings = overlay(only(body, *_SETTINGS), {}, has_tools=True)
    request.messages += [read_message(source, at, incoming) for at, source in objects(body, "messages")]
    request.tools = _read_tools(body, incoming) or None
    return incoming


def _read_tools(body: Json, incoming: Incoming) -> list[Tool]:
    tools = []
    for at, tool in objects(body, "tools"):
        kind = maybe(tool, "type", str, at) or "function"
        if kind not in ("function", "custom"):
            note(incoming.dropped, f"{kind} tool")
            continue
        tools.append(read_tool(need(tool, kind, dict, at), "parameters", f"{at}.{kind}"))
        if kind == "custom":
            note(incoming.untranslatable, f"custom tool {tools[-1].name}")
    return tools


def wants_usage(incoming: Incoming) -> bool:
    return bool(section(incoming.body, "stream_options").get("include_usage"))
