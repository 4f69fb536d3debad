"""The MCP servers and skills that a task gives its agent."""

import re
from collections.abc import Collection
from urllib.parse import urlsplit

from vftui.core.errors import TaskError
from vftui.tasks.tools.runtime_tools import McpServer, RuntimeTools
from vftui.tasksets.harbor.format.manifest import Environment, Server
from vftui.tasksets.harbor.format.variables import expand_env

_REFERENCE = re.compile(r"\$\{[^}]*\}")


def tools_of(settings: Environment, allowed: Collection[str]) -> RuntimeTools:
    """The MCP servers and the folder of skills that task.toml declares.

    `allowed` are the host's variables that a header may ask for. Of servers with one name, the last counts.
    """
    servers = {table.name: _server(table, allowed) for table in settings.mcp_servers}
    return RuntimeTools(tuple(servers.values()), settings.skills_dir or None)


def _server(table: Server, allowed: Collection[str]) -> McpServer:
    def value_of(reference: re.Match[str]) -> str:
        return expand_env({"": reference[0]}, allowed)[""]

    if table.transport != "stdio" and not _is_http(table.url):
        raise TaskError(f"the url of MCP server '{table.name}' is not an http:// or https:// address")
    headers = {name: _REFERENCE.sub(value_of, text) for name, text in table.headers.items()}
    for name, text in headers.items():
        if not (name + text).isprintable():
            raise TaskError(f"the header {name!r} of MCP server '{table.name}' holds a control character")
    return McpServer(
        name=table.name,
        transport=table.transport,
        command=table.command,
        args=tuple(table.args),
        url=table.url,
        headers=headers,
    )


def _is_http(url: str) -> bool:
    try:
        address = urlsplit(url)
        return address.scheme in ("http", "https") and bool(address.hostname) and address.port != 0
    except ValueError:
        return False
