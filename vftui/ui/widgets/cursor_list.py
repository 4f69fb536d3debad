"""A list whose lines its owner draws."""

from collections.abc import Callable

from textual.strip import Strip

from vftui.ui.strips import NOTHING, shortened, span
from vftui.ui.theme import Palette, palette_of
from vftui.ui.widgets.cursor_view import CursorView, moving_keys


class CursorList(CursorView):
    BINDINGS = [*moving_keys("list", "line")]

    def __init__(
        self,
        draw: Callable[[int, int, Palette], Strip],
        opened: Callable[[], None],
        moved: Callable[[], None] = lambda: None,
    ) -> None:
        """`draw` takes an index and a width."""
        super().__init__(opened, moved)
        self._draw = draw

    def set_count(self, count: int) -> None:
        super().set_count(count)
        self.refresh()

    def on_focus(self) -> None:
        self.refresh()

    on_blur = on_focus

    def render_line(self, y: int) -> Strip:
        index, palette, base = self.scroll_offset.y + y, palette_of(self), self.rich_style
        width = self.scrollable_content_region.width - 2
        line = NOTHING
        if index < self.count:
            chosen = index == self.cursor
            mark = span("▌" if chosen else " ", palette.accent if self.has_focus else palette.muted)
            line = mark + shortened(self._draw(index, width, palette), width)
            if chosen and self.has_focus:
                base += palette.cursor
        return line.adjust_cell_length(self.size.width).apply_style(base)
