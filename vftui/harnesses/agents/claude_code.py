"""Anthropic's Claude Code."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

from vftui.config.base import Count
from vftui.core.errors import HarnessError
from vftui.core.task_data import TaskData
from vftui.core.text import Json, from_json, to_json
from vftui.core.traces.trace import Trace
from vftui.harnesses.agents import npm
from vftui.harnesses.agents.base import (
    LONG_TIMEOUT_SECONDS,
    AgentHarnessConfig,
    BinaryAgentHarness,
    all_servers,
    user_text,
)
from vftui.harnesses.context import ModelContext
from vftui.runtimes.base import ProgramResult, Runtime
from vftui.tasks.tools.runtime_tools import McpServer

# It would ask for up to 128,000, which a server with a smaller context refuses.
_TRANSLATED_MAX_TOKENS = 16_384
_CHECK_SECONDS = 180.0
_ENV = {
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "DISABLE_AUTOUPDATER": "1",
    "DISABLE_TELEMETRY": "1",
    "DISABLE_ERROR_REPORTING": "1",
    "IS_SANDBOX": "1",  # Else it will not skip permissions as root.
    "CLAUDE_CODE_ATTRIBUTION_HEADER": "0",  # A line of the system prompt that changes from thread to thread.
    "CLAUDE_CODE_GATEWAY_HINT_HEADERS": "1",  # Says which calls are compactions and subagents.
    "CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK": "1",  # Only a stream has keep-alives.
    "CLAUDE_CODE_MAX_RETRIES": "2",
    "API_TIMEOUT_MS": str(LONG_TIMEOUT_SECONDS * 1000),
    "MCP_TOOL_TIMEOUT": str(LONG_TIMEOUT_SECONDS * 1000),
    "MCP_TIMEOUT": "120000",
}


class ClaudeCodeConfig(AgentHarnessConfig):
    version: str = "2.1.358"
    context_window: Count | None = None


class ClaudeCodeHarness(BinaryAgentHarness[ClaudeCodeConfig]):
    """Runs `claude --print` in the runtime, against the proxy."""

    NAME = "claude-code"
    HAS_MUSL_BUILD = True

    def install(self, platform: str, folder: Path) -> None:
        npm.unpack(f"@anthropic-ai/claude-code-{platform}", [self.config.version], folder)

    def reaches(self, server: McpServer) -> bool:
        return True

    async def launch(
        self,
        ctx: ModelContext,
        trace: Trace[Any, Any],
        runtime: Runtime,
        endpoint: str,
        secret: str,
        mcp_urls: dict[str, str],
        data: TaskData | None = None,
        tool_interception_url: None = None,
    ) -> ProgramResult:
        system, prompt = self.texts(data or ctx.data)
        program = self.path_in(runtime, await self.build_for(runtime) / "package" / "claude")
        tools, names = ctx.rollout_tools.in_runtime, self.config.disabled_tools or ()
        servers = all_servers(mcp_urls, tools.servers)
        of_servers = [f"mcp__{key}__{name}" for key, one in servers.items() for name in one.own_names(names)]
        argv = [program, "--print", f"--model={ctx.model}", "--dangerously-skip-permissions"]
        # Anthropic's servers do the searching.
        if disabled := [*names, *of_servers, *["WebSearch"] * (ctx.dialect != "messages")]:
            argv.append(f"--disallowedTools={','.join(disabled)}")
        home = await ctx.home(trace, runtime)
        if system:
            await runtime.write(f"{home}/system.txt", system.encode())
            argv.append(f"--append-system-prompt-file={home}/system.txt")
        await self.install_skills(runtime, f"{home}/skills")
        if servers:  # In a file, since the URLs hold the rollout's secret.
            entries = {
                name: _entry(server) | {"timeout": int(self.tool_seconds(server, ctx) * 1000)}
                for name, server in servers.items()
            }
            await runtime.write(f"{home}/mcp.json", to_json({"mcpServers": entries}))
            argv.append(f"--mcp-config={home}/mcp.json")
        env = _ENV | self._model_env(ctx) | ({} if runtime.ISOLATED else {"HOME": home})
        env |= self.config.resolved_env | {
            "CLAUDE_CONFIG_DIR": home,
            "ANTHROPIC_BASE_URL": endpoint.removesuffix("/v1"),
            "ANTHROPIC_API_KEY": secret,
        }
        if tools.servers:
            await _check_servers(runtime, argv, env, servers)

        async def run(session_flag: str, text: str) -> ProgramResult:
            return await self.run_agent(runtime, [*argv, session_flag], env, _as_prompt(text))

        if not ctx.has_user:
            return await run("--no-session-persistence", prompt)
        session = uuid4()
        ctx.continue_chat = lambda messages: run(f"--resume={session}", user_text(messages))
        return await run(f"--session-id={session}", prompt)

    def _model_env(self, ctx: ModelContext) -> dict[str, str]:
        translated = ctx.dialect != "messages"
        values = {
            "CLAUDE_CODE_MAX_OUTPUT_TOKENS": ctx.sampling.max_tokens or translated * _TRANSLATED_MAX_TOKENS,
            "CLAUDE_CODE_MAX_CONTEXT_TOKENS": self.config.context_window,
            # Its betas load tools in mid-conversation, which no other dialect can do.
            "CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS": int(translated),
        }
        return {name: str(value) for name, value in values.items() if value}


def _as_prompt(text: str) -> str:
    """A text that begins with a slash would be taken for a command, and the model would never be asked."""
    return f"\n{text}" if text.startswith("/") else text


async def _check_servers(
    runtime: Runtime, argv: list[str], env: dict[str, str], names: Collection[str]
) -> None:
    """Raise HarnessError if a server does not start. Claude Code would attempt the task without it."""
    argv = [*argv, "--no-session-persistence", "--output-format=stream-json", "--verbose"]
    with runtime.placement.pause_timeout():
        # It answers a slash command itself. With no valid key, a version that does not can still make no call.
        result = await runtime.run(
            argv, env | {"ANTHROPIC_API_KEY": "none"}, stdin=b"/mcp", timeout=_CHECK_SECONDS
        )
    for line in result.stdout.splitlines():
        with suppress(ValueError, LookupError, TypeError):
            for server in from_json(line)["mcp_servers"]:
                if server["name"] in names and server["status"] not in ("connected", "pending"):
                    raise HarnessError(
                        f"Claude Code cannot connect to the MCP server '{server['name']}' ({server['status']}). "
                        "Check the server's command or url in the task"
                    )


def _entry(server: McpServer) -> Json:
    if server.transport == "stdio":
        return {"type": "stdio", "command": server.command, "args": server.args}
    return {
        "type": "sse" if server.transport == "sse" else "http",
        "url": server.url,
        "headers": server.headers,
    }
