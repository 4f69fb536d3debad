"""A time limit that counts only active time."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager, nullcontext


class OutOfTime(Exception):
    pass


class ActiveClock:
    """Monotonic, and still while it is held: in a pause, a backoff or an outage."""

    def __init__(self) -> None:
        self._banked = 0.0
        self._since = time.monotonic()
        self._holds = 0
        self._limit: tuple[asyncio.Timeout, float] | None = None

    @property
    def elapsed(self) -> float:
        return self._banked + (0.0 if self._holds else time.monotonic() - self._since)

    def set(self, elapsed: float) -> None:
        self._change(elapsed, self._holds)

    @contextmanager
    def held(self) -> Iterator[None]:
        self._change(self.elapsed, self._holds + 1)
        try:
            yield
        finally:
            self._change(self.elapsed, self._holds - 1)

    def limit(self, seconds: float | None) -> AbstractAsyncContextManager[None]:
        """Start from zero; cancel the block and raise OutOfTime after `seconds` of active time."""
        self.set(0.0)
        return nullcontext() if seconds is None else self._limited(seconds)

    @asynccontextmanager
    async def _limited(self, seconds: float) -> AsyncIterator[None]:
        timeout = asyncio.timeout(None)
        try:
            async with timeout:
                self._limit = timeout, seconds
                self.set(0.0)
                try:
                    yield
                finally:
                    self._limit = None
        except Exception:
            if not timeout.expired():
                raise
        # Also when the block swallowed its cancellation, or turned it into another error.
        if timeout.expired():
            raise OutOfTime(f"timed out after {seconds:g}s")

    def _change(self, elapsed: float, holds: int) -> None:
        self._banked, self._holds, self._since = elapsed, holds, time.monotonic()
        if self._limit and not self._limit[0].expired():
            timeout, seconds = self._limit
            timeout.reschedule(None if holds else asyncio.get_running_loop().time() + seconds - elapsed)
