"""The proxy's HTTP side: its routes, and the pool of servers that rollouts share."""

import asyncio
import logging
import secrets
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from aiohttp import web

from vftui.config.providers import ROUTES
from vftui.config.run import InterceptionConfig
from vftui.core.text import MAX_DEPTH, Json, TooDeep, digest, exact_json, from_json, is_too_deep, to_json
from vftui.dialects import get_dialect
from vftui.dialects.base import BadRequest, Dialect, Failure, FailureKind, Incoming
from vftui.dialects.fields import without
from vftui.interception.mcp import MCP_PATH, ToolServer
from vftui.interception.session import RolloutSession
from vftui.interception.stops import RolloutEnded

log = logging.getLogger(__name__)

_DIALECTS = {route: name for name, route in ROUTES.items()}
# These may differ between a request and its retry.
_NOT_PART_OF_THE_QUESTION = ("stream", "stream_options", "client_metadata")
_CONVERSATION = ("messages", "input")
# Requests that differ in this header are never one another's retry.
_REQUEST_ID = "x-vftui-request-id"
_ANSWERS_KEPT = 16
_SSE_HEADERS = {"content-type": "text/event-stream", "cache-control": "no-cache"}


@dataclass(slots=True)
class SessionEntry:
    """A rollout's session on a proxy server, with the answers that a retry may ask for again."""

    session: RolloutSession
    model: str
    tools: ToolServer | None = None
    undelivered: dict[bytes, asyncio.Task[Json]] = field(default_factory=dict)
    sent: dict[bytes, asyncio.Task[Json]] = field(default_factory=dict)
    """The latest answers written to a socket. A retry that is marked as one shows that its answer never arrived."""


class ProxyServer:
    """One HTTP server on the loopback. It finds each request's rollout by the token in its key or path."""

    def __init__(self, config: InterceptionConfig) -> None:
        self.url = ""
        self._entries: dict[str, SessionEntry] = {}
        self._config = config

    @property
    def session_count(self) -> int:
        return len(self._entries)

    def add(self, token: str, entry: SessionEntry) -> None:
        self._entries[token] = entry

    def remove(self, token: str) -> None:
        del self._entries[token]

    async def start(self) -> None:
        self._runner = web.ServerRunner(web.Server(self._handle, access_log=None), shutdown_timeout=0.5)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=1024).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}/v1"

    async def stop(self) -> None:
        await self._runner.cleanup()

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        if request.path.startswith(MCP_PATH):
            return await self._serve_tools(request)
        route = request.path.removeprefix("/v1").removeprefix("/v1").rstrip("/")
        dialect = get_dialect("messages" if route.startswith("/messages") else _DIALECTS.get(route, "chat"))
        offered = (
            request.headers.get("authorization", "").rpartition(" ")[2],
            request.headers.get("x-api-key", ""),
        )
        entry = next((self._entries[token] for token in offered if token in self._entries), None)
        if entry is None:
            return _error_response(
                dialect, Failure(FailureKind.AUTH, "this key is not a live rollout's", 401)
            )
        if request.method == "GET" and route == "/models":
            model = {"id": entry.model, "object": "model", "created": 0, "owned_by": "vftui"}
            return web.json_response({"object": "list", "data": [model]})
        if "upgrade" in request.headers and request.method == "GET":
            # Codex falls back from a WebSocket at once on a 426, and after seven tries on a 404.
            refusal = Failure(FailureKind.REFUSED, "the proxy has no WebSocket; use POST", 426)
            return _error_response(dialect, refusal)
        if request.method != "POST" or route not in _DIALECTS:
            routes = ", ".join(f"POST /v1{path}" for path in _DIALECTS)
            unserved = Failure(FailureKind.NOT_FOUND, f"the proxy serves {routes}, not {request.path}", 404)
            # An agent that only ever asked here must not be scored. Agents do without a count of tokens.
            if request.method == "POST" and not route.endswith("_tokens") and not entry.session.refusal:
                entry.session.refuse(unserved)
            return _error_response(dialect, unserved)
        try:
            incoming = await self._read(request, dialect)
        except (BadRequest, Failure) as error:
            entry.session.refuse(error)
            return _error_response(dialect, _as_failure(error))
        return await self._answer(request, entry, incoming)

    async def _serve_tools(self, request: web.BaseRequest) -> web.Response:
        token, _, server = request.path.removeprefix(MCP_PATH).rstrip("/").partition("/")
        entry = self._entries.get(token)
        if entry is None or entry.tools is None:
            # Not a 401, at which an MCP client would start to sign in.
            return web.Response(status=404, text="this address is not a live rollout's")
        return await entry.tools.handle(request, server, self._config.max_body_mb << 20)

    async def _read(self, request: web.BaseRequest, dialect: Dialect) -> Incoming:
        limit = self._config.max_body_mb << 20
        if request.headers.get("expect", "").lower() == "100-continue":
            await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            request.writer.output_size = 0
        data = bytearray()
        try:
            while (request.content_length or 0) <= limit and len(data) <= limit:
                if not (chunk := await request.content.readany()):
                    return _parse(bytes(data), request.headers, dialect)
                data += chunk
        except (web.RequestPayloadError, ConnectionError) as error:
            raise BadRequest(f"the body could not be read: {error}") from None
        message = f"the request is over {limit >> 20} MB. Raise interception.max_body_mb to allow it"
        raise Failure(FailureKind.REFUSED, message, 413)

    async def _answer(
        self, request: web.BaseRequest, entry: SessionEntry, incoming: Incoming
    ) -> web.StreamResponse:
        dialect = incoming.dialect
        asked = without(incoming.body, *_NOT_PART_OF_THE_QUESTION)
        key = digest(to_json([dialect.name, asked, request.headers.get(_REQUEST_ID)]))
        sent = entry.sent.pop(key, None)
        if sent is not None and request.headers.get("x-stainless-retry-count", "0") != "0":
            entry.undelivered.setdefault(key, sent)
        work = entry.undelivered.get(key)
        if work is None or (work.done() and (work.cancelled() or work.exception())):
            work = entry.undelivered[key] = entry.session.relay(incoming)
        stream = web.StreamResponse(headers=_SSE_HEADERS)
        try:
            await asyncio.wait([work], timeout=self._config.header_grace if incoming.stream else None)
            while not work.done():
                await stream.prepare(request)
                await stream.write(dialect.keep_alive(incoming))
                await asyncio.wait([work], timeout=self._config.keep_alive)
            response = await _deliver(request, stream, work, entry.session, incoming)
        except ConnectionError:
            return stream  # The harness hung up. The answer waits here for its retry.
        if entry.undelivered.get(key) is work:
            entry.sent[key] = entry.undelivered.pop(key)
            if len(entry.sent) > _ANSWERS_KEPT:
                del entry.sent[next(iter(entry.sent))]
        return response


@dataclass(frozen=True, slots=True)
class Address:
    """Where a rollout's harness reaches the proxy."""

    url: str
    """Ends in /v1."""
    token: str
    """The harness's API key. It stops working when the rollout ends."""


class ServerPool:
    """Starts proxy servers as rollouts need room on them, and stops those that fall empty."""

    def __init__(self, config: InterceptionConfig) -> None:
        self._config = config
        self._servers: list[ProxyServer] = []
        self._growing = asyncio.Lock()
        self._stopping: set[asyncio.Task[None]] = set()

    def __len__(self) -> int:
        return len(self._servers)

    @asynccontextmanager
    async def serve(
        self, session: RolloutSession, model: str, tools: ToolServer | None = None
    ) -> AsyncIterator[Address]:
        token = f"vftui-{secrets.token_hex(24)}"
        async with self._growing:
            server = await self._server_with_room()
            server.add(token, SessionEntry(session, model, tools))
        try:
            yield Address(server.url, token)
        finally:
            server.remove(token)
            if not server.session_count and len(self._servers) > 1:
                self._retire(server)

    async def close(self) -> None:
        for server in list(self._servers):
            self._retire(server)
        await asyncio.gather(*self._stopping)

    async def _server_with_room(self) -> ProxyServer:
        # The oldest first, so that the newest empty out when demand falls.
        server = next((s for s in self._servers if s.session_count < self._config.multiplex), None)
        if server is None:
            server = ProxyServer(self._config)
            await server.start()
            self._servers.append(server)
            log.info("proxy servers: %d", len(self._servers))
        return server

    def _retire(self, server: ProxyServer) -> None:
        self._servers.remove(server)
        log.info("proxy servers: %d", len(self._servers))
        stopping = asyncio.create_task(server.stop())
        self._stopping.add(stopping)
        stopping.add_done_callback(self._stopping.discard)


def _parse(data: bytes, headers: Mapping[str, str], dialect: Dialect) -> Incoming:
    try:
        try:
            body = exact_json(data)
        except TooDeep:
            body = _with_deep_turns_as_text(data)
    except TooDeep as error:
        raise BadRequest(f"the body is {error}") from None
    except ValueError as error:
        raise BadRequest(f"the body is not JSON: {error}") from None
    if not isinstance(body, dict):
        raise BadRequest("the body must be a JSON object")
    return dialect.read_request(body, {name.lower(): value for name, value in headers.items()})


def _with_deep_turns_as_text(data: bytes) -> object:
    """Parse a body, quoting over-deep parts of its conversation only. A model's own reply must not cost its score."""
    body = from_json(data)
    if not isinstance(body, dict) or is_too_deep(without(body, *_CONVERSATION), MAX_DEPTH - 1):
        raise TooDeep
    return body


async def _deliver(
    request: web.BaseRequest,
    stream: web.StreamResponse,
    work: asyncio.Task[Json],
    session: RolloutSession,
    incoming: Incoming,
) -> web.StreamResponse:
    dialect = incoming.dialect
    error = RolloutEnded("the rollout has ended") if work.cancelled() else work.exception()
    if isinstance(error, BadRequest):
        session.refuse(error)
    if error is not None and not stream.prepared:
        return _error_response(dialect, _as_failure(error))
    if error is not None:
        await stream.write_eof(dialect.write_stream_error(_as_failure(error)))
        return stream
    if request.transport is None or request.transport.is_closing():
        raise ConnectionResetError
    if incoming.stream:
        await stream.prepare(request)
        await stream.write_eof(dialect.write_stream(work.result(), incoming))
        return stream
    response = web.Response(body=to_json(work.result()), content_type="application/json")
    await response.prepare(request)
    await response.write_eof()
    return response


def _as_failure(error: BaseException) -> Failure:
    if isinstance(error, Failure):
        return error
    if isinstance(error, BadRequest | RolloutEnded):
        return Failure(FailureKind.REFUSED, str(error), 400)
    return Failure(FailureKind.TRANSIENT, f"the proxy failed: {type(error).__name__}: {error}", 500)


def _error_response(dialect: Dialect, failure: Failure) -> web.Response:
    status = failure.status if failure.status and failure.status >= 400 else 400
    return web.Response(
        status=400 if failure.kind is FailureKind.OVERFLOW else status,
        body=to_json(dialect.write_error(failure)),
        content_type="application/json",
        # The proxy has already done the retrying that can help.
        headers={"x-should-retry": "false"},
    )
