"""The proxy's HTTP side: who is asking, what for, and how the answer gets back."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field

from aiohttp import web

from vftui.config.run import InterceptionConfig
from vftui.core.nesting import MAX_DEPTH, TooDeep, is_too_deep
from vftui.core.text import Json, digest, exact_json, from_json, to_json
from vftui.dialects import get_dialect
from vftui.dialects.base import BadRequest, Dialect, Failure, FailureKind, Incoming
from vftui.dialects.fields import without
from vftui.interception.slot import RolloutEnded, Slot
from vftui.interception.tool_server import MCP_PATH, ToolServer

_DIALECTS = {"/chat/completions": "chat", "/responses": "responses", "/messages": "messages"}
# These may differ between a request and its retry.
_NOT_PART_OF_THE_QUESTION = ("stream", "stream_options", "client_metadata")
_CONVERSATION = ("messages", "input")
_ANSWERS_KEPT = 16
_SSE_HEADERS = {"content-type": "text/event-stream", "cache-control": "no-cache"}


@dataclass(slots=True)
class Seat:
    """A rollout's place on a server."""

    slot: Slot
    model: str
    tools: ToolServer | None = None
    undelivered: dict[bytes, asyncio.Task[Json]] = field(default_factory=dict)
    sent: dict[bytes, asyncio.Task[Json]] = field(default_factory=dict)
    """The latest answers written to a socket. A retry that is marked as one shows that its answer never arrived."""


class Routes:
    def __init__(self, seats: Mapping[str, Seat], config: InterceptionConfig) -> None:
        self._seats = seats
        self._config = config

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        if request.path.startswith(MCP_PATH):
            return await self._serve_tools(request)
        route = request.path.removeprefix("/v1").removeprefix("/v1").rstrip("/")
        dialect = get_dialect("messages" if route.startswith("/messages") else _DIALECTS.get(route, "chat"))
        offered = (
            request.headers.get("authorization", "").rpartition(" ")[2],
            request.headers.get("x-api-key", ""),
        )
        seat = next((self._seats[token] for token in offered if token in self._seats), None)
        if seat is None:
            return _refuse(dialect, 401, "this key is not a live rollout's", FailureKind.AUTH)
        if request.method == "GET" and route == "/models":
            model = {"id": seat.model, "object": "model", "created": 0, "owned_by": "vftui"}
            return web.json_response({"object": "list", "data": [model]})
        if "upgrade" in request.headers and request.method == "GET":
            # Codex falls back from a WebSocket at once on a 426, and after seven tries on a 404.
            return _refuse(dialect, 426, "the proxy has no WebSocket; use POST")
        if request.method != "POST" or route not in _DIALECTS:
            routes = ", ".join(f"POST /v1{path}" for path in _DIALECTS)
            unserved = Failure(FailureKind.NOT_FOUND, f"the proxy serves {routes}, not {request.path}", 404)
            # An agent that only ever asked here must not be scored. Agents do without a count of tokens.
            if request.method == "POST" and not route.endswith("_tokens"):
                seat.slot.refusal = seat.slot.refusal or unserved
            return _error_response(dialect, unserved)
        try:
            incoming = await self._read(request, dialect)
        except (BadRequest, Failure) as error:
            seat.slot.refusal = error
            return _error_response(dialect, _as_failure(error))
        return await self._answer(request, seat, incoming)

    async def _serve_tools(self, request: web.BaseRequest) -> web.Response:
        token, _, server = request.path.removeprefix(MCP_PATH).rstrip("/").partition("/")
        seat = self._seats.get(token)
        if seat is None or seat.tools is None:
            # Not a 401, at which an MCP client would start to sign in.
            return web.Response(status=404, text="this address is not a live rollout's")
        return await seat.tools.handle(request, server, self._config.max_body_mb << 20)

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

    async def _answer(self, request: web.BaseRequest, seat: Seat, incoming: Incoming) -> web.StreamResponse:
        dialect = incoming.dialect
        asked = {
            name: value for name, value in incoming.body.items() if name not in _NOT_PART_OF_THE_QUESTION
        }
        key = digest(to_json([dialect.name, asked]))
        sent = seat.sent.pop(key, None)
        if sent is not None and request.headers.get("x-stainless-retry-count", "0") != "0":
            seat.undelivered.setdefault(key, sent)
        work = seat.undelivered.get(key)
        if work is None or (work.done() and (work.cancelled() or work.exception())):
            work = seat.undelivered[key] = seat.slot.relay(incoming)
        stream = web.StreamResponse(headers=_SSE_HEADERS)
        try:
            await asyncio.wait([work], timeout=self._config.header_grace if incoming.stream else None)
            while not work.done():
                await stream.prepare(request)
                await stream.write(dialect.keep_alive(incoming))
                await asyncio.wait([work], timeout=self._config.keep_alive)
            response = await _deliver(request, stream, work, seat.slot, incoming)
        except ConnectionError:
            return stream  # The harness hung up. The answer waits here for its retry.
        if seat.undelivered.get(key) is work:
            seat.sent[key] = seat.undelivered.pop(key)
            if len(seat.sent) > _ANSWERS_KEPT:
                del seat.sent[next(iter(seat.sent))]
        return response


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
    """The conversation repeats the model's own replies, which must not cost it its score. Nothing else is altered."""
    body = from_json(data)
    if not isinstance(body, dict) or is_too_deep(without(body, *_CONVERSATION), MAX_DEPTH - 1):
        raise TooDeep
    return body


async def _deliver(
    request: web.BaseRequest,
    stream: web.StreamResponse,
    work: asyncio.Task[Json],
    slot: Slot,
    incoming: Incoming,
) -> web.StreamResponse:
    dialect = incoming.dialect
    error = RolloutEnded("the rollout has ended") if work.cancelled() else work.exception()
    if isinstance(error, BadRequest):
        slot.refusal = error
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


def _refuse(
    dialect: Dialect, status: int, message: str, kind: FailureKind = FailureKind.REFUSED
) -> web.Response:
    return _error_response(dialect, Failure(kind, message, status))


def _error_response(dialect: Dialect, failure: Failure) -> web.Response:
    status = failure.status if failure.status and failure.status >= 400 else 400
    return web.Response(
        status=400 if failure.kind is FailureKind.OVERFLOW else status,
        body=to_json(dialect.write_error(failure)),
        content_type="application/json",
        # The proxy has already done the retrying that can help.
        headers={"x-should-retry": "false"},
    )
