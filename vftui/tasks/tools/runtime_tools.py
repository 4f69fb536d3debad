"""What a task's runtime holds for its agent: MCP servers and a folder of skills."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal

Transport = Literal["stdio", "sse", "streamable-http"]


@dataclass(frozen=True, slots=True, kw_only=True)
class McpServer:
    """An MCP server that is started in the runtime, or is at an address as seen from there."""

    name: str
    transport: Transport
    command: str = ""
    args: tuple[str, ...] = ()
    url: str = ""
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)

    @property
    def prefix(self) -> str:
        """Its name, in the characters that providers allow in a tool's."""
        return re.sub(r"[^\w-]", "_", self.name, flags=re.ASCII)

    def own_names(self, full_names: Iterable[str] | None) -> list[str]:
        """Those of these tools that are this server's, without its prefix."""
        start = f"{self.prefix}_"
        return [name.removeprefix(start) for name in full_names or () if name.startswith(start)]


@dataclass(frozen=True, slots=True)
class RuntimeTools:
    servers: tuple[McpServer, ...] = ()
    skills_dir: str | None = None
    """A folder of the runtime, with a folder for each skill that holds its SKILL.md."""


NO_RUNTIME_TOOLS = RuntimeTools()
