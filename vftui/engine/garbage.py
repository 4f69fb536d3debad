"""Frees the memory of finished rollouts before it piles up."""

import gc

from vftui.store.writer import Sink

_BYTES_A_COLLECTION = 4 << 20


class Garbage:
    """A finished rollout's text stays in memory while its writes are queued, and while a cycle refers to it,
    such as a traceback. Python's collector counts objects, not bytes, so it lets hundreds of large ones wait."""

    def __init__(self, sink: Sink) -> None:
        self._sink = sink
        self._bytes = self._rollouts = 0

    async def add(self, size: int, concurrency: int) -> None:
        """Count a finished rollout of `size` bytes. If enough has gathered, wait until it is gone."""
        self._bytes += size
        self._rollouts += 1
        if self._is_due(concurrency):
            await self._sink.flush()
        if self._is_due(concurrency):  # Unless another rollout, waiting on the same commit, came first.
            self._bytes = self._rollouts = 0
            gc.collect()

    def _is_due(self, concurrency: int) -> bool:
        # A collection looks through every rollout in flight, so there is at most one for that many.
        return self._bytes >= _BYTES_A_COLLECTION and self._rollouts >= concurrency
