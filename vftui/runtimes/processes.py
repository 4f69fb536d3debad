"""Runs one host process with capped output, and ends the trees of processes that vftui started."""

import asyncio
import contextlib
import os
import signal
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import cast

import psutil

from vftui.runtimes.base import ProgramResult

LABEL_VARIABLE = "VFTUI_OWNER"

# How long to wait for the pipes once a program has exited. A child left in the background holds them open.
_PIPE_GRACE_SECONDS = 0.1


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

    def add(self, data: bytes) -> None:
        self._size += len(data)
        room = self._half - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        del self._tail[: -self._half]

    def text(self) -> str:
        mark = f"\n[… {self.cut} bytes cut …]\n".encode() if self.cut else b""
        return (self._head + mark + self._tail).decode(errors="replace")


class HostProcess(asyncio.SubprocessProtocol):
    """A program in a session of its own, out of reach of the terminal's signals."""

    def __init__(self, max_output: int) -> None:
        self.exited = asyncio.Event()
        self._drained = asyncio.Event()
        self._output = {1: CappedOutput(max_output), 2: CappedOutput(max_output)}
        self._transport: asyncio.SubprocessTransport

    @classmethod
    async def start(
        cls, argv: Sequence[str], env: Mapping[str, str], cwd: Path, stdin: bytes | None, max_output: int
    ) -> "HostProcess":
        source = asyncio.subprocess.DEVNULL if stdin is None else asyncio.subprocess.PIPE
        transport, process = await asyncio.get_running_loop().subprocess_exec(
            lambda: cls(max_output), *argv, env=env, cwd=cwd, stdin=source, start_new_session=True
        )
        if stdin is not None:
            pipe = cast(asyncio.WriteTransport, transport.get_pipe_transport(0))
            pipe.write(stdin)
            pipe.write_eof()
        return process

    @property
    def pid(self) -> int:
        return self._transport.get_pid()

    async def result(self, timed_out: bool = False) -> ProgramResult:
        await self.exited.wait()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_PIPE_GRACE_SECONDS):
                await self._drained.wait()
        out, err = self._output.pop(1), self._output.pop(2)
        code = self._transport.get_returncode() or 0
        # As a shell reports a death by signal.
        return ProgramResult(
            code if code >= 0 else 128 - code, out.text(), err.text(), timed_out, bool(out.cut or err.cut)
        )

    def left_children(self) -> bool:
        try:
            os.killpg(self.pid, 0)
        except OSError:
            return not self._drained.is_set()
        return True

    def close(self) -> None:
        self._transport.close()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.SubprocessTransport, transport)

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        if fd in self._output:
            self._output[fd].add(cast(bytes, data))

    def process_exited(self) -> None:
        self.exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self._drained.set()


def end_labelled(label: str, sessions: Collection[int] = (), older: Collection[int] = ()) -> int:
    """Kill each process whose label starts with `label` or whose session is one of ours, and their descendants.

    The label is inherited through the environment, so it also finds a daemon that left its session.
    `older` are ids known to be from before, which spares reading them. Returns how many were killed.
    """

    def is_ours(process: psutil.Process) -> bool:
        return os.getsid(process.pid) in sessions or process.environ().get(LABEL_VARIABLE, "").startswith(
            label
        )

    # Each is stopped first, so that none can fork a child that the next look would miss.
    frozen: dict[int, psutil.Process] = {}
    while found := _find(lambda process: process.ppid() in frozen or is_ours(process), {*older, *frozen}):
        for process in found:
            frozen[process.pid] = process
            with contextlib.suppress(psutil.Error):
                process.send_signal(signal.SIGSTOP)
    for process in frozen.values():
        with contextlib.suppress(psutil.Error):
            process.kill()
    return len(frozen)


def _find(wanted: Callable[[psutil.Process], bool], skipped: set[int]) -> list[psutil.Process]:
    found = []
    for pid in set(psutil.pids()) - skipped - {0, os.getpid()}:
        with contextlib.suppress(psutil.Error, OSError):
            if wanted(process := psutil.Process(pid)):
                found.append(process)
    return found
