"""One rollout's session with an existing MCP server."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

from vftui.core.aio import in_thread
from vftui.core.errors import ToolsetError, describe
from vftui.core.messages import Tool
from vftui.core.text import Json
from vftui.tasks.tools.toolbox import ReadyTool, ToolResult

if TYPE_CHECKING:
    from mcp import Client
    from mcp.client import Transport
    from mcp.client._transport import TransportStreams

_CONNECT_SECONDS = 120.0


async def load_mcp() -> None:
    """Import the mcp library on a thread. That takes over a second, in which other rollouts must go on."""

    def load() -> None:
        from mcp import Client  # noqa: F401
        from mcp.server import streamable_http_manager  # noqa: F401

    await in_thread(load)


@asynccontextmanager
async def with_headers(url: str, headers: Mapping[str, str]) -> AsyncIterator["TransportStreams"]:
    """The transport to a server that is sent these headers with each request."""
    from mcp.client.streamable_http import streamable_http_client
    from mcp.shared._httpx_utils import create_mcp_http_client

    async with (
        create_mcp_http_client(headers=dict(headers)) as http,
        streamable_http_client(url, http_client=http) as streams,
    ):
        yield streams


async def remote_tools(title: str, server: "str | Transport", cleanup: AsyncExitStack) -> list[ReadyTool]:
    """The tools of the server at a URL, or behind a transport. Errors call it `title`: a URL may hold a token."""
    await load_mcp()
    session = _Session(title, server)
    cleanup.push_async_callback(session.close)
    return await session.open()


class _Session:
    """A connection to an MCP server, held by a task of its own: the library's client must exit where it entered."""

    def __init__(self, title: str, server: "str | Transport") -> None:
        self._title = title
        self._server = server
        self._tools: asyncio.Future[list[ReadyTool]] = asyncio.get_running_loop().create_future()
        self._holder = asyncio.create_task(self._hold())
        self._failure: BaseException = TimeoutError(f"no answer in {_CONNECT_SECONDS:.0f} s")

    async def open(self) -> list[ReadyTool]:
        either: list[asyncio.Future[Any]] = [self._tools, self._holder]
        await asyncio.wait(either, timeout=_CONNECT_SECONDS, return_when=asyncio.FIRST_COMPLETED)
        if not self._tools.done():
            raise self._lost(self._failure)
        return self._tools.result()

    async def close(self) -> None:
        self._holder.cancel()
        await asyncio.wait([self._holder])

    async def _hold(self) -> None:
        from mcp import Client

        try:
            async with Client(self._server) as client:
                self._tools.set_result(await self._list(client))
                await asyncio.Event().wait()
        except Exception as error:
            self._failure = error

    async def _list(self, client: "Client") -> list[ReadyTool]:
        tools, cursor = [], None
        while True:
            page = await client.list_tools(cursor=cursor)
            for tool in page.tools:
                spec = Tool(name=tool.name, description=tool.description or "", parameters=tool.input_schema)
                tools.append(ReadyTool(spec, partial(self._call, client, tool.name)))
            if not (cursor := page.next_cursor):
                return tools

    async def _call(self, client: "Client", name: str, arguments: Json) -> ToolResult:
        from mcp import MCPError
        from mcp.types import INVALID_PARAMS

        try:
            result = await client.call_tool(name, arguments)
        except Exception as error:
            if isinstance(error, MCPError) and error.code == INVALID_PARAMS:
                return ToolResult.error(f"Error executing tool {name}: {error}")
            raise self._lost(self._failure if self._holder.done() else error) from error
        return ToolResult.of(result.content or result.structured_content, result.is_error)

    def _lost(self, error: BaseException) -> ToolsetError:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        return ToolsetError(f"{self._title} failed: {describe(error)}")
