"""The table of runs."""

from collections.abc import Callable

from rich.style import Style
from textual.strip import Strip

from vftui.analysis.listing import ListedRun
from vftui.store.folder import RunFolder
from vftui.ui import run_lines
from vftui.ui.strips import NOTHING, span
from vftui.ui.theme import palette_of
from vftui.ui.widgets.cursor_view import CursorView, moving_keys

_MARGIN = 3  # The cursor's mark, A or B, and a space.


class RunTable(CursorView):
    BINDINGS = [*moving_keys("runs", "run")]
    HEADING = 1

    def __init__(
        self,
        clock: Callable[[], float],
        opened: Callable[[], None],
        moved: Callable[[], None],
        margin_clicked: Callable[[], None],
    ) -> None:
        super().__init__(opened, moved)
        self._clock, self._margin_clicked = clock, margin_clicked
        self._runs: list[ListedRun] = []
        self._marked: list[RunFolder] = []
        self._widths: dict[str, int] = {}
        self._minute = 0

    @property
    def selected(self) -> ListedRun | None:
        return self._runs[self.cursor] if self._runs else None

    def show(self, runs: list[ListedRun], marked: list[RunFolder]) -> None:
        """The cursor stays on its run."""
        minute = int(self._clock() // 60)
        if (runs, marked, minute) == (self._runs, self._marked, self._minute):
            return
        was, at = self.selected and self.selected.folder, self.cursor
        self._runs, self._marked, self._minute = runs, list(marked), minute
        self.set_count(len(runs))
        self.cursor = next((index for index, run in enumerate(runs) if run.folder == was), self.cursor)
        self._fit()
        if self.cursor != at:
            self.put_cursor(self.cursor)

    def on_resize(self) -> None:
        self._fit()

    def render_line(self, y: int) -> Strip:
        palette, index = palette_of(self), self.scroll_offset.y + y - self.HEADING
        line, behind = NOTHING, self.rich_style
        if y == 0 and self._runs:
            behind += palette.muted + Style(underline=True)
            line = span(" " * _MARGIN + run_lines.heading(self._widths), Style.null())
        elif 0 <= index < len(self._runs):
            run, here = self._runs[index], index == self.cursor
            mark = "AB"[self._marked.index(run.folder)] if run.folder in self._marked else " "
            line = span(f"{'▌' if here else ' '}{mark} ", palette.accent + Style(bold=True))
            line += run_lines.run_line(run, self._widths, self._clock(), palette)
            behind += palette.cursor if here else Style.null()
        return line.adjust_cell_length(self.size.width, Style.null()).apply_style(behind)

    def _fit(self) -> None:
        self._widths = run_lines.column_widths(self._runs, self.size.width - _MARGIN - 2)
        self.refresh()

    def _clicked(self, x: int, twice: bool) -> None:
        if x < _MARGIN:
            self._margin_clicked()
        else:
            super()._clicked(x, twice)
