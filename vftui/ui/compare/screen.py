"""The screen that compares two runs task by task, regressions first."""

import asyncio
import time
from dataclasses import replace

from rich.style import Style
from textual.app import ComposeResult
from textual.binding import Binding
from textual.screen import Screen
from textual.strip import Strip
from textual.widgets import Input

from vftui.analysis.comparing.comparison import Comparison, compare_runs
from vftui.analysis.present.cells import any_cost_known
from vftui.core.errors import InputError
from vftui.core.formatting import count_of
from vftui.core.text import one_line
from vftui.store.filtering import filters
from vftui.store.filtering.filters import Filter
from vftui.store.run_folders.folder import RunFolder
from vftui.ui.compare import compare_lines
from vftui.ui.compare.compare_lines import SideFacts, TaskColumns, read_facts
from vftui.ui.compare.side_by_side import SideBySide
from vftui.ui.dialogs.help import Page
from vftui.ui.document import wrapped
from vftui.ui.strips import shortened, span
from vftui.ui.theme import Palette
from vftui.ui.watched_run import RunSource
from vftui.ui.widgets.bars import BindingsBar, FilterBar, FilterMixin
from vftui.ui.widgets.cursor_view import CursorList
from vftui.ui.widgets.lines import Lines, TitleBar, WorkerMixin

_UNREAD = (SideFacts(), SideFacts())


class CompareScreen(Screen[None], WorkerMixin, FilterMixin):
    """Shows two runs' results, the verdict and a table of their tasks."""

    AUTO_FOCUS = "CursorList"
    BINDINGS = [
        Binding("escape", "clear", "clear", tooltip="Clear the filter", id="compare.clear"),
        Binding("escape", "dismiss", "back", tooltip="Go back", id="compare.back"),
        Binding("enter", "open", "traces", tooltip="Show the two traces side by side", id="compare.open"),
        Binding(
            "slash", "filter", "filter", tooltip="Compare only the rollouts that match", id="compare.filter"
        ),
        Binding(
            "d", "details", "differences", tooltip="Settings that differ, and warnings", id="compare.details"
        ),
        Binding("s", "swap", "swap", tooltip="Swap A and B", id="compare.swap"),
        Binding("r", "read", "refresh", tooltip="Read both runs again", id="compare.refresh"),
    ]

    def __init__(self, a: RunFolder, b: RunFolder) -> None:
        super().__init__()
        self.comparison: Comparison | None = None
        self._sources = (RunSource(a), RunSource(b))
        self._problem = ""
        self._read_at = 0.0
        self._columns = TaskColumns()
        self._facts: dict[int, tuple[SideFacts, SideFacts]] = {}
        self._wanted = Filter()
        self._is_stale = True
        self._work = asyncio.Event()
        self._filter = FilterBar("subject=algebra  level>=3  !is:truncated  or any words")
        self._keys = BindingsBar(self._filter)
        self._title = TitleBar(self._draw_title)
        self._overview = Lines(self._draw_overview)
        self._headings = Lines(self._draw_headings)
        self._table: CursorList = CursorList(self._draw_task, self.action_open)

    @property
    def is_settled(self) -> bool:
        """Whether everything in view has been read."""
        return not (self._is_stale or self._unread_in_view())

    def compose(self) -> ComposeResult:
        yield from (self._title, self._overview, self._headings, self._table, self._filter, self._keys)

    def on_mount(self) -> None:
        self.run_worker(self._keep_reading())
        self.action_read()

    async def on_unmount(self) -> None:
        for source in self._sources:
            await asyncio.to_thread(source.close)

    def on_descendant_focus(self) -> None:
        self._show_filter()

    def on_input_changed(self, event: Input.Changed) -> None:
        self._want(filters.as_typed(event.value))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "clear":
            return bool(self._filter.display)
        return action != "filter" or not self._filter.is_typed_in

    def action_read(self) -> None:
        self.comparison, self._problem = None, ""
        self._want(replace(self._wanted))
        self._redraw()

    def action_swap(self) -> None:
        self._sources = self._sources[::-1]
        self.action_read()

    def action_details(self) -> None:
        if self.comparison:
            self.app.push_screen(Page("How the runs differ", list(compare_lines.details(self.comparison))))

    def action_open(self) -> None:
        if self.comparison and self.comparison.tasks and self.is_active:
            screen = SideBySide(self._sources, self.comparison.tasks, self._table.cursor)
            self.app.push_screen(screen, lambda index: self._table.put_cursor(index or 0))

    def _want(self, wanted: Filter) -> None:
        self._wanted, self._is_stale = wanted, True
        self._work.set()

    async def _keep_reading(self) -> None:
        """Compare the runs whenever that is wanted anew, and read the facts of the tasks that come into view."""
        while await self._work.wait():
            self._work.clear()
            try:
                if self._is_stale:
                    await self._compare()
                if self.comparison and not self._is_stale:
                    await self._read_facts(self.comparison)
            except InputError as error:
                self.comparison, self._problem, self._is_stale = None, str(error), False
                self._redraw()

    async def _compare(self) -> None:
        (a, b), wanted = self._sources, self._wanted
        try:
            comparison = await asyncio.to_thread(lambda: compare_runs(a.reader(), b.reader(), wanted))
        except InputError:
            if wanted is self._wanted:
                raise
            return
        if wanted is self._wanted:
            is_another_list = self.comparison and self.comparison.a.where != comparison.a.where
            self._columns = TaskColumns(any_cost_known([comparison.a.model_spend, comparison.b.model_spend]))
            self.comparison, self._problem, self._is_stale = comparison, "", False
            self._facts, self._read_at = {}, time.time()
            self._redraw()
            if is_another_list:
                self._table.put_cursor(0)

    async def _read_facts(self, comparison: Comparison) -> None:
        def facts(index: int) -> tuple[SideFacts, SideFacts]:
            tasks, pair = comparison.tasks, comparison.tasks[index]
            return (
                read_facts(tasks.a.reader, comparison.a.run, pair.a),
                read_facts(tasks.b.reader, comparison.b.run, pair.b),
            )

        unread = self._unread_in_view()
        found = await asyncio.to_thread(list, map(facts, unread))
        self._facts.update(zip(unread, found, strict=True))
        self._columns.fit(comparison.tasks[index] for index in unread)
        self._headings.redraw()
        self._table.refresh()

    def _show_filter(self) -> None:
        self._filter.show_if_in_use()
        self.refresh_bindings()
        is_counted = self.comparison and self._filter.display
        self._filter.say(count_of(self._table.count, "task") if is_counted else "")

    def _unread_in_view(self) -> list[int]:
        top = self._table.scroll_offset.y
        in_view = range(top, min(self._table.count, top + self._table.size.height))
        return [index for index in in_view if index not in self._facts]

    def _redraw(self) -> None:
        self._table.set_count(len(self.comparison.tasks) if self.comparison else 0)
        for lines in (self._title, self._overview, self._headings):
            lines.redraw()
        self._show_filter()

    def _draw_title(self, width: int, palette: Palette) -> list[Strip]:
        runs = (self.comparison.a.run, self.comparison.b.run) if self.comparison else ()
        names = "".join(f" · {one_line(name)}" for name in dict.fromkeys(run.taskset for run in runs))
        return [shortened(span("Compare", palette.strong) + span(names, palette.text), width)]

    def _draw_overview(self, width: int, palette: Palette) -> list[Strip]:
        if self.comparison:
            return compare_lines.overview(self.comparison, self._read_at, width, palette)
        if self._problem:
            return [span(line, palette.error) for line in wrapped(self._problem, width)]
        return [span("Reading both runs…", palette.muted)]

    def _draw_headings(self, width: int, palette: Palette) -> list[Strip]:
        headings = compare_lines.headings(self._columns, width - 1) if self._table.count else ""
        return [span(headings, palette.muted + Style(underline=True))]

    def _draw_task(self, index: int, width: int, palette: Palette) -> Strip:
        assert self.comparison
        if index not in self._facts:
            self._work.set()
        pair, facts = self.comparison.tasks[index], self._facts.get(index, _UNREAD)
        return compare_lines.task_line(pair, facts, self._columns, width, palette)
