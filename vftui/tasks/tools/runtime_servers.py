"""Connects the engine to the MCP servers of a task's runtime, for a harness that cannot do so itself."""

import asyncio
import contextlib
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from vftui.core.aio import end_tasks
from vftui.core.errors import ToolsetError
from vftui.core.text import Json
from vftui.core.tls import tls_for
from vftui.runtimes.base import Runtime
from vftui.runtimes.execution.streams import Stream, Streams, how_it_ended
from vftui.runtimes.forwarding import copy_stream
from vftui.tasks.tools.remote import load_mcp, remote_tools
from vftui.tasks.tools.runtime_tools import McpServer
from vftui.tasks.tools.toolbox import ReadyTool, Toolbox, ToolResult

if TYPE_CHECKING:
    from mcp.client._transport import TransportStreams

# How long a server that has closed its output gets to exit, so that the error can say why it did.
_EXIT_SECONDS = 10.0
_START_SECONDS = 30.0


async def add_servers(
    tools: Toolbox, servers: Sequence[McpServer], runtime: Runtime, cleanup: AsyncExitStack
) -> None:
    await load_mcp()
    streams = Streams(runtime)
    await streams.start(cleanup)
    for server in servers:
        transport = (_over_stdio if server.transport == "stdio" else _over_http)(server, streams)
        found = await remote_tools(f"the MCP server '{server.name}'", transport, cleanup)
        tools.add(server.prefix, [ReadyTool(tool.spec, partial(_call, tool)) for tool in found])


async def _call(tool: ReadyTool, arguments: Json) -> ToolResult:
    """Run a tool. The agent can break a server that shares its runtime, and must not escape a score by that."""
    try:
        return await tool.run(arguments)
    except ToolsetError as error:
        return ToolResult.error(f"error: {error}")


@asynccontextmanager
async def _over_stdio(server: McpServer, streams: Streams) -> AsyncIterator["TransportStreams"]:
    import anyio
    from mcp.shared.message import SessionMessage
    from mcp.types import jsonrpc_message_adapter

    received, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
    outgoing, to_send = anyio.create_memory_object_stream[SessionMessage]()

    async def receive(stream: Stream) -> None:
        with contextlib.suppress(ConnectionError):
            while line := await stream.reader.readline():
                with contextlib.suppress(ValueError):  # Servers also print what is no message.
                    await received.send(SessionMessage(jsonrpc_message_adapter.validate_json(line)))
        async with asyncio.timeout(_EXIT_SECONDS):
            result = await stream.command
        raise ConnectionError(how_it_ended(result))

    async def send(stream: Stream) -> None:
        async for each in to_send:
            line = each.message.model_dump_json(by_alias=True, exclude_unset=True)
            stream.writer.write(f"{line}\n".encode())

    with received, incoming, outgoing, to_send:
        async with (
            streams.to_program([server.command, *server.args]) as stream,
            anyio.create_task_group() as pumps,
        ):
            pumps.start_soon(receive, stream)
            pumps.start_soon(send, stream)
            yield incoming, outgoing
            pumps.cancel_scope.cancel()


@asynccontextmanager
async def _over_http(server: McpServer, streams: Streams) -> AsyncIterator["TransportStreams"]:
    import httpx2
    from mcp.client.sse import sse_client
    from mcp.client.streamable_http import streamable_http_client

    async with _socket_for(server.url, streams) as path:
        # With no timeout: the agent's own time limit ends a call, and an idle stream must outlast a pause.
        http = httpx2.AsyncClient(
            transport=httpx2.AsyncHTTPTransport(uds=path, verify=tls_for(server.url)),
            headers=dict(server.headers),
            timeout=None,
        )
        if server.transport == "sse":
            async with sse_client(server.url, httpx_client_factory=lambda *_, **__: http) as pair:
                yield pair
        else:
            async with http, streamable_http_client(server.url, http_client=http) as pair:
                yield pair


@asynccontextmanager
async def _socket_for(url: str, streams: Streams) -> AsyncIterator[str]:
    """The path of a Unix socket whose connections go to the URL's host and port, as the runtime sees them."""
    address = urlsplit(url)
    target = address.hostname or "", address.port or (443 if address.scheme == "https" else 80)
    connections: set[asyncio.Task[Any]] = set()

    async def carry(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(ConnectionError), contextlib.closing(writer):
            async with streams.to_port(*target) as stream:
                await asyncio.gather(copy_stream(reader, stream.writer), copy_stream(stream.reader, writer))

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        connections.add(connection := asyncio.create_task(carry(reader, writer)))
        connection.add_done_callback(connections.discard)

    await _wait_until_listening(streams, *target)
    with tempfile.TemporaryDirectory() as folder:
        listener = await asyncio.start_unix_server(accept, path := f"{folder}/mcp")
        try:
            yield path
        finally:
            listener.close()
            await end_tasks(connections)


async def _wait_until_listening(streams: Streams, host: str, port: int) -> None:
    """Wait for a server that starts with its container. Raises the last ConnectionError if it does not."""
    deadline = asyncio.get_running_loop().time() + _START_SECONDS
    while True:
        try:
            async with streams.to_port(host, port):
                return
        except ConnectionError:
            if asyncio.get_running_loop().time() > deadline:
                raise
        await asyncio.sleep(1)
