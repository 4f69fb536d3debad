"""A running program, whose output is capped as it is read."""

import asyncio
import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

from vftui.runtimes.base import ProgramResult

# How long to wait for the pipes once a program has exited. A child left in the background holds them open.
_PIPE_GRACE_SECONDS = 0.1
_DRAIN_SECONDS = 10.0


class CappedOutput:
    """Keeps the head and the tail of a stream, in bounded memory."""

    def __init__(self, limit: int) -> None:
        self._half = max(1, limit // 2)
        self._head = bytearray()
        self._tail = bytearray()
        self._size = 0

    @property
    def cut(self) -> int:
        return max(0, self._size - 2 * self._half)

    @property
    def is_head_full(self) -> bool:
        return len(self._head) == self._half

    def head(self) -> bytes:
        return bytes(self._head)

    def add(self, data: bytes) -> None:
        self._size += len(data)
        room = self._half - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        del self._tail[: -self._half]

    def value(self) -> bytes:
        mark = f"\n[… {self.cut} bytes cut …]\n".encode() if self.cut else b""
        return b"".join((self._head, mark, self._tail))


@dataclass(slots=True)
class Finished:
    """How a program ended, with its output as bytes."""

    exit_code: int
    stdout: bytes = b""
    stderr: bytes = b""
    timed_out: bool = False
    truncated: bool = False

    def decoded(self) -> ProgramResult:
        out, err = (data.decode(errors="replace") for data in (self.stdout, self.stderr))
        return ProgramResult(self.exit_code, out, err, self.timed_out, self.truncated)


class Program(ABC):
    """A started program. A subclass feeds it the output and the exit code."""

    def __init__(self, max_output: int) -> None:
        self.exited = asyncio.Event()
        self.drained = asyncio.Event()
        self.exit_code = 0
        self._changed = asyncio.Event()
        self._output = {1: CappedOutput(max_output), 2: CappedOutput(max_output)}
        self._listener: Callable[[int, bytes], None] | None = None

    @abstractmethod
    def close(self) -> None:
        """Let go of its pipes. A child that still writes to them is then ended by SIGPIPE."""

    def stream_to(self, listener: Callable[[int, bytes], None]) -> None:
        """Hand over the output so far, and then each piece as it comes, with its descriptor. None of it is kept."""
        self._listener = listener
        for fd in (1, 2):
            listener(fd, self._output.pop(fd).value())

    def note_output(self, fd: int, data: bytes) -> None:
        if self._listener:
            self._listener(fd, data)
        elif fd in self._output:
            self._output[fd].add(data)
            self._changed.set()

    def note_exit(self, code: int) -> None:
        # A death by signal, as a shell reports it.
        self.exit_code = code if code >= 0 else 128 - code
        self.exited.set()
        self._changed.set()

    async def prints(self, text: bytes) -> bool:
        """Wait until `text` is on its standard output; False if it exits first."""
        while text not in self._output[1].value():
            if self.exited.is_set():
                return False
            self._changed.clear()
            await self._changed.wait()
        return True

    def output_so_far(self) -> list[bytes]:
        """Its standard output and error, until `finished` takes them."""
        return [stream.value() for stream in self._output.values()]

    async def ended(self) -> None:
        """Wait for the exit, and for the last of the output."""
        await self.exited.wait()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_PIPE_GRACE_SECONDS):
                await self.drained.wait()

    async def first_output(self) -> Finished:
        """Wait until it exits or has printed half of `max_output`, and take that much, once only."""
        while not (self.exited.is_set() or self._output[1].is_head_full):
            self._changed.clear()
            await self._changed.wait()
        if not self._output[1].is_head_full:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_DRAIN_SECONDS):
                    await self.drained.wait()
        out, err = self._output.pop(1), self._output.pop(2)
        return Finished(self.exit_code, out.head(), err.value(), truncated=out.is_head_full)

    async def finished(self, timed_out: bool = False) -> Finished:
        """Wait for the exit and take the output, once only. Whatever is written after this is dropped."""
        await self.ended()
        out, err = self._output.pop(1), self._output.pop(2)
        return Finished(self.exit_code, out.value(), err.value(), timed_out, bool(out.cut or err.cut))
