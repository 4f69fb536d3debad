"""Serves a rollout's tools over MCP, on the port where its agent already reaches the model."""

import asyncio
from collections.abc import MutableMapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from aiohttp import web

from vftui.core.errors import RolloutError
from vftui.core.messages import ContentPart, TextContentPart
from vftui.core.text import MAX_DEPTH, Json, quote_deep_parts
from vftui.interception.session import RolloutSession
from vftui.tasks.tools.toolbox import Toolbox, ToolResult, full_name

if TYPE_CHECKING:
    from mcp.server.lowlevel import Server
    from mcp.types import ContentBlock

MCP_PATH = "/mcp/"


class ToolServer:
    """Serves each toolset prefix as a stateless MCP server, at /mcp/<the rollout's token>/<a number>."""

    def __init__(self, tools: Toolbox, session: RolloutSession) -> None:
        self._tools = tools
        self._session = session
        self._prefixes = {str(number): prefix for number, prefix in enumerate(tools.by_prefix)}
        self._calls: set[asyncio.Task[ToolResult]] = set()

    def urls(self, proxy_url: str, token: str) -> dict[str, str]:
        root = f"{proxy_url.removesuffix('/v1')}{MCP_PATH}{token}"
        return {prefix: f"{root}/{number}" for number, prefix in self._prefixes.items()}

    async def close(self) -> None:
        """End the session and cancel its tool calls, so that none changes the state while that is being scored."""
        self._session.end()
        for call in self._calls:
            call.cancel()
        if self._calls:
            await asyncio.wait(self._calls, timeout=10)

    async def handle(self, request: web.BaseRequest, number: str, limit: int) -> web.Response:
        from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

        if number not in self._prefixes:
            return web.Response(status=404, text="this rollout has no such MCP server")
        if request.method != "POST":
            return web.Response(status=405, headers={"allow": "POST"})
        # The token in the path is the guard. A check of the Host header would only shut out containers.
        manager = StreamableHTTPSessionManager(
            self._server(self._prefixes[number]),
            json_response=True,
            stateless=True,
            max_request_body_size=limit,
        )
        exchange = _AsgiExchange(request, limit)
        async with manager.run():
            await manager.handle_request(exchange.scope, exchange.receive, exchange.send)
        return exchange.response()

    def _server(self, prefix: str) -> "Server[Any]":
        from mcp import types
        from mcp.server.lowlevel import Server

        async def list_tools(_: object, params: object) -> types.ListToolsResult:
            return types.ListToolsResult(
                tools=[
                    types.Tool(name=spec.name, description=spec.description, input_schema=spec.parameters)
                    for spec in self._tools.by_prefix[prefix]
                ]
            )

        async def call_tool(_: object, params: types.CallToolRequestParams) -> types.CallToolResult:
            result = await self._call(full_name(prefix, params.name), params.arguments or {})
            content = result.content
            parts = [TextContentPart(text=content)] if isinstance(content, str) else content
            return types.CallToolResult(content=[_block(part) for part in parts], is_error=result.is_error)

        return Server(prefix or "tools", on_list_tools=list_tools, on_call_tool=call_tool)

    async def _call(self, name: str, arguments: Json) -> ToolResult:
        if not self._session.ended.done():
            call = self._session.start_task(self._run(name, arguments))
            self._calls.add(call)
            call.add_done_callback(self._calls.discard)
            await asyncio.wait([call])
            if not call.cancelled():
                return call.result()
        return ToolResult.error("error: the rollout has ended")

    async def _run(self, name: str, arguments: Json) -> ToolResult:
        try:
            return await self._tools.run(name, arguments)
        except RolloutError as error:
            # An agent that shrugged this off would be scored as if the model had failed.
            self._session.fail(error)
            return ToolResult.error("error: the rollout has ended")


def _block(part: ContentPart) -> "ContentBlock":
    from mcp import types

    if isinstance(part, TextContentPart):
        return types.TextContent(text=part.text)
    header, inline, data = part.image_url.url.partition(";base64,")
    if not inline:
        return types.ResourceLink(name="image", uri=part.image_url.url)
    return types.ImageContent(data=data, mime_type=header.removeprefix("data:"))


def _within_depth(body: bytes) -> bytes:
    """Quote a body's over-deep parts, so that the model gets a tool error and not the library's protocol error."""
    if body.count(b"[") + body.count(b"{") > MAX_DEPTH:
        with suppress(ValueError):
            return quote_deep_parts(body.decode()).encode()
    return body


class _AsgiExchange:
    """One aiohttp request, in the form that the mcp library takes."""

    def __init__(self, request: web.BaseRequest, limit: int) -> None:
        self.scope = {
            "type": "http",
            "method": request.method,
            "path": request.path,
            "query_string": b"",
            "headers": [(name.lower(), value) for name, value in request.raw_headers],
        }
        self._request = request
        self._limit = limit
        self._read = False
        self._start: MutableMapping[str, Any] = {"status": 500}
        self._body = bytearray()

    async def receive(self) -> Json:
        if self._read:
            await asyncio.Event().wait()  # All that could follow is a disconnection, which ends no call.
        data = bytearray()
        try:
            # Past the limit, the library refuses what it has been given.
            while len(data) <= self._limit and (chunk := await self._request.content.readany()):
                data += chunk
        except (web.RequestPayloadError, ConnectionError):
            return {"type": "http.disconnect"}
        self._read = True
        body = bytes(data) if len(data) > self._limit else _within_depth(bytes(data))
        return {"type": "http.request", "body": body, "more_body": False}

    async def send(self, event: MutableMapping[str, Any]) -> None:
        if event["type"] == "http.response.start":
            self._start = event
        else:
            self._body += event.get("body", b"")

    def response(self) -> web.Response:
        headers = {name.decode(): value.decode() for name, value in self._start.get("headers", ())}
        return web.Response(status=self._start["status"], headers=headers, body=bytes(self._body))
