"""The cursor, keys and clicks that every list has. Only the lines on the screen are ever drawn."""

from collections.abc import Callable

from textual import events
from textual.binding import Binding
from textual.geometry import Size
from textual.scroll_view import ScrollView
from textual.strip import Strip

from vftui.ui.strips import NOTHING, shortened, span
from vftui.ui.theme import Palette, palette_of


def moving_keys(prefix: str, noun: str) -> list[Binding]:
    """Return the bindings that move through a `CursorView` of `noun`s, with ids that begin `prefix`."""
    moves = [
        ("up,k", "move(-1)", f"Previous {noun}", "up"),
        ("down,j", "move(1)", f"Next {noun}", "down"),
        ("pageup,ctrl+b", "page(-1)", "Page up", "page_up"),
        ("pagedown,ctrl+f", "page(1)", "Page down", "page_down"),
        ("ctrl+u", "page(-0.5)", "Half a page up", "half_up"),
        ("ctrl+d", "page(0.5)", "Half a page down", "half_down"),
        ("home,g", "first", f"First {noun}", "first"),
        ("end,G", "last", f"Last {noun}", "last"),
    ]
    return [
        Binding(keys, action, what, show=False, id=f"{prefix}.{name}") for keys, action, what, name in moves
    ]


class CursorView(ScrollView, can_focus=True, inherit_bindings=False):
    """Base of every list. It calls `opened` on a double click, and `moved` when the user moves."""

    HEADING = 0
    """How many lines stay at the top."""

    def __init__(self, opened: Callable[[], None], moved: Callable[[], None]) -> None:
        super().__init__()
        self.count = 0
        self.cursor = 0
        self._opened, self._moved = opened, moved

    @property
    def page_size(self) -> int:
        return max(1, self.size.height - self.HEADING)

    def set_count(self, count: int) -> None:
        self.count = count
        self.cursor = self._nearest(self.cursor)
        self.virtual_size = Size(0, count + self.HEADING)

    def put_cursor(self, index: int) -> None:
        """Set the cursor and scroll it into view."""
        self.cursor = self._nearest(index)
        if self.size.height:
            self._scroll(max(self.cursor - self.page_size + 1, min(self.scroll_offset.y, self.cursor)))
        self._repaint()

    def move_to(self, index: int) -> None:
        """Move the cursor for the user, which also calls `moved`."""
        if self.count:
            self.put_cursor(index)
            self._moved()

    def action_move(self, lines: int) -> None:
        self.move_to(self.cursor + lines)

    def action_page(self, pages: float) -> None:
        lines = int(self.page_size * pages)
        self._scroll(self.scroll_offset.y + lines)
        self.action_move(lines)

    def action_first(self) -> None:
        self.move_to(0)

    def action_last(self) -> None:
        self.move_to(self.count - 1)

    def on_resize(self) -> None:
        self.put_cursor(self.cursor)

    def on_click(self, event: events.Click) -> None:
        at = event.get_content_offset(self) if event.widget is self else None
        if at is None or at.y < self.HEADING:
            return
        if (index := self.scroll_offset.y + at.y - self.HEADING) < self.count:
            self.move_to(index)
            self._clicked(at.x, twice=event.chain == 2)

    def _clicked(self, x: int, twice: bool) -> None:
        if twice:
            self._opened()

    def _repaint(self) -> None:
        self.refresh()

    def _nearest(self, index: int) -> int:
        return max(0, min(index, self.count - 1))

    def _scroll(self, top: int) -> None:
        if top != self.scroll_offset.y:
            self.scroll_to(y=top, animate=False, force=True, immediate=True)


class CursorList(CursorView):
    """A list whose lines are drawn by `draw(index, width, palette)`."""

    BINDINGS = [*moving_keys("list", "line")]

    def __init__(
        self,
        draw: Callable[[int, int, Palette], Strip],
        opened: Callable[[], None],
        moved: Callable[[], None] = lambda: None,
    ) -> None:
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


class CellList(CursorList):
    """A list whose cursor also has a column. `column_at` gives the column under a click, if there is one."""

    BINDINGS = [
        Binding("left,h", "side(-1)", "Previous column", show=False, id="cells.left"),
        Binding("right,l", "side(1)", "Next column", show=False, id="cells.right"),
    ]

    def __init__(
        self,
        draw: Callable[[int, int, Palette], Strip],
        opened: Callable[[], None],
        moved: Callable[[], None],
        column_at: Callable[[int], int | None],
    ) -> None:
        super().__init__(draw, opened, moved)
        self.column = 0
        self.columns = 0
        self._column_at = column_at
        self._first = 0

    def columns_in_view(self, most: int) -> range:
        """Return at most that many columns, which have scrolled no further than the cursor makes them."""
        self._first = max(0, self.column - most + 1, min(self._first, self.column, self.columns - most))
        return range(self._first, min(self.columns, self._first + most))

    def keep_line(self, index: int) -> None:
        """Put the cursor on what has moved to `index`, which stays on its line of the screen if it can."""
        top = self.scroll_offset.y
        if top and top <= self.cursor < top + self.page_size:
            self._scroll(top + index - self.cursor)
        if index != self.cursor:
            self.put_cursor(index)

    def action_side(self, step: int) -> None:
        self.column = max(0, min(self.column + step, self.columns - 1))
        self.move_to(self.cursor)

    def _clicked(self, x: int, twice: bool) -> None:
        if (column := self._column_at(x - 1)) is not None:
            self.action_side(column - self.column)
        super()._clicked(x, twice)
