"""The engine's end of one worker, and its stand-in for an episode that runs there."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Protocol

from vftui.clients.budget import Charge, Reservation
from vftui.core.errors import Error, InputError
from vftui.core.text import Json
from vftui.core.timing import DONE_PHASES, Phase
from vftui.engine.context import Job, RunContext
from vftui.engine.executors.protocol import (
    Ending,
    EpisodeState,
    Key,
    Start,
    WorkerCommands,
    WorkerReport,
    WorkerSpec,
    unpack_traces,
)
from vftui.engine.rollout.episode_run import EpisodeRun
from vftui.engine.rollout.finished import FinishedRun
from vftui.engine.rollout.outcome import Outcome
from vftui.interception.steering.commands import SteeringCommand

log = logging.getLogger(__name__)

_WATCH_SECONDS = 3.0


class WorkerLost(Exception):
    """A worker has died, or can no longer be reached."""


class Remote(Protocol):
    """The calls of a `Worker` in another process. Any of them may raise WorkerLost."""

    place: str

    async def open(self, spec: WorkerSpec) -> str | None: ...
    async def apply(self, commands: WorkerCommands) -> None: ...
    async def report(self) -> WorkerReport: ...
    async def steer(self, key: Key, command: SteeringCommand) -> Json: ...
    async def close(self) -> None: ...


class RemoteEpisode(EpisodeRun):
    """Stands in the engine for an episode that runs on a worker, which also writes its rows."""

    def __init__(
        self, job: Job, context: RunContext, place: Callable[["RemoteEpisode"], Awaitable["WorkerClient"]]
    ) -> None:
        super().__init__(job, context)
        self.key = (job.rollout_id, job.attempt)
        self.watched_until = 0.0
        self._place = place
        self._ended = asyncio.Event()
        self._state = EpisodeState(Phase.PENDING, is_waiting=True, is_held=True)
        self._error: Error | None = None
        self._failures: list[tuple[str | None, Error]] = []
        self._client: WorkerClient | None = None

    @property
    def phase(self) -> Phase:
        return super().phase if self.runs else self._state.phase

    @property
    def error(self) -> Error | None:
        return super().error or self._error

    @property
    def failures(self) -> list[tuple[str | None, Error]]:
        return super().failures or self._failures

    @property
    def is_waiting(self) -> bool:
        return super().is_waiting if self.runs else self._state.is_waiting

    @property
    def is_held(self) -> bool:
        return super().is_held if self.runs else self._state.is_held

    @property
    def is_queued(self) -> bool:
        return self._state.is_queued

    @property
    def failing_since(self) -> float | None:
        return super().failing_since if self.runs else self._state.failing_since

    def live_text(self) -> str:
        self.watched_until = time.monotonic() + _WATCH_SECONDS
        return self._state.live_text

    async def steer(self, command: SteeringCommand) -> Json:
        if self._client is None:
            raise InputError("it has not started yet.")
        try:
            answer = await self._client.remote.steer(self.key, command)
        except WorkerLost:
            raise InputError("its worker was lost. Try again once it has moved to another.") from None
        if "refused" in answer:
            raise InputError(answer["refused"])
        return answer

    def update(self, state: EpisodeState) -> None:
        self._state = state

    def end(self, ending: Ending | None) -> None:
        """Take the outcome that its worker reports. `ending` is None if the worker was lost."""
        if ending is None:
            self.outcome = Outcome.ENDED if self.phase in DONE_PHASES else Outcome.LOST
        else:
            self.outcome, self._error, self._failures = ending.outcome, ending.error, ending.failures
        for agent, trace in unpack_traces(ending.traces) if ending and ending.traces else ():
            self._add_run(agent, new_run=partial(FinishedRun, trace))
        if self.runs:
            self._wait_for_group()
        self._ended.set()

    async def _run(self) -> None:
        client = None
        if not (self.is_cancelled or self.is_superseded):
            with contextlib.suppress(asyncio.CancelledError):
                client = self._client = await self._place(self)
        while client and not self._ended.is_set():
            try:
                await self._ended.wait()
            except asyncio.CancelledError:
                client.cancel(self)
        if self.is_cancelled and self.outcome is not Outcome.ENDED:
            self.finish(Phase.CANCELLED)


class WorkerClient:
    """The engine's end of one worker: sends it commands, and stores the writes in its reports."""

    def __init__(self, remote: Remote, context: RunContext) -> None:
        self.remote = remote
        self.episodes: dict[Key, RemoteEpisode] = {}
        self._context = context
        self._starts: list[Start] = []
        self._cancels: dict[Key, bool] = {}
        self._ticket = self._committed = self._in_flight = 0
        self._reservations: dict[int, Reservation] = {}
        self._granted: list[int] = []
        self._has_commands = asyncio.Event()
        self._has_ticket = asyncio.Event()

    def start(self, episode: RemoteEpisode, start: Start) -> None:
        self.episodes[episode.key] = episode
        episode.update(EpisodeState(Phase.BOOT))
        self._starts.append(start)
        self._has_commands.set()

    def cancel(self, episode: RemoteEpisode) -> None:
        self._cancels[episode.key] = episode.is_cancelled
        self._has_commands.set()

    async def serve(self) -> None:
        """Talk to the worker until it is lost. Its episodes then end as lost."""
        try:
            async with asyncio.TaskGroup() as group:
                for loop in (self._send_commands, self._take_reports, self._acknowledge):
                    group.create_task(loop())
        except* WorkerLost as lost:
            log.info("lost the worker on %s: %s", self.remote.place, lost.exceptions[0])
            log.warning("a worker was lost. Its rollouts move to another, and replay what was stored.")
        finally:
            self._context.gate.count_in_flight(-self._in_flight)
            sent = {each for each in self._reservations.values() if each.pico is not None}
            for reservation in self._reservations.values():
                self._context.gate.release(reservation, Charge(None) if reservation in sent else None)
            while self.episodes:
                self.episodes.popitem()[1].end(None)

    async def _send_commands(self) -> None:
        gate, last = self._context.gate, None
        while True:
            self._has_commands.clear()
            now = time.monotonic()
            watched = {key for key, episode in self.episodes.items() if episode.watched_until > now}
            commands = WorkerCommands(
                self._starts,
                self._cancels,
                watched,
                self._committed,
                gate.paused,
                gate.stop,
                dict(gate.eval_stops),
                self._granted,
                waits_for_room=gate.waits_for_room,
            )
            self._starts, self._cancels, self._granted = [], {}, []
            if commands.starts or commands.cancels or commands != last:
                await self.remote.apply(last := commands)
            await self._has_commands.wait()

    async def _take_reports(self) -> None:
        gate = self._context.gate
        while True:
            report = await self.remote.report()
            for (sql, key), row in report.writes.items():
                self._context.sink.put(sql, key, row)
            self._update_budget(report)
            gate.count_in_flight(report.in_flight - self._in_flight)
            self._in_flight = report.in_flight
            for name, level, text in report.logs:
                logging.getLogger(name).log(level, "%s", text)
            for eval_id, stop in report.eval_stops.items():
                gate.halt_eval(eval_id, stop.reason, stop.message)
            if report.stop:
                gate.halt(report.stop.reason, report.stop.message)
            self._update_episodes(report)
            if report.ticket:
                self._ticket = report.ticket
                self._has_ticket.set()
            else:
                self._has_commands.set()  # To pass on a pause or a stop.

    def _update_budget(self, report: WorkerReport) -> None:
        """Pass the worker's reservations and charges on to the run's budget."""
        budget = self._context.gate.budget
        if budget is None:
            return
        for number, (size, since) in report.reservations.items():
            self._reservations[number] = budget.reserve(size, since)
            self._reservations[number].granted.add_done_callback(partial(self._pass_on_grant, number))
        for number, charge in report.charges.items():
            budget.release(self._reservations.pop(number), charge)

    def _pass_on_grant(self, number: int, granted: asyncio.Future[None]) -> None:
        if not granted.cancelled():
            self._granted.append(number)
            self._has_commands.set()

    def _update_episodes(self, report: WorkerReport) -> None:
        for key, state in report.states.items():
            self.episodes[key].update(state)
        for ending in report.endings:
            self.episodes.pop(ending.key).end(ending)

    async def _acknowledge(self) -> None:
        """Tell the worker each time that the writes which it waits for have been committed."""
        while True:
            await self._has_ticket.wait()
            self._has_ticket.clear()
            ticket = self._ticket
            await self._context.sink.flush()
            self._committed = ticket
            self._has_commands.set()
