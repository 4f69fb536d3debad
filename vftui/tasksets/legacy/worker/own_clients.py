"""Hands the engine each model call that the environment makes with a client of its own.

The OpenAI and Anthropic SDKs send through httpx or its successor httpx2, whatever their base URL, so the calls are
taken there, and from `requests`. Any other request goes out as it would have.
"""

import asyncio
import importlib
import io
import json
import os
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import suppress
from types import ModuleType
from typing import Any
from urllib.parse import urlsplit

from vftui.core.child.channel import Channel, Json

from . import rollouts

_DIALECTS = {"/chat/completions": "chat", "/responses": "responses", "/messages": "messages"}


class OwnClients:
    """Patches the HTTP libraries, so that model calls go to the engine and not to the network."""

    def __init__(self, channel: Channel) -> None:
        self._proxies: set[str] = set()
        self._channel = channel
        self._pid = os.getpid()

    def add_proxy(self, base_url: str) -> None:
        """Leave calls to this URL alone: they are already metered, as the agent's."""
        self._proxies.add(base_url)

    def install(self) -> None:
        for name, patch in (("httpx", _patch_httpx), ("httpx2", _patch_httpx), ("requests", _patch_requests)):
            with suppress(ImportError):
                patch(importlib.import_module(name), self)

    def route_of(self, url: str) -> str | None:
        """The model API's route at which this URL ends, if calls to it are to be forwarded."""
        parts = urlsplit(url)
        route = next((route for route in _DIALECTS if parts.path.rstrip("/").endswith(route)), None)
        # A fork has no channel to the engine.
        if route is None or os.getpid() != self._pid or f"http://{parts.netloc}/v1" in self._proxies:
            return None
        return route

    def forward(
        self, method: str, url: str, headers: Mapping[str, str], content: object
    ) -> "Future[Json] | None":
        """Send a rollout's model call to the engine and return the future reply. None for any other request."""
        route, owners = self.route_of(url), rollouts.owners()
        if method != "POST" or route is None or not owners or not isinstance(content, (bytes, str)):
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
        return self._channel.request(rollouts=owners, call=call)


async def _await_reply(reply: "Future[Json]") -> Json:
    owners = rollouts.owners()
    try:
        return await asyncio.wrap_future(reply)
    except asyncio.CancelledError:
        rollouts.fail(owners, "it stopped waiting for a model call of its own")
        raise


def _patch_httpx(httpx: ModuleType, clients: OwnClients) -> None:
    in_process = (httpx.MockTransport, httpx.ASGITransport, httpx.WSGITransport)

    def response(answer: Json) -> Any:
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
                return response(await _await_reply(reply))
            return await self._inner.handle_async_request(request)

    def patch(client: Any) -> None:
        # Not `send`: here a request already has its credentials, and a client's own transport is seen too.
        choose = client._transport_for_url

        def transport_for_url(self: Any, url: Any) -> Any:
            inner = choose(self, url)
            return (
                Transport(inner)
                if clients.route_of(str(url)) and not isinstance(inner, in_process)
                else inner
            )

        client._transport_for_url = transport_for_url

    patch(httpx.Client)
    patch(httpx.AsyncClient)


def _patch_requests(requests: ModuleType, clients: OwnClients) -> None:
    send, raw_response = requests.adapters.HTTPAdapter.send, importlib.import_module("urllib3").HTTPResponse

    def send_or_forward(adapter: Any, request: Any, *args: Any, **keys: Any) -> Any:
        if not (reply := clients.forward(request.method, request.url, request.headers, request.body)):
            return send(adapter, request, *args, **keys)
        answer = reply.result()
        body = io.BytesIO(answer["text"].encode())
        raw = raw_response(body, answer["headers"], answer["status"], preload_content=False)
        return adapter.build_response(request, raw)

    requests.adapters.HTTPAdapter.send = send_or_forward
