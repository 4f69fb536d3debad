"""Carries connections from a socket inside a runtime to one port of the engine's loopback, and to no other."""

import asyncio
import contextlib
import socket
from abc import ABC, abstractmethod

from vftui.core.aio import end_tasks

_CHUNK = 1 << 16
# A program inside must not be able to use up the engine's descriptors.
MOST_CONNECTIONS = 256


class Listener(ABC):
    """Accepts a bounded number of connections on a listening socket, and carries each somewhere."""

    def __init__(self) -> None:
        self._connections: set[asyncio.Task[None]] = set()
        self._server: asyncio.Server | None = None

    async def serve(self, listening: socket.socket) -> None:
        self._server = await asyncio.start_server(self._accept, sock=listening)

    async def close(self) -> None:
        if self._server:
            self._server.close()
        await end_tasks(self._connections)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if len(self._connections) >= MOST_CONNECTIONS:
            writer.close()
            return
        connection = asyncio.create_task(self._carry(reader, writer))
        self._connections.add(connection)
        connection.add_done_callback(self._connections.discard)
        connection.add_done_callback(lambda _: writer.close())

    @abstractmethod
    async def _carry(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None: ...


class Forwarder(Listener):
    """Joins each connection to a port of the loopback."""

    def __init__(self, port: int) -> None:
        super().__init__()
        self._port = port

    async def _carry(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(OSError):
            back, onward = await asyncio.open_connection("127.0.0.1", self._port)
            with contextlib.closing(onward):
                await asyncio.gather(copy_stream(reader, onward), copy_stream(back, writer))


async def copy_stream(source: asyncio.StreamReader, target: asyncio.StreamWriter) -> None:
    try:
        while data := await source.read(_CHUNK):
            target.write(data)
            await target.drain()
        if target.can_write_eof():
            target.write_eof()
        else:  # TLS cannot close one direction alone.
            target.close()
    except OSError:
        target.close()


async def receive_socket(channel: socket.socket) -> socket.socket:
    """The socket that a process sends over `channel`. If it sends words instead, they become an OSError."""
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(channel, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(channel)
    words, descriptors, _, _ = socket.recv_fds(channel, 1000, 1)
    if not descriptors:
        raise OSError(words.decode(errors="replace") or "no socket was sent")
    received = socket.socket(fileno=descriptors[0])
    received.set_inheritable(False)
    return received
