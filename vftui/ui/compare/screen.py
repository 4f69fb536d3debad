"""The screens that compare two runs: task by task, regressions first, and one task's traces side by side."""

import asyncio
import math
import time
from collections.abc import Sequence
from functools import partial

from rich.style import Style
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical
from textual.screen import Screen
from textual.strip import Strip

from vftui.analysis import present, present_comparison
from vftui.analysis.compare import Comparison, Side, TaskPair, compare_runs
from vftui.core.errors import StoreError
from vftui.core.text import one_line
from vftui.store.folder import RunFolder
from vftui.ui.compare import compare_lines
from vftui.ui.compare.compare_lines import OUTCOME_WORDS, SideFacts, TaskColumns, read_facts
from vftui.ui.dialogs.help import Page
from vftui.ui.document import wrapped
from vftui.ui.strips import NOTHING, shortened, span, spread
from vftui.ui.theme import Palette
from vftui.ui.trace.base_screen import TraceViewScreen
from vftui.ui.trace.sections import TraceView, heading, read
from vftui.ui.watched_run import RunSource
from vftui.ui.widgets.bars import BindingsBar
from vftui.ui.widgets.cursor_view import CursorList
from vftui.ui.widgets.lines import Lines, TitleBar, WorkerMixin

_UNREAD = (SideFacts(), SideFacts())


class SideBySide(TraceViewScreen):
    """Shows one task's traces from both runs. Dismisses with the index of the task that it ended on."""

    DEFAULT_CSS = """
    SideBySide #sides { height: 1fr; }
    SideBySide .side { width: 1fr; border-top: solid $panel; }
    SideBySide .side:focus-within { border-top: heavy $accent; }
    """
    BINDINGS = [
        Binding("escape", "back", "back", tooltip="End the search, or go back", id="sides.back"),
        Binding("left,h", "side(0)", "Go to A", show=False, id="sides.a"),
        Binding("right,l", "side(1)", "Go to B", show=False, id="sides.b"),
        Binding("right_square_bracket", "go(1)", "next", tooltip="Next task", id="sides.next"),
        Binding("left_square_bracket", "go(-1)", "Previous task", show=False, id="sides.previous"),
        Binding(
            "r", "rollout", "rollout", tooltip="This side's next rollout of the task", id="sides.rollout"
        ),
    ]

    def __init__(self, sources: tuple[RunSource, RunSource], tasks: Sequence[TaskPair], index: int) -> None:
        super().__init__(panes=2)
        self._sources, self._tasks = sources, tasks
        self._views: list[TraceView | None] = [None, None]
        self._attempts: list[int | None] = [None, None]
        self._read_for: list[object] = [None, None]
        self._title = TitleBar(self._draw_title)
        self._headings = [Lines(partial(self._draw_heading, at)) for at in (0, 1)]
        self._choose(index)

    def compose(self) -> ComposeResult:
        sides = (Vertical(*parts, classes="side") for parts in zip(self._headings, self.panes, strict=True))
        yield from (self._title, self._tabs, Horizontal(*sides, id="sides"), *self.foot())

    def on_descendant_focus(self, event: events.DescendantFocus) -> None:
        self.pane = next((pane for pane in self.panes if self.focused in pane.children), self.pane)
        self._tabs.redraw()
        self.pane_changed()

    async def load(self) -> None:
        for at, pane in enumerate(self.panes):
            side, attempt = self._sides[at], self._attempts[at]
            if side is None:
                self._views[at] = self._read_for[at] = None
                pane.say(f"This task is not in {'AB'[at]}.", "muted")
            elif (wanted := (side.rollout_ids[self._rollouts[at]], attempt)) != self._read_for[at]:
                self._views[at], self._read_for[at] = None, wanted
                try:
                    self._views[at] = await asyncio.to_thread(read, self._sources[at], *wanted)
                except StoreError as error:
                    pane.say(str(error), "error")
            if view := self._views[at]:
                await pane.present(view, self.tab, time.time())
            self._headings[at].redraw()
        self._title.redraw()

    def open_attempt(self, number: int) -> None:
        self._attempts[self.panes.index(self.pane)] = number

    def action_back(self) -> None:
        if self.end_search():
            return
        if all(view is None or view.is_current for view in self._views):
            self.dismiss(self._index)
        else:
            self._attempts = [None, None]
            self.reload()

    def action_side(self, at: int) -> None:
        self.pane = self.panes[at]
        self.pane.take_focus()

    def action_go(self, step: int) -> None:
        if 0 <= self._index + step < len(self._tasks):
            self._choose(self._index + step)
        else:
            self.notify(f"There is no {'later' if step > 0 else 'earlier'} task.", timeout=2)

    def action_rollout(self) -> None:
        at = self.panes.index(self.pane)
        if side := self._sides[at]:
            self._rollouts[at], self._attempts[at] = (self._rollouts[at] + 1) % len(side.rollout_ids), None
            self.reload()

    def _choose(self, index: int) -> None:
        """Go to a task, and to the two rollouts that show its difference best."""
        pair = self._tasks[index]
        self._index, self._sides = index, (pair.a, pair.b)
        self._rollouts = [_extreme(pair.a, pair.outcome == "lost"), _extreme(pair.b, pair.outcome == "won")]
        self._attempts = [None, None]
        self.reload()

    def _draw_title(self, width: int, palette: Palette) -> list[Strip]:
        pair = self._tasks[self._index]
        (word, style_name), cells = OUTCOME_WORDS[pair.outcome], present_comparison.task_cells(pair, 2)
        verdict = word.strip() + (f" in B, {cells['B − A']}" if pair.difference else "")
        name = span(f"task {cells['task']}   ", palette.strong) + span(verdict, palette[style_name])
        return [spread(name, span(f"{self._index + 1:,} of {len(self._tasks):,}", palette.muted), width)]

    def _draw_heading(self, at: int, width: int, palette: Palette) -> list[Strip]:
        name = span(f"{'AB'[at]} ", palette.heading)
        if (view := self._views[at]) is None:
            return [name, NOTHING]
        row = view.attempt.row
        name += span(one_line(row.name), palette.strong)
        name += span("" if view.is_current else f" attempt {row.attempt}", palette.warning)
        name += span(f" · {one_line(view.run.model)}", palette.text)
        return heading(view, name, time.time(), width, palette)


def _extreme(side: Side | None, best: bool) -> int:
    """Return the index of the best or the worst scored rollout."""
    if side is None:
        return 0
    sign = -1 if best else 1
    ranks = [math.inf if reward is None else sign * reward for reward in side.rewards]
    return ranks.index(min(ranks))


class CompareScreen(Screen[None], WorkerMixin):
    """Shows two runs' results, the verdict and a table of their tasks."""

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
        self._columns = TaskColumns()
        self._facts: dict[int, tuple[SideFacts, SideFacts]] = {}
        self._facts_wanted = asyncio.Event()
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
        """Compare the runs, then keep reading the facts of the tasks that come into view."""
        a, b = self._sources
        try:
            comparison = await asyncio.to_thread(lambda: compare_runs(a.reader(), b.reader()))
            self._columns = TaskColumns(present.any_cost_known([comparison.a.spend, comparison.b.spend]))
            self.comparison, self._facts, self._read_at = comparison, {}, time.time()
            self._redraw()

            def facts(index: int) -> tuple[SideFacts, SideFacts]:
                pair, runs = comparison.tasks[index], (comparison.a.run, comparison.b.run)
                return read_facts(a.reader(), runs[0], pair.a), read_facts(b.reader(), runs[1], pair.b)

            while True:
                self._facts_wanted.clear()
                unread = self._unread_in_view()
                found = await asyncio.to_thread(list, map(facts, unread))
                self._facts.update(zip(unread, found, strict=True))
                self._columns.fit(comparison.tasks[index] for index in unread)
                self._headings.redraw()
                self._table.refresh()
                await self._facts_wanted.wait()
        except StoreError as error:
            self.comparison, self._problem = None, str(error)
            self._redraw()

    def _unread_in_view(self) -> list[int]:
        top = self._table.scroll_offset.y
        in_view = range(top, min(self._table.count, top + self._table.size.height))
        return [index for index in in_view if index not in self._facts]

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
        if index not in self._facts:
            self._facts_wanted.set()
        pair, facts = self.comparison.tasks[index], self._facts.get(index, _UNREAD)
        return compare_lines.task_line(pair, facts, self._columns, width, palette)
