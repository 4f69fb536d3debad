"""One rollout's session with a resources server. The server knows it by its cookie."""

import itertools
from functools import partial
from typing import Any

import aiohttp

from vftui.core.errors import TaskError, describe
from vftui.core.messages import Tool
from vftui.core.text import Json, from_json, one_line, to_json
from vftui.tasks.tools.results import ReadyTool, ToolResult
from vftui.tasksets.nemo_gym.uptime import UptimeWatch
from vftui.tasksets.outside import MAX_MESSAGE_BYTES, read_tool_result

_BAD_ARGUMENTS = (400, 422)
_INVALID_PARAMS = -32602


class Session:
    def __init__(self, base_url: str, timeout: float) -> None:
        self._url = base_url
        self._timeout = timeout
        self._mcp: Json | None = None
        self._request_ids = itertools.count(1)
        self._http = aiohttp.ClientSession(
            # A call cannot be repeated safely, so it must not meet a connection that went stale meanwhile.
            connector=aiohttp.TCPConnector(force_close=True),
            cookie_jar=aiohttp.CookieJar(unsafe=True, quote_cookie=False),  # "unsafe" allows an IP address.
            timeout=aiohttp.ClientTimeout(total=timeout),
            headers={"Content-Type": "application/json"},
        )
        self._uptime = UptimeWatch(base_url, timeout)

    async def close(self) -> None:
        try:
            await self._uptime.close()
        finally:
            await self._http.close()

    async def seed(self, row: Json) -> None:
        await self._uptime.start()
        self._mcp = (await self._ask("seed_session", row)).get("mcp")

    async def verify(self, row: Json, response: Json) -> Json:
        return await self._ask("verify", {**row, "response": response})

    async def tools(self, declared: list[Tool]) -> list[ReadyTool]:
        """The row's own, and those that the server offers this session over MCP."""
        served = {tool.name: tool for tool in await self._list_mcp_tools()} if self._mcp else {}
        return [
            ReadyTool(tool, partial(self._call_over_mcp if name in served else self._call, name))
            for name, tool in (served | {tool.name: tool for tool in declared}).items()
        ]

    async def _call(self, name: str, arguments: Json) -> ToolResult:
        status, text = await self._post(name, arguments, tolerated=_BAD_ARGUMENTS)
        return ToolResult.of(text, is_error=status in _BAD_ARGUMENTS)

    async def _list_mcp_tools(self) -> list[Tool]:
        reply = await self._rpc("tools/list", {})
        if "result" not in reply:
            raise TaskError(f"the NeMo Gym server did not list its MCP tools: {reply!r:.300}")
        return [
            Tool(name=tool["name"], description=tool.get("description") or "", parameters=tool["inputSchema"])
            for tool in reply["result"]["tools"]
        ]

    async def _call_over_mcp(self, name: str, arguments: Json) -> ToolResult:
        match await self._rpc("tools/call", {"name": name, "arguments": arguments}):
            case {"result": result}:
                return read_tool_result(result)
            case {"error": {"code": code, "message": message}} if code == _INVALID_PARAMS:
                return ToolResult.error(message)
            case reply:
                raise TaskError(f"the NeMo Gym server failed in its MCP tool {name}: {reply!r:.300}")

    async def _rpc(self, method: str, params: Json) -> Json:
        """NeMo Gym's MCP endpoints are stateless and answer in plain JSON, so a request is one POST."""
        assert self._mcp is not None
        body = {"jsonrpc": "2.0", "id": next(self._request_ids), "method": method, "params": params}
        headers = {**self._mcp.get("headers", {}), "Accept": "application/json, text/event-stream"}
        return await self._ask(self._mcp.get("url_path", "mcp").lstrip("/"), body, headers)

    async def _ask(self, path: str, body: Json, headers: Json | None = None) -> Json:
        _, text = await self._post(path, body, headers)
        try:
            reply: Any = from_json(text)
        except ValueError:
            reply = None
        if not isinstance(reply, dict):
            raise TaskError(f"the NeMo Gym server answered /{path} with no JSON object: {one_line(text)}")
        return reply

    async def _post(
        self, path: str, body: Json, headers: Json | None = None, tolerated: tuple[int, ...] = ()
    ) -> tuple[int, str]:
        url, data = f"{self._url}/{path}", bytearray()
        try:
            async with self._http.post(
                url, data=to_json(body), headers=headers, allow_redirects=False
            ) as reply:
                async for chunk in reply.content.iter_any():
                    data += chunk
                    if len(data) > MAX_MESSAGE_BYTES:
                        raise TaskError(f"{url} answered with over {MAX_MESSAGE_BYTES >> 20} MB")
        except TimeoutError:
            raise TaskError(
                f"{url} did not answer in {self._timeout:g}s. taskset.task.request_timeout sets the limit"
            ) from None
        except aiohttp.ClientError as error:
            raise TaskError(f"the NeMo Gym server failed at {url}: {describe(error)}") from error
        if self._uptime.went_down:
            raise TaskError(
                f"the NeMo Gym server at {self._url} went down during this rollout, so its session may be lost"
            )
        text = data.decode(errors="replace")
        if reply.status >= 300 and reply.status not in tolerated:
            raise TaskError(
                f"the NeMo Gym server answered /{path} with {reply.status}: {one_line(text, 500)}"
            )
        return reply.status, text
