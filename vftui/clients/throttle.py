"""Limits the calls in flight to one endpoint: fewer under 429s, and one at a time in an outage."""

import asyncio
import math
import time
from collections import deque

from vftui.clients.caller import Caller

_BACK_OFF = 0.75
_RECOVER = 0.25


class Throttle:
    def __init__(self) -> None:
        self.limit = math.inf
        self._active = 0
        self._queue: deque[asyncio.Future[None]] = deque()
        self._cut_at = 0.0
        self._next_probe: float | None = None
        self._timer: asyncio.TimerHandle | None = None

    async def acquire(self, caller: Caller) -> None:
        if not self._queue and self._has_room():
            self._active += 1
            return
        turn = asyncio.get_running_loop().create_future()
        with caller.waiting("waiting on 429" if self._next_probe is None else "waiting on an outage"):
            self._queue.append(turn)
            try:
                await turn
            except asyncio.CancelledError:
                if not turn.cancelled():
                    self.release()
                raise

    def release(self) -> None:
        self._active -= 1
        self._admit_waiting()

    def slow_down(self, call_started: float) -> None:
        # Calls sent before the last cut were refused for the old rate, and say nothing of the new one.
        if call_started >= self._cut_at:
            self.limit = max(1.0, min(self.limit, self._active) * _BACK_OFF)
            self._cut_at = time.monotonic()

    def speed_up(self) -> None:
        self.limit += _RECOVER
        self._next_probe = None

    def probe_after(self, seconds: float) -> None:
        """Hold every call. They take turns to try, until one succeeds."""
        self._next_probe = time.monotonic() + seconds

    def _has_room(self) -> bool:
        if self._next_probe is None:
            return self._active + 1 <= self.limit
        if (wait := self._next_probe - time.monotonic()) > 0:
            if self._timer:
                self._timer.cancel()
            self._timer = asyncio.get_running_loop().call_later(wait, self._admit_waiting)
            return False
        return self._active == 0

    def _admit_waiting(self) -> None:
        while self._queue and self._has_room():
            turn = self._queue.popleft()
            if not turn.done():
                self._active += 1
                turn.set_result(None)
