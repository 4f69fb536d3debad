"""Terminus 2, the agent of Harbor and Terminal-Bench. It types into a tmux session."""

import shutil
from dataclasses import asdict
from pathlib import Path

from pydantic import Field, field_validator

from vftui.config.base import Count
from vftui.core.errors import InputError
from vftui.core.text import Json
from vftui.harnesses.agents.base import AgentHarnessConfig
from vftui.harnesses.agents.driven import DrivenHarness
from vftui.runtimes.base import Runtime
from vftui.tasks.tools.runtime_tools import RuntimeTools

_SAVED_BY_VERIFIERS = 600.0
"""The `tool_timeout` in a config that verifiers wrote, where it has no effect on this agent either."""


class Terminus2Config(AgentHarnessConfig):
    version: str = "0.26.0"
    """The version of Harbor."""
    context_window: Count | None = None
    settings: Json = Field(default_factory=dict)
    """Keyword arguments of Harbor's `Terminus2`."""

    @field_validator("tool_timeout")
    @classmethod
    def _refuse_tool_timeout(cls, seconds: float | None) -> float | None:
        if seconds not in (None, _SAVED_BY_VERIFIERS):
            raise ValueError(
                "Terminus 2 calls no tools, and its model says how long to wait. Use timeout.rollout"
            )
        return None


class Terminus2Harness(DrivenHarness[Terminus2Config]):
    CALLS_TOOLS = False
    NAME = "terminus-2"
    PACKAGE = "harbor"
    OLDEST_PYTHON_MINOR = 12
    DRIVER = "run_terminus_2.py"
    SUPPORTS_SKILLS = True

    def check(self) -> None:
        # Terminus would try to install it, with this machine's package manager.
        if self.config.runtime.type in ("subprocess", "sandbox") and not shutil.which("tmux"):
            raise InputError("harness 'terminus-2' needs tmux. Install it, or use the container runtime.")

    def options(self, tools: RuntimeTools) -> Json:
        return {
            "context_window": self.config.context_window,
            "settings": self.config.settings,
            "mcp_servers": [asdict(server) for server in tools.servers],
            "skills_dir": tools.skills_dir,
        }

    def command_env(self, runtime: Runtime, home: str) -> dict[str, str]:
        """Give each rollout on the host its own tmux server, since Terminus's session has a fixed name."""
        # Relative to the working folder beside it, since a socket's path may be only about 100 bytes.
        own = {"TMUX": f"../{Path(home).name}/tmux", "HOME": home}
        return self.config.resolved_env | ({} if runtime.ISOLATED else own)
