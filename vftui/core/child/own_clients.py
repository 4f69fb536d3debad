"""Hands the engine each model call that a child's code makes with a client of its own.

The OpenAI and Anthropic SDKs send through httpx or its successor httpx2, whatever their base URL, so the calls are
taken there, and from `urllib` and urllib3, through which `requests` sends. Any other request goes out as it would have.
"""

import asyncio
import importlib
import io
import json
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from http.client import HTTPMessage
from types import ModuleType
from typing import Any
from urllib.parse import urlsplit

from vftui.core.child.channel import Json

_DIALECTS = {"/chat/completions": "chat", "/responses": "responses", "/messages": "messages"}


class OwnClients(ABC):
    """Patches the HTTP libraries, so that model calls go to the engine and not to the network."""

    def __init__(self) -> None:
        self._proxies: set[str] = set()
        self._pid = os.getpid()

    def add_proxy(self, base_url: str) -> None:
        """Leave calls to this URL alone: they are already metered, as the agent's."""
        self._proxies.add(base_url)

    def install(self) -> None:
        for name, patch in (
            ("httpx", _patch_httpx),
            ("httpx2", _patch_httpx),
            ("urllib3", _patch_urllib3),
            ("urllib.request", _patch_urllib),
        ):
            with suppress(ImportError):
                patch(importlib.import_module(name), self)

    @abstractmethod
    def send(self, call: Json) -> "Future[Json] | None":
        """Hand a call to the engine, which replies with a status, headers and text. None lets it go out as it is."""

    def response_in(self, reply: Json) -> Json:
        return reply

    def abandon(self) -> None:  # noqa: B027 - the engine is told in any case
        """Called where the code stops waiting for a reply."""

    @property
    def is_in_a_fork(self) -> bool:
        """Whether this process is a fork, which has no channel to the engine."""
        return os.getpid() != self._pid

    def watches(self, url: str) -> bool:
        """Whether a request to this URL may be a model call that is to be forwarded."""
        is_a_proxy = f"http://{urlsplit(url).netloc}/v1" in self._proxies
        return route_of(url) is not None and not (self.is_in_a_fork or is_a_proxy)

    def forward(
        self, method: str, url: str, headers: Mapping[str, str], content: object
    ) -> "Future[Json] | None":
        """Send a model call to the engine and return the future reply. None for any other request."""
        route = route_of(url)
        if method != "POST" or route is None or not isinstance(content, (bytes, str)):
            return None
        try:
            body = json.loads(content)
        except ValueError:
            return None
        if not (isinstance(body, dict) and "model" in body and body.keys() & {"messages", "input"}):
            return None
        parts = urlsplit(url)
        call = {
            "base_url": parts._replace(path=parts.path.rstrip("/").removesuffix(route)).geturl(),
            "dialect": _DIALECTS[route],
            "headers": {name.lower(): value for name, value in headers.items()},
            "body": body,
        }
        return self.send(call)

    async def wait_for(self, reply: "Future[Json]") -> Json:
        try:
            return await asyncio.wrap_future(reply)
        except asyncio.CancelledError:
            self.abandon()
            raise


def route_of(url: str) -> str | None:
    """The route of the three dialects at which this URL ends, if it ends at one."""
    path = urlsplit(url).path.rstrip("/")
    return next((route for route in _DIALECTS if path.endswith(route)), None)


def propagate_to_threads(rollout: ContextVar[Any], unset: object) -> None:
    """Have work on another thread count for the rollout that handed it over, as `asyncio.to_thread` does."""
    submit, start = ThreadPoolExecutor.submit, threading.Thread.start

    def run_for(value: object, work: Any, /, *args: Any, **keys: Any) -> Any:
        rollout.set(value)
        return work(*args, **keys)

    def submit_in_context(pool: ThreadPoolExecutor, work: Any, /, *args: Any, **keys: Any) -> "Future[Any]":
        return submit(pool, partial(run_for, rollout.get(unset), work), *args, **keys)

    def start_in_context(thread: threading.Thread) -> None:
        thread.run = partial(run_for, rollout.get(unset), thread.run)  # type: ignore[method-assign]
        start(thread)

    ThreadPoolExecutor.submit = submit_in_context  # type: ignore[method-assign,assignment]
    threading.Thread.start = start_in_context  # type: ignore[method-assign,assignment]


def _patch_httpx(httpx: ModuleType, clients: OwnClients) -> None:
    in_process = (httpx.MockTransport, httpx.ASGITransport, httpx.WSGITransport)

    def response(reply: Json) -> Any:
        answer = clients.response_in(reply)
        return httpx.Response(answer["status"], headers=answer["headers"], content=answer["text"].encode())

    class Transport:
        def __init__(self, inner: Any) -> None:
            self._inner = inner

        def handle_request(self, request: Any) -> Any:
            reply = clients.forward(request.method, str(request.url), request.headers, request.read())
            return response(reply.result()) if reply else self._inner.handle_request(request)

        async def handle_async_request(self, request: Any) -> Any:
            content = await request.aread()
            if reply := clients.forward(request.method, str(request.url), request.headers, content):
                return response(await clients.wait_for(reply))
            return await self._inner.handle_async_request(request)

    def patch(client: Any) -> None:
        # Not `send`: here a request already has its credentials, and a client's own transport is seen too.
        choose = client._transport_for_url

        def transport_for_url(self: Any, url: Any) -> Any:
            inner = choose(self, url)
            return (
                Transport(inner) if clients.watches(str(url)) and not isinstance(inner, in_process) else inner
            )

        client._transport_for_url = transport_for_url

    patch(httpx.Client)
    patch(httpx.AsyncClient)


def _patch_urllib3(urllib3: ModuleType, clients: OwnClients) -> None:
    send = urllib3.HTTPConnectionPool.urlopen

    def send_or_forward(
        pool: Any, method: str, url: str, body: Any = None, headers: Any = None, *args: Any, **keys: Any
    ) -> Any:
        is_usual = pool.port in (None, {"http": 80, "https": 443}.get(pool.scheme))
        host = (f"[{pool.host}]" if ":" in pool.host else pool.host) + ("" if is_usual else f":{pool.port}")
        whole = f"{pool.scheme}://{host}{url}" if url.startswith("/") else url  # A proxy is given it whole.
        reply = clients.watches(whole) and clients.forward(method, whole, headers or pool.headers, body)
        if not reply:
            return send(pool, method, url, body, headers, *args, **keys)
        answer = clients.response_in(reply.result())
        text, preload = io.BytesIO(answer["text"].encode()), keys.get("preload_content", True)
        return urllib3.HTTPResponse(text, answer["headers"], answer["status"], preload_content=preload)

    urllib3.HTTPConnectionPool.urlopen = send_or_forward


def _patch_urllib(urllib: ModuleType, clients: OwnClients) -> None:
    send = urllib.AbstractHTTPHandler.do_open

    def send_or_forward(handler: Any, connection: Any, request: Any, **keys: Any) -> Any:
        url, method = request.full_url, request.get_method()
        reply = clients.watches(url) and clients.forward(
            method, url, dict(request.header_items()), request.data
        )
        if not reply:
            return send(handler, connection, request, **keys)
        answer, headers = clients.response_in(reply.result()), HTTPMessage()
        for name, value in answer["headers"].items():
            headers[name] = value
        response = urllib.addinfourl(io.BytesIO(answer["text"].encode()), headers, url, answer["status"])
        response.msg = response.reason = ""
        return response

    urllib.AbstractHTTPHandler.do_open = send_or_forward
