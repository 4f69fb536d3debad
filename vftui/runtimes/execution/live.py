"""A program in a runtime that is written to and read from while it runs."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import IO, Any, Self

from vftui.core.errors import SandboxError
from vftui.runtimes.base import MAX_OUTPUT_BYTES, Runtime
from vftui.runtimes.execution.programs import Program

# The first line of the output is the program's id as the runtime knows it, which is where a signal must be sent.
ANNOUNCE_PID = 'echo $$; exec "$@"'


class _Output:
    """One of a program's streams, as its pieces. A reader that falls too far behind gets an error."""

    def __init__(self) -> None:
        self._unread = bytearray()
        self._changed = asyncio.Event()
        self._has_ended = self._has_overflowed = False

    def add(self, data: bytes) -> None:
        self._has_overflowed |= len(self._unread) + len(data) > MAX_OUTPUT_BYTES
        if not self._has_overflowed:
            self._unread += data
        self._changed.set()

    def end(self) -> None:
        self._has_ended = True
        self._changed.set()

    async def take_line(self) -> bytes:
        while b"\n" not in self._unread and not self._has_ended:
            await self._next_change()
        line, _, self._unread = self._unread.partition(b"\n")
        return bytes(line)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bytes:
        while not self._unread:
            if self._has_overflowed:
                raise SandboxError(f"over {MAX_OUTPUT_BYTES >> 20} MB of a process's output were left unread")
            if self._has_ended:
                raise StopAsyncIteration
            await self._next_change()
        piece, self._unread = bytes(self._unread), bytearray()
        return piece

    async def _next_change(self) -> None:
        self._changed.clear()
        await self._changed.wait()


class RuntimeProcess:
    """What `Runtime.open_process` gives. Iterate over `stdout` and `stderr` with `async for`."""

    def __init__(
        self,
        runtime: Runtime[Any],
        program: Program,
        stdin: asyncio.StreamWriter,
        end: Callable[[], Awaitable[None]],
    ) -> None:
        self._runtime, self._program, self._stdin, self._end = runtime, program, stdin, end
        self._pid = ""
        self._outputs = {1: _Output(), 2: _Output()}
        self.stdout: AsyncIterator[bytes] = self._outputs[1]
        self.stderr: AsyncIterator[bytes] = self._outputs[2]
        program.stream_to(lambda fd, data: self._outputs[fd].add(data))
        self._ending = asyncio.create_task(self._close_at_exit())

    @classmethod
    async def attach(
        cls, runtime: Runtime[Any], program: Program, pipe: IO[bytes], end: Callable[[], Awaitable[None]]
    ) -> Self:
        """Take over a program that was started through ANNOUNCE_PID, with `pipe` as the way to its input."""
        loop = asyncio.get_running_loop()
        transport, protocol = await loop.connect_write_pipe(
            lambda: asyncio.StreamReaderProtocol(asyncio.StreamReader()), pipe
        )
        process = cls(runtime, program, asyncio.StreamWriter(transport, protocol, None, loop), end)
        process._pid = (await process._outputs[1].take_line()).decode(errors="replace")
        if not process._pid.isdecimal():
            why = b"".join([piece async for piece in process.stderr]).decode(errors="replace")
            raise SandboxError(f"cannot start a process: {why.strip()[-2000:]}")
        return process

    async def write(self, data: bytes) -> None:
        """Write to its standard input. Raises ConnectionError if it has exited."""
        self._stdin.write(data)
        await self._stdin.drain()

    async def wait(self) -> int:
        await asyncio.shield(self._ending)
        return self._program.exit_code

    async def poll(self) -> int | None:
        """Its exit code, or None while it runs."""
        return self._program.exit_code if self._program.exited.is_set() else None

    async def terminate(self) -> None:
        """Send it SIGTERM."""
        if not self._program.exited.is_set():
            with contextlib.suppress(SandboxError):  # It has died with its runtime.
                await self._runtime.run(["sh", "-c", 'kill -TERM "$1"', "sh", self._pid])

    async def kill(self) -> None:
        """Kill it and all that it started."""
        if not self._program.exited.is_set():
            await self._end()

    async def _close_at_exit(self) -> None:
        try:
            await self._program.ended()
        finally:
            self._stdin.close()
            for output in self._outputs.values():
                output.end()
