"""Reads a Messages request."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from vftui.core.messages import Message, SystemMessage, Tool, UserMessage
from vftui.core.text import Json
from vftui.dialects.base import BadRequest, Dialect, Incoming
from vftui.dialects.content import read_tool
from vftui.dialects.fields import as_object, maybe, need, note, objects, only, section, string
from vftui.dialects.messages.blocks import blocks_in, changed_tool, read_assistant, read_content, read_result
from vftui.dialects.settings import named_tool, new_incoming, unknown_keys

_SAME_NAME = ("max_tokens", "temperature", "top_p", "top_k")
_READ_APART = (
    "model", "messages", "system", "tools", "tool_choice", "stream", "stop_sequences", "output_config",
)  # fmt: skip
_KNOWN = frozenset((*_SAME_NAME, *_READ_APART))
_TOOL_CHOICES = {"auto": "auto", "any": "required", "none": "none"}
_TEXT: Json = {"type": "string"}
# Tools that the harness runs but Anthropic defines, so that they come without a schema.
_DEFINED_TOOLS: dict[str, tuple[str, Json]] = {
    "bash": ("Run a command in a persistent shell.", {"command": _TEXT, "restart": {"type": "boolean"}}),
    "text_editor": (
        "View, create and edit files.",
        {
            "command": {"type": "string", "enum": ["view", "create", "str_replace", "insert"]},
            **dict.fromkeys(("path", "file_text", "old_str", "new_str", "insert_text"), _TEXT),
            "insert_line": {"type": "integer"},
            "view_range": {"type": "array", "items": {"type": "integer"}},
        },
    ),
}
_NO_SCHEMA = ("computer", "memory", "browser")


@dataclass(slots=True)
class MessagesIncoming(Incoming):
    positions: list[tuple[int | None, int | None]] = field(default_factory=list)
    """For each core message, its turn (None for `system`), and its block if it is a tool result."""

    def add(self, message: Message, turn: int | None, block: int | None = None) -> None:
        self.request.messages.append(message)
        self.positions.append((turn, block))


def is_billing(block: Json) -> bool:
    """Whether it is Claude Code's billing block, which changes between threads and is not meant for the model."""
    return string(block.get("text")).startswith("x-anthropic-billing-header")


def read_request(dialect: Dialect, body: Json, headers: Mapping[str, str]) -> Incoming:
    as_object(body, "the request body")
    if not need(body, "messages", list):
        raise BadRequest("messages must hold at least one message")
    incoming = new_incoming(MessagesIncoming, dialect, body, headers, ["anthropic-beta", "anthropic-version"])
    incoming.dropped += unknown_keys(body, _KNOWN)
    incoming.request.settings = _read_settings(body, incoming.dropped)
    tools = {
        tool.name: tool for at, source in objects(body, "tools") if (tool := _read_tool(source, at, incoming))
    }
    system = [(at, block) for at, block in blocks_in(body, "system", "") if not is_billing(block)]
    if content := read_content(system, incoming):
        incoming.add(SystemMessage(content=content), None)
    offered = dict(tools)
    for turn, (at, source) in enumerate(objects(body, "messages")):
        for where, block in _read_turn(source, at, turn, incoming):
            _change_tools(block, where, tools, offered, incoming)
    incoming.request.tools = list(offered.values()) or None
    if not incoming.request.messages:
        raise BadRequest("messages must hold at least one message with content")
    return incoming


def _read_turn(source: Json, where: str, turn: int, incoming: MessagesIncoming) -> list[tuple[str, Json]]:
    """Add the turn's messages, and return the blocks that may change the tool list."""
    role = need(source, "role", str, where)
    if not isinstance(source.get("content"), str | list):
        raise BadRequest(f"{where}.content must be a string or a list of blocks")
    blocks = blocks_in(source, "content", where)
    if role == "assistant":
        incoming.add(read_assistant(blocks, incoming.dropped)[0], turn)
    elif role == "user":
        rest = []
        for index, (at, block) in enumerate(blocks):
            if block.get("type") == "tool_result":
                incoming.add(read_result(block, at, incoming), turn, index)
            else:
                rest.append((at, block))
        if rest or not blocks:
            incoming.add(UserMessage(content=read_content(rest, incoming)), turn)
    elif role == "system":
        if effort := maybe(section(source, "output_config"), "effort", str, f"{where}.output_config"):
            incoming.request.settings["reasoning_effort"] = effort
        if content := read_content(blocks, incoming):
            incoming.add(SystemMessage(content=content), turn)
        return blocks
    else:
        raise BadRequest(f"{where}.role must be user, assistant or system, not {role!r:.40}")
    return []


def _change_tools(
    block: Json, where: str, tools: dict[str, Tool], offered: dict[str, Tool], incoming: Incoming
) -> None:
    name = changed_tool(block)
    if block["type"] == "tool_removal":
        offered.pop(name, None)
    elif block["type"] == "tool_addition":
        definition = section(section(block, "tool"), "definition")
        if tool := _read_tool(definition, where, incoming) if definition else tools.get(name):
            offered[name] = tools[name] = tool


def _read_tool(source: Json, where: str, incoming: Incoming) -> Tool | None:
    kind = maybe(source, "type", str, where) or "custom"
    if kind == "custom":
        return read_tool(source, "input_schema", where)
    family = kind.rstrip("0123456789").rstrip("_")
    if family in _DEFINED_TOOLS:
        description, properties = _DEFINED_TOOLS[family]
        parameters = {"type": "object", "properties": properties}
        return Tool(name=need(source, "name", str, where), description=description, parameters=parameters)
    note(incoming.untranslatable if family.startswith(_NO_SCHEMA) else incoming.dropped, f"{kind} tool")
    return None


def _read_settings(body: Json, dropped: list[str]) -> Json:
    maybe(body, "max_tokens", int)
    settings = only(body, *_SAME_NAME)
    if stop := maybe(body, "stop_sequences", list):
        settings["stop"] = stop
    output = maybe(body, "output_config", dict) or {}
    dropped += [f"output_config.{key}" for key in unknown_keys(output, ("effort", "format"))]
    if effort := maybe(output, "effort", str, "output_config"):
        settings["reasoning_effort"] = effort
    if form := maybe(output, "format", dict, "output_config"):
        schema = {"name": "output", "schema": need(form, "schema", dict, "output_config.format")}
        settings["response_format"] = {"type": "json_schema", "json_schema": schema}
    if choice := maybe(body, "tool_choice", dict):
        kind = need(choice, "type", str, "tool_choice")
        if kind != "tool" and kind not in _TOOL_CHOICES:
            raise BadRequest(f"tool_choice.type must be auto, any, tool or none, not {kind!r:.40}")
        settings["tool_choice"] = _TOOL_CHOICES.get(kind) or named_tool(
            need(choice, "name", str, "tool_choice")
        )
        if choice.get("disable_parallel_tool_use"):
            settings["parallel_tool_calls"] = False
    return settings
