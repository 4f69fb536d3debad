"""The network of a sandbox's set-up: an HTTP proxy on its loopback, which the engine serves.

A process cannot be moved out of the host's network. So the sandbox never enters it, and a server that the set-up
starts lives on for the agent, with no way out once this proxy has been switched off.
"""

import asyncio
import base64
import contextlib
import socket
from collections.abc import Awaitable, Callable
from urllib.parse import SplitResult, unquote, urlsplit

from vftui.core.aio import end_tasks
from vftui.core.errors import InputError, SandboxError
from vftui.core.proxies import is_local_host, proxy_for
from vftui.core.tls import describe_connection_error, trusted_certificates
from vftui.runtimes.execution.programs import Finished
from vftui.runtimes.forwarding import Listener, copy_stream
from vftui.runtimes.network import NO_NETWORK

# Below the ports that the kernel deals out, so never one that must be let through.
PORT = 31280
VARIABLES = {
    **dict.fromkeys(("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"), f"http://127.0.0.1:{PORT}"),
    "NODE_USE_ENV_PROXY": "1",
}

_LAST_BYTES = 8000

_Pair = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class SetupProxy(Listener):
    """Carries HTTP requests and CONNECT tunnels. `localhost` is the sandbox's own, and failing that the host's."""

    def __init__(
        self, inner_socket: Callable[[int], Awaitable[socket.socket]], log: Callable[[str, str], None]
    ) -> None:
        super().__init__()
        self._inner_socket = inner_socket
        self._log = log
        self._is_on = True
        self._outward: set[asyncio.Task[None]] = set()

    async def switch(self, is_on: bool) -> None:
        """Switched off, it ends each connection that leaves the sandbox, and makes no more."""
        self._is_on = is_on
        if not is_on:
            await end_tasks(list(self._outward))

    async def _carry(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        # A failure closes the connection. A reply with a status would pass for the server's.
        with contextlib.suppress(OSError, ValueError, EOFError, asyncio.LimitOverrunError, SandboxError):
            request = _Request(await reader.readuntil(b"\r\n\r\n"))
            if is_local_host(request.host) and (inside := await self._connect_inside(request)):
                await _join(request, (reader, writer), inside)
            elif self._is_on and (task := asyncio.current_task()):
                self._outward.add(task)
                task.add_done_callback(self._outward.discard)
                await self._carry_out(request, (reader, writer))

    async def _connect_inside(self, request: "_Request") -> _Pair | None:
        for host in ("127.0.0.1", "::1") if request.host == "localhost" else (request.host,):
            with contextlib.suppress(OSError), contextlib.ExitStack() as unused:
                family = socket.AF_INET6 if ":" in host else socket.AF_INET
                inner = unused.enter_context(await self._inner_socket(family))
                inner.setblocking(False)
                await asyncio.get_running_loop().sock_connect(inner, (host, request.port))
                unused.pop_all()
                return await asyncio.open_connection(sock=inner)
        return None

    async def _carry_out(self, request: "_Request", client: _Pair) -> None:
        try:
            proxy = request.users_proxy()
        except InputError as error:
            self._log("network", f"the set-up could not reach {request.host}: {error}\n")
            return
        tls = trusted_certificates() if proxy and proxy.scheme == "https" else None
        host, port = (
            (proxy.hostname, proxy.port or (443 if tls else 80)) if proxy else (request.host, request.port)
        )
        try:
            server = await asyncio.open_connection(host, port, ssl=tls)
        except OSError as error:
            if not is_local_host(request.host):  # A set-up may be waiting for its own server.
                why = describe_connection_error(error)
                self._log("network", f"the set-up could not reach {host}:{port}: {why}\n")
            return
        await _join(request, client, server, proxy)


class _Request:
    """The head of a request to a proxy."""

    def __init__(self, head: bytes) -> None:
        first, *self._headers = head.decode("latin-1").removesuffix("\r\n\r\n").split("\r\n")
        self._method, self._target, self._version = first.split(" ")
        self.is_tunnel = self._method == "CONNECT"
        self._url = urlsplit(f"//{self._target}" if self.is_tunnel else self._target)
        if not self._url.hostname:
            raise ValueError("no host")
        self.host, self.port = self._url.hostname, self._url.port or 80

    def users_proxy(self) -> SplitResult | None:
        """Return the proxy that the user's own settings name for this request. A tunnel counts as HTTPS."""
        address = proxy_for(f"{'https' if self.is_tunnel else 'http'}://{self._url.netloc}")
        return urlsplit(address) if address else None

    def head_for(self, proxy: SplitResult | None) -> bytes:
        """The head to send on, to the server or to another proxy."""
        path = self._url._replace(scheme="", netloc="", path=self._url.path or "/").geturl()
        headers = [line for line in self._headers if not line.lower().startswith("proxy-")]
        if not (self.is_tunnel or any(line.lower().startswith("upgrade:") for line in headers)):
            # The client's next request on this connection could be for another server.
            headers = [line for line in headers if not line.lower().startswith("connection:")]
            headers.append("Connection: close")
        if proxy and proxy.username:
            login = f"{unquote(proxy.username)}:{unquote(proxy.password or '')}"
            headers.append(f"Proxy-Authorization: Basic {base64.b64encode(login.encode()).decode()}")
        first = f"{self._method} {self._target if proxy else path} {self._version}"
        return "\r\n".join([first, *headers, "", ""]).encode("latin-1")


async def _join(request: _Request, client: _Pair, server: _Pair, proxy: SplitResult | None = None) -> None:
    with contextlib.closing(server[1]):
        if request.is_tunnel and not proxy:
            client[1].write(b"HTTP/1.1 200 Connection established\r\n\r\n")
        else:
            server[1].write(request.head_for(proxy))
        await asyncio.gather(copy_stream(client[0], server[1]), copy_stream(server[0], client[1]))


def was_bypassed(finished: Finished) -> bool:
    """Whether a command failed as one does that looks for the network without the proxy."""
    return bool(finished.exit_code and NO_NETWORK.search(_end_of_output(finished)))


def bypass_error(finished: Finished) -> SandboxError:
    line = next(filter(NO_NETWORK.search, reversed(_end_of_output(finished).splitlines())))
    return SandboxError(
        f"a command of the set-up found no network ({line.strip()[:300]}). In a sandbox the set-up has it through "
        'https_proxy, which this command does not use. Set harness.runtime.type = "container"'
    )


def _end_of_output(finished: Finished) -> str:
    return b"\n".join((finished.stdout[-_LAST_BYTES:], finished.stderr[-_LAST_BYTES:])).decode(
        errors="replace"
    )
