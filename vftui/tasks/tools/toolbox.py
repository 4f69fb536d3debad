"""All the tools of one rollout, under the names that the model sees, and their results as a model reads them."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import pydantic_core

from vftui.core.clock import ActiveClock
from vftui.core.errors import ToolsetError
from vftui.core.messages import (
    ContentPart,
    ImageUrlContentPart,
    MessageContent,
    TextContentPart,
    Tool,
    ToolCall,
    ToolMessage,
    images_of,
    text_of,
)
from vftui.core.secrets import redact
from vftui.core.text import MAX_ARGUMENT_DEPTH, Json, TooDeep, from_json, is_too_deep, well_formed
from vftui.dialects.content import image_part

_LEAST_WAIT_SECONDS = 0.05


@dataclass(frozen=True, slots=True)
class ToolResult:
    """What a tool gives back to the model."""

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
        yield image_part(f"data:{value.mime_type};base64,{value.data}")
    elif block == "text" or isinstance(value, TextContentPart):
        yield from _parts(value.text)
    elif isinstance(value, str):
        yield TextContentPart(text=redact(well_formed(value)))
    elif value is not None:
        yield from _parts(pydantic_core.to_json(value, indent=2, fallback=str).decode())


def full_name(prefix: str, tool: str) -> str:
    return f"{prefix}_{tool}" if prefix else tool


def name_clash(name: str) -> ToolsetError:
    return ToolsetError(f"two tools are named '{name}'. Rename one, or give its toolset another TOOL_PREFIX")


async def _within(clock: ActiveClock, seconds: float, tool: ReadyTool, arguments: Json) -> ToolResult:
    """Run a tool for at most this much of the rollout's own time, which leaves out a judge's pause or outage."""
    deadline, running = clock.elapsed + seconds, asyncio.ensure_future(tool.run(arguments))
    try:
        while not running.done() and (left := deadline - clock.elapsed) > 0:
            await asyncio.wait([running], timeout=max(left, _LEAST_WAIT_SECONDS))
        if running.done():
            return running.result()
        return ToolResult.error(f"error: the tool timed out after {seconds:g} seconds.")
    finally:
        if running.cancel():  # Its commands must be gone before the next tool runs.
            await asyncio.wait([running], timeout=10)


class Toolbox:
    """The tools of one rollout, by their full names. It runs them one at a time."""

    def __init__(self, disabled: Collection[str] = ()) -> None:
        self.specs: list[Tool] = []
        self.by_prefix: dict[str, list[Tool]] = {}
        """The tools of each prefix, under their own names: an MCP client adds the prefix itself."""
        self._disabled = disabled
        self._tools: dict[str, ReadyTool] = {}
        # An agent may call several at once, and they all share the rollout's state.
        self._lock = asyncio.Lock()

    def copy(self) -> "Toolbox":
        """The same tools, in a box to which a harness can add its own."""
        other = Toolbox(self._disabled)
        other.specs, other._tools, other._lock = [*self.specs], {**self._tools}, self._lock
        other.by_prefix = {prefix: [*specs] for prefix, specs in self.by_prefix.items()}
        return other

    def limit_calls(self, clock: ActiveClock, seconds: float) -> None:
        """Give a time limit to each call of the tools that it holds so far."""
        for name, tool in self._tools.items():
            self._tools[name] = ReadyTool(tool.spec, partial(_within, clock, seconds, tool))

    def add(self, prefix: str, tools: Iterable[ReadyTool]) -> None:
        for tool in tools:
            name = full_name(prefix, tool.spec.name)
            if name in self._tools:
                raise name_clash(name)
            if name not in self._disabled:
                self._tools[name] = tool
                self.specs.append(tool.spec.model_copy(update={"name": name}))
                self.by_prefix.setdefault(prefix, []).append(tool.spec)

    async def run(self, name: str, arguments: Json) -> ToolResult:
        """Run a tool. The model's mistakes and the tool's exceptions become results; only a RolloutError is raised."""
        if name not in self._tools:
            return ToolResult.error(f"error: unknown tool {name!r}")
        if is_too_deep(arguments, MAX_ARGUMENT_DEPTH):
            return ToolResult.error(
                f"error: the arguments are {TooDeep(MAX_ARGUMENT_DEPTH)}. Call the tool again."
            )
        async with self._lock:
            return await self._tools[name].run(arguments)

    async def answer(self, call: ToolCall) -> ToolMessage:
        return ToolMessage(tool_call_id=call.id, content=(await self._run_as_written(call)).content)

    async def _run_as_written(self, call: ToolCall) -> ToolResult:
        try:
            arguments = from_json(call.arguments or "{}")
        except ValueError as error:
            return ToolResult.error(f"error: invalid JSON in the arguments: {error}. Call the tool again.")
        if not isinstance(arguments, dict):
            return ToolResult.error("error: the arguments must be a JSON object. Call the tool again.")
        return await self.run(call.name, arguments)
