"""The base of the screens that show two traces, and the one that shows a task's from two runs."""

import asyncio
import math
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical
from textual.strip import Strip

from vftui.analysis.comparing import present_comparison
from vftui.analysis.comparing.pairing import Side
from vftui.analysis.comparing.task_pairs import TaskPair
from vftui.core.errors import StoreError
from vftui.core.text import one_line
from vftui.ui.compare.compare_lines import OUTCOME_WORDS
from vftui.ui.strips import NOTHING, span, spread
from vftui.ui.theme import Palette
from vftui.ui.trace.base_screen import TraceViewScreen
from vftui.ui.trace.content.sections import TraceView, read
from vftui.ui.trace.title import heading
from vftui.ui.watched_run import RunSource
from vftui.ui.widgets.lines import Lines, TitleBar


class TwoTraces(TraceViewScreen):
    """Two traces side by side, under a title. Subclasses define `load`, `draw_title` and `action_back`."""

    SIDES: ClassVar[tuple[str, str]] = ("A", "B")
    DEFAULT_CSS = """
    TwoTraces #sides { height: 1fr; }
    TwoTraces .side { width: 1fr; border-top: solid $panel; }
    TwoTraces .side:focus-within { border-top: heavy $accent; }
    """
    BINDINGS = [
        Binding("escape", "back", "back", tooltip="End the search, or go back", id="sides.back"),
        Binding("left,h", "side(0)", "Go to the left side", show=False, id="sides.a"),
        Binding("right,l", "side(1)", "Go to the right side", show=False, id="sides.b"),
    ]

    def __init__(self) -> None:
        super().__init__(panes=2)
        self._views: list[TraceView | None] = [None, None]
        self._attempts: list[int | None] = [None, None]
        self._read_for: list[object] = [None, None]
        self._title = TitleBar(self.draw_title)
        self._headings = [Lines(partial(self._draw_heading, at)) for at in (0, 1)]

    def draw_title(self, width: int, palette: Palette) -> list[Strip]:
        raise NotImplementedError

    def compose(self) -> ComposeResult:
        sides = (Vertical(*parts, classes="side") for parts in zip(self._headings, self.panes, strict=True))
        yield from (self._title, self._tabs, Horizontal(*sides, id="sides"), *self.foot())

    def on_descendant_focus(self, event: events.DescendantFocus) -> None:
        self.pane = next((pane for pane in self.panes if self.focused in pane.children), self.pane)
        self._tabs.redraw()
        self.pane_changed()

    async def read_side(self, at: int, wanted: object, reading: Callable[[], TraceView]) -> None:
        """Read a side's trace in a thread, unless it was last read for the same `wanted`."""
        if wanted != self._read_for[at]:
            self._read_for[at] = wanted
            try:
                self._views[at] = await asyncio.to_thread(reading)
            except StoreError as error:
                self._views[at] = None
                self.panes[at].say(str(error), "error")

    def clear_side(self, at: int, why: str) -> None:
        self._views[at] = self._read_for[at] = None
        self.panes[at].say(why, "muted")

    async def present(self) -> None:
        for pane, view, lines in zip(self.panes, self._views, self._headings, strict=True):
            if view:
                await pane.present(view, self.tab, time.time())
            lines.redraw()
        self._title.redraw()

    def open_attempt(self, number: int) -> None:
        self._attempts[self.panes.index(self.pane)] = number

    def action_side(self, at: int) -> None:
        self.pane = self.panes[at]
        self.pane.take_focus()

    def _draw_heading(self, at: int, width: int, palette: Palette) -> list[Strip]:
        name = span(f"{self.SIDES[at]} ", palette.heading)
        if (view := self._views[at]) is None:
            return [name, NOTHING]
        row = view.attempt.row
        name += span(one_line(row.name), palette.strong)
        name += span("" if view.is_current else f" attempt {row.attempt}", palette.warning)
        name += span(f" · {one_line(view.run.model)}", palette.text)
        return heading(view, name, time.time(), width, palette)


class SideBySide(TwoTraces):
    """Shows one task's traces from both runs. Dismisses with the index of the task that it ended on."""

    BINDINGS = [
        Binding("right_square_bracket", "go(1)", "next", tooltip="Next task", id="sides.next"),
        Binding("left_square_bracket", "go(-1)", "Previous task", show=False, id="sides.previous"),
        Binding(
            "r", "rollout", "rollout", tooltip="This side's next rollout of the task", id="sides.rollout"
        ),
    ]

    def __init__(self, sources: tuple[RunSource, RunSource], tasks: Sequence[TaskPair], index: int) -> None:
        super().__init__()
        self._sources, self._tasks = sources, tasks
        self._choose(index)

    async def load(self) -> None:
        for at in (0, 1):
            if side := self._sides[at]:
                wanted = side.rollout_ids[self._rollouts[at]], self._attempts[at]
                await self.read_side(at, wanted, partial(self._read, at, *wanted))
            else:
                self.clear_side(at, f"This task is not in {self.SIDES[at]}.")
        await self.present()

    def action_back(self) -> None:
        if self.end_search():
            return
        if all(view is None or view.is_current for view in self._views):
            self.dismiss(self._index)
        else:
            self._attempts = [None, None]
            self.reload()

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

    def _read(self, at: int, rollout_id: int, attempt: int | None) -> TraceView:
        return read(self._sources[at].reader(), rollout_id, attempt)

    def _choose(self, index: int) -> None:
        """Go to a task, and to the two rollouts that show its difference best."""
        pair = self._tasks[index]
        self._index, self._sides = index, (pair.a, pair.b)
        self._rollouts = [_extreme(pair.a, pair.outcome == "lost"), _extreme(pair.b, pair.outcome == "won")]
        self._attempts = [None, None]
        self.reload()

    def draw_title(self, width: int, palette: Palette) -> list[Strip]:
        pair = self._tasks[self._index]
        (word, style_name), cells = OUTCOME_WORDS[pair.outcome], present_comparison.task_cells(pair, 2)
        verdict = word.strip() + (f" in B, {cells['B − A']}" if pair.difference else "")
        name = span(f"task {cells['task']}   ", palette.strong) + span(verdict, palette[style_name])
        return [spread(name, span(f"{self._index + 1:,} of {len(self._tasks):,}", palette.muted), width)]


def _extreme(side: Side | None, best: bool) -> int:
    """Return the index of the best or the worst scored rollout."""
    if side is None:
        return 0
    sign = -1 if best else 1
    ranks = [math.inf if reward is None else sign * reward for reward in side.rewards]
    return ranks.index(min(ranks))
