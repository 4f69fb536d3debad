"""A client's end of an env server. Once the server is lost, every request fails instead of waiting."""

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from vftui.core.errors import InputError
from vftui.core.text import Json
from vftui.training.wire import Socket, open_socket, pack, unpack, zmq

# ZeroMQ's own thread answers these, so a server that is only busy is not taken for dead.
_HEARTBEAT_MS = 2000
_SILENCE_MS = 15_000
_LAST_CANCELS_MS = 500


class Connection:
    def __init__(self, socket: Socket, address: str) -> None:
        self.address = address
        self._socket = socket
        self._waiting: dict[bytes, asyncio.Future[bytes | None]] = {}
        self._is_lost = False

    async def ask(self, method: str, payload: Json) -> Json:
        """Raises InputError if the server refuses or is lost. Cancelling this cancels the request."""
        request_id, data = secrets.token_hex(16), None
        if not self._is_lost:
            reply = self._waiting[request_id.encode()] = asyncio.get_running_loop().create_future()
            self._send(request_id, method, payload)
            try:
                data = await reply
            except asyncio.CancelledError:
                self._send(f"cancel-{request_id}", "cancel", {"request_id": request_id})
                raise
            finally:
                del self._waiting[request_id.encode()]
        if data is None:
            raise InputError(f"the server at {self.address} is gone. Start it again.")
        answer = unpack(data)
        if not answer.get("success"):
            raise InputError(f"the server at {self.address} says: {answer.get('error')}")
        return answer

    async def receive(self) -> None:
        while True:
            self._deliver(await self._socket.recv_multipart())

    async def watch(self, monitor: Socket) -> None:
        """ZeroMQ would reconnect by itself, but a server that came back knows nothing of what was asked."""
        await monitor.recv_multipart()
        with suppress(zmq.Again):
            while True:
                self._deliver(await self._socket.recv_multipart(zmq.NOBLOCK))
        await asyncio.sleep(0.1)  # For a reply that `receive` has taken but not yet handed on.
        self._is_lost = True
        for reply in self._waiting.values():
            if not reply.done():
                reply.set_result(None)

    def _deliver(self, frames: list[bytes]) -> None:
        if (reply := self._waiting.get(frames[0])) and not reply.done():
            reply.set_result(frames[-1])

    def _send(self, request_id: str, method: str, payload: Json) -> None:
        # With no limit on the queue, this never has to wait.
        if not self._socket.closed:
            self._socket.send_multipart([request_id.encode(), method.encode(), pack(payload)])


@asynccontextmanager
async def connect(address: str) -> AsyncIterator[Connection]:
    with open_socket(zmq.DEALER, address, _LAST_CANCELS_MS) as socket:
        socket.rcvhwm = 0
        socket.heartbeat_ivl, socket.heartbeat_timeout = _HEARTBEAT_MS, _SILENCE_MS
        with socket.get_monitor_socket(zmq.EVENT_DISCONNECTED) as monitor:
            try:
                socket.connect(address)
            except zmq.ZMQError:
                raise InputError(
                    f"'{address}' is not an address. Write one such as tcp://127.0.0.1:5000."
                ) from None
            connection = Connection(socket, address)
            loops = [asyncio.create_task(loop) for loop in (connection.receive(), connection.watch(monitor))]
            try:
                yield connection
            finally:
                for loop in loops:
                    loop.cancel()
                await asyncio.wait(loops)
                socket.disable_monitor()
