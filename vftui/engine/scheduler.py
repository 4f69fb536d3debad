"""Starts rollouts under the concurrency cap, and winds them down when the run stops."""

import asyncio
import logging
import time
from collections.abc import Callable

from vftui.core.formatting import count_of
from vftui.engine.attempt import Attempt
from vftui.engine.backlog import Backlog
from vftui.engine.workshop import Workshop

log = logging.getLogger(__name__)

# After a stop, a rollout that needs no further call gets this long to be scored.
_FINISH_GRACE_SECONDS = 1.0


class Scheduler:
    def __init__(self, shop: Workshop, backlog: Backlog) -> None:
        self.concurrency = shop.plan.config.max_concurrent
        self.active: dict[Attempt, asyncio.Task[None]] = {}
        self.report: Callable[[str], None] = lambda text: None
        self._shop = shop
        self._backlog = backlog
        self._wake = asyncio.Event()
        self._abandon_at: float | None = None

    def wake(self) -> None:
        self._wake.set()

    def abandon_calls(self, after: float = 0.0) -> None:
        """Do not wait longer than this for the calls in flight."""
        self._abandon_at = time.monotonic() + after

    async def run(self) -> None:
        gate = self._shop.gate
        try:
            while gate.stop is None and (self.active or not self._backlog.is_empty()):
                self._wake.clear()
                while (
                    not gate.paused and len(self.active) < self.concurrency and not self._backlog.is_empty()
                ):
                    self._start(Attempt(self._backlog.take(), self._shop))
                await self._wake.wait()
            await self._drain()
        finally:
            await self._cancel_all()

    def _start(self, attempt: Attempt) -> None:
        def ended(task: asyncio.Task[None]) -> None:
            del self.active[attempt]
            self.wake()
            if not task.cancelled() and (error := task.exception()):
                log.error("rollout %s broke the engine", attempt.job.name, exc_info=error)
                self._shop.gate.halt(
                    "internal_error", f"a fault in vftui: {error!r}. run.log has the traceback."
                )

        self.active[attempt] = asyncio.create_task(attempt.run())
        self.active[attempt].add_done_callback(ended)

    async def _drain(self) -> None:
        """Calls in flight are being paid for, so they finish and are stored."""
        gate, busy_at = self._shop.gate, time.monotonic()
        while self.active and (self._abandon_at is None or time.monotonic() < self._abandon_at):
            if gate.in_flight:
                busy_at = time.monotonic()
                self.report(f"stopping: waiting for {count_of(gate.in_flight, 'call')} in flight")
            elif time.monotonic() - busy_at > _FINISH_GRACE_SECONDS or all(
                a.caller.is_waiting for a in self.active
            ):
                return
            await asyncio.sleep(0.05)

    async def _cancel_all(self) -> None:
        if self.active:
            self.report("stopping: cleaning up")
        # Again and again, for code that swallows a cancellation. Teardown is shielded from all of them.
        while self.active:
            for task in self.active.values():
                task.cancel()
            await asyncio.wait(self.active.values(), timeout=5)
