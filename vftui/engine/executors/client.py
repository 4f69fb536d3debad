"""The engine's end of one worker, and its stand-in for an attempt that runs there."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Protocol

from vftui.clients.budget import Charge, Reservation
from vftui.clients.context import CallContext
from vftui.core.timing import DONE_PHASES, Phase
from vftui.engine.context import Job, RunContext
from vftui.engine.executors.protocol import (
    Ending,
    Key,
    Start,
    WorkerCommands,
    WorkerSpec,
    WorkerUpdate,
    unpack_trace,
)
from vftui.engine.rollout.episode import Attempt
from vftui.store.recorder import Recorder

log = logging.getLogger(__name__)

_WATCH_SECONDS = 3.0


class WorkerLost(Exception):
    pass


class Remote(Protocol):
    """A `Worker` somewhere else. Any call may raise WorkerLost."""

    place: str

    async def open(self, spec: WorkerSpec) -> str | None: ...
    async def apply(self, orders: WorkerCommands) -> None: ...
    async def report(self) -> WorkerUpdate: ...
    async def close(self) -> None: ...


class RemoteCallContext(CallContext):
    """What the worker last said of an attempt's calls."""

    waits = True
    text = ""
    watched_until = 0.0

    @property
    def is_waiting(self) -> bool:
        return self.waits

    def live_text(self) -> str:
        self.watched_until = time.monotonic() + _WATCH_SECONDS
        return self.text


class RemoteAttempt(Attempt):
    def __init__(
        self, job: Job, context: RunContext, place: Callable[["RemoteAttempt"], Awaitable["WorkerClient"]]
    ) -> None:
        super().__init__(job, context)
        self.key = (job.rollout_id, job.attempt)
        self.caller = self.remote = RemoteCallContext(self.recorder, job.replay_cache)
        self.ended = asyncio.Event()
        self._place = place

    async def run(self) -> None:
        link = None
        if not self.cancel_wanted:
            self.recorder.phase = Phase.BOOT  # Not stored: the worker writes the row.
            with contextlib.suppress(asyncio.CancelledError):
                link = await self._place(self)
        if link is None and self.cancel_wanted:
            self.finish_cancelled()
        while link and not self.ended.is_set():
            try:
                await self.ended.wait()
            except asyncio.CancelledError:
                link.cancel(self)
        if self.cancel_wanted and (self.lost or self.awaits_group):
            self.lost = False
            self.finish_cancelled()

    def end(self, ending: Ending | None) -> None:
        """None when its worker was lost."""
        self.lost = ending.lost if ending else self.phase not in DONE_PHASES
        if ending and ending.error:
            self.trace.errors.append(ending.error)
        if ending and ending.trace:
            self.trace = unpack_trace(ending.trace, self.trace.task)
            self.recorder = Recorder(self._context.sink, *self.key, self.trace)
            self.recorder.phase, self.awaits_group = Phase.SCORING, True
            self.caller = CallContext(self.recorder, self.job.replay_cache)
        self.ended.set()


class WorkerClient:
    def __init__(self, remote: Remote, context: RunContext) -> None:
        self.remote = remote
        self.attempts: dict[Key, RemoteAttempt] = {}
        self._context = context
        self._starts: list[Start] = []
        self._cancels: dict[Key, bool] = {}
        self._ticket = self._committed = self._in_flight = 0
        self._reservations: dict[int, Reservation] = {}
        self._granted: list[int] = []
        self._has_orders = asyncio.Event()
        self._has_ticket = asyncio.Event()

    def start(self, attempt: RemoteAttempt, start: Start) -> None:
        self.attempts[attempt.key] = attempt
        attempt.remote.waits = False
        self._starts.append(start)
        self._has_orders.set()

    def cancel(self, attempt: RemoteAttempt) -> None:
        self._cancels[attempt.key] = attempt.cancel_wanted
        self._has_orders.set()

    async def serve(self) -> None:
        """Until the worker is lost. Its attempts then end as lost."""
        try:
            async with asyncio.TaskGroup() as group:
                for loop in (self._give_orders, self._take_reports, self._acknowledge):
                    group.create_task(loop())
        except* WorkerLost as lost:
            log.info("lost the worker on %s: %s", self.remote.place, lost.exceptions[0])
            log.warning("a worker was lost. Its rollouts move to another, and replay what was stored.")
        finally:
            self._context.gate.in_flight -= self._in_flight
            sent = {each for each in self._reservations.values() if each.pico is not None}
            for reservation in self._reservations.values():
                self._context.gate.settle(reservation, Charge(None) if reservation in sent else None)
            while self.attempts:
                self.attempts.popitem()[1].end(None)

    async def _give_orders(self) -> None:
        gate, last = self._context.gate, None
        while True:
            self._has_orders.clear()
            now = time.monotonic()
            watched = {key for key, attempt in self.attempts.items() if attempt.remote.watched_until > now}
            orders = WorkerCommands(
                self._starts, self._cancels, watched, self._committed, gate.paused, gate.stop, self._granted
            )
            self._starts, self._cancels, self._granted = [], {}, []
            if orders.starts or orders.cancels or orders != last:
                await self.remote.apply(last := orders)
            await self._has_orders.wait()

    async def _take_reports(self) -> None:
        gate = self._context.gate
        while True:
            report = await self.remote.report()
            for (sql, key), row in report.writes.items():
                self._context.sink.put(sql, key, row)
            self._keep_the_budget(report)
            gate.in_flight += report.in_flight - self._in_flight
            self._in_flight = report.in_flight
            for name, level, text in report.logs:
                logging.getLogger(name).log(level, "%s", text)
            if report.stop:
                gate.halt(report.stop.reason, report.stop.message)
            self._update_attempts(report)
            if report.ticket:
                self._ticket = report.ticket
                self._has_ticket.set()
            else:
                self._has_orders.set()  # To pass on a pause or a stop.

    def _keep_the_budget(self, report: WorkerUpdate) -> None:
        budget = self._context.gate.budget
        if budget is None:
            return
        for number, (size, since) in report.reservations.items():
            self._reservations[number] = budget.reserve(size, since)
            self._reservations[number].granted.add_done_callback(partial(self._pass_on_grant, number))
        for number, charge in report.charges.items():
            budget.settle(self._reservations.pop(number), charge)

    def _pass_on_grant(self, number: int, granted: asyncio.Future[None]) -> None:
        if not granted.cancelled():
            self._granted.append(number)
            self._has_orders.set()

    def _update_attempts(self, report: WorkerUpdate) -> None:
        for key, (phase, waits) in report.states.items():
            attempt = self.attempts[key]
            attempt.remote.waits = waits
            if phase is not Phase.PENDING:
                attempt.recorder.phase = phase
        for key, text in report.live_text.items():
            self.attempts[key].remote.text = text
        for ending in report.endings:
            self.attempts.pop(ending.key).end(ending)

    async def _acknowledge(self) -> None:
        while True:
            await self._has_ticket.wait()
            self._has_ticket.clear()
            ticket = self._ticket
            await self._context.sink.flush()
            self._committed = ticket
            self._has_orders.set()
