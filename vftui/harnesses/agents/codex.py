"""OpenAI's Codex CLI."""

import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, cast

import tomli_w
from pydantic import Field, field_validator

from vftui.config.base import Count
from vftui.config.reading.flags import merge
from vftui.core.errors import HarnessError
from vftui.core.messages import Messages
from vftui.core.task_data import TaskData
from vftui.core.text import Json
from vftui.core.traces.trace import Trace
from vftui.harnesses.agents import npm
from vftui.harnesses.agents.base import (
    LONG_TIMEOUT_SECONDS,
    NEUTRAL_MODEL,
    AgentHarnessConfig,
    BinaryAgentHarness,
    all_servers,
    user_text,
)
from vftui.harnesses.agents.install import InstallFailed
from vftui.harnesses.context import ModelContext
from vftui.runtimes.base import ProgramResult, Runtime
from vftui.tasks.tools.runtime_tools import McpServer

_KEY_VARIABLE = "VFTUI_PROXY_KEY"
_SESSION_ID = re.compile(r"^session id: ([\da-f-]{36})$", re.MULTILINE)
_QUIET: Json = {
    "check_for_update_on_startup": False,
    "analytics": {"enabled": False},
    "feedback": {"enabled": False},
    # The first two call OpenAI's own servers. The last would keep Codex alive after the proxy has gone.
    "features": {"apps": False, "plugins": False, "unbounded_connection_retries": False},
    "tools": {"experimental_request_user_input": {"enabled": False}},
}
_SWITCHES: dict[str, Json] = {
    "shell_tool": {"features": {"shell_tool": False}},
    "multi_agent": {"features": {"multi_agent": False}},
    "goals": {"features": {"goals": False}},
    "web_search": {"web_search": "disabled"},
}
# $1 is the folder of the `rg` that Codex ships, and that its prompt tells the model to use.
_START = 'PATH="$PATH:$1"; shift; exec "$@"'
# Codex runs commands in a login shell, and a system's profile may reset the PATH. It keeps this folder.
_LINK_RG = (
    'command -v rg || { [ -f "$1/rg" ] && mkdir -p /usr/local/bin && ln -s "$1/rg" /usr/local/bin/rg; }'
)


class CodexConfig(AgentHarnessConfig):
    version: str = "0.177.3"
    multi_agent: bool = False
    context_window: Count | None = None
    settings: Json = Field(default_factory=dict)
    """Keys of Codex's own config.toml. They win over vftui's."""

    @field_validator("settings")
    @classmethod
    def _check_settings(cls, settings: Json) -> Json:
        try:
            tomli_w.dumps(settings)
        except TypeError as error:
            raise ValueError(f"should hold only what TOML can: {error}") from None
        return settings


class CodexHarness(BinaryAgentHarness[CodexConfig]):
    """Runs `codex exec` in the runtime, against the proxy."""

    NAME = "codex"
    OWN_TOOLS = tuple(_SWITCHES)
    HOSTED_TOOLS: ClassVar[Mapping[str, str]] = {"web_search": "responses"}

    def install(self, platform: str, folder: Path) -> None:
        version = self.config.version
        # Early versions have every platform's build in the one package.
        npm.unpack("@openai/codex", [f"{version}-{platform}", version], folder)
        _find_programs(folder, platform)

    def reaches(self, server: McpServer) -> bool:
        return server.transport != "sse"  # Codex has no client for it.

    async def setup(self, runtime: Runtime) -> None:
        _, helpers = await self._programs(runtime)
        if runtime.SUPPORTS_IMAGE:
            await runtime.run(["sh", "-c", _LINK_RG, "sh", helpers], user="root")

    async def _programs(self, runtime: Runtime) -> tuple[str, str]:
        build = await self.build_for(runtime)
        codex, helpers = _find_programs(build, build.name)
        return self.path_in(runtime, codex), self.path_in(runtime, helpers)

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
        codex, helpers = await self._programs(runtime)
        home = await ctx.home(trace, runtime)
        settings = self._settings(ctx, system, endpoint, mcp_urls)
        await runtime.write(f"{home}/config.toml", tomli_w.dumps(settings).encode())
        await self.install_skills(runtime, f"{home}/skills")
        env = {} if runtime.ISOLATED else {"HOME": home}
        if not runtime.SUPPORTS_IMAGE:
            # The host's folders get no link. Bash reads this file after the profile.
            env["BASH_ENV"] = f"{home}/path.sh"
            await runtime.write(env["BASH_ENV"], f'PATH="$PATH":{shlex.quote(helpers)}\n'.encode())
        env |= {**self.config.resolved_env, "CODEX_HOME": home, _KEY_VARIABLE: secret}
        argv = ["sh", "-c", _START, "sh", helpers, codex, "exec"]
        argv += ["--dangerously-bypass-approvals-and-sandbox", "--skip-git-repo-check"]
        first = await self.run_agent(runtime, [*argv, "-"], env, prompt)
        session = _SESSION_ID.search(first.stderr)

        async def go_on(messages: Messages) -> ProgramResult:
            if session is None:
                raise HarnessError(
                    f"{self.title} printed no session id to resume. Set another harness.version"
                )
            return await self.run_agent(runtime, [*argv, "resume", session[1], "-"], env, user_text(messages))

        if ctx.has_user:
            ctx.continue_chat = go_on
        return first

    def _settings(self, ctx: ModelContext, system: str, endpoint: str, mcp_urls: dict[str, str]) -> Json:
        config, native = self.config, ctx.dialect == "responses"
        provider = {
            "name": "vftui",
            "base_url": endpoint,
            "env_key": _KEY_VARIABLE,
            "wire_api": "responses",
            # The proxy has done the retrying that can help, and Codex would pay for a truncated reply again.
            "request_max_retries": 2,
            "stream_max_retries": 0,
            "stream_idle_timeout_ms": LONG_TIMEOUT_SECONDS * 1000,
        }
        servers = all_servers(mcp_urls, ctx.rollout_tools.in_runtime.servers)
        own: Json = {
            "model": ctx.model if native else NEUTRAL_MODEL,
            "model_provider": "vftui",
            "model_providers": {"vftui": provider},
            "model_context_window": config.context_window,
            "developer_instructions": system,
            "mcp_servers": {name: self._entry(server, ctx) for name, server in servers.items()},
        }
        settings = {name: value for name, value in own.items() if value}
        disabled = [*(config.disabled_tools or ()), *["web_search"] * (not native)]
        layers = [_QUIET, {"features": {"multi_agent": config.multi_agent}}]
        for layer in (*layers, *(_SWITCHES.get(name, {}) for name in disabled), config.settings):
            settings = cast(Json, merge(settings, layer))
        return settings

    def _entry(self, server: McpServer, ctx: ModelContext) -> Json:
        place: Json = {"url": server.url, "http_headers": dict(server.headers)}
        if server.transport == "stdio":
            place = {"command": server.command, "args": server.args}
        return place | {
            "startup_timeout_sec": 120,
            "tool_timeout_sec": self.tool_seconds(server, ctx),
            "required": True,  # Else it goes on without a server that does not start.
            "disabled_tools": server.own_names(self.config.disabled_tools),
        }


def _find_programs(folder: Path, platform: str) -> tuple[Path, Path]:
    """Codex in a build's folder, and the folder of its `rg`."""
    system, _, processor = platform.partition("-")
    triple = f"{'x86_64' if processor == 'x64' else 'aarch64'}-*-{system}*"
    for codex in folder.glob(f"package/vendor/{triple}/*/codex"):
        return codex, next(codex.parent.parent.glob("*/rg"), codex).parent
    raise InstallFailed(f"the package has no build for {platform}. Set harness.version to a newer one.")
