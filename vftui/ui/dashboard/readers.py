"""Reads, away from the UI thread, the progress of the whole run and the details of the rows in view."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from typing import NamedTuple

from vftui.analysis.comparing.pairing_by_data import last_message
from vftui.analysis.present.parts import shown
from vftui.analysis.progress import Progress, ProgressFollower
from vftui.core.errors import StoreError
from vftui.core.text import Json, json_object, one_line
from vftui.store.filtering.fields import Fields
from vftui.store.queries import aggregates, selection
from vftui.store.queries.row_details import RowDetails, read_details
from vftui.store.rows import RolloutRow, RunInfo
from vftui.ui import wording
from vftui.ui.watched_run import RunSource, WatchedRun

# Reading the progress takes at most a tenth of the time, unless it is as quick as this.
_QUICK_SECONDS = 0.02
_LONGEST_REST = 3.0
_MOST_DETAILS = 5000
_LONGEST_ARGUMENTS = 100_000


class BackgroundReader:
    """Reads on a connection of its own whenever it is woken and out of date, and then calls its listeners."""

    def __init__(self, watched: WatchedRun) -> None:
        self.listeners: list[Callable[[], None]] = []
        self._watched = watched
        self._source = RunSource(watched.folder)
        self._woken = asyncio.Event()

    @property
    def is_current(self) -> bool:
        raise NotImplementedError

    def wake(self) -> None:
        self._woken.set()

    async def follow(self) -> None:
        with contextlib.closing(self._source):
            while await self._woken.wait():
                self._woken.clear()
                if self._watched.run and not self.is_current:
                    await self._catch_up(self._watched.run)

    async def _catch_up(self, run: RunInfo) -> None:
        raise NotImplementedError

    def _tell(self) -> None:
        for listener in self.listeners:
            listener()


class ProgressReader(BackgroundReader):
    def __init__(self, watched: WatchedRun) -> None:
        super().__init__(watched)
        self.latest = Progress()
        self._follower: ProgressFollower | None = None
        self._read_for: int | None = None

    @property
    def is_current(self) -> bool:
        # The results of a large run come first.
        return self._watched.summary is None or self._read_for == self._watched.changes

    async def rollout_at(self, place: int) -> int | None:
        with contextlib.suppress(StoreError):
            return await asyncio.to_thread(self._follower.rollout_at, place) if self._follower else None
        return None

    async def _catch_up(self, run: RunInfo) -> None:
        changes, cost = self._watched.changes, 0.0
        with contextlib.suppress(StoreError):  # The next poll says what is wrong.
            self.latest, cost = await asyncio.to_thread(self._read, run)
        self._read_for = changes
        self._tell()
        if cost > _QUICK_SECONDS:
            await asyncio.sleep(min(9 * cost, max(cost, _LONGEST_REST)))

    def _read(self, run: RunInfo) -> tuple[Progress, float]:
        began = time.thread_time()
        self._follower = self._follower or ProgressFollower(self._source.reader())
        return self._follower.read(run, self._watched.now), time.thread_time() - began


class Details(NamedTuple):
    """What a line shows beyond its rollout's row. Each field is cleaned text on one line."""

    prompt: str = ""
    given: str = ""
    expected: str = ""
    cause: str = ""
    label: str = ""
    tool_call: str = ""
    steered_by: str = ""


_UNREAD = Details()


class DetailsReader(BackgroundReader):
    """Keeps the details of the rows that are asked for, and of those near them that the watched run holds."""

    def __init__(self, watched: WatchedRun) -> None:
        super().__init__(watched)
        self._details: dict[int, Details] = {}
        self._read_for: dict[int, object] = {}
        self._asked: dict[int, RolloutRow] = {}
        self._preamble: str | None = None

    @property
    def is_current(self) -> bool:
        return not self._stale()

    def of(self, row: RolloutRow) -> Details:
        """Return a row's details, which may be a moment older than the row."""
        if self._read_for.get(row.id) != self._state(row):
            self._asked[row.id] = row
            self.wake()
        return self._details.get(row.id, _UNREAD)

    def _state(self, row: RolloutRow) -> object:
        run = self._watched.run
        return run and (row.seq, run.last_annotation, run.started)

    def _stale(self) -> list[RolloutRow]:
        rows = (self._asked | self._watched.rows).values()
        return [row for row in rows if self._read_for.get(row.id) != self._state(row)]

    async def _catch_up(self, run: RunInfo) -> None:
        rows, self._asked, before = self._stale(), {}, self._details
        states, read = {row.id: self._state(row) for row in rows}, {}
        with contextlib.suppress(StoreError):  # The next poll says what is wrong.
            read = await asyncio.to_thread(self._read, run, rows)
        self._details, self._read_for = before | read, self._read_for | states
        if len(self._read_for) > _MOST_DETAILS:
            self._read_for = {
                key: state for key, state in self._read_for.items() if key in self._watched.rows
            }
            self._details = {key: each for key, each in self._details.items() if key in self._read_for}
        if any(before.get(key) != each for key, each in read.items()):
            self._tell()

    def _read(self, run: RunInfo, rows: list[RolloutRow]) -> dict[int, Details]:
        reader = self._source.reader()
        if self._preamble is None:
            sample = selection.spread_of_tasks(reader, run.evals[0].id, wording.SAMPLED_PROMPTS)
            self._preamble = wording.preamble_of(map(last_message, sample))
        prompts = {row.task_id: self._details.get(row.id, _UNREAD).prompt for row in rows}
        unread = [task_id for task_id, prompt in prompts.items() if not prompt]
        for task_id, data in zip(unread, aggregates.task_data(reader, unread), strict=False):
            prompts[task_id] = one_line(wording.after_preamble(last_message(data), self._preamble))
        found = read_details(Fields(reader, run), [row.id for row in rows])
        return {row.id: _as_text(prompts[row.task_id], found[row.id]) for row in rows if row.id in found}


def _as_text(prompt: str, found: RowDetails) -> Details:
    given, expected, cause, label = (one_line(shown(value, "")) for value in found[:4])
    return Details(prompt, given, expected, cause, label, _tool_call(found.tool_call), found.steered_by or "")


def _tool_call(call: Json | None) -> str:
    """Return a tool's name and the values of its arguments."""
    if not call:
        return ""
    arguments = shown(call.get("arguments"), "")
    if len(arguments) < _LONGEST_ARGUMENTS and (table := json_object(arguments)) is not None:
        arguments = " ".join(one_line(shown(value, "")) for value in table.values())
    return one_line(f"{call.get('name')} {arguments}")
