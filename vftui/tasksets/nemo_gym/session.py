"""One rollout's session with a resources server. The server knows it by its cookie."""

import asyncio
import itertools
import time
from contextlib import aclosing, closing, suppress
from functools import partial
from urllib.parse import urlsplit

import aiohttp

from vftui.core.errors import TaskError
from vftui.core.messages import Tool, text_of
from vftui.core.text import Json, json_object, one_line, to_json
from vftui.core.tls import describe_connection_error, tls_for
from vftui.core.traces.trace import finite
from vftui.tasks.tools.toolbox import ReadyTool, ToolResult
from vftui.tasksets.external import MAX_MESSAGE_BYTES, read_tool_result
from vftui.tasksets.nemo_gym.lost_sessions import Answers

_NOTHING_BEHIND_THE_GATEWAY = (502, 503, 504)
_PAUSE_SECONDS = 0.1

_BAD_ARGUMENTS = (400, 422)
_INVALID_PARAMS = -32602


class Session:
    """Seeds, calls and verifies one episode, and keeps its tool calls so that they can be repeated."""

    def __init__(self, base_url: str, timeout: float, headers: dict[str, str] | None = None) -> None:
        self.began = time.time()
        self._headers = headers or {}
        self._url = base_url
        self._timeout = timeout
        self._mcp: Json | None = None
        self._served: set[str] = set()
        """The tools that are called over MCP."""
        self._calls: list[tuple[str, Json]] = []
        self.results: list[str] = []
        # One at a time, as NeMo Gym's own agent calls them, so that they can be repeated in their order.
        self._lock = asyncio.Lock()
        self._request_ids = itertools.count(1)
        self._http = aiohttp.ClientSession(
            # A call cannot be repeated safely, so it must not meet a connection that went stale meanwhile.
            connector=aiohttp.TCPConnector(force_close=True, ssl=tls_for(base_url)),
            cookie_jar=aiohttp.CookieJar(unsafe=True, quote_cookie=False),  # "unsafe" allows an IP address.
            timeout=aiohttp.ClientTimeout(total=timeout),
            headers={"Content-Type": "application/json", **self._headers},
        )
        self._uptime = UptimeWatch(base_url, timeout)

    async def aclose(self) -> None:
        try:
            await self._uptime.close()
        finally:
            await self._http.close()

    async def seed(self, row: Json) -> None:
        await self._uptime.start()
        self._mcp = (await self._ask("seed_session", row)).get("mcp")

    async def verify(self, row: Json, response: Json) -> tuple[float, Json]:
        """The reward, and the whole verdict."""
        verdict = await self._ask("verify", {**row, "response": response})
        return finite("the reward from /verify", verdict.get("reward")), verdict

    async def repeat(self, row: Json, response: Json, count: int | None) -> Answers:
        """Make the first `count` of this session's tool calls in a new one; given None, all, and verify it."""
        async with aclosing(Session(self._url, self._timeout, self._headers)) as new:
            new._served = self._served
            await new.seed(row)
            try:
                for name, arguments in self._calls[:count]:
                    await new._call(name, arguments)
                return Answers(new.results, (await new.verify(row, response))[0] if count is None else None)
            except TaskError:
                # A call may name something that only the first session had, at which some servers fail.
                if new._uptime.went_down:
                    raise
                return Answers(new.results, None)

    async def tools(self, declared: list[Tool]) -> list[ReadyTool]:
        """The row's declared tools, and those that the server offers this session over MCP."""
        served = {tool.name: tool for tool in await self._list_mcp_tools()} if self._mcp else {}
        self._served = set(served)
        return [
            ReadyTool(tool, partial(self._call, name))
            for name, tool in (served | {tool.name: tool for tool in declared}).items()
        ]

    async def _call(self, name: str, arguments: Json) -> ToolResult:
        async with self._lock:
            send = self._call_over_mcp if name in self._served else self._call_over_http
            result = await send(name, arguments)
            self._calls.append((name, arguments))
            self.results.append(text_of(result.content))
        return result

    async def _call_over_http(self, name: str, arguments: Json) -> ToolResult:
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
        """Make an MCP request. NeMo Gym's endpoints are stateless and answer in plain JSON, so it is one POST."""
        assert self._mcp is not None
        body = {"jsonrpc": "2.0", "id": next(self._request_ids), "method": method, "params": params}
        headers = {**self._mcp.get("headers", {}), "Accept": "application/json, text/event-stream"}
        return await self._ask(self._mcp.get("url_path", "mcp").lstrip("/"), body, headers)

    async def _ask(self, path: str, body: Json, headers: Json | None = None) -> Json:
        _, text = await self._post(path, body, headers)
        if (reply := json_object(text)) is None:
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
            raise TaskError(
                f"the NeMo Gym server failed at {url}: {describe_connection_error(error)}"
            ) from error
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


class UptimeWatch:
    """Notices a restart of a resources server, after which it takes the old cookies and verifies them as 0.

    No reply shows a restart. But a connection that has sent nothing stays open until the server's process ends.
    Behind a proxy it stays open all the same, and only `lost_sessions.py` can tell.
    """

    def __init__(self, base_url: str, timeout: float) -> None:
        self.went_down = False
        self._url = base_url
        self._timeout = timeout
        self._tried = asyncio.Event()
        self._watching: asyncio.Task[None] | None = None

    async def start(self) -> None:
        self._watching = asyncio.create_task(self._watch())
        await self._tried.wait()

    async def close(self) -> None:
        if self._watching:
            self._watching.cancel()
            await asyncio.wait([self._watching])

    async def _watch(self) -> None:
        with suppress(OSError, aiohttp.ClientError):
            while True:
                await self._hold_a_connection()
                if not await self._answers():  # A proxy may only have dropped it for being idle.
                    break
                await asyncio.sleep(_PAUSE_SECONDS)
        self.went_down = True

    async def _hold_a_connection(self) -> None:
        parts = urlsplit(self._url)
        port = parts.port or (443 if parts.scheme == "https" else 80)
        try:
            async with asyncio.timeout(self._timeout):
                reader, writer = await asyncio.open_connection(parts.hostname, port)
        finally:
            self._tried.set()
        with closing(writer), suppress(OSError):
            await reader.read(1)

    async def _answers(self) -> bool:
        timeout = aiohttp.ClientTimeout(total=self._timeout)
        async with aiohttp.request(
            "GET", self._url, allow_redirects=False, timeout=timeout, ssl=tls_for(self._url)
        ) as reply:
            return reply.status not in _NOTHING_BEHIND_THE_GATEWAY
