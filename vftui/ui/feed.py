"""Reads what has changed in a run and keeps its results up to date. All of it happens off the UI thread."""

import gc
from dataclasses import dataclass

from vftui.analysis.summary import Summary
from vftui.analysis.tally import Tally
from vftui.core.timing import Phase
from vftui.store.rows import RolloutRow, RunInfo
from vftui.ui.histogram import Histogram, histogram
from vftui.ui.run_source import RunSource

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
