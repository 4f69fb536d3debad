"""Reads a Responses request."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import groupby

from vftui.core.messages import Message, MessageContent, SystemMessage, Tool, ToolMessage, UserMessage
from vftui.core.text import Json
from vftui.dialects.base import BadRequest, Dialect, Incoming
from vftui.dialects.content import placeholder_for
from vftui.dialects.fields import (
    arguments_text,
    as_object,
    maybe,
    need,
    note,
    objects,
    only,
    section,
    string,
    without,
)
from vftui.dialects.responses.items import kind_of, read_assistant, read_content
from vftui.dialects.responses.tools import flat_name, read_tools
from vftui.dialects.settings import named_tool, new_incoming, refuse_choices, unknown_keys

_SAME_NAME = ("temperature", "top_p", "parallel_tool_calls")
_KNOWN = frozenset(
    (
        *_SAME_NAME,
        *("model", "input", "instructions", "tools", "tool_choice", "stream", "stream_options"),
        *("max_output_tokens", "reasoning", "text"),
    )
)
_KEPT_BY_SERVER = "refers to text that only the endpoint holds, so the trace would be incomplete"
_RESEND = "send the whole history in input"
_RESULTS = (
    "function_call_output",
    "custom_tool_call_output",
    "local_shell_call_output",
    "apply_patch_call_output",
)
_PASSED_HEADERS = ("openai-beta", "x-openai-internal-codex-responses-lite", "x-codex-beta-features")


@dataclass(slots=True)
class ResponsesIncoming(Incoming):
    positions: list[range | None] = field(default_factory=list)
    """For each core message, its items in `input`, or None for `instructions`."""
    routes: dict[str, Json] = field(default_factory=dict)
    """By flattened name, the fields of a call to that tool."""
    from_sdk: bool = False

    def add(self, message: Message, position: range | None) -> None:
        self.request.messages.append(message)
        self.positions.append(position)


def input_items(body: Json) -> list[tuple[str, Json]]:
    if isinstance(body.get("input"), str):
        return [("input", {"role": "user", "content": body["input"]})]
    return list(objects(body, "input"))


def read_request(dialect: Dialect, body: Json, headers: Mapping[str, str]) -> Incoming:
    as_object(body, "the request body")
    for key in ("previous_response_id", "conversation", "prompt"):
        if body.get(key):
            raise BadRequest(f"{key} {_KEPT_BY_SERVER}; {_RESEND}")
    if body.get("background"):
        raise BadRequest(
            "background is not supported, because the reply must pass through this call; leave it out"
        )
    refuse_choices(body)
    incoming = new_incoming(ResponsesIncoming, dialect, body, headers, _PASSED_HEADERS)
    incoming.dropped += unknown_keys(body, _KNOWN)
    incoming.from_sdk = "x-stainless-lang" in headers
    incoming.request.settings = _read_settings(body, incoming)
    tools: dict[str, Tool] = {}
    _add_tools(body, "", tools, incoming)
    if instructions := maybe(body, "instructions", str):
        incoming.add(SystemMessage(content=instructions), None)
    start = 0
    for sampled, group in groupby(input_items(body), lambda named: _is_sampled(*named)):
        items = list(group)
        if sampled:
            incoming.add(read_assistant(items, incoming.dropped)[0], range(start, start + len(items)))
        else:
            for index, (at, item) in enumerate(items, start):
                if message := _read_item(item, at, tools, incoming):
                    incoming.add(message, range(index, index + 1))
        start += len(items)
    if not incoming.request.messages:
        raise BadRequest("input must be a string, or a list that holds at least one message")
    incoming.request.tools = list(tools.values()) or None
    return incoming


def _is_sampled(where: str, item: Json) -> bool:
    kind = kind_of(item, where)
    if kind == "message":
        return item.get("role") == "assistant"
    if kind == "computer_call":
        return False
    hosted_result = kind == "tool_search_output" and item.get("execution") == "server"
    return kind in ("reasoning", "mcp_list_tools") or kind.endswith("_call") or hosted_result


def _add_tools(parent: Json, where: str, tools: dict[str, Tool], incoming: ResponsesIncoming) -> list[str]:
    names = []
    for tool, route in read_tools(parent, where, incoming):
        if incoming.routes.setdefault(tool.name, route) != route:
            note(incoming.untranslatable, f"two tools named {tool.name}")
        tools[tool.name] = tool
        names.append(tool.name)
    return names


def _read_item(item: Json, where: str, tools: dict[str, Tool], incoming: ResponsesIncoming) -> Message | None:
    kind = kind_of(item, where)
    content: MessageContent
    if kind in ("message", "agent_message"):
        role = need(item, "role", str, where) if kind == "message" else "user"
        if role not in ("user", "system", "developer"):
            raise BadRequest(f"{where}.role must be user, assistant, system or developer, not {role!r:.40}")
        content = read_content(item, "content", where, incoming.untranslatable)
        return UserMessage(content=content) if role == "user" else SystemMessage(content=content)
    if kind == "item_reference":
        raise BadRequest(f"{where} has no role or content of its own, or {_KEPT_BY_SERVER}; {_RESEND}")
    if kind == "additional_tools":
        _add_tools(item, where, tools, incoming)
        return None
    if kind == "tool_search_output":
        found = _add_tools(item, where, tools, incoming)
        content = f"These tools are now available: {', '.join(found)}" if found else "No tools were found."
    elif kind == "shell_call_output":
        content = arguments_text(need(item, "output", list, where))
    elif kind == "apply_patch_call_output":
        content = maybe(item, "output", str, where) or string(item.get("status"))
    elif kind in _RESULTS:
        content = read_content(item, "output", where, incoming.untranslatable)
    else:
        note(incoming.untranslatable, f"{kind} item")
        return UserMessage(content=placeholder_for(kind, item, []).text)
    id_key = "id" if kind == "local_shell_call_output" and "call_id" not in item else "call_id"
    return ToolMessage(tool_call_id=need(item, id_key, str, where), content=content)


def _read_settings(body: Json, incoming: Incoming) -> Json:
    settings = only(body, *_SAME_NAME)
    reasoning, text = maybe(body, "reasoning", dict) or {}, maybe(body, "text", dict) or {}
    incoming.dropped += [f"reasoning.{key}" for key in unknown_keys(reasoning, ("effort",))]
    incoming.dropped += [f"text.{key}" for key in unknown_keys(text, ("format", "verbosity"))]
    settings["max_tokens"] = maybe(body, "max_output_tokens", int)
    settings["reasoning_effort"] = maybe(reasoning, "effort", str, "reasoning")
    settings["verbosity"] = maybe(text, "verbosity", str, "text")
    if form := maybe(text, "format", dict, "text"):
        kind = need(form, "type", str, "text.format")
        schema = {"json_schema": without(form, "type")} if kind == "json_schema" else {}
        settings["response_format"] = None if kind == "text" else {"type": kind, **schema}
    if choice := section(body, "tool_choice"):
        kind = need(choice, "type", str, "tool_choice")
        if kind in ("function", "custom"):
            name = flat_name(
                maybe(choice, "namespace", str, "tool_choice"), need(choice, "name", str, "tool_choice")
            )
            settings["tool_choice"] = named_tool(name)
        elif kind in ("shell", "apply_patch"):
            settings["tool_choice"] = named_tool(kind)
        else:
            note(incoming.untranslatable, f"tool_choice of type {kind}")
    elif body.get("tool_choice") != {}:
        settings["tool_choice"] = maybe(body, "tool_choice", str)
    return only(settings, *settings)
