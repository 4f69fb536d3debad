"""One run as the screens know it, kept current."""

import asyncio
import contextlib
import gc
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING

from vftui.analysis.summary import Summary
from vftui.analysis.tally import Tally
from vftui.core.errors import InputError, StoreError
from vftui.core.timing import Phase
from vftui.store.aggregates import rollouts_with_field
from vftui.store.folder import RunFolder
from vftui.store.reader import RolloutPreview, RunReader, preview_of
from vftui.store.rows import RolloutRow, RunInfo
from vftui.ui.row_order import RowOrder

if TYPE_CHECKING:
    from vftui.control.client import Command, Controller

BINS = 10

# Small enough that the first page paints at once, and that no later one holds up a key.
PAGE = 400
_LATER_PAGES = 3

_LIVE_POLL_SECONDS = 0.25
# While every rollout waits for its model, looking is much of what the app costs.
_QUIET_POLL_SECONDS, _QUIET_AFTER_SECONDS = 0.5, 3.0
# A run that is over may be resumed from another terminal.
_ENDED_POLL_SECONDS = 2.0
_TIMER_SECONDS = 1.0


class RunSource:
    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        self._reader: RunReader | None = None
        self._controller: Controller | None = None
        self._opened = ExitStack()
        self._opening = threading.Lock()
        self._closed = False

    def reader(self) -> RunReader:
        with self._opening:
            self._refuse_if_closed()
            self._reader = self._reader or self._opened.enter_context(RunReader(self.folder))
            return self._reader

    def controller(self) -> "Controller":
        from vftui.control.client import Controller

        with self._opening:
            self._refuse_if_closed()
            self._controller = self._controller or self._opened.enter_context(Controller(self.folder))
            return self._controller

    def close(self) -> None:
        with self._opening:
            self._closed = True
            self._opened.close()

    def _refuse_if_closed(self) -> None:
        if self._closed:
            raise StoreError(f"{self.folder.path} has been closed.")


@dataclass(frozen=True, slots=True)
class Histogram:
    low: float
    high: float
    counts: list[int]


def histogram(rewards: Mapping[float, int]) -> Histogram | None:
    """From 0 to 1, or wider where a reward lies outside that."""
    if not rewards:
        return None
    low, high = min(0.0, min(rewards)), max(1.0, max(rewards))
    counts = [0] * BINS
    for reward, times in rewards.items():
        share = (reward / 2 - low / 2) / (high / 2 - low / 2)  # In halves, which cannot overflow.
        counts[min(BINS - 1, int(share * BINS))] += times
    return Histogram(low, high, counts)


@dataclass(frozen=True, slots=True)
class Results:
    summary: Summary
    phases: dict[Phase, int]
    waiting: list[tuple[str, int]]
    """What unfinished rollouts are waiting for, the commonest first."""
    histogram: Histogram | None
    done_by_this_engine: int


@dataclass(frozen=True, slots=True)
class Update:
    run: RunInfo
    rows: list[RolloutRow]
    results: Results | None
    """None while more rows remain to be read: a mean of some of them would be wrong."""


class RunFeed:
    """The table needs every row, so unlike a `FollowedRun` this can take any row back without reading again."""

    def __init__(self, source: RunSource) -> None:
        self._source = source
        self._tally: Tally | None = None
        self._rows: dict[int, RolloutRow] = {}
        self._seq = 0
        self._results: Results | None = None
        self._quiet: tuple[object, Update] | None = None
        self._engine_started = 0.0

    def poll(self) -> Update:
        reader = self._source.reader()
        # A quiet run costs two small questions, and nothing is parsed.
        state = reader.folder.is_live(), reader.data_version()
        if self._quiet and self._quiet[0] == state:
            return self._quiet[1]
        # The status is read first, so that a run seen to be over has all of its rows in.
        run = reader.info()
        page = PAGE * _LATER_PAGES if self._rows else PAGE
        rows = reader.changes(self._seq, page)
        if self._tally is None or run.started != self._engine_started:  # A resume may move pass_threshold.
            self._tally = Tally.of(run, self._rows.values())
            self._engine_started, self._results = run.started, None
        tally = self._tally
        for row in rows:
            if old := self._rows.get(row.id):
                tally.remove(old)
            tally.add(row)
            self._rows[row.id], self._seq = row, row.seq
        if len(rows) == page:
            # Rows hold no cycles, and a collection that walks 100,000 of them stalls the screen.
            gc.freeze()
            self._results = None
        elif rows or self._results is None or self._results.summary.run.status != run.status:
            self._results = Results(
                tally.summary(run),
                dict(tally.phases),
                tally.notes.most_common(),
                histogram(tally.reward_counts),
                tally.done_by_this_engine,
            )
        self._quiet = (state, Update(run, [], self._results)) if self._results else None
        return Update(run, rows, self._results)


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
        self._lock = asyncio.Lock()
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
        async with self._lock:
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

    async def preview_of(self, row: RolloutRow, most: int) -> RolloutPreview:
        return await asyncio.to_thread(lambda: preview_of(self._source.reader(), row, most))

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
