"""The socket between the engine and a colocated server. Both ends are this user's own code."""

import asyncio
import pickle
import secrets
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from vftui.config.plugins import RuntimeConfig
from vftui.runtimes.base import ProgramResult, Runtime
from vftui.runtimes.placement import Placement

_HEADER_BYTES = 8


@dataclass(frozen=True, slots=True)
class Channel:
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    async def send(self, value: object) -> None:
        data = pickle.dumps(value)
        self.writer.write(len(data).to_bytes(_HEADER_BYTES) + data)
        await self.writer.drain()

    async def receive(self) -> Any:
        size = int.from_bytes(await self.reader.readexactly(_HEADER_BYTES))
        return pickle.loads(await self.reader.readexactly(size))


async def serve_runtime(runtime: Runtime, cleanup: AsyncExitStack) -> tuple[int, bytes]:
    """Returns the port and the token. Each connection is one call, which is cancelled by hanging up."""
    token = secrets.token_bytes(32)

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(EOFError, ConnectionError):
            # Nothing is unpickled from a caller that lacks the token.
            if not secrets.compare_digest(await reader.readexactly(len(token)), token):
                return
            channel = Channel(reader, writer)
            method, arguments, keywords = await channel.receive()
            call = asyncio.create_task(getattr(runtime, method)(*arguments, **keywords))
            hung_up = asyncio.create_task(reader.read(1))
            hung_up.add_done_callback(lambda _: call.cancel())
            [outcome] = await asyncio.gather(call, return_exceptions=True)
            hung_up.cancel()
            await channel.send(outcome)

    listener = await asyncio.start_server(answer, "127.0.0.1", 0)
    cleanup.callback(listener.close)
    return listener.sockets[0].getsockname()[1], token


class RemoteRuntime(Runtime[RuntimeConfig]):
    def __init__(self, config: RuntimeConfig, placement: Placement, address: tuple[int, bytes]) -> None:
        super().__init__(config, placement)
        self.workdir = Path.cwd()
        self._port, self._token = address

    async def start(self) -> None:
        """The engine starts and stops it."""

    async def stop(self) -> None:
        pass

    async def run(
        self, argv: Sequence[str], env: Mapping[str, str] | None = None, **options: Any
    ) -> ProgramResult:
        return cast(ProgramResult, await self._call("run", argv, dict(env or {}), **options))

    async def read(self, path: str) -> bytes:
        return cast(bytes, await self._call("read", path))

    async def write(self, path: str, data: bytes) -> None:
        await self._call("write", path, data)

    async def prepare_uv_script(self, script: str | bytes, env: Mapping[str, str] | None = None) -> list[str]:
        return cast(list[str], await self._call("prepare_uv_script", script, dict(env or {})))

    async def _call(self, method: str, *arguments: object, **keywords: object) -> object:
        channel = Channel(*await asyncio.open_connection("127.0.0.1", self._port))
        with closing(channel.writer):
            channel.writer.write(self._token)
            await channel.send((method, arguments, keywords))
            outcome = await channel.receive()
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome
