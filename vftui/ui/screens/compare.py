"""Two runs, task by task, regressions first."""

import asyncio
import time

from rich.style import Style
from textual.app import ComposeResult
from textual.binding import Binding
from textual.screen import Screen
from textual.strip import Strip

from vftui.analysis.comparison import Comparison, compare_runs
from vftui.core.errors import StoreError
from vftui.core.text import one_line
from vftui.store.folder import RunFolder
from vftui.ui import compare_lines
from vftui.ui.compare_lines import Layout, SideFacts, read_facts
from vftui.ui.run_source import RunSource
from vftui.ui.screens.pages import Page
from vftui.ui.screens.side_by_side import SideBySide
from vftui.ui.strips import shortened, span
from vftui.ui.theme import Palette
from vftui.ui.widgets.cursor_list import CursorList
from vftui.ui.widgets.key_bar import BindingsBar
from vftui.ui.widgets.lines import Lines, TitleBar
from vftui.ui.working import Working
from vftui.ui.wrapping import wrapped

_UNREAD = (SideFacts(), SideFacts())


class CompareScreen(Screen[None], Working):
    BINDINGS = [
        Binding("escape", "dismiss", "back", tooltip="Go back", id="compare.back"),
        Binding("enter", "open", "traces", tooltip="Show the two traces side by side", id="compare.open"),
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
        self._columns = Layout()
        self._facts: dict[str, tuple[SideFacts, SideFacts]] = {}
        self._lacking = asyncio.Event()
        self._title = TitleBar(self._draw_title)
        self._overview = Lines(self._draw_overview)
        self._headings = Lines(self._draw_headings)
        self._table = CursorList(self._draw_task, self.action_open)

    @property
    def is_settled(self) -> bool:
        """Whether everything in view has been read."""
        return bool(self._problem or (self.comparison and not self._unread_in_view()))

    def compose(self) -> ComposeResult:
        yield from (self._title, self._overview, self._headings, self._table, BindingsBar())

    def on_mount(self) -> None:
        self.action_read()

    async def on_unmount(self) -> None:
        for source in self._sources:
            await asyncio.to_thread(source.close)

    def action_read(self) -> None:
        self.comparison, self._problem = None, ""
        self._redraw()
        self.run_worker(self._read(), exclusive=True)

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

    async def _read(self) -> None:
        """The comparison, and then for ever the cost, time and prompt of the tasks that come into view."""
        a, b = self._sources
        try:
            comparison = await asyncio.to_thread(lambda: compare_runs(a.reader(), b.reader()))
            self._columns = await asyncio.to_thread(Layout.of, comparison)
            self.comparison, self._facts, self._read_at = comparison, {}, time.time()
            self._redraw()

            def facts(index: int) -> tuple[SideFacts, SideFacts]:
                pair, runs = comparison.tasks[index], (comparison.a.run, comparison.b.run)
                return read_facts(a.reader(), runs[0], pair.a), read_facts(b.reader(), runs[1], pair.b)

            while True:
                self._lacking.clear()
                unread = self._unread_in_view()
                found = await asyncio.to_thread(list, map(facts, unread))
                self._facts.update(zip((comparison.tasks[index].key for index in unread), found, strict=True))
                self._table.refresh()
                await self._lacking.wait()
        except StoreError as error:
            self.comparison, self._problem = None, str(error)
            self._redraw()

    def _unread_in_view(self) -> list[int]:
        tasks, top = self.comparison.tasks if self.comparison else [], self._table.scroll_offset.y
        in_view = range(top, min(len(tasks), top + self._table.size.height))
        return [index for index in in_view if tasks[index].key not in self._facts]

    def _redraw(self) -> None:
        self._table.set_count(len(self.comparison.tasks) if self.comparison else 0)
        for lines in (self._title, self._overview, self._headings):
            lines.redraw()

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
        headings = compare_lines.headings(self._columns, width - 1) if self.comparison else ""
        return [span(headings, palette.muted + Style(underline=True))]

    def _draw_task(self, index: int, width: int, palette: Palette) -> Strip:
        assert self.comparison
        pair = self.comparison.tasks[index]
        if pair.key not in self._facts:
            self._lacking.set()
        return compare_lines.task_line(
            pair, self._facts.get(pair.key, _UNREAD), self._columns, width, palette
        )
