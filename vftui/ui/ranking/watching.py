"""Keeps a ranking current, off the UI thread and in a small share of the time."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Generic, TypeVar

from vftui.analysis.ranking.table import Entry, Ranking, rank_summaries
from vftui.analysis.summary import Summary
from vftui.core.errors import InputError
from vftui.store.run_folders.folder import RunFolder
from vftui.ui.watched_run import WatchedRun

T = TypeVar("T")

_SHARE_OF_A_CORE = 0.05
_LEAST_PAUSE_SECONDS = 1.0


class WatchedRuns:
    """The runs of a ranking, which may be only one."""

    def __init__(self, runs: list[WatchedRun]) -> None:
        self.runs = runs
        self._by_folder = {each.folder.only([]): each for each in runs}

    @property
    def is_live(self) -> bool:
        return any(each.run and each.run.live for each in self.runs)

    @property
    def is_read(self) -> bool:
        return all(each.summary or each.problem for each in self.runs)

    @property
    def state(self) -> object:
        """Differs once a result, or the state of an eval, has changed."""
        evals = (each for _, summary in self.summaries() for each in summary.each_eval)
        return [(each.rollouts, each.mean, each.status, each.run.evals, each.run.started) for each in evals]

    def summaries(self) -> list[tuple[RunFolder, Summary]]:
        return [(each.folder, each.summary) for each in self.runs if each.summary]

    def run_of(self, folder: RunFolder) -> WatchedRun:
        return self._by_folder[folder.only([])]

    def ranker(self) -> Callable[[], Ranking]:
        return partial(rank_summaries, self.summaries())

    def renewed(self, entry: Entry) -> Entry:
        summary = self.run_of(entry.folder).summary
        latest = (
            (each for each in summary.each_eval if each.run.evals[0].id == entry.info.id)
            if summary
            else iter(())
        )
        return replace(entry, summary=next(latest, entry.summary))

    def with_latest(self, ranking: Ranking) -> Ranking:
        """The same order and standings with the latest numbers, which cost far less to keep current."""
        rows = [
            replace(row, entries={taskset: self.renewed(entry) for taskset, entry in row.entries.items()})
            for row in ranking.rows
        ]
        return replace(ranking, rows=rows)


class Recomputed(Generic[T]):
    """A value that is computed from the runs again as they change. The longer that takes, the longer it waits.

    `prepare` is called on the UI thread, and the function that it returns in another.
    """

    def __init__(self, runs: WatchedRuns, prepare: Callable[[], Callable[[], T]]) -> None:
        self.value: T | None = None
        self.problem: str | None = None
        self.changes = 0
        """Rises whenever it has been computed."""
        self._runs, self._prepare = runs, prepare
        self._computed_for: object = None
        self._computed_at = 0.0
        self._woken = asyncio.Event()

    @property
    def is_current(self) -> bool:
        return self._computed_for == self._runs.state

    @property
    def seconds_behind(self) -> float:
        return 0.0 if self.value is None or self.is_current else time.monotonic() - self._computed_at

    def wake(self) -> None:
        self._woken.set()

    async def follow(self, is_wanted: Callable[[], bool], changed: Callable[[], None]) -> None:
        due = 0.0
        while True:
            self._woken.clear()
            is_stale = self._runs.is_read and is_wanted() and not self.is_current
            # The last results of a run are not kept waiting.
            wait = due - time.monotonic() if self._runs.is_live else 0.0
            if is_stale and wait <= 0:
                cost = await self._compute()
                due = time.monotonic() + max(_LEAST_PAUSE_SECONDS, cost / _SHARE_OF_A_CORE)
                changed()
                continue
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(wait if is_stale else None):
                    await self._woken.wait()

    async def _compute(self) -> float:
        """Return the processor time that it took, which is spent in several threads."""
        state, at, began = self._runs.state, time.monotonic(), time.process_time()
        try:
            self.value, self.problem = await asyncio.to_thread(self._prepare()), None
        except InputError as error:
            self.problem = str(error)
        self._computed_for, self._computed_at, self.changes = state, at, self.changes + 1
        return time.process_time() - began
