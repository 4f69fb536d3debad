"""One run as the screens know it, kept current."""

import asyncio
import contextlib
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import TYPE_CHECKING

from vftui.analysis.results import SummaryFollower
from vftui.analysis.summary import Summary
from vftui.core.errors import InputError, StoreError
from vftui.core.messages import ToolCall
from vftui.core.text import Json
from vftui.store.filtering import filters
from vftui.store.filtering.fields import Fields
from vftui.store.reader import RolloutPreview, RunReader
from vftui.store.rows import RolloutRow, RunInfo
from vftui.store.run_folders.folder import RunFolder

if TYPE_CHECKING:
    from vftui.control.client import Command, Controller

_LIVE_POLL_SECONDS = 0.25
# While every rollout waits for its model, looking is much of what the app costs.
_QUIET_POLL_SECONDS, _QUIET_AFTER_SECONDS = 0.5, 3.0
# A run that is over may be resumed from another terminal.
_ENDED_POLL_SECONDS = 2.0
_TIMER_SECONDS = 1.0
_ROWS_KEPT = 256


class RunSource:
    """A run's database and its engine, each reached on first use. Its calls block."""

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

    def interrupt(self) -> None:
        if self._reader:
            self._reader.interrupt()

    def close(self) -> None:
        with self._opening:
            self._closed = True
            self._opened.close()

    def _refuse_if_closed(self) -> None:
        if self._closed:
            raise StoreError(f"{self.folder.path} has been closed.")


class WatchedRun:
    """Polls a run, and keeps its state, its summary and the rows that were last looked at."""

    def __init__(
        self, folder: RunFolder, clock: Callable[[], float], whole: "WatchedRun | None" = None
    ) -> None:
        """For a folder that is narrowed, `whole` is the whole run, if that is being watched already."""
        self.folder = folder
        self._own_whole = WatchedRun(folder.only([]), clock) if folder.evals and not whole else None
        self.whole: WatchedRun = whole or self._own_whole or self
        """The run with all of its evals, which share one budget and one engine."""
        self.run: RunInfo | None = None
        self.summary: Summary | None = None
        """None until it is first read."""
        self.changes = 0
        """Rises whenever a row or the run's state has changed."""
        self.problem: str | None = None
        """Why the latest read failed."""
        self.now = clock()
        """Every timer on the screen runs to this one moment."""
        self.listeners: list[Callable[[], None]] = []
        self.rows: dict[int, RolloutRow] = {}
        """The rows that were last looked at, the latest last."""
        self._clock = clock
        self._source = RunSource(folder)
        self._row_source = RunSource(folder)
        """For short reads on the UI thread, which must not wait for a long one."""
        self._follower: SummaryFollower | None = None
        self._seen: object = None
        self._lock = asyncio.Lock()
        self._told = self._changed = 0.0
        self._woken = asyncio.Event()

    @property
    def is_over(self) -> bool:
        return self.run is not None and not self.run.live

    def only(self, eval_id: int) -> "WatchedRun":
        """Return one of its evals to watch. That takes its summary from this run's, and does not sum it again."""
        return WatchedRun(self.folder.only([eval_id]), self._clock, self.whole)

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
        self._row_source.close()
        if self._own_whole:
            self._own_whole.close()

    def wake(self) -> None:
        self._woken.set()

    async def catch_up(self, move_timers: bool = True) -> None:
        """Read what has changed, and tell the listeners if there is anything new to draw."""
        async with self._lock:
            summary, problem = self.summary, self.problem
            try:
                if self.run is None:  # The rows can show while a large live run is being summed.
                    self.run = await asyncio.to_thread(lambda: self._source.reader().info())
                    self._tell()
                if self.whole is not self:
                    await self.whole.catch_up(move_timers=False)
                if update := await asyncio.to_thread(self._poll, dict(self.rows)):
                    self.summary, rows = update
                    self.run = self.summary.run
                    # A row that was first read during the poll may be from before the change, so it is let go.
                    self.rows = {key: rows[key] for key in self.rows if key in rows}
                self.problem = None
            except StoreError as error:
                self.problem = str(error)
            if changed := summary is not self.summary or problem != self.problem:
                self._changed, self.changes = time.monotonic(), self.changes + 1
            if changed or move_timers:
                self._tell()

    def row(self, rollout_id: int, beside: Iterable[int] = ()) -> RolloutRow:
        """A rollout's row. If it must be read, those `beside` it are read too."""
        if rollout_id not in self.rows:
            try:
                read = self._row_source.reader().rollouts_by_id({rollout_id, *beside} - self.rows.keys())
            except StoreError as error:
                self.problem, read = str(error), [RolloutRow(id=rollout_id, task_id=-1, task_ref="?")]
            self.rows = dict([*self.rows.items(), *((row.id, row) for row in read)][-_ROWS_KEPT:])
        self.rows[rollout_id] = row = self.rows.pop(rollout_id)
        return row

    def select(self, wanted: filters.Filter) -> bytes | None:
        assert self.run is not None
        with contextlib.suppress(StoreError):  # The next poll says what is wrong.
            return filters.select(Fields(self._row_source.reader(), self.run), wanted)
        return b""

    async def send(self, command: "Command", value: int | str | Json | None) -> str:
        return await asyncio.to_thread(lambda: self._source.controller().send(command, value))

    async def live_text(self, rollout_id: int) -> str:
        """The reply that is streaming now. Empty also when the engine does not answer."""
        try:
            return await asyncio.to_thread(lambda: self._source.controller().live_text(rollout_id))
        except InputError:
            return ""

    async def held_call(self, rollout_id: int) -> ToolCall | None:
        """The tool call that awaits approval. Raises InputError if the engine does not answer."""
        call = await asyncio.to_thread(lambda: self._source.controller().held_call(rollout_id))
        return ToolCall(id=call["id"], name=call["name"], arguments=call["arguments"]) if call else None

    async def preview_of(self, row: RolloutRow, most: int) -> RolloutPreview:
        return await asyncio.to_thread(lambda: self._source.reader().preview(row, most))

    def _poll(self, rows: dict[int, RolloutRow]) -> tuple[Summary, dict[int, RolloutRow]] | None:
        """The summary, and `rows` as they are now. None if nothing has changed."""
        reader = self._source.reader()
        # A quiet run costs two small questions, and nothing is parsed.
        state = reader.folder.is_live(), reader.data_version(), self.whole is self or self.whole.changes
        if state == self._seen:
            return None
        self._follower = self._follower or SummaryFollower(reader)
        summary = self._summary_in_whole() or self._follower.summary()
        changed, self._seen = reader.changed_rollouts(rows.values()), state
        return summary, rows | {row.id: row for row in changed}

    def _summary_in_whole(self) -> Summary | None:
        evals = self.whole.summary.evals if self.whole.summary and not self.whole.problem else []
        return next((each for each in evals if (each.run.evals[0].id,) == self.folder.evals), None)

    def _pause(self) -> float:
        if self.is_over:
            return _ENDED_POLL_SECONDS
        quiet = time.monotonic() - self._changed > _QUIET_AFTER_SECONDS
        return _QUIET_POLL_SECONDS if quiet else _LIVE_POLL_SECONDS

    def _tell(self) -> None:
        self.now, self._told = self._clock(), time.monotonic()
        for listener in self.listeners:
            listener()
