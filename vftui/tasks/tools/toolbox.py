"""All the tools of one rollout, under the names that the model sees."""

import asyncio
from collections.abc import Collection, Iterable

from vftui.core.errors import ToolsetError
from vftui.core.messages import Tool, ToolCall, ToolMessage
from vftui.core.nesting import MAX_ARGUMENT_DEPTH, TooDeep, is_too_deep
from vftui.core.text import Json, from_json
from vftui.tasks.tools.results import ReadyTool, ToolResult


def full_name(prefix: str, tool: str) -> str:
    return f"{prefix}_{tool}" if prefix else tool


def name_clash(name: str) -> ToolsetError:
    return ToolsetError(f"two tools are named '{name}'. Rename one, or give its toolset another TOOL_PREFIX")


class Toolbox:
    def __init__(self, disabled: Collection[str] = ()) -> None:
        self.specs: list[Tool] = []
        self.by_prefix: dict[str, list[Tool]] = {}
        """Under their own names: an MCP client adds the prefix itself."""
        self._disabled = disabled
        self._tools: dict[str, ReadyTool] = {}
        # An agent may call several at once, and they all share the rollout's state.
        self._one_at_a_time = asyncio.Lock()

    def copy(self) -> "Toolbox":
        """The same tools, in a box to which a harness can add its own."""
        other = Toolbox(self._disabled)
        other.specs, other._tools, other._one_at_a_time = [*self.specs], {**self._tools}, self._one_at_a_time
        other.by_prefix = {prefix: [*specs] for prefix, specs in self.by_prefix.items()}
        return other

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
        """The model's mistakes and a tool's exceptions are results. Only a RolloutError is raised."""
        if name not in self._tools:
            return ToolResult.error(f"error: unknown tool {name!r}")
        if is_too_deep(arguments, MAX_ARGUMENT_DEPTH):
            return ToolResult.error(
                f"error: the arguments are {TooDeep(MAX_ARGUMENT_DEPTH)}. Call the tool again."
            )
        async with self._one_at_a_time:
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
