"""The grid of one taskset's tasks by the evals that ran it."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding
from textual.screen import Screen
from textual.strip import Strip

from vftui.analysis.ranking.task_grid import Column, Outcome, TaskGrid, read_grid
from vftui.core.errors import StoreError
from vftui.core.formatting import count_of
from vftui.core.text import one_line
from vftui.core.traces.trace import SAME_WITHIN
from vftui.store.rows import RolloutRow
from vftui.store.run_folders.folder import RunFolder
from vftui.ui.dashboard.overview import TALL_FROM, alert_lines
from vftui.ui.ranking import grid_lines, overview
from vftui.ui.ranking.grid_lines import CellFacts, GridColumns
from vftui.ui.ranking.grid_tasks import GridReader, TaskText
from vftui.ui.ranking.plot import Point
from vftui.ui.ranking.watching import Recomputed, WatchedRuns
from vftui.ui.strips import NOTHING, span, spread
from vftui.ui.theme import Palette
from vftui.ui.trace.screen import TraceScreen
from vftui.ui.widgets.bars import HELP_AND_QUIT, Hint, KeyBar
from vftui.ui.widgets.cursor_view import CellList
from vftui.ui.widgets.lines import Lines, TitleBar, WorkerMixin

_TEXTS_KEPT = 256
_TaskKey = tuple[RunFolder, int]
"""An eval and its id of a task, which outlast the task's place in a live grid."""


class GridScreen(Screen[None], WorkerMixin):
    """Shows how each eval of `points` did on each task. The columns keep that order, and those numbers."""

    HELP = "A rollout passes if its reward reaches pass_threshold. A task's kind goes by the evals that scored it."
    AUTO_FOCUS = "CellList"
    BINDINGS = [
        Binding("enter", "open", "trace", tooltip="Read this eval's trace of the task", id="grid.open"),
        Binding("tab", "view(1)", "kind", tooltip="Show only the next kind of task", id="grid.next"),
        Binding("shift+tab", "view(-1)", "Show only the previous kind", id="grid.previous"),
        Binding("escape", "back", "back", tooltip="Go back", id="grid.back"),
    ]

    def __init__(self, runs: WatchedRuns, taskset: str, points: list[Point]) -> None:
        super().__init__()
        self._runs, self._taskset, self._points = runs, taskset, points
        folders = [point.entry.folder for point in points]
        self._read = Recomputed(runs, lambda: partial(read_grid, folders))
        self._reader = GridReader(folders)
        self._grid: TaskGrid | None = None
        self._view: str = grid_lines.EVERY_TASK
        self._tasks: Sequence[int] = ()
        self._texts: dict[_TaskKey, TaskText] = {}
        self._facts: tuple[object, CellFacts | None] = None, None
        self._longest_ref = len("task")
        self._is_moved = False
        """Until the user moves, the cursor stays at the top of a live grid."""
        self._unread = asyncio.Event()
        self._title = TitleBar(self._draw_title)
        self._heading = Lines(self._draw_heading)
        self._list = CellList(self._draw_task, self.action_open, self._moved, self._eval_at)
        self._list.columns = len(points)
        self._list.column = next((at for at, point in enumerate(points) if point.is_chosen), 0)
        self._details = Lines(self._draw_details)
        self._keys = KeyBar(self._hints)

    @property
    def is_settled(self) -> bool:
        return self._read.is_current and not self._unread_in_view() and self._has_facts

    def compose(self) -> ComposeResult:
        yield from (self._title, self._heading, self._list, self._details, self._keys)

    def on_mount(self) -> None:
        for run in self._runs.runs:
            run.listeners.append(self._sync)
        self.run_worker(self._read.follow(lambda: self.is_current, self._sync))
        self.run_worker(self._read_what_is_in_view())

    def on_unmount(self) -> None:
        for run in self._runs.runs:
            run.listeners.remove(self._sync)
        self._reader.close()

    def on_resize(self) -> None:
        self._sync()

    on_screen_resume = on_resize

    def on_click(self, event: events.Click) -> None:
        if view := event.style.meta.get("view"):
            self._narrow_to(view)

    def action_back(self) -> None:
        self.dismiss()

    def action_view(self, step: int) -> None:
        if self._grid:
            names = list(grid_lines.offered(self._grid, self._view))
            self._narrow_to(names[(names.index(self._view) + step) % len(names)])

    def action_open(self) -> None:
        if not (self._tasks and self.is_active):
            return
        if (row := self._first_to_read(self._rollouts(self._list.cursor))) is None:
            self._keys.say("This eval has no rollout of this task.")
            return
        self._is_moved = True
        trace = TraceScreen(self._runs.run_of(self._column.folder), row.id, self._neighbour)
        self.app.push_screen(trace)

    @property
    def _column(self) -> Column:
        assert self._grid is not None
        return self._grid.columns[self._list.column]

    @property
    def _facts_wanted(self) -> object:
        return self._grid, self._tasks[self._list.cursor], self._list.column

    @property
    def _has_facts(self) -> bool:
        return not self._tasks or self._facts[0] == self._facts_wanted

    def _key(self, task: int) -> _TaskKey:
        assert self._grid is not None
        column = self._grid.first_with(task)
        return column.folder, column.task_ids[task]

    def _rollouts(self, index: int) -> list[RolloutRow]:
        try:
            return self._reader.rollouts(self._column, self._tasks[index])
        except StoreError as error:
            self.notify(str(error), severity="error")
            return []

    def _has_failed(self, row: RolloutRow) -> bool:
        threshold = self._points[self._list.column].entry.info.config["pass_threshold"]
        return bool(row.error) if row.reward is None else bool(row.reward < threshold - SAME_WITHIN)

    def _first_to_read(self, rows: list[RolloutRow]) -> RolloutRow | None:
        """Return the rollout that Enter opens: one with a reward, and of those one that failed."""
        return min(rows, key=lambda row: (row.reward is None, not self._has_failed(row)), default=None)

    def _neighbour(self, rollout_id: int, step: int, failures_only: bool) -> int | None:
        """The eval's next or previous rollout in the order of the grid. The cursor goes along."""
        passed_over = {Outcome.NOT_RUN, *((Outcome.PASS, Outcome.NO_REWARD) if failures_only else ())}
        for index in range(self._list.cursor, len(self._tasks) if step > 0 else -1, step):
            if self._column.outcomes[self._tasks[index]] in passed_over:
                continue
            rows = self._rollouts(index)[::step]
            ids = [row.id for row in rows]
            for row in rows[ids.index(rollout_id) + 1 if rollout_id in ids else 0 :]:
                if self._has_failed(row) or not failures_only:
                    self._list.put_cursor(index)
                    return row.id
        return None

    def _narrow_to(self, view: str) -> None:
        if self._grid:
            self._view, self._tasks, self._is_moved = view, grid_lines.views(self._grid)[view], False
            self._list.set_count(len(self._tasks))
            self._list.put_cursor(0)
            self._redraw()

    def _sync(self) -> None:
        self._read.wake()
        if not self.is_current:
            return
        if (grid := self._read.value) and grid is not self._grid:
            key = self._key(self._tasks[self._list.cursor]) if self._tasks and self._is_moved else None
            self._grid, self._tasks = grid, grid_lines.views(grid)[self._view]
            self._list.set_count(len(self._tasks))
            self._longest_ref = max(self._longest_ref, len(str(len(grid.order))))
            self._points = [replace(point, entry=self._runs.renewed(point.entry)) for point in self._points]
            with suppress(ValueError):  # The task is no longer of this kind.
                if key:
                    self._list.keep_line(self._tasks.index(grid.task_of(*key)))
        self._title.redraw()
        self._redraw()

    def _moved(self) -> None:
        self._is_moved = True
        self._redraw()

    def _redraw(self) -> None:
        self._unread.set()
        self._list.refresh()
        for lines in (self._heading, self._details, self._keys):
            lines.redraw()

    def _unread_in_view(self) -> list[int]:
        top = self._list.scroll_offset.y
        return [
            task
            for task in self._tasks[top : top + self._list.page_size]
            if self._key(task) not in self._texts
        ]

    async def _read_what_is_in_view(self) -> None:
        while await self._unread.wait():
            self._unread.clear()
            wanted = {self._key(task): task for task in self._unread_in_view()}
            if not self._grid or (not wanted and self._has_facts):
                continue
            cell = None if self._has_facts else (self._column, self._tasks[self._list.cursor])
            asked = self._facts_wanted if cell else None
            try:
                texts, facts = await asyncio.to_thread(self._read_some, self._grid, wanted, cell)
            except StoreError as error:
                texts, facts = dict.fromkeys(wanted, TaskText("?", one_line(str(error)))), None
            kept = max(_TEXTS_KEPT, 2 * self._list.page_size)
            self._texts = dict([*self._texts.items(), *texts.items()][-kept:])
            self._facts = (asked, facts) if cell else self._facts
            self._longest_ref = max([self._longest_ref, *(len(text.ref) for text in texts.values())])
            self._redraw()

    def _read_some(
        self, grid: TaskGrid, wanted: dict[_TaskKey, int], cell: tuple[Column, int] | None
    ) -> tuple[dict[_TaskKey, TaskText], CellFacts | None]:
        texts = {key: self._reader.text(grid, task) for key, task in wanted.items()}
        if cell is None:
            return texts, None
        rows = self._reader.rollouts(*cell)
        row = self._first_to_read(rows)
        return texts, CellFacts(rows, self._reader.info(cell[0], row) if row else {})

    def _columns(self) -> GridColumns:
        digits = len(str(self._points[-1].number))
        return GridColumns(self.app.size.width - 3, self._longest_ref, max(3, digits + 1), len(self._points))

    def _in_view(self) -> range:
        return self._list.columns_in_view(self._columns().most_evals)

    def _eval_at(self, x: int) -> int | None:
        return self._columns().eval_at(x, self._in_view())

    def _hints(self) -> tuple[list[Hint], list[Hint]]:
        hints = [Hint("⏎", "trace", 3), Hint("←→", "eval", 1, "right")] if self._tasks else []
        hints += [Hint("tab", "kind", 2), Hint("esc", "ranking", 2)]
        return hints, HELP_AND_QUIT

    def _draw_title(self, width: int, palette: Palette) -> list[Strip]:
        name = span(one_line(self._taskset, 40), palette.strong)
        name += span(f" · each task in {count_of(len(self._points), 'eval')}", palette.text)
        if repeats := self._grid and max(sum(map(len, each.copies.values())) for each in self._grid.columns):
            name += span(f" · {count_of(repeats, 'repeat')} merged", palette.muted)
        return [spread(name, overview.state(self._runs, palette), width)]

    def _draw_heading(self, width: int, palette: Palette) -> list[Strip]:
        lines = alert_lines([self._read.problem], width, 3, palette) if self._read.problem else []
        if self._grid is None:
            return lines or [span("Reading the tasks…", palette.muted)]
        columns, shown, chosen = self._columns(), self._in_view(), self._list.column
        lines.append(grid_lines.tabs(grid_lines.offered(self._grid, self._view), self._view, width, palette))
        if len(shown) == len(self._points) <= self.app.size.height // 4:
            lines += [NOTHING] * (self.app.size.height >= TALL_FROM) + columns.key(
                self._points, chosen, palette
            )
        lines.append(columns.heading(self._points, shown, chosen, palette))
        return lines if self._tasks else [*lines, NOTHING, span("No task is of this kind.", palette.muted)]

    def _draw_task(self, index: int, width: int, palette: Palette) -> Strip:
        assert self._grid is not None
        task = self._tasks[index]
        if (text := self._texts.get(self._key(task))) is None:
            self._unread.set()  # The wheel scrolls without moving the cursor.
        chosen = self._list.column if index == self._list.cursor else None
        return self._columns().line(
            self._grid.outcomes(task), text or TaskText(), self._in_view(), chosen, palette
        )

    def _draw_details(self, width: int, palette: Palette) -> list[Strip]:
        if not (self._grid and self._tasks):
            return []
        task, point = self._tasks[self._list.cursor], self._points[self._list.column]
        text = self._texts.get(self._key(task), TaskText())
        facts, outcome = self._facts[1] if self._has_facts else None, Outcome(self._column.outcomes[task])
        lines = grid_lines.details(point, outcome, text, facts, point.entry.summary.run, width, palette)
        return [*lines, grid_lines.legend(self._grid, width, palette)]
