"""The rows that the table shows: filtered, sorted, and kept so as the run changes."""

import asyncio
import math
from bisect import bisect_left, insort
from collections.abc import Mapping
from dataclasses import dataclass, field

from vftui.store.rows import RolloutRow, RunInfo
from vftui.ui.row_filter import MEASURES, RowFilter, is_failure, score_named
from vftui.ui.row_order import Key
from vftui.ui.watched_run import WatchedRun

_Ranked = tuple[float, Key]


@dataclass(frozen=True, slots=True)
class Sort:
    by: str
    """A measure, or the name of a reward or metric."""
    descending: bool


@dataclass(frozen=True, slots=True)
class TableQuery:
    filter: RowFilter = field(default_factory=RowFilter)
    found: Mapping[str, set[int]] = field(default_factory=dict)
    sort: Sort | None = None

    def keeps(self, row: RolloutRow, run: RunInfo, now: float) -> bool:
        return self.filter.keeps(row, run, now, self.found)

    def rank(self, row: RolloutRow, run: RunInfo, now: float) -> float:
        """A row without the value comes last, in both directions."""
        if self.sort is None:
            return 0.0
        value = (MEASURES.get(self.sort.by) or score_named(self.sort.by))(row, run, now)
        return math.inf if value is None else -value if self.sort.descending else value


class RowView:
    def __init__(self, watched: WatchedRun) -> None:
        self.arrangement = TableQuery()
        self._watched = watched
        self._all = watched.rows
        self._keys: dict[int, _Ranked] = {}
        self._sorted: list[_Ranked] = []
        self._missed: set[int] | None = None
        """What changed while a new arrangement was being made."""

    @property
    def is_plain(self) -> bool:
        return not (self.arrangement.filter or self.arrangement.sort)

    def __len__(self) -> int:
        return len(self._all if self.is_plain else self._sorted)

    def __getitem__(self, index: int) -> RolloutRow:
        return self._all[index] if self.is_plain else self._all.by_id(self._sorted[index][1][-1])

    def __contains__(self, rollout_id: int) -> bool:
        return self.is_plain or rollout_id in self._keys

    def index_of(self, rollout_id: int) -> int:
        """Where the rollout stands, or would if the filter kept it."""
        if self.is_plain:
            return self._all.index_of(rollout_id)
        return bisect_left(self._sorted, self._keys.get(rollout_id) or self._key(rollout_id))

    def neighbour(self, rollout_id: int, step: int, failures_only: bool) -> int | None:
        self.sync()
        index = self.index_of(rollout_id) + (step if step < 0 or rollout_id in self else 0)
        while 0 <= index < len(self):
            if not failures_only or is_failure(self[index], self._run):
                return self[index].id
            index += step
        return None

    async def arrange(self, arrangement: TableQuery) -> None:
        """One call at a time. The old arrangement stays on show until the new one is whole."""
        keys: dict[int, _Ranked] = {}
        in_order: list[_Ranked] = []
        self._missed = missed = set[int]()
        if (arrangement.filter or arrangement.sort) and (run := self._watched.run):
            keys, in_order = await asyncio.to_thread(
                _arranged, arrangement, *self._all.snapshot(), run, self._watched.now
            )
        self.arrangement, self._keys, self._sorted, self._missed = arrangement, keys, in_order, None
        self._all.changed |= missed
        self.sync()

    def sync(self) -> None:
        changed, self._all.changed = self._all.changed, set()
        if self._missed is not None:
            self._missed |= changed
        if self.is_plain:
            return
        # The time of a rollout under way grows though its row does not change.
        for rollout_id in changed | self._all.under_way:
            kept = self.arrangement.keeps(self._all.by_id(rollout_id), self._run, self._watched.now)
            key, old = self._key(rollout_id) if kept else None, self._keys.get(rollout_id)
            if old and old != key:
                del self._sorted[bisect_left(self._sorted, old)], self._keys[rollout_id]
            if key and old != key:
                insort(self._sorted, key)
                self._keys[rollout_id] = key

    @property
    def _run(self) -> RunInfo:
        assert self._watched.run is not None, "rows come with their run"
        return self._watched.run

    def _key(self, rollout_id: int) -> _Ranked:
        rank = self.arrangement.rank(self._all.by_id(rollout_id), self._run, self._watched.now)
        return rank, self._all.key_of(rollout_id)


def _arranged(
    how: TableQuery, order: list[Key], rows: dict[int, RolloutRow], run: RunInfo, now: float
) -> tuple[dict[int, _Ranked], list[_Ranked]]:
    keys = {
        row.id: (how.rank(row, run, now), key) for key in order if how.keeps(row := rows[key[-1]], run, now)
    }
    # Stable, so ties keep the plain order without being compared by it.
    return keys, sorted(keys.values(), key=lambda ranked: ranked[0])
