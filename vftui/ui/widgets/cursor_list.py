"""A list with a cursor. Only the lines on the screen are ever drawn."""

from collections.abc import Callable

from textual import events
from textual.geometry import Size
from textual.scroll_view import ScrollView
from textual.strip import Strip

from vftui.ui.strips import NOTHING, shortened, span
from vftui.ui.theme import Palette, palette_of
from vftui.ui.widgets.moving_keys import moving_keys


class CursorList(ScrollView, can_focus=True, inherit_bindings=False):
    BINDINGS = [*moving_keys("list", "line")]

    def __init__(
        self,
        draw: Callable[[int, int, Palette], Strip],
        opened: Callable[[], None],
        moved: Callable[[], None] = lambda: None,
    ) -> None:
        """`draw` takes an index and a width. `moved` is told of the user's moves, `opened` of double clicks."""
        super().__init__()
        self.count = 0
        self.cursor = 0
        self._draw, self._opened, self._moved = draw, opened, moved

    def set_count(self, count: int) -> None:
        self.count = count
        self.cursor = max(0, min(self.cursor, count - 1))
        self.virtual_size = Size(0, count)
        self.refresh()

    def put_cursor(self, index: int) -> None:
        self.cursor = max(0, min(index, self.count - 1))
        if self.size.height:
            top = max(self.cursor - self.size.height + 1, min(self.scroll_offset.y, self.cursor))
            self.scroll_to(y=top, animate=False, force=True)
        self.refresh()

    def on_resize(self) -> None:
        self.put_cursor(self.cursor)

    def on_focus(self) -> None:
        self.refresh()

    on_blur = on_focus

    def on_click(self, event: events.Click) -> None:
        at = event.get_content_offset(self) if event.widget is self else None
        if at is not None and (index := self.scroll_offset.y + at.y) < self.count:
            self.action_move(index - self.cursor)
            if event.chain == 2:
                self._opened()

    def action_move(self, lines: int) -> None:
        if self.count:
            self.put_cursor(self.cursor + lines)
            self._moved()

    def action_page(self, pages: float) -> None:
        self.action_move(int((self.size.height - 1) * pages))

    def action_first(self) -> None:
        self.action_move(-self.count)

    def action_last(self) -> None:
        self.action_move(self.count)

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
