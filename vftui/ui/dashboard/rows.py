"""The rows that the table shows. It holds only their ids, in order, and reads the rows that come into view."""

import asyncio
import time
from array import array
from contextlib import suppress
from dataclasses import dataclass, field

from vftui.core.errors import InputError, StoreError
from vftui.store.filtering import filters
from vftui.store.filtering.fields import Fields
from vftui.store.filtering.filters import Filter, Sort
from vftui.store.rows import RolloutRow, RunInfo
from vftui.ui.watched_run import RunSource, WatchedRun

# So many tasks are shown while a large run's order is being read.
_FIRST_TASKS = 200
_ROWS_A_READ = 32
# Reading the order again takes at most a tenth of the time, unless it is as quick as this.
_QUICK_SECONDS = 0.02
_FAILED = filters.parse("is:failed")


@dataclass(frozen=True, slots=True)
class TableQuery:
    filter: Filter = field(default_factory=Filter)
    sort: Sort | None = None


class RowView:
    """A run's rollouts as a sequence, filtered and sorted by SQL."""

    def __init__(self, watched: WatchedRun) -> None:
        self.query = TableQuery()
        self.problem = ""
        """What is wrong with the query's filter, which then keeps no rollout."""
        self.is_whole = False
        """False until the order of every row has been read once."""
        self.due_at = 0.0
        """When the order may be read again, by the monotonic clock."""
        self._watched = watched
        self._source = RunSource(watched.folder)
        """A connection of its own, so that a long query holds up neither the rows nor the results."""
        self._ids = array("q")
        self._begun = 0
        self._last_index = 0

    @property
    def is_plain(self) -> bool:
        return not (self.query.filter or self.query.sort)

    @property
    def end_of_started(self) -> int:
        """In the plain order, the index after the last rollout to have booted."""
        summary = self._watched.summary
        return max(self._begun, summary.rollouts.total - summary.pending if summary else 0)

    def __len__(self) -> int:
        return len(self._ids)

    def __getitem__(self, index: int) -> RolloutRow:
        start = index - index % _ROWS_A_READ
        return self._watched.row(self._ids[index], self._ids[start : start + _ROWS_A_READ])

    def id_at(self, index: int) -> int:
        return self._ids[index]

    def close(self) -> None:
        self._source.close()

    def interrupt(self) -> None:
        """Give up the query that is being read, which then raises StoreError."""
        self._source.interrupt()

    def find(self, rollout_id: int | None) -> int | None:
        """The rollout's index, if the filter keeps it."""
        for start in (max(0, self._last_index - 1000), 0):  # It has seldom moved far.
            with suppress(ValueError):
                self._last_index = self._ids.index(rollout_id or 0, start)
                return self._last_index
        return None

    def neighbour(self, rollout_id: int, step: int, failures_only: bool) -> int | None:
        """The next or the previous rollout. One that has left the view is taken to stand where it was last found."""
        at = self.find(rollout_id)
        start = self._last_index + (step if at is not None or step < 0 else 0)
        failed = self._watched.select(_FAILED) if failures_only else None
        for index in range(start, len(self)) if step > 0 else range(min(start, len(self) - 1), -1, -1):
            if failed is None or failed[self._ids[index] : self._ids[index] + 1] == b"\1":
                return self._ids[index]
        return None

    async def read(self, query: TableQuery, first_rows: bool = False) -> None:
        """Read the order, one call at a time. The old one stays on show until then. Raises StoreError."""
        assert self._watched.run is not None
        try:
            self._ids, self._begun = await asyncio.to_thread(self._read, query, self._watched.run, first_rows)
        except StoreError:
            raise
        except InputError as error:  # A field that no rollout has may still come, so it is read again.
            self._ids, self.problem = array("q"), str(error)
        else:
            self.problem = ""
        self.query, self.is_whole = query, not first_rows

    def _read(self, query: TableQuery, run: RunInfo, first_rows: bool) -> tuple["array[int]", int]:
        began, fields = time.thread_time(), Fields(self._source.reader(), run, self._watched.now)
        ids = filters.ordered_ids(fields, query.filter, query.sort, _FIRST_TASKS if first_rows else None)
        begun = filters.count_begun(fields.reader) if run.live and not first_rows else 0
        cost = time.thread_time() - began
        self.due_at = time.monotonic() + (0 if first_rows or cost < _QUICK_SECONDS else 9 * cost)
        return ids, begun
