"""Notices a restart of a resources server, after which it takes the old cookies and verifies them as 0.

No reply shows a restart. But a connection that has sent nothing stays open until the server's process ends.
Behind a proxy it stays open all the same, and only `repeats.py` can tell.
"""

import asyncio
from contextlib import closing, suppress
from urllib.parse import urlsplit

import aiohttp

from vftui.core.tls import tls_for

_NOTHING_BEHIND_THE_GATEWAY = (502, 503, 504)
_PAUSE_SECONDS = 0.1


class UptimeWatch:
    def __init__(self, base_url: str, timeout: float) -> None:
        self.went_down = False
        self._url = base_url
        self._timeout = timeout
        self._tried = asyncio.Event()
        self._watching: asyncio.Task[None] | None = None

    async def start(self) -> None:
        self._watching = asyncio.create_task(self._watch())
        await self._tried.wait()

    async def close(self) -> None:
        if self._watching:
            self._watching.cancel()
            await asyncio.wait([self._watching])

    async def _watch(self) -> None:
        with suppress(OSError, aiohttp.ClientError):
            while True:
                await self._hold_a_connection()
                if not await self._answers():  # A proxy may only have dropped it for being idle.
                    break
                await asyncio.sleep(_PAUSE_SECONDS)
        self.went_down = True

    async def _hold_a_connection(self) -> None:
        parts = urlsplit(self._url)
        port = parts.port or (443 if parts.scheme == "https" else 80)
        try:
            async with asyncio.timeout(self._timeout):
                reader, writer = await asyncio.open_connection(parts.hostname, port)
        finally:
            self._tried.set()
        with closing(writer), suppress(OSError):
            await reader.read(1)

    async def _answers(self) -> bool:
        timeout = aiohttp.ClientTimeout(total=self._timeout)
        async with aiohttp.request(
            "GET", self._url, allow_redirects=False, timeout=timeout, ssl=tls_for(self._url)
        ) as reply:
            return reply.status not in _NOTHING_BEHIND_THE_GATEWAY
