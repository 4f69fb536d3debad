"""Loopback servers for harnesses that need a socket. The pool grows and shrinks with demand."""

import asyncio
import logging
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from aiohttp import web

from vftui.config.run import InterceptionConfig
from vftui.interception.routes import Routes, Seat
from vftui.interception.slot import Slot
from vftui.interception.tool_server import ToolServer

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Address:
    url: str
    """Ends in /v1."""
    token: str
    """Stands in for the key. It is dead once the rollout ends."""


class _Server:
    def __init__(self, config: InterceptionConfig) -> None:
        self.seats: dict[str, Seat] = {}
        self.url = ""
        self._routes = Routes(self.seats, config)

    async def start(self) -> None:
        self._runner = web.ServerRunner(
            web.Server(self._routes.handle, access_log=None), shutdown_timeout=0.5
        )
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=1024).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}/v1"

    async def stop(self) -> None:
        await self._runner.cleanup()


class ServerPool:
    def __init__(self, config: InterceptionConfig) -> None:
        self._config = config
        self._servers: list[_Server] = []
        self._growing = asyncio.Lock()
        self._stopping: set[asyncio.Task[None]] = set()

    def __len__(self) -> int:
        return len(self._servers)

    @asynccontextmanager
    async def serve(self, slot: Slot, model: str, tools: ToolServer | None = None) -> AsyncIterator[Address]:
        token = f"vftui-{secrets.token_hex(24)}"
        async with self._growing:
            server = await self._server_with_room()
            server.seats[token] = Seat(slot, model, tools)
        try:
            yield Address(server.url, token)
        finally:
            del server.seats[token]
            if not server.seats and len(self._servers) > 1:
                self._retire(server)

    async def close(self) -> None:
        for server in list(self._servers):
            self._retire(server)
        await asyncio.gather(*self._stopping)

    async def _server_with_room(self) -> _Server:
        # The oldest first, so that the newest empty out when demand falls.
        server = next((s for s in self._servers if len(s.seats) < self._config.multiplex), None)
        if server is None:
            server = _Server(self._config)
            await server.start()
            self._servers.append(server)
            log.info("proxy servers: %d", len(self._servers))
        return server

    def _retire(self, server: _Server) -> None:
        self._servers.remove(server)
        log.info("proxy servers: %d", len(self._servers))
        stopping = asyncio.create_task(server.stop())
        self._stopping.add(stopping)
        stopping.add_done_callback(self._stopping.discard)
