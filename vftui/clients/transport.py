"""Sends one request to an endpoint, through the user's HTTP proxy if any, and reads its whole answer."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager
from functools import partial
from importlib.metadata import version
from urllib.parse import urlsplit

import aiohttp

from vftui.config.endpoint import Endpoint
from vftui.core.calls import Usage
from vftui.core.clock import ActiveClock, OutOfTime
from vftui.core.errors import describe
from vftui.core.proxies import proxy_for
from vftui.core.secrets import redact_bytes
from vftui.core.text import Json, from_json, json_object, to_json
from vftui.core.tls import describe_connection_error, tls_for
from vftui.dialects.base import Dialect, Failure, FailureKind
from vftui.dialects.failures import classify, no_answer

MAX_REPLY_BYTES = 256 << 20

_CONNECT_SECONDS = 10.0
# Below the five seconds after which uvicorn, and so vLLM, closes an idle connection under the next request.
_KEEP_ALIVE_SECONDS = 4.0
_REPLIES_AT_ONCE = 8
_STALE_CONNECTIONS = 3
# A 4xx refuses a call before the model works on it, except for these timeouts. Of the 5xx, only "too busy" does.
_MAY_BE_BILLED = (408, 424, 499)
_BUSY = (503, 529)


class Transport:
    """The HTTP session with one endpoint."""

    def __init__(self, endpoint: Endpoint, dialect: Dialect, key: str | None, url: str | None = None) -> None:
        self._base = urlsplit(endpoint.base_url or "")
        self._dialect = dialect
        self._timeout = endpoint.timeout
        self._stagger = asyncio.Semaphore(_REPLIES_AT_ONCE)
        self.url = url or self._url(dialect.path)
        # Read once: aiohttp's own `trust_env` reads the environment on every call.
        proxy = proxy_for(self.url)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                limit=0, keepalive_timeout=_KEEP_ALIVE_SECONDS, ssl=tls_for(self.url, proxy)
            ),
            headers={
                "content-type": "application/json",
                "user-agent": f"vftui/{version('vftui')}",
                **dialect.auth_headers(key),
                **{name.lower(): value for name, value in endpoint.read_headers().items()},
            },
            timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            proxy=proxy,
        )

    async def close(self) -> None:
        await self._session.close()

    async def send(
        self,
        body: bytes,
        headers: Mapping[str, str],
        on_open: Callable[[], None],
        on_content: Callable[[str], None],
    ) -> Json:
        """Send a request and return the reply's body, passing each piece to `on_content`. Raises only Failure."""
        silence = ActiveClock()

        def on_piece(text: str) -> None:
            silence.set(0.0)
            on_content(text)

        try:
            async with silence.limit(self._timeout), await self._post(body, headers) as response:
                on_open()
                if response.headers.get("server") == "llama.cpp":
                    self._keep_no_connections(response)
                # Stagger the replies, so that rollouts do not all send their next call at the same moment.
                async with self._stagger:
                    await asyncio.sleep(0)
                return _without_secrets(await self._read(response, on_piece))
        except OutOfTime:
            why = f"no content came for {self._timeout:g}s. client.timeout sets that limit"
            raise Failure(FailureKind.TRANSIENT, why) from None
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.InvalidURL) as error:
            raise Failure(
                FailureKind.UNREACHABLE, f"cannot connect: {_cause(error)}", usage=Usage()
            ) from None
        except aiohttp.ClientHttpProxyError as error:
            # Its own text has the proxy's URL, password and all.
            why = f"cannot connect: the proxy answered {error.status} {error.message}"
            raise Failure(FailureKind.UNREACHABLE, why, usage=Usage()) from None
        except (aiohttp.ClientError, OSError) as error:
            raise Failure(FailureKind.TRANSIENT, f"the connection failed: {describe(error)}") from None

    async def _post(self, body: bytes, headers: Mapping[str, str]) -> aiohttp.ClientResponse:
        # A redirect is not followed: it could lead to a host that the config does not name.
        post = partial(self._session.post, self.url, data=body, headers=headers, allow_redirects=False)
        for _ in range(_STALE_CONNECTIONS):
            try:
                return await post()
            except aiohttp.ClientOSError as error:
                # A request that could not be written was never seen, so it is neither failed nor billed.
                if not isinstance(error.__cause__, aiohttp.ClientConnectionResetError):
                    raise
        return await post()

    def _keep_no_connections(self, response: aiohttp.ClientResponse) -> None:
        """llama.cpp closes one unannounced after a stream, and a request just sent on it would count as unmetered."""
        self._session.headers["connection"] = "close"
        if response.connection and response.connection.protocol is not None:
            response.connection.protocol.force_close()

    async def is_up(self) -> bool:
        """Whether the list of models, which is free to ask for, gets any answer but a server error."""
        try:
            async with self._get_models() as response:
                return response.status < 500 or response.status == 501
        except (aiohttp.ClientError, OSError):
            return False

    async def model_names(self) -> list[str] | None:
        """The models that the endpoint says it serves. None if it has no such list."""
        try:
            async with self._get_models() as response:
                listed = from_json(await response.read())
            models = listed if isinstance(listed, list) else listed["data"]  # Together gives the bare list.
            return [str(model["id"]) for model in models or ()]
        except (aiohttp.ClientError, OSError, ValueError, LookupError, TypeError):
            return None

    def _get_models(self) -> AbstractAsyncContextManager[aiohttp.ClientResponse]:
        timeout = aiohttp.ClientTimeout(total=_CONNECT_SECONDS)
        return self._session.get(self._url("/models"), timeout=timeout, allow_redirects=False)

    def _url(self, route: str) -> str:
        return self._base._replace(path=self._base.path + route).geturl()

    async def _read(self, response: aiohttp.ClientResponse, on_content: Callable[[str], None]) -> Json:
        streamed = response.status == 200 and response.content_type == "text/event-stream"
        assembler = self._dialect.assembler() if streamed else None
        chunks, size = [], 0
        try:
            async for chunk in response.content.iter_any():
                size += len(chunk)
                if size > MAX_REPLY_BYTES:
                    raise Failure(FailureKind.REFUSED, f"the reply is over {MAX_REPLY_BYTES >> 20} MB")
                if assembler is None:
                    chunks.append(chunk)
                    continue
                before, text = assembler.content_events, assembler.feed(chunk)
                if assembler.content_events > before:
                    on_content(text)
        except aiohttp.ClientPayloadError:
            # The assembler knows whether the stream was whole when the connection broke.
            if assembler is None:
                raise
        if assembler is not None:
            return assembler.finish()
        data = redact_bytes(b"".join(chunks))
        if 300 <= response.status < 400:
            where = response.headers.get("location")
            raise Failure(FailureKind.NOT_FOUND, f"it redirects to {where}", response.status, usage=Usage())
        if response.status >= 400:
            failure = classify(response.status, response.headers, data)
            if response.status not in _MAY_BE_BILLED and (response.status < 500 or response.status in _BUSY):
                failure.usage = Usage()
            raise failure
        if (body := json_object(data)) is None:
            raise no_answer(f"it is not a JSON object: {data[:200]!r}")
        return body


def _cause(error: Exception) -> str:
    cause = getattr(error, "os_error", error)
    if isinstance(cause, ConnectionRefusedError):
        by_proxy = isinstance(error, aiohttp.ClientProxyConnectionError)
        return "nothing is listening at the proxy" if by_proxy else "nothing is listening there"
    return describe_connection_error(cause)


def _without_secrets(body: Json) -> Json:
    data = to_json(body)
    redacted = redact_bytes(data)
    return body if redacted == data else dict(from_json(redacted))
