"""mini-swe-agent, with the prompts that its `mini` command uses."""

import shlex

from pydantic import Field

from vftui.config.base import Seconds
from vftui.core.text import Json
from vftui.harnesses.agents.base import AgentHarnessConfig
from vftui.harnesses.agents.driven import DrivenHarness
from vftui.tasks.tools.runtime_tools import McpServer, RuntimeTools


class MiniSWEAgentConfig(AgentHarnessConfig):
    version: str = "2.4.6"
    tool_timeout: Seconds = 30.0
    settings: Json = Field(default_factory=dict)
    """Merged into its own mini.yaml."""


class MiniSWEAgentHarness(DrivenHarness[MiniSWEAgentConfig]):
    NAME = "mini-swe-agent"
    PACKAGE = "mini-swe-agent"
    OLDEST_PYTHON_MINOR = 10
    DRIVER = "run_mini_swe_agent.py"

    def options(self, tools: RuntimeTools) -> Json:
        servers = "".join(f"\n- {_described(server)}" for server in tools.servers)
        return {
            "tool_timeout": self.config.tool_timeout,
            "settings": self.config.settings,
            "after_prompt": servers and f"\n\nYou can use these MCP servers:{servers}\n",
        }


def _described(server: McpServer) -> str:
    place = f"at {server.url}" if server.url else f"started by {shlex.join([server.command, *server.args])}"
    return f"{server.name} ({server.transport}), {place}"
