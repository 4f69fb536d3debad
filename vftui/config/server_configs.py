"""The tables of toolsets and simulated users."""

from pydantic import ConfigDict, Field, SerializeAsAny

from vftui.config.base import BaseConfig
from vftui.config.plugin_configs import RuntimeConfig


class _AnyRuntime(RuntimeConfig):
    """Reads any runtime's keys, so that one that cannot be honoured is refused by its name."""

    model_config = ConfigDict(extra="allow")


class ServerConfig(BaseConfig):
    runtime: SerializeAsAny[RuntimeConfig | _AnyRuntime] = Field(default_factory=RuntimeConfig)
    """Only "auto" or "subprocess": the code runs on the host, in the engine's process."""


class ToolsetConfig(ServerConfig):
    colocated: bool = False
    url: str | None = None
    """An existing MCP server (streamable HTTP), whose tools are used in place of the class's."""


class SharedToolsetConfig(ServerConfig):
    url: str | None = None


class UserConfig(ServerConfig):
    colocated: bool = False
