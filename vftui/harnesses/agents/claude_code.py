"""Anthropic's Claude Code."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from vftui.config.base import Count
from vftui.core.text import to_json
from vftui.core.trace import Trace
from vftui.harnesses.agents import npm
from vftui.harnesses.agents.base import (
    LONG_TIMEOUT_SECONDS,
    AgentConfig,
    BinaryAgentHarness,
    agent_home,
    server_names,
)
from vftui.harnesses.agents.install import install_once
from vftui.harnesses.context import ModelContext
from vftui.runtimes.base import ProgramResult, Runtime

# It would ask for up to 128,000, which a server with a smaller context refuses.
_TRANSLATED_MAX_TOKENS = 16_384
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
_HAS_ONLY_MUSL = (
    'has() { [ -e "$1" ]; }; has /lib/ld-musl-* && ! has /lib/*-linux-gnu/libc.so.6 && ! has /lib64/libc.so.6'
)


class ClaudeCodeConfig(AgentConfig):
    version: str = "2.1.358"
    context_window: Count | None = None


class ClaudeCodeHarness(BinaryAgentHarness[ClaudeCodeConfig]):
    """Runs `claude --print` in the runtime, against the proxy."""

    NAME = "claude-code"

    async def prepare(self, report: Callable[[str], None]) -> None:
        await self._program(self.platform, report)

    async def setup(self, runtime: Runtime) -> None:
        """Install the musl build into the mounted folder if the image needs it, which only a running one shows."""
        await self._program_for(runtime)

    async def _program_for(self, runtime: Runtime) -> Path:
        musl = (await runtime.run(["sh", "-c", _HAS_ONLY_MUSL])).exit_code == 0
        return await self._program(
            self.platform + "-musl" * musl, lambda _: runtime.placement.report("install")
        )

    async def _program(self, platform: str, report: Callable[[str], None]) -> Path:
        install = partial(npm.unpack, f"@anthropic-ai/claude-code-{platform}", [self.config.version])
        await install_once(self.folder / platform, self.title, install, report)
        return self.folder / platform / "package" / "claude"

    async def launch(
        self,
        ctx: ModelContext,
        trace: Trace[Any, Any],
        runtime: Runtime,
        endpoint: str,
        secret: str,
        mcp_urls: dict[str, str],
    ) -> ProgramResult:
        system, prompt = self.texts(trace.task.data)
        if prompt.startswith("/"):  # Else it is taken for a slash command, and the model is never asked.
            prompt = f"\n{prompt}"
        argv = [self.path_in(runtime, await self._program_for(runtime)), "--print", f"--model={ctx.model}"]
        argv += ["--dangerously-skip-permissions", "--no-session-persistence"]
        # Anthropic's servers do the searching.
        if disabled := [*(self.config.disabled_tools or ()), *["WebSearch"] * (ctx.dialect != "messages")]:
            argv.append(f"--disallowedTools={','.join(disabled)}")
        async with agent_home(runtime) as home:
            if system:
                await runtime.write(f"{home}/system.txt", system.encode())
                argv.append(f"--append-system-prompt-file={home}/system.txt")
            if mcp_urls:  # In a file, since the URLs hold the rollout's secret.
                servers = {name: {"type": "http", "url": url} for name, url in server_names(mcp_urls).items()}
                await runtime.write(f"{home}/mcp.json", to_json({"mcpServers": servers}))
                argv.append(f"--mcp-config={home}/mcp.json")
            env = _ENV | self._model_env(ctx) | ({} if runtime.ISOLATED else {"HOME": home})
            env |= self.config.resolved_env | {
                "CLAUDE_CONFIG_DIR": home,
                "ANTHROPIC_BASE_URL": endpoint.removesuffix("/v1"),
                "ANTHROPIC_API_KEY": secret,
            }
            return await self.run_agent(runtime, argv, env, prompt)

    def _model_env(self, ctx: ModelContext) -> dict[str, str]:
        translated = ctx.dialect != "messages"
        values = {
            "CLAUDE_CODE_MAX_OUTPUT_TOKENS": ctx.sampling.max_tokens or translated * _TRANSLATED_MAX_TOKENS,
            "CLAUDE_CODE_MAX_CONTEXT_TOKENS": self.config.context_window,
            # Its betas load tools in mid-conversation, which no other dialect can do.
            "CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS": int(translated),
        }
        return {name: str(value) for name, value in values.items() if value}
