"""Sends requests to a sandbox's first process, and follows the commands that it starts."""

import asyncio
import contextlib
import json
import os
import socket
from collections.abc import Iterator, Sequence

from vftui.runtimes.execution.commands import Command
from vftui.runtimes.execution.programs import Program

_CHUNK = 1 << 16
_MFD_CLOEXEC = 1


class InnerProgram(Program):
    """A command that the sandbox's first process runs, as the engine sees it."""

    def __init__(self, control: socket.socket, request: object, command: Command) -> None:
        super().__init__(command.max_output)
        self.answer: dict[str, object] = {}
        """Empty after its exit only if the sandbox died under it."""
        self._loop = asyncio.get_running_loop()
        self._pipes: dict[int, int] = {}
        with contextlib.ExitStack() as theirs:
            standard = [command.stdin_from or theirs.enter_context(memory_file(command.stdin or b""))]
            for number in (1, 2):
                reading, writing = os.pipe()
                theirs.callback(os.close, writing)
                standard.append(writing)
                self._pipes[reading] = number
                self._loop.add_reader(reading, self._read, reading)
            if command.terminal is not None:
                standard = [command.terminal] * 3
            self._channel = send_request(control, request, standard)
        self._loop.add_reader(self._channel, self._read_answer)

    def kill(self) -> None:
        with contextlib.suppress(OSError):
            self._channel.send(b"kill")

    def close(self) -> None:
        for descriptor in list(self._pipes):
            self._close_pipe(descriptor)
        if not self.exited.is_set():
            self._end()

    def _read(self, descriptor: int) -> None:
        if data := os.read(descriptor, _CHUNK):
            self.note_output(self._pipes[descriptor], data)
        else:
            self._close_pipe(descriptor)

    def _close_pipe(self, descriptor: int) -> None:
        self._loop.remove_reader(descriptor)
        os.close(descriptor)
        del self._pipes[descriptor]
        if not self._pipes:
            self.drained.set()

    def _read_answer(self) -> None:
        # A kill that the other side left unread shows as a reset, ahead of the answer.
        for _ in range(2):
            with contextlib.suppress(OSError, ValueError):
                self.answer = dict(json.loads(self._channel.recv(_CHUNK, socket.MSG_DONTWAIT)))
                break
        self._end()

    def _end(self) -> None:
        self._loop.remove_reader(self._channel)
        self._channel.close()
        code = self.answer.get("exit_code")
        self.note_exit(code if isinstance(code, int) else 137)


def send_request(control: socket.socket, request: object, descriptors: Sequence[int] = ()) -> socket.socket:
    """Send a request to the sandbox's first process. Returns the channel on which the answer will come."""
    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    try:
        with theirs, memory_file(json.dumps(request).encode()) as file:
            socket.send_fds(control, [b"."], [theirs.fileno(), file, *descriptors])
    except BaseException:
        ours.close()
        raise
    return ours


@contextlib.contextmanager
def memory_file(data: bytes) -> Iterator[int]:
    with os.fdopen(_new_memfd(), "w+b") as file:
        file.write(data)
        file.seek(0)
        yield file.fileno()


def _new_memfd() -> int:
    if hasattr(os, "memfd_create"):
        return os.memfd_create("vftui")
    # conda's Python is built against a C library that lacks it, but runs with the system's.
    import ctypes

    descriptor: int = ctypes.CDLL(None, use_errno=True).memfd_create(b"vftui", _MFD_CLOEXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor
