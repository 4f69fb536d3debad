"""The trace on whose behalf calls are made: where they are recorded, and whose time they take."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from vftui.clients.replay.cache import ReplayCache
from vftui.core.clock import ActiveClock, outside_time_limits
from vftui.store.recorder import Recorder


class CallContext:
    """Holds what one trace's calls share: their recorder, the stored replies, and the clock of its time limits."""

    def __init__(self, recorder: Recorder, replay_cache: ReplayCache, eval_id: int = 1) -> None:
        self.eval_id = eval_id
        self.recorder = recorder
        self.replay_cache = replay_cache
        self.clock = ActiveClock()
        self.began = time.time()
        self.streams: list[list[str]] = []
        """The text so far of each call in flight. Only the app sees it."""
        self._waits: dict[asyncio.Task[Any] | None, str] = {}
        self.failing_since: float | None = None
        """When its call first had to wait for its endpoint, until a call ends."""
        self.queues = 0
        """How many of its waits are for room on the machine, or for a turn to get an image."""
        self._since = time.monotonic()
        self._abandoned: set[asyncio.Task[Any]] = set()

    def share_clock(self, other: "CallContext") -> None:
        self.clock = other.clock

    @property
    def is_waiting(self) -> bool:
        return bool(self._waits)

    def live_text(self) -> str:
        """The reply that is streaming now, if one is."""
        return "".join(self.streams[-1]) if self.streams else ""

    async def flush(self) -> None:
        """Wait for the store, off the clock: a locked database must not time a rollout out."""
        with self.clock.held():
            await self.recorder.flush()

    @contextmanager
    def in_flight(self) -> Iterator[list[str]]:
        stream: list[str] = []
        self._split_time()
        self.streams.append(stream)
        try:
            yield stream
        finally:
            self._split_time()
            self.streams = [other for other in self.streams if other is not stream]

    @contextmanager
    def waiting(self, reason: str, is_backoff: bool = False) -> Iterator[None]:
        """Show `reason` on the row, and keep the wait off the agent's clock and its episode's."""
        task = asyncio.current_task()
        if task in self._abandoned:
            raise asyncio.CancelledError
        self._split_time()
        self._waits[task] = reason
        if is_backoff:
            self.failing_since = self.failing_since or time.time()
        self.recorder.show(reason)
        try:
            with self.clock.held(), outside_time_limits():
                yield
        finally:
            self._split_time()
            del self._waits[task]
            self.recorder.show(next(iter(self._waits.values()), None))

    def abandon(self, task: asyncio.Task[Any]) -> None:
        """Let a call that no one wants any more finish if it is in flight, but not wait or retry."""
        self._abandoned.add(task)
        if task in self._waits:
            task.cancel()

    def _split_time(self) -> None:
        now, timing = time.monotonic(), self.recorder.trace.timing
        if timing.running.start is not None and timing.running.end is None:
            if self.streams:
                timing.model_seconds += now - self._since
            elif self._waits:
                timing.waiting_seconds += now - self._since
        self._since = now
