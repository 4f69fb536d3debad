"""The default harness for tasks that need a container: a chat loop with a shell, an editor and compaction."""

from collections.abc import Awaitable, Callable
from typing import Any, Literal

from pydantic import field_validator

from vftui.config.base import BaseConfig, Count, Seconds
from vftui.config.plugins import HarnessConfig
from vftui.core.calls import Response
from vftui.core.generation import NEW, generation_of
from vftui.core.messages import AssistantMessage, Messages, Tool, UserMessage
from vftui.core.task_data import TaskData
from vftui.core.text import Json, well_formed
from vftui.core.traces.trace import Trace
from vftui.dialects.base import Failure, FailureKind
from vftui.harnesses.context import ModelContext
from vftui.harnesses.null import ChatHarness, converse
from vftui.harnesses.shell import run_shell
from vftui.harnesses.skills import describe_skills
from vftui.runtimes.base import Runtime
from vftui.tasks.tools.toolbox import ReadyTool, ToolResult

_SUMMARY_REQUEST = (
    "Your context is nearly full, and all but the task will now be removed from it. Write notes from which "
    "you can carry on: what you have done and learned, which files matter, and what is left. Call no tool."
)
_SUMMARY_PREFIX = "You have already begun this task. These are your notes so far; carry on from them.\n\n"

_SYSTEM = "Do the task with the tools that you are given. When it is done, reply without calling a tool."


class CompactionConfig(BaseConfig):
    summarize_at_tokens: Count | None = None
    """Unset, the conversation is summarised only when the endpoint refuses it as too long."""


class BashConfig(HarnessConfig):
    edit: bool = True
    search: bool = False
    tool_timeout: Seconds = 600.0
    max_output_bytes: Count = 20_000
    compaction: CompactionConfig | Literal[False] | None = None
    """Unset, it is on only for tasks that were written for verifiers 0.3 or later, which has it on."""

    @field_validator("search")
    @classmethod
    def _refuse_search(cls, search: bool) -> bool:
        if search:
            raise ValueError("there is no built-in web search. Give the task a toolset that searches")
        return search

    @field_validator("compaction", mode="before")
    @classmethod
    def _read_switch(cls, value: Any) -> Any:
        if value is None or isinstance(value, bool | str):
            return {"true": {}, "false": False, "none": False}.get(str(value).lower(), value)
        return value


class BashHarness(ChatHarness[BashConfig]):
    """A chat loop in the engine's process, whose model has a shell in the runtime."""

    SUPPORTS_SKILLS = True
    OWN_TOOLS = ("bash", "edit")
    EXECUTES_CODE = True

    async def launch(
        self,
        ctx: ModelContext,
        trace: Trace[Any, Any],
        runtime: Runtime,
        endpoint: str = "",
        secret: str = "",
        mcp_urls: dict[str, str] | None = None,
        data: TaskData | None = None,
        tool_interception_url: None = None,
    ) -> None:
        ctx.rollout_tools.tools.add("", ShellTools(self.config, runtime).ready())
        system, prompt = self.resolve_prompt(data or ctx.data)
        compaction = self.config.compaction
        if compaction is None and generation_of(trace) == NEW:
            compaction = CompactionConfig()
        ask = Compactor(ctx, compaction.summarize_at_tokens).ask if compaction else None
        skills = await describe_skills(runtime, await self.skills_folder(ctx, trace, runtime))
        await converse(ctx, "\n\n".join(filter(None, (_SYSTEM, system, skills))), prompt, ask)


def _spec(name: str, description: str, /, **parameters: str) -> Tool:
    properties = {key: {"type": "string", "description": text} for key, text in parameters.items()}
    schema = {"type": "object", "properties": properties, "required": list(parameters)}
    return Tool(name=name, description=description, parameters=schema)


_BASH = _spec(
    "bash",
    "Run a command and get its output. Each call is a new shell in the working folder, with no terminal: "
    "files and background processes last, but `cd` and variables do not.",
    command="The command.",
)

_EDIT = _spec(
    "edit",
    "Replace one piece of text in an existing file.",
    path="The file, absolute or from the working folder.",
    old_str="The exact text to replace. It must occur once only.",
    new_str="The text to put in its place.",
)

_MAY_EDIT = '[ -f "$1" ] && [ -r "$1" ] && [ -w "$1" ]'


class ShellTools:
    """The `bash` and `edit` tools, in one rollout's runtime."""

    def __init__(self, config: BashConfig, runtime: Runtime) -> None:
        self._config = config
        self._runtime = runtime
        self._env = config.resolved_env

    def ready(self) -> list[ReadyTool]:
        return [_checked(_BASH, self._bash), *[_checked(_EDIT, self._edit)] * self._config.edit]

    async def _bash(self, command: str) -> ToolResult:
        limit, cap = self._config.tool_timeout, self._config.max_output_bytes
        result = await run_shell(self._runtime, command, self._env, timeout=limit, max_output=cap)
        if result.timed_out:
            note = f"[timed out after {limit:g} seconds, and was killed]"
        elif result.exit_code:
            note = f"[exit code {result.exit_code}]"
        else:
            return ToolResult.of(result.stdout or "[no output]")
        return ToolResult.error("\n".join(filter(None, [result.stdout.removesuffix("\n"), note])))

    async def _edit(self, path: str, old_str: str, new_str: str) -> ToolResult:
        if not old_str:
            return ToolResult.error("error: old_str is empty. To make a new file, use bash.")
        # The runtime reads as root, and the tool must allow no more than the agent's own shell does.
        if (await self._runtime.run(["sh", "-c", _MAY_EDIT, "sh", path])).exit_code:
            return ToolResult.error(f"error: {path[:500]!r} is not a file that you can read and write.")
        old, new = well_formed(old_str).encode(), well_formed(new_str).encode()
        try:
            content = await self._runtime.read(path)
            start = content.find(old)
            if start < 0:
                return ToolResult.error(f"error: old_str is not in {path}. It must match exactly.")
            if content.find(old, start + 1) >= 0:
                return ToolResult.error(f"error: old_str is in {path} more than once. Give more of the text.")
            await self._runtime.write(path, content.replace(old, new))
        except OSError as error:
            return ToolResult.error(f"error: cannot edit {path}: {error.strerror}")
        return ToolResult.of(f"Edited {path}.")


def _checked(spec: Tool, function: Callable[..., Awaitable[ToolResult]]) -> ReadyTool:
    names = spec.parameters["required"]

    async def run(arguments: Json) -> ToolResult:
        if wrong := [name for name in names if not isinstance(arguments.get(name), str)]:
            return ToolResult.error(f"error: {spec.name} needs a string for {', '.join(wrong)}.")
        return await function(*(arguments[name] for name in names))

    return ReadyTool(spec, run)


class Compactor:
    """Makes the model calls of one rollout's chat loop, and summarises the conversation when it grows too long."""

    def __init__(self, ctx: ModelContext, threshold: int | None) -> None:
        self._ctx = ctx
        self._threshold = threshold
        self._opening = 0
        """How many messages the task itself has. They are always kept."""
        self._tokens = 0

    async def ask(self, messages: Messages) -> Response:
        self._opening = self._opening or len(messages)
        if self._threshold is not None and self._tokens >= self._threshold:
            await self._compact(messages)
        try:
            return await self._chat(messages)
        except Failure as failure:
            if failure.kind is not FailureKind.OVERFLOW or not self._replies(messages):
                raise
        await self._compact(messages)
        return await self._chat(messages)

    async def _chat(self, messages: Messages) -> Response:
        response = await self._ctx.chat(messages, self._ctx.rollout_tools.tools.specs)
        if usage := response.usage:
            self._tokens = usage.input_tokens + usage.completion_tokens
        return response

    async def _compact(self, messages: Messages) -> None:
        summary = await self._summarise(messages)
        self._tokens = 0
        # Without notes the model would start over, so the conversation stands until it overflows.
        if summary.strip():
            messages[self._opening :] = [UserMessage(content=_SUMMARY_PREFIX + summary)]

    async def _summarise(self, messages: Messages) -> str:
        """Ask the model for notes. If even that request is too long, ever more of the latest turns are left out."""
        ends, back = [*self._replies(messages), len(messages)], 1
        tools = self._ctx.rollout_tools.tools.specs  # Some endpoints refuse tool calls in a history without.
        while True:
            request = [*messages[: ends[-back]], UserMessage(content=_SUMMARY_REQUEST)]
            try:
                response = await self._ctx.chat(request, tools, label="compaction", tool_choice="none")
                return response.message.content or ""
            except Failure as failure:
                if failure.kind is not FailureKind.OVERFLOW or back == len(ends):
                    raise
            back = min(back * 2, len(ends))

    def _replies(self, messages: Messages) -> list[int]:
        return [i for i in range(self._opening, len(messages)) if isinstance(messages[i], AssistantMessage)]
