"""Reads what has changed in a run and keeps its results up to date. All of it happens off the UI thread."""

import gc
import threading
from dataclasses import dataclass

from vftui.analysis.pace import is_done_since
from vftui.analysis.summary import Summary
from vftui.analysis.tally import Tally
from vftui.core.timing import Phase
from vftui.store.folder import RunFolder
from vftui.store.glance import Glance, glance
from vftui.store.reader import RunReader
from vftui.store.rows import RolloutRow, RunInfo, StoredAttempt
from vftui.ui.histogram import Histogram, histogram

# Small enough that the first page paints at once, and that no later one holds up a key.
PAGE = 400
_LATER_PAGES = 3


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
    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self._reader: RunReader | None = None
        self._opening = threading.Lock()
        self._tally: Tally | None = None
        self._rows: dict[int, RolloutRow] = {}
        self._seq = 0
        self._results: Results | None = None
        self._quiet: tuple[object, Update] | None = None
        self._engine_started = 0.0
        self._done_by_this_engine = 0

    def poll(self) -> Update:
        reader = self._open()
        # A quiet run costs two small questions, and nothing is parsed.
        state = self._folder.is_live(), reader.data_version()
        if self._quiet and self._quiet[0] == state:
            return self._quiet[1]
        # The status is read first, so that a run seen to be over has all of its rows in.
        run = reader.info()
        page = PAGE * _LATER_PAGES if self._rows else PAGE
        rows = reader.changes(self._seq, page)
        tally = self._tally = self._tally or Tally.of(run)
        if run.started != self._engine_started:
            self._engine_started = run.started
            self._done_by_this_engine = sum(map(self._is_done_by_this_engine, self._rows.values()))
        for row in rows:
            self._replace(tally, row)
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
                self._done_by_this_engine,
            )
        self._quiet = (state, Update(run, [], self._results)) if self._results else None
        return Update(run, rows, self._results)

    def attempt(self, rollout_id: int) -> StoredAttempt:
        return self._open().attempt(rollout_id)

    def glance(self, row: RolloutRow, most: int) -> Glance:
        return glance(self._open(), row, most)

    def close(self) -> None:
        with self._opening:
            if self._reader:
                self._reader.close()

    def _open(self) -> RunReader:
        with self._opening:
            self._reader = self._reader or RunReader(self._folder)
            return self._reader

    def _replace(self, tally: Tally, row: RolloutRow) -> None:
        if old := self._rows.get(row.id):
            tally.remove(old)
            self._done_by_this_engine -= self._is_done_by_this_engine(old)
        tally.add(row)
        self._done_by_this_engine += self._is_done_by_this_engine(row)
        self._rows[row.id] = row
        self._seq = row.seq

    def _is_done_by_this_engine(self, row: RolloutRow) -> bool:
        return is_done_since(row, self._engine_started)
