"""Widgets of a few styled lines, and a mixin for screens that run workers."""

from collections.abc import Callable

from rich.style import Style
from textual import on
from textual.dom import DOMNode
from textual.geometry import Region
from textual.messages import Prune
from textual.strip import Strip
from textual.widget import Widget

from vftui.ui.strips import NOTHING
from vftui.ui.theme import Palette, palette_of


class Lines(Widget):
    """Shows the lines that `draw` returns for the current width and theme."""

    fits_its_lines = True
    """Whether its height follows the number of lines."""

    def __init__(self, draw: Callable[[int, Palette], list[Strip]], id: str | None = None) -> None:
        super().__init__(id=id)
        self._draw = draw
        self._lines: list[Strip] = []
        self._frame = 0, Style.null()

    @property
    def lines(self) -> list[Strip]:
        return self._lines

    def on_mount(self) -> None:
        self.app.theme_changed_signal.subscribe(self, lambda _: self.redraw())

    def on_resize(self) -> None:
        self.redraw()

    def redraw(self) -> None:
        """Call `draw` again, and repaint only the lines that changed."""
        if not self.size.width:
            return
        old, self._lines = self._lines, self._draw(self.size.width, palette_of(self))
        if len(old) != len(self._lines):
            if self.fits_its_lines:
                self.styles.height = max(1, len(self._lines))
            self.refresh()
            return
        for y, line in enumerate(self._lines):
            if line != old[y]:
                self.refresh(Region(0, y, self.size.width, 1))

    def render_lines(self, crop: Region) -> list[Strip]:
        # Looking these up costs more than drawing a line does.
        self._frame = self.size.width, self.rich_style
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        width, style = self._frame
        line = self._lines[y] if y < len(self._lines) else NOTHING
        return line.adjust_cell_length(width).apply_style(style)


class TitleBar(Lines):
    """The first lines of a screen, on the panel's background."""


class WorkerMixin(DOMNode):
    """Cancels a screen's workers before its widgets are removed, since drawing then would crash."""

    @on(Prune)
    def _end_workers(self) -> None:
        self.workers.cancel_node(self)
