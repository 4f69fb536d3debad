"""The shell and the editor that the `bash` harness gives a model. Both act in the rollout's runtime."""

from collections.abc import Awaitable, Callable

from vftui.core.messages import Tool
from vftui.core.text import Json, well_formed
from vftui.harnesses.bash.config import BashConfig
from vftui.harnesses.shell import run_shell
from vftui.runtimes.base import Runtime
from vftui.tasks.tools.results import ReadyTool, ToolResult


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
