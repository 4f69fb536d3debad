"""Two ways to put the proxy's port on a container's own loopback. Neither needs anything of its image."""

import asyncio
import contextlib
import socket
import sys
from collections.abc import Sequence
from pathlib import Path

from vftui.core.aio import end_tasks
from vftui.core.errors import SandboxError
from vftui.runtimes.container.engine import ContainerEngine, client_environment
from vftui.runtimes.container.relay import HEADER
from vftui.runtimes.execution.processes import HostProcess
from vftui.runtimes.forwarding import MOST_CONNECTIONS, Forwarder, receive_socket

_HERE = Path(__file__).parent


async def bridge_by_namespace(pid: str, label: str, port: int) -> Forwarder:
    """Listen inside the container's network namespace. Raises OSError but on Linux, as root or rootless."""
    forwarder = Forwarder(port)
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            argv = [sys.executable, "-I", "-S", str(_HERE / "enter_network.py"), pid, label, str(port)]
            helper = await HostProcess.start(argv, {}, _HERE, None, 1000, stdin_from=theirs.fileno())
        try:
            await forwarder.serve(await receive_socket(ours))
        except OSError as error:
            if str(error) != "shared":  # On the host's own network, the port is already there.
                raise
        finally:
            await helper.exited.wait()
            helper.close()
    return forwarder


class Sidecar:
    """A relay in a small container beside the rollout's. It works with any engine, Docker Desktop's included."""

    def __init__(self, port: int) -> None:
        self._port = port
        self._process: asyncio.subprocess.Process | None = None
        self._writers: dict[int, asyncio.StreamWriter] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    async def start(self, engine: ContainerEngine, run_words: Sequence[str], image: str) -> None:
        pipe, script = asyncio.subprocess.PIPE, (_HERE / "relay.py").read_text()
        relay = ["--entrypoint", "python3", image, "-I", "-c", script, str(self._port)]
        argv = [engine.program, *run_words, *relay]
        self._process = process = await asyncio.create_subprocess_exec(
            *argv, stdin=pipe, stdout=pipe, stderr=pipe, env=client_environment(), start_new_session=True
        )
        assert process.stdout and process.stderr
        try:
            await process.stdout.readexactly(HEADER.size)
        except asyncio.IncompleteReadError:
            why = (await process.stderr.read()).decode(errors="replace").strip()
            raise SandboxError(
                f"the relay did not start; harness.runtime.relay_image must have Python: {why}"
            ) from None
        self._tasks.add(asyncio.create_task(self._dispatch(process.stdout)))

    async def close(self) -> None:
        await end_tasks(self._tasks)
        for writer in self._writers.values():
            writer.close()
        if self._process and self._process.returncode is None:
            assert self._process.stdin
            self._process.stdin.close()
            await self._process.communicate()

    async def _dispatch(self, frames: asyncio.StreamReader) -> None:
        with contextlib.suppress(asyncio.IncompleteReadError):
            while True:
                number, size = HEADER.unpack(await frames.readexactly(HEADER.size))
                data = await frames.readexactly(size)
                with contextlib.suppress(OSError):
                    await self._deliver(number, data)

    async def _deliver(self, number: int, data: bytes) -> None:
        if not data:
            if writer := self._writers.pop(number, None):
                writer.close()
            return
        if number not in self._writers:
            if len(self._writers) >= MOST_CONNECTIONS:
                return await self._send(number, b"")
            reader, self._writers[number] = await asyncio.open_connection("127.0.0.1", self._port)
            task = asyncio.create_task(self._send_back(number, reader))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        self._writers[number].write(data)
        await self._writers[number].drain()

    async def _send_back(self, number: int, reader: asyncio.StreamReader) -> None:
        with contextlib.suppress(OSError):
            while data := await reader.read(1 << 16):
                await self._send(number, data)
        with contextlib.suppress(OSError):
            await self._send(number, b"")

    async def _send(self, number: int, data: bytes) -> None:
        assert self._process and self._process.stdin
        self._process.stdin.write(HEADER.pack(number, len(data)) + data)
        await self._process.stdin.drain()
