"""Decides whether the run may make another call: it may be paused, stopped or out of money."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from vftui.clients.budget import Budget, CallSize, Charge, Reservation, Reserver
from vftui.clients.context import CallContext
from vftui.core.secrets import redact

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Stop:
    reason: str
    message: str


class RunGate:
    """A stopped gate never raises: it holds each call until the engine cancels its rollout. An exception
    could be caught by a task's own code, and the rollout scored as if the model had failed."""

    def __init__(self, budget_usd: float | None = None, budget: Reserver | None = None) -> None:
        """`budget` is for a worker, whose engine keeps it."""
        self.paused = False
        self.stop: Stop | None = None
        self.in_flight = 0
        self.outlives_endpoints = False
        """For a server: an endpoint that would stop a run fails only the calls made to it."""
        self.on_change: Callable[[], None] = lambda: None
        self.has_answered: Callable[[str, str], bool] = lambda role, model: False
        """Whether the run's store holds a reply of a model in a role."""
        self.budget_usd = budget_usd
        self.budget = (
            None if budget_usd is None else budget or Budget(budget_usd, partial(self.halt, "budget"))
        )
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

    async def admit(self, caller: CallContext) -> None:
        """Wait while the run is paused or stopped."""
        if not self._open.is_set():
            with caller.waiting("stopping" if self.stop else "paused"):
                while not self._open.is_set():
                    await self._open.wait()

    async def reserve(self, caller: CallContext, size: Callable[[], CallSize]) -> Reservation | None:
        """Wait until a call may be sent. The result, None in a run with no budget, must be settled."""
        while True:
            await self.admit(caller)
            if self.budget is None:
                return None
            reservation = self.budget.reserve(size(), caller.began)
            try:
                if not reservation.granted.done():
                    with caller.waiting("waiting on the budget"):
                        await reservation.granted
            except BaseException:
                self.settle(reservation, None)
                raise
            if self._open.is_set():
                return reservation
            self.settle(reservation, None)

    def settle(self, reservation: Reservation | None, charge: Charge | None) -> None:
        if self.budget is not None and reservation is not None:
            self.budget.settle(reservation, charge)

    def _update(self) -> None:
        if self.paused or self.stop:
            self._open.clear()
        else:
            self._open.set()
        self.on_change()
