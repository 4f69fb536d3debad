"""The table of runs."""

from collections.abc import Callable

from rich.style import Style
from textual import events
from textual.geometry import Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from vftui.analysis.listing import ListedRun
from vftui.store.folder import RunFolder
from vftui.ui import run_lines
from vftui.ui.strips import NOTHING, span
from vftui.ui.theme import palette_of
from vftui.ui.widgets.moving_keys import moving_keys

_MARGIN = 3  # The cursor's mark, A or B, and a space.


class RunTable(ScrollView, can_focus=True, inherit_bindings=False):
    BINDINGS = [*moving_keys("runs", "run", half_pages=False)]

    class Moved(Message):
        pass

    class DoubleClicked(Message):
        pass

    class MarginClicked(Message):
        pass

    def __init__(self, clock: Callable[[], float]) -> None:
        super().__init__()
        self._clock = clock
        self._runs: list[ListedRun] = []
        self._marked: list[RunFolder] = []
        self._widths: dict[str, int] = {}
        self._cursor = 0
        self._minute = 0

    @property
    def selected(self) -> ListedRun | None:
        return self._runs[self._cursor] if self._runs else None

    def show(self, runs: list[ListedRun], marked: list[RunFolder]) -> None:
        """The cursor stays on its run."""
        minute = int(self._clock() // 60)
        if (runs, marked, minute) == (self._runs, self._marked, self._minute):
            return
        was, at = self.selected and self.selected.folder, self._cursor
        self._runs, self._marked, self._minute = runs, list(marked), minute
        found = next((index for index, run in enumerate(runs) if run.folder == was), at)
        self._cursor = max(0, min(found, len(runs) - 1))
        self.virtual_size = Size(0, len(runs) + 1)
        self._fit()
        if self._cursor != at:
            self.call_after_refresh(self._scroll_to_cursor)

    def on_resize(self) -> None:
        self._fit()
        self._scroll_to_cursor()

    def on_click(self, event: events.Click) -> None:
        index = self.scroll_offset.y + event.y - 1
        if event.widget is self and event.y >= 1 and index < len(self._runs):
            self._select(index)
            if event.x < _MARGIN:
                self.post_message(self.MarginClicked())
            elif event.chain == 2:
                self.post_message(self.DoubleClicked())

    def action_move(self, lines: int) -> None:
        self._select(self._cursor + lines)

    def action_page(self, pages: int) -> None:
        self.action_move(pages * max(1, self.size.height - 1))

    def action_first(self) -> None:
        self._select(0)

    def action_last(self) -> None:
        self._select(len(self._runs) - 1)

    def render_line(self, y: int) -> Strip:
        palette, index = palette_of(self), self.scroll_offset.y + y - 1
        line, behind = NOTHING, self.rich_style
        if y == 0 and self._runs:
            behind += palette.muted + Style(underline=True)
            line = span(" " * _MARGIN + run_lines.heading(self._widths), Style.null())
        elif 0 <= index < len(self._runs):
            run, here = self._runs[index], index == self._cursor
            mark = "AB"[self._marked.index(run.folder)] if run.folder in self._marked else " "
            line = span(f"{'▌' if here else ' '}{mark} ", palette.accent + Style(bold=True))
            line += run_lines.run_line(run, self._widths, self._clock(), palette)
            behind += palette.cursor if here else Style.null()
        return line.adjust_cell_length(self.size.width, Style.null()).apply_style(behind)

    def _fit(self) -> None:
        self._widths = run_lines.column_widths(self._runs, self.size.width - _MARGIN - 2)
        self.refresh()

    def _select(self, index: int) -> None:
        self._cursor = max(0, min(index, len(self._runs) - 1))
        self._scroll_to_cursor()
        self.refresh()
        self.post_message(self.Moved())

    def _scroll_to_cursor(self) -> None:
        top = max(self._cursor - max(1, self.size.height - 1) + 1, min(self.scroll_offset.y, self._cursor))
        self.scroll_to(y=top, animate=False, force=True, immediate=True)
