"""Keeps code that blocks the worker's event loop from using up the time of the rollouts that share the worker."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, suppress

from vftui.core.aio import end_tasks
from vftui.core.child.process import ChildProcess
from vftui.core.clock import OutOfTime, time_limit

PauseTimeout = Callable[[], AbstractContextManager[None]]

_PING_SECONDS = 0.25


class StallWatch:
    """Holds the rollouts' clocks while the worker does not answer. It is asked, as native code may hold its GIL."""

    def __init__(self) -> None:
        self._clocks: set[PauseTimeout] = set()
        self._held: ExitStack | None = None

    def follow(self, clock: PauseTimeout) -> None:
        self._clocks.add(clock)
        if self._held:
            self._held.enter_context(clock())

    def forget(self, clock: PauseTimeout) -> None:
        self._clocks.discard(clock)

    async def is_stuck(self, process: ChildProcess, most_seconds: float) -> bool:
        """Watch until the process has been silent for `most_seconds`, or until it has ended."""
        while process.is_connected:
            await asyncio.sleep(_PING_SECONDS)
            try:
                if self._clocks:
                    async with time_limit(most_seconds):
                        await self._ping(process)
            except OutOfTime:
                return True
        return False

    async def _ping(self, process: ChildProcess) -> None:
        async def ask() -> None:
            with suppress(ValueError):  # A message that was too long, which the rollouts report.
                await process.request(ping=True)

        with ExitStack() as held:
            try:
                _, late = await asyncio.wait([asking := asyncio.create_task(ask())], timeout=_PING_SECONDS)
                if late:
                    self._held = held
                    for clock in self._clocks:
                        held.enter_context(clock())
                    await asking
            finally:
                self._held = None
                await end_tasks([asking])
