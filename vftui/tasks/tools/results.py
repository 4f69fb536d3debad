"""Turns what a tool returns into what a model can read."""

from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from typing import Any

import pydantic_core

from vftui.core.messages import (
    ContentPart,
    ImageUrlContentPart,
    ImageUrlSource,
    MessageContent,
    TextContentPart,
    Tool,
    images_of,
    text_of,
)
from vftui.core.nesting import TooDeep, is_too_deep
from vftui.core.secrets import redact
from vftui.core.text import Json, well_formed


@dataclass(frozen=True, slots=True)
class ToolResult:
    content: MessageContent
    is_error: bool = False

    @classmethod
    def of(cls, value: Any, is_error: bool = False) -> "ToolResult":
        if is_too_deep(value):
            return cls(f"error: the tool's result is {TooDeep()}.", is_error=True)
        parts = list(_parts(value))
        if not parts:
            return cls("[]", is_error)
        return cls(parts if images_of(parts) else text_of(parts), is_error)

    @classmethod
    def error(cls, text: str) -> "ToolResult":
        return cls.of(text, is_error=True)


@dataclass(frozen=True, slots=True)
class ReadyTool:
    """A tool under its own name, without the toolset's prefix."""

    spec: Tool
    run: Callable[[Json], Awaitable[ToolResult]]


def _parts(value: Any) -> Iterator[ContentPart]:
    # The mcp library's types are known by their shape, since importing it takes over a second.
    if hasattr(value, "to_image_content"):
        value = value.to_image_content()
    block = getattr(value, "type", None) if type(value).__module__.startswith(("mcp.", "mcp_types")) else None
    if isinstance(value, list | tuple):
        for item in value:
            yield from _parts(item)
    elif isinstance(value, ImageUrlContentPart):
        yield value
    elif block == "image":
        url = f"data:{value.mime_type};base64,{value.data}"
        yield ImageUrlContentPart(image_url=ImageUrlSource(url=url))
    elif block == "text" or isinstance(value, TextContentPart):
        yield from _parts(value.text)
    elif isinstance(value, str):
        yield TextContentPart(text=redact(well_formed(value)))
    elif value is not None:
        yield from _parts(pydantic_core.to_json(value, indent=2, fallback=str).decode())
