"""The parent's side of the channel: starts a child process, exchanges messages with it and ends it."""

import asyncio
import itertools
import os
import signal
import subprocess
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import IO, Any, cast
from weakref import WeakValueDictionary

from vftui.core.aio import in_thread, uninterrupted
from vftui.core.secrets import redact
from vftui.core.text import Json, clean, from_json, to_json

SCRIPT_RUNNER = Path(__file__).with_name("channel.py")
"""`python -I SCRIPT_RUNNER SCRIPT` calls the script's `main(channel)`, in a Python that need not have vftui."""

Handler = Callable[[Json], Awaitable[Json | None]]
"""Takes a message from the child. If that is a request, it returns the reply."""

_KEPT_STDERR_BYTES = 1 << 20
_KILL_AFTER_SECONDS = 2
# Its stdin closes when the parent dies. A thread in the child would not do: native code may hold the GIL.
_WATCHDOG = 'read _; sleep "$2"; kill -s TERM -- "-$1" && sleep 1 && kill -s KILL -- "-$1"'


class ChildProcess:
    """A program that runs in a session of its own and talks to this process through a `Channel`.

    Blocking code calls `send`, `receive` and `close`. Async code enters `serving`, and there calls `request`.
    When it is closed, or this process dies, it has `grace_seconds` to exit by itself. Its process group then gets
    SIGTERM, and soon SIGKILL. A `detached` child gets neither, and so outlives this process.
    """

    def __init__(
        self,
        argv: Sequence[str | Path],
        env: Mapping[str, str] | None = None,
        cwd: os.PathLike[str] | None = None,
        *,
        grace_seconds: int = 0,
        detached: bool = False,
    ) -> None:
        self.stderr = ""
        """The end of what it printed. This and `exit_code` are set by `close`."""
        self.exit_code = 0
        self._grace_seconds = grace_seconds
        self._ids = itertools.count()
        self._pending: dict[int, asyncio.Future[Any]] = {}
        self._writer: asyncio.WriteTransport | None = None
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - closed in close
        start = partial(subprocess.Popen, stdin=PIPE, start_new_session=True)
        self._process = start(argv, env=env, cwd=cwd, stdout=PIPE, stderr=self._log)
        self._stdin, self._stdout = (
            cast(IO[bytes], self._process.stdin),
            cast(IO[bytes], self._process.stdout),
        )
        watchdog = ["/bin/sh", "-c", _WATCHDOG, "watchdog", str(self._process.pid), str(grace_seconds)]
        bare = {"PATH": os.defpath}
        self._watchdog = None if detached else start(watchdog, env=bare, stdout=DEVNULL, stderr=DEVNULL)

    @property
    def is_connected(self) -> bool:
        return not self._stdout.closed

    def send(self, **message: object) -> None:
        """Send a message, or drop it if the child has ended. Inside `serving`, this never blocks."""
        line = to_json(message) + b"\n"
        if self._writer is None:
            with suppress(BrokenPipeError):
                self._stdin.write(line)
                self._stdin.flush()
        elif not self._writer.is_closing():
            self._writer.write(line)

    def receive(self) -> Json | None:
        """Wait for the next message. None means that the child has ended."""
        return next(filter(None, map(_parse, self._stdout)), None)

    def terminate(self) -> None:
        self._process.terminate()

    def close(self) -> None:
        """Close the channel, end the child unless it is detached, and wait until it has exited."""
        for pipe in (self._stdin, self._stdout):
            with suppress(BrokenPipeError):
                pipe.close()
        if self._watchdog:
            for wait, number in (
                (self._grace_seconds, signal.SIGTERM),
                (_KILL_AFTER_SECONDS, signal.SIGKILL),
            ):
                with suppress(subprocess.TimeoutExpired):
                    self._process.wait(wait)
                # macOS answers EPERM for a group that holds only zombies.
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(self._process.pid, number)
            with self._watchdog:
                self._watchdog.kill()
        self.exit_code = self._process.wait()
        with self._log as log:
            log.seek(max(0, log.seek(0, os.SEEK_END) - _KEPT_STDERR_BYTES))
            self.stderr = log.read().decode(errors="replace")

    def describe_exit(self, lines: int = 60) -> str:
        """How the closed child ended, and the last that it printed. It completes "the process ..."."""
        how = f"ended with status {self.exit_code}"
        if self.exit_code == -signal.SIGKILL:
            how += " (it was killed, most likely for lack of memory)"
        tail = clean(redact(self.stderr).strip()[-4000:]).splitlines()[-lines:]
        return "\n  ".join([f"{how}. Its log ends:", *tail]) if tail else f"{how}."

    @asynccontextmanager
    async def serving(self, handle: Handler, max_message_bytes: int = 256 << 20) -> AsyncIterator[None]:
        """Handle each of the child's messages in a task of its own. Leaving closes the child, as does its death."""
        loop, reader = asyncio.get_running_loop(), asyncio.StreamReader(max_message_bytes)

        async def connect() -> None:
            protocol = asyncio.StreamReaderProtocol(reader)
            self._reading, _ = await loop.connect_read_pipe(lambda: protocol, self._stdout)
            self._writer, _ = await loop.connect_write_pipe(asyncio.Protocol, self._stdin)
            self._serving = asyncio.create_task(self._serve(reader, self._writer, handle))

        try:
            await uninterrupted(connect)
            yield
        finally:
            self._reading.close()
            await uninterrupted(lambda: asyncio.gather(self._serving, return_exceptions=True))

    async def request(self, **message: object) -> Json | None:
        """Send a request and wait for its reply. If the child ends first, return None or raise as `wait` does."""
        number = next(self._ids)
        reply = self._pending[number] = asyncio.get_running_loop().create_future()
        self.send(id=number, **message)
        try:
            await asyncio.wait([reply, self._serving], return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:
            self.send(cancel=number)
            raise
        finally:
            self._pending.pop(number, None)
        return reply.result() if reply.done() else self._serving.result()

    async def wait(self) -> None:
        """Wait until the child has ended. A handler's error ends it too, and is raised here."""
        await asyncio.shield(self._serving)

    async def _serve(
        self, reader: asyncio.StreamReader, writer: asyncio.WriteTransport, handle: Handler
    ) -> None:
        handlers: WeakValueDictionary[object, asyncio.Task[None]] = WeakValueDictionary()

        async def respond(message: Json) -> None:
            if (reply := await handle(message)) is not None:
                self.send(reply_to=message["id"], **reply)

        try:
            async with asyncio.TaskGroup() as group:
                async for line in reader:
                    match message := _parse(line):
                        case {"reply_to": number}:
                            if reply := self._pending.pop(number, None):
                                reply.set_result(message)
                        case {"cancel": number}:
                            if task := handlers.get(number):
                                task.cancel()
                        case dict():
                            handlers[message.get("id")] = group.create_task(respond(message))
                for task in handlers.values():
                    task.cancel()
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from errors.exceptions[0].__cause__
        finally:
            self._reading.close()
            if not writer.is_closing():
                writer.abort()
            await in_thread(self.close)


def _parse(line: bytes) -> Json | None:
    """Read a message. None for a line printed before the channel was opened, or cut short by the child's death."""
    return from_json(line) if line.startswith(b"{") and line.endswith(b"\n") else None
