"""The socket between the engine and a colocated server. Both ends are this user's own code."""

import asyncio
import pickle
from dataclasses import dataclass
from typing import Any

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
