"""Decides whether the run may make another call: it may be paused, stopped or out of money."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass

from vftui.clients.caller import Caller
from vftui.core.formatting import money
from vftui.core.secrets import redact
from vftui.core.usage import PICO

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Stop:
    reason: str
    message: str


class Gate:
    """A stopped gate never raises: it holds each call until the engine cancels its rollout. An exception
    could be caught by a task's own code, and the rollout scored as if the model had failed."""

    def __init__(self, budget_usd: float | None = None, spent_pico: int = 0) -> None:
        self.paused = False
        self.stop: Stop | None = None
        self.in_flight = 0
        self.outlives_endpoints = False
        """For a server: an endpoint that would stop a run fails only the calls made to it."""
        self.on_change: Callable[[], None] = lambda: None
        self.budget_usd = budget_usd
        self.spent_pico = spent_pico
        self._open = asyncio.Event()
        self._open.set()

    def pause(self, paused: bool) -> None:
        self.paused = paused
        self._update()

    def halt(self, reason: str, message: str) -> None:
        """Stop the run, resumably. The first reason stands."""
        if self.stop is None:
            log.info("stopping (%s): %s", reason, message)
            self.stop = Stop(reason, redact(message))
            self._update()

    def charge(self, usd: float) -> None:
        self.spent_pico += round(usd * PICO)

    async def admit(self, caller: Caller) -> None:
        if not self._is_open():
            with caller.waiting("stopping" if self.stop else "paused"):
                while not self._is_open():
                    await self._open.wait()

    def _is_open(self) -> bool:
        if self.budget_usd is not None and self.spent_pico >= round(self.budget_usd * PICO):
            self.halt(
                "budget", f"the budget of {money(self.budget_usd)} is spent. Raise max_cost_usd to go on."
            )
        return self._open.is_set()

    def _update(self) -> None:
        if self.paused or self.stop:
            self._open.clear()
        else:
            self._open.set()
        self.on_change()
