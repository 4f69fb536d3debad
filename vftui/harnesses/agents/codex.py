"""OpenAI's Codex CLI."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import tomli_w
from pydantic import Field, field_validator

from vftui.config.base import Count
from vftui.config.flags import merge
from vftui.core.text import Json
from vftui.core.trace import Trace
from vftui.harnesses.agents import npm
from vftui.harnesses.agents.base import (
    LONG_TIMEOUT_SECONDS,
    NEUTRAL_MODEL,
    AgentConfig,
    BinaryAgentHarness,
    agent_home,
    server_names,
)
from vftui.harnesses.agents.install import InstallFailed, install_once
from vftui.harnesses.context import ModelContext
from vftui.runtimes.base import ProgramResult, Runtime

_KEY_VARIABLE = "VFTUI_PROXY_KEY"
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


class CodexConfig(AgentConfig):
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

    async def prepare(self, report: Callable[[str], None]) -> None:
        await install_once(self.folder / self.platform, self.title, self._install, report)

    def _install(self, folder: Path) -> None:
        version = self.config.version
        # Early versions have every platform's build in the one package.
        npm.unpack("@openai/codex", [f"{version}-{self.platform}", version], folder)
        self._find_programs(folder)

    def _find_programs(self, folder: Path) -> tuple[Path, Path]:
        system, _, processor = self.platform.partition("-")
        triple = f"{'x86_64' if processor == 'x64' else 'aarch64'}-*-{system}*"
        for codex in folder.glob(f"package/vendor/{triple}/*/codex"):
            return codex, next(codex.parent.parent.glob("*/rg"), codex).parent
        raise InstallFailed(
            f"the package has no build for {self.platform}. Set harness.version to a newer one."
        )

    @cached_property
    def _programs(self) -> tuple[Path, Path]:
        return self._find_programs(self.folder / self.platform)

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
        codex, helpers = (self.path_in(runtime, path) for path in self._programs)
        argv = [codex, "exec", "--dangerously-bypass-approvals-and-sandbox", "--skip-git-repo-check", "-"]
        async with agent_home(runtime) as home:
            settings = self._settings(ctx, system, endpoint, mcp_urls)
            await runtime.write(f"{home}/config.toml", tomli_w.dumps(settings).encode())
            env = {} if runtime.ISOLATED else {"HOME": home}
            env |= {**self.config.resolved_env, "CODEX_HOME": home, _KEY_VARIABLE: secret}
            return await self.run_agent(runtime, ["sh", "-c", _START, "sh", helpers, *argv], env, prompt)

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
        timeouts = {"startup_timeout_sec": 120, "tool_timeout_sec": LONG_TIMEOUT_SECONDS, "required": True}
        own: Json = {
            "model": ctx.model if native else NEUTRAL_MODEL,
            "model_provider": "vftui",
            "model_providers": {"vftui": provider},
            "model_context_window": config.context_window,
            "developer_instructions": system,
            "mcp_servers": {name: {"url": url, **timeouts} for name, url in server_names(mcp_urls).items()},
        }
        settings = {name: value for name, value in own.items() if value}
        disabled = [*(config.disabled_tools or ()), *["web_search"] * (not native)]
        layers = [_QUIET, {"features": {"multi_agent": config.multi_agent}}]
        for layer in (*layers, *(_SWITCHES.get(name, {}) for name in disabled), config.settings):
            settings = cast(Json, merge(settings, layer))
        return settings
