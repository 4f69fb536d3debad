"""Streams between the engine and what is in a runtime: a program's input and output, or a port as seen from there.

A runtime's commands take all their input at once. So bash, in the runtime, calls the engine back on a port that
is let through, and hands that connection on. Names are thus resolved in the runtime, and under its network's rules.
"""

import asyncio
import contextlib
import secrets
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from vftui.core.aio import end_tasks
from vftui.runtimes.base import ProgramResult, Runtime
from vftui.runtimes.forwarding import MOST_CONNECTIONS

MAX_LINE_BYTES = 32 << 20

_MAX_OUTPUT_BYTES = 1 << 16
_TOKEN_BYTES = 16
# How long a command gets to end by itself once its stream is closed.
_EXIT_SECONDS = 2.0
# The token tells this connection from any other, since the agent can reach the port too.
_CALL_BACK = """
exec 3<>"/dev/tcp/$VFTUI_ENGINE" && printf %s "$VFTUI_TOKEN" >&3 || exit
unset VFTUI_ENGINE VFTUI_TOKEN
"""
_PROGRAM = f'{_CALL_BACK}exec "$@" <&3 >&3 3>&-'
# Bash cannot close half of a connection, so the end of either direction ends both.
_PORT = f"""
exec 4<>"/dev/tcp/$1/$2" || exit
{_CALL_BACK}
cat <&4 >&3 & down=$!
cat <&3 >&4 & up=$!
wait -n
kill $down $up 2>/dev/null
"""

_Pair = tuple[asyncio.StreamReader, asyncio.StreamWriter]


@dataclass(frozen=True, slots=True)
class Stream:
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter
    command: asyncio.Task[ProgramResult]
    """The command at the other end."""


def how_it_ended(result: ProgramResult) -> str:
    return f"it exited with {result.exit_code}: {result.stderr.strip()[-1000:]}".removesuffix(": ")


class Streams:
    """Opens streams into one runtime, whose image must have bash. A failure to open one is a ConnectionError."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._address = ""
        self._expected: dict[bytes, asyncio.Future[_Pair]] = {}
        self._greetings: set[asyncio.Task[None]] = set()

    async def start(self, cleanup: contextlib.AsyncExitStack) -> None:
        listener = await asyncio.start_server(self._accept, "127.0.0.1", 0, limit=MAX_LINE_BYTES)
        cleanup.push_async_callback(end_tasks, self._greetings)
        cleanup.callback(listener.close)
        port = listener.sockets[0].getsockname()[1]
        await self._runtime.let_through(port)
        seen = urlsplit(self._runtime.host_url(f"http://127.0.0.1:{port}"))
        self._address = f"{seen.hostname}/{seen.port}"

    def to_program(self, argv: Sequence[str]) -> contextlib.AbstractAsyncContextManager[Stream]:
        return self._open(_PROGRAM, argv)

    def to_port(self, host: str, port: int) -> contextlib.AbstractAsyncContextManager[Stream]:
        return self._open(_PORT, [host, str(port)])

    @contextlib.asynccontextmanager
    async def _open(self, script: str, words: Sequence[str]) -> AsyncIterator[Stream]:
        token = secrets.token_hex(_TOKEN_BYTES)
        env = {"VFTUI_ENGINE": self._address, "VFTUI_TOKEN": token}
        argv = ["bash", "-c", script, "bash", *words]
        arrived: asyncio.Future[_Pair] = asyncio.get_running_loop().create_future()
        self._expected[token.encode()] = arrived
        command = asyncio.create_task(self._runtime.run(argv, env, max_output=_MAX_OUTPUT_BYTES))
        try:
            either: list[asyncio.Future[Any]] = [arrived, command]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if not arrived.done():
                raise ConnectionError(how_it_ended(command.result()))
            reader, writer = arrived.result()
            yield Stream(reader, writer, command)
        finally:
            self._expected.pop(token.encode(), None)
            try:
                if arrived.done():
                    arrived.result()[1].close()
                    await asyncio.wait([command], timeout=_EXIT_SECONDS)
            finally:
                await end_tasks([command])

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if len(self._greetings) >= MOST_CONNECTIONS:
            writer.close()
            return
        greeting = asyncio.create_task(self._hand_over(reader, writer))
        self._greetings.add(greeting)
        greeting.add_done_callback(self._greetings.discard)

    async def _hand_over(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.ExitStack() as unclaimed, contextlib.suppress(OSError, EOFError):
            unclaimed.callback(writer.close)
            if arrived := self._expected.pop(await reader.readexactly(2 * _TOKEN_BYTES), None):
                arrived.set_result((reader, writer))
                unclaimed.pop_all()
