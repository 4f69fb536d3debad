"""One run as the screens know it, kept current."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from vftui.core.errors import InputError, StoreError
from vftui.store.folder import RunFolder
from vftui.store.glance import Glance, glance
from vftui.store.overall import rollouts_with_field
from vftui.store.reader import RunReader
from vftui.store.rows import RolloutRow, RunInfo
from vftui.ui.feed import Results, RunFeed
from vftui.ui.row_order import RowOrder
from vftui.ui.run_source import RunSource

if TYPE_CHECKING:
    from vftui.control.client import Command

_LIVE_POLL_SECONDS = 0.25
# While every rollout waits for its model, looking is much of what the app costs.
_QUIET_POLL_SECONDS, _QUIET_AFTER_SECONDS = 0.5, 3.0
# A run that is over may be resumed from another terminal.
_ENDED_POLL_SECONDS = 2.0
_TIMER_SECONDS = 1.0


class WatchedRun:
    def __init__(self, folder: RunFolder, clock: Callable[[], float]) -> None:
        self.folder = folder
        self.run: RunInfo | None = None
        self.rows = RowOrder()
        self.results: Results | None = None
        """None until every row has been read once."""
        self.problem: str | None = None
        """Why the latest read failed."""
        self.now = clock()
        """Every timer on the screen runs to this one moment."""
        self.listeners: list[Callable[[], None]] = []
        self._clock = clock
        self._source = RunSource(folder)
        self._feed = RunFeed(self._source)
        self._turn = asyncio.Lock()
        self._told = self._changed = 0.0
        self._woken = asyncio.Event()

    @property
    def is_over(self) -> bool:
        return self.run is not None and not self.run.live

    async def follow(self) -> None:
        try:
            while True:
                await self.catch_up(time.monotonic() - self._told >= _TIMER_SECONDS and not self.is_over)
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(self._pause()):
                        await self._woken.wait()
                self._woken.clear()
        finally:
            self.close()

    def close(self) -> None:
        self._source.close()

    def wake(self) -> None:
        self._woken.set()

    async def catch_up(self, move_timers: bool = True) -> None:
        """Read all that has changed, and tell the listeners if there is anything new to draw."""
        async with self._turn:
            results, rest = self.results, self._status()
            try:
                await self._read_pages()
                self.problem = None
            except StoreError as error:
                self.problem = str(error)
            # Results are made anew whenever a row or the run's status changes.
            if changed := results is not self.results or rest != self._status():
                self._changed = time.monotonic()
            if changed or move_timers:
                self._tell()

    async def send(self, command: "Command", value: int | str | None) -> str:
        return await asyncio.to_thread(lambda: self._source.controller().send(command, value))

    async def live_text(self, rollout_id: int) -> str:
        """Empty also when the engine does not answer: the reply shows once it is stored."""
        try:
            return await asyncio.to_thread(lambda: self._source.controller().live_text(rollout_id))
        except InputError:
            return ""

    async def glance(self, row: RolloutRow, most: int) -> Glance:
        return await asyncio.to_thread(lambda: glance(self._source.reader(), row, most))

    async def search(self, phrase: str) -> set[int]:
        return await asyncio.to_thread(_search, self.folder, phrase)

    async def _read_pages(self) -> None:
        while True:
            update = await asyncio.to_thread(self._feed.poll)
            first = self.run is None
            self.run = update.run
            self.rows.update(update.rows)
            if update.results:
                self.results = update.results
                return
            # Seldom, since each new length of the table costs a layout of the screen.
            if first or time.monotonic() - self._told >= _TIMER_SECONDS:
                self._tell()

    def _pause(self) -> float:
        if self.is_over:
            return _ENDED_POLL_SECONDS
        quiet = time.monotonic() - self._changed > _QUIET_AFTER_SECONDS
        return _QUIET_POLL_SECONDS if quiet else _LIVE_POLL_SECONDS

    def _status(self) -> object:
        run = self.run
        return self.problem, run and (run.note, run.notices, run.concurrency)

    def _tell(self) -> None:
        self.now, self._told = self._clock(), time.monotonic()
        for listener in self.listeners:
            listener()


def _search(folder: RunFolder, phrase: str) -> set[int]:
    """On a connection of its own, so that a long search does not hold up the rows."""
    with RunReader(folder) as reader:
        field, _, value = phrase.partition(":")
        by_field = rollouts_with_field(reader, field.removeprefix("task."), value) if value else set()
        return reader.search(phrase) | by_field
