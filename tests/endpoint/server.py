"""The endpoint's HTTP server, on a thread of its own."""

import asyncio
import inspect
import json
import threading
from dataclasses import replace
from functools import partial

from aiohttp import web

from tests.endpoint import wire
from tests.endpoint.calls import Call
from tests.endpoint.profiles import PROFILES
from tests.endpoint.script import Fault, Reply

ROUTES = {"chat": "/v1/chat/completions", "responses": "/v1/responses", "messages": "/v1/messages"}


class Tally(dict):
    def __getattr__(self, name):
        if name not in self:
            raise AttributeError(name)
        return self[name]


class Endpoint:
    def __init__(self, script="ok", key=None, dialects=tuple(ROUTES), port=0, profile=None):
        self.script, self.key, self.dialects, self.port = script, key, dialects, port
        self.profile = PROFILES[profile]() if isinstance(profile, str) else profile
        self.calls, self.completed, self.refused = [], [], []
        self.tally = Tally(calls=0, input=0, cache_read=0, cache_write=0, output=0, reasoning=0)
        self.in_flight = self.peak_in_flight = 0
        self._script_errors = []
        self._thread = None

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}/v1"

    @property
    def bill(self):
        return self.profile.bill

    @property
    def uncached_bill(self):
        return self.profile.uncached_bill

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, kind, error, traceback):
        self.stop()
        if self._script_errors:
            raise self._script_errors[0]

    def start(self):
        if self._thread:
            return
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="endpoint", daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._listen(), self._loop).result()

    def stop(self):
        """Refuse new connections and drop the open ones."""
        if not self._thread:
            return
        asyncio.run_coroutine_threadsafe(self._close(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        self._thread = None

    def _add_routes(self, router):
        for dialect in self.dialects:
            router.add_post(ROUTES[dialect], partial(self._handle, dialect))

    async def _listen(self):
        app = web.Application(client_max_size=256 * 2**20)
        self._add_routes(app.router)
        app.router.add_get("/v1/models", self._models)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.05)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self.port, backlog=4096, reuse_address=True).start()
        self.port = self._runner.addresses[0][1]

    async def _close(self):
        for connection in self._runner.server.connections:
            if connection.transport:
                connection.transport.abort()
        await self._runner.cleanup()
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)

    def _admits(self, request):
        names = self.profile.key_headers if self.profile else ("x-api-key", "authorization")
        given = next(filter(None, map(request.headers.get, names)), "")
        return self.key is None or given.removeprefix("Bearer ") == self.key

    def _objection(self, request, call):
        """The fault that a request earns before the script sees it."""
        if self.profile:
            admitted = self._admits(request)
            refusal = self.profile.refusal(call) if admitted else replace(self.profile.bad_key, rule="key")
            if refusal:
                self.refused.append(refusal)
                return self.profile.fault(refusal)
        elif not self._admits(request):
            return Fault.status(401, "Incorrect API key provided.")
        elif call.dialect == "messages" and "max_tokens" not in call.body:
            return Fault.status(400, "max_tokens: Field required")
        return None

    async def _models(self, request):
        if not self._admits(request):
            return _refusal("chat", Fault.status(401, "Incorrect API key provided."))
        names = (self.profile and self.profile.models) or ["scripted"]
        model = {"object": "model", "created": wire.CREATED, "owned_by": "tests"}
        return web.json_response({"object": "list", "data": [{"id": name, **model} for name in names]})

    async def _handle(self, dialect, request):
        try:
            body = json.loads(await request.read())
        except ValueError as error:
            return _refusal(dialect, Fault.status(400, f"The body is not JSON: {error}"))
        except ConnectionError:
            return web.Response(status=400)
        headers = {name.lower(): value for name, value in request.headers.items()}
        call = Call(dialect, body, headers, len(self.calls))
        self.calls.append(call)
        if fault := self._objection(request, call):
            return _refusal(dialect, fault)
        self.in_flight += 1
        self.peak_in_flight = max(self.peak_in_flight, self.in_flight)
        try:
            answer = await self._ask(call)
            if self.profile and isinstance(answer, Reply):
                answer = self.profile.answer(call, answer)
            if isinstance(answer, Fault):
                return await _fail(request, call, answer)
            return await self._answer(request, call, answer)
        except ConnectionError:
            return web.Response()
        finally:
            self.in_flight -= 1

    async def _ask(self, call):
        try:
            answer = self.script(call) if callable(self.script) else self.script
            if inspect.isawaitable(answer):
                answer = await answer
            if not isinstance(answer, str | Reply | Fault):
                raise TypeError(f"a script returns a str, a Reply or a Fault, not {answer!r}")
        except Exception as error:
            self._script_errors.append(error)
            return Fault.status(500, f"The script raised {error!r}")
        return Reply(answer) if isinstance(answer, str) else answer

    async def _answer(self, request, call, reply):
        if reply.delay:
            await asyncio.sleep(reply.delay)
        if not call.stream:
            body = (self.profile.body if self.profile else wire.BODIES[call.dialect])(call, reply)
            self._complete(request, call, reply)
            return _json(body)
        events, ending = (self.profile.events if self.profile else wire.EVENTS[call.dialect])(call, reply)
        response = await _open_stream(request)
        if reply.chunk_delay:
            for event in events:
                await response.write(wire.frame(event))
                await asyncio.sleep(reply.chunk_delay)
        else:
            await response.write(b"".join(map(wire.frame, events)))
        self._complete(request, call, reply)
        await response.write_eof(b"".join(map(wire.frame, ending)))
        return response

    def _complete(self, request, call, reply):
        """Counted just before the last write, so that a caller who has the reply finds it in the tally."""
        if request.transport is None or request.transport.is_closing():
            raise ConnectionResetError
        self.tally["calls"] += 1
        if reply.usage:
            for name in self.tally.keys() - {"calls"}:
                self.tally[name] += getattr(reply.usage, name)
        self.completed.append(call)


def _json(body, status=200, headers=None):
    return web.Response(
        body=wire.encode(body), status=status, headers=headers, content_type="application/json"
    )


def _refusal(dialect, fault):
    if fault.kind == "body":
        return _json(fault.exact, fault.code, fault.headers)
    status, body = wire.error(dialect, fault)
    return _json(body, status, None if fault.retry_after is None else {"Retry-After": str(fault.retry_after)})


async def _open_stream(request):
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    return response


async def _fail(request, call, fault):
    if fault.kind in ("status", "body", "overflow", "quota"):
        return _refusal(call.dialect, fault)
    if fault.kind == "keep_alive":
        response = await _open_stream(request)
        while True:
            await response.write(b": keep-alive\n\n")
            await asyncio.sleep(0.05)
    unfinished = Reply("This reply never reaches its", usage=None)
    body = wire.BODIES[call.dialect](call, unfinished)
    events, _ = wire.EVENTS[call.dialect](call, unfinished)
    if fault.kind == "error_in_200":
        _, body = wire.error(call.dialect, fault)
        events = [*events[:1], body if call.dialect == "chat" else {"type": "error", **body}]
    elif fault.kind == "no_choices":
        body, events = wire.without_answer(call, unfinished)
    if call.stream and fault.kind != "disconnect":
        response = await _open_stream(request)
        await response.write_eof(b"".join(map(wire.frame, events)))
        return response
    if fault.kind == "cut":
        data = wire.encode(body)
        response = web.StreamResponse(headers={"Content-Type": "application/json"})
        response.content_length = len(data)
        await response.prepare(request)
        await response.write(data[: len(data) // 2])
    if fault.kind in ("cut", "disconnect"):
        if request.transport:
            request.transport.close()
        raise ConnectionResetError
    return _json(body)
