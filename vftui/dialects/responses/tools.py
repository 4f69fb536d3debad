"""Turns each kind of Responses tool that the harness runs into a plain function, and its calls back again."""

import re
from collections.abc import Iterator

from vftui.core.messages import Tool, ToolCall
from vftui.core.text import Json, content_key
from vftui.dialects.base import Incoming
from vftui.dialects.content import read_tool
from vftui.dialects.fields import (
    arguments_text,
    maybe,
    need,
    note,
    objects,
    parsed_object,
    section,
    string,
    without,
)

_MAX_NAME = 64
_TEXT: Json = {"type": "string"}
_TEXTS: Json = {"type": "array", "items": _TEXT}
_NUMBER: Json = {"type": "integer"}


def _schema(required: list[str], **properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": required}


# Tools that the harness runs but OpenAI defines: the call's field for arguments, a description, a schema.
_DEFINED: dict[str, tuple[str, str, Json]] = {
    "tool_search": ("arguments", "Search for more tools.", _schema(["query"], query=_TEXT)),
    "shell": ("action", "Run shell commands.", _schema(["commands"], commands=_TEXTS, timeout_ms=_NUMBER)),
    "local_shell": (
        "action",
        "Run a program, given with its arguments as a list.",
        _schema(["command"], command=_TEXTS, working_directory=_TEXT, timeout_ms=_NUMBER),
    ),
    "apply_patch": (
        "operation",
        "Create, update or delete a file. In the diff, each line starts with +, - or a space.",
        _schema(
            ["type", "path"],
            type={"type": "string", "enum": ["create_file", "update_file", "delete_file"]},
            path=_TEXT,
            diff=_TEXT,
        ),
    ),
}
_CALLS = frozenset(("function_call", "custom_tool_call", *(f"{name}_call" for name in _DEFINED)))


def flat_name(namespace: str | None, name: str) -> str:
    if not namespace:
        return name
    flat = f"{namespace.removesuffix('__')}__{name}"
    safe = re.sub(r"[^A-Za-z0-9_-]", "_", flat)
    if safe == flat and len(flat) <= _MAX_NAME:
        return flat
    return f"{safe[: _MAX_NAME - 9]}_{content_key(flat)[:8]}"


def _hosted(source: Json) -> bool:
    environment = section(source, "environment").get("type")
    return source.get("execution") == "server" or environment not in (None, "local")


def read_tools(
    parent: Json, where: str, incoming: Incoming, namespace: Json | None = None
) -> Iterator[tuple[Tool, Json]]:
    """Each tool as a function, with the fields that make a call to it an item of its own kind."""
    space = namespace["name"] if namespace else None
    for at, source in objects(parent, "tools", where):
        kind = need(source, "type", str, at)
        if kind == "namespace" and not namespace:
            need(source, "name", str, at)
            yield from read_tools(source, at, incoming, source)
        elif kind in ("function", "custom"):
            tool = read_tool(source, "parameters", at)
            route = {"type": "function_call", "name": tool.name, **({"namespace": space} if space else {})}
            if kind == "custom":
                route["type"] = "custom_tool_call"
                tool.parameters = _schema(["input"], input=_freeform(source, tool.name, incoming))
            if namespace and (about := string(namespace.get("description"))):
                tool.description = f"{about}\n\n{tool.description}".strip()
            tool.name = flat_name(space, tool.name)
            yield tool, route
        elif kind in _DEFINED and not _hosted(source) and (kind != "tool_search" or source.get("execution")):
            _, description, schema = _DEFINED[kind]
            defined = {"description": description, "parameters": schema}
            given = {key: value for key, value in source.items() if value}
            yield read_tool({**defined, **given, "name": kind}, "parameters", at), {"type": f"{kind}_call"}
        else:
            note(incoming.untranslatable if kind.startswith("computer") else incoming.dropped, f"{kind} tool")


def _freeform(source: Json, name: str, incoming: Incoming) -> Json:
    description = "The tool's whole input, as plain text."
    form = section(source, "format")
    if grammar := string(form.get("definition")):
        note(incoming.dropped, f"grammar enforcement for {name}")
        description += f" It must follow this {string(form.get('syntax'))} grammar:\n{grammar}"
    return {"type": "string", "description": description}


def is_call(item: Json) -> bool:
    """Whether the item is a call that the harness runs."""
    return string(item.get("type")) in _CALLS and not _hosted(item)


def read_call(item: Json, where: str) -> tuple[ToolCall, Json]:
    """The call, and the item without what the call holds."""
    kind, call_id = item["type"], string(item.get("call_id"))
    if kind in ("function_call", "custom_tool_call"):
        name = flat_name(maybe(item, "namespace", str, where), need(item, "name", str, where))
        key = "arguments" if kind == "function_call" else "input"
        arguments = item.get(key) if kind == "function_call" else {key: need(item, key, str, where)}
    else:
        name = kind.removesuffix("_call")
        key = _DEFINED[name][0]
        arguments = item.get(key)
    return ToolCall(id=call_id, name=name, arguments=arguments_text(arguments)), without(item, key, "call_id")


def write_call(call: ToolCall, route: Json | None) -> Json:
    kind = route["type"] if route else "function_call"
    item = {**(route or {"type": kind, "name": call.name}), "call_id": call.id}
    if kind == "function_call":
        return {**item, "arguments": call.arguments or "{}"}
    arguments = parsed_object(call.arguments)
    if kind == "custom_tool_call":
        text = (arguments or {}).get("input")
        return {**item, "input": text if isinstance(text, str) else call.arguments}
    if arguments is None:
        # Only a function call can hold arguments that do not parse. The harness answers it with an error.
        return write_call(call, None)
    if kind == "local_shell_call":
        arguments = {"type": "exec", "env": {}, **arguments}
    elif kind == "tool_search_call":
        item["execution"] = "client"
    return {**item, _DEFINED[call.name][0]: arguments}
