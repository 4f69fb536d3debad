"""The table of rollouts. Only the lines on the screen are ever drawn."""

from dataclasses import dataclass

from rich.style import Style
from textual import events
from textual.binding import Binding
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.scrollbar import ScrollMessage
from textual.strip import Strip

from vftui.store.rows import RolloutRow
from vftui.ui import wording
from vftui.ui.columns import GAP, Column, columns_for
from vftui.ui.strips import cell, span
from vftui.ui.theme import palette_of
from vftui.ui.watched_run import WatchedRun

_HEADING = 1
_MARGIN = 3  # The cursor's mark, the task's bracket and a space.
_PENDING_IN_VIEW = 2
_BRACKETS = {(False, False): " ", (False, True): "╭", (True, True): "│", (True, False): "╰"}


class RolloutTable(ScrollView, can_focus=True, inherit_bindings=False):
    BINDINGS = [
        Binding("enter", "open", "open", tooltip="Read the rollout's trace", id="table.open"),
        Binding("up,k", "move(-1)", "Previous rollout", show=False, id="table.up"),
        Binding("down,j", "move(1)", "Next rollout", show=False, id="table.down"),
        Binding("pageup,ctrl+b", "page(-1)", "Page up", show=False, id="table.page_up"),
        Binding("pagedown,ctrl+f", "page(1)", "Page down", show=False, id="table.page_down"),
        Binding("ctrl+u", "page(-0.5)", "Half a page up", show=False, id="table.half_up"),
        Binding("ctrl+d", "page(0.5)", "Half a page down", show=False, id="table.half_down"),
        Binding("home,g", "first", "First rollout", show=False, id="table.first"),
        Binding("end,G", "last", "Last rollout", show=False, id="table.last"),
        Binding("f", "follow", "follow", tooltip="Keep the newest rollouts in view", id="table.follow"),
    ]

    @dataclass
    class Opened(Message):
        rollout_id: int

    def __init__(self, watched: WatchedRun) -> None:
        super().__init__()
        self._watched = watched
        self._rows = watched.rows
        self._cursor_id: int | None = None
        self._cursor = 0
        self._following = True
        """Until the user takes over, the view keeps up with a live run."""
        self._was_live = False
        self._columns: list[Column] = []
        self._painted: dict[int, tuple[str, Style]] = {}

    @property
    def selected(self) -> RolloutRow | None:
        return None if self._cursor_id is None else self._rows.by_id(self._cursor_id)

    @property
    def _page(self) -> int:
        return max(1, self.size.height - _HEADING)

    def on_resize(self) -> None:
        self.sync()
        self._scroll_to_cursor()

    def sync(self) -> None:
        """Take in what changed. The cursor keeps its rollout, and that rollout its line on the screen."""
        self._columns = columns_for(self._rows, self.scrollable_content_region.width - _MARGIN - 1)
        size = Size(0, len(self._rows) + _HEADING)
        if size != self.virtual_size:
            self.virtual_size = size
        if self._rows and self.size.height:
            live = not self._watched.is_over
            if self._following and not live and not self._was_live:
                self._put_cursor(0)
                self._following = self._watched.results is None
            else:
                self._keep_cursor()
                if self._following:
                    self._show_newest()
                self._following &= live
            self._was_live |= live
        self._repaint()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "follow" or not (self._following or self._watched.is_over)

    def action_open(self) -> None:
        if self._cursor_id is not None:
            self._follow(False)
            self.post_message(self.Opened(self._cursor_id))

    def action_move(self, lines: int) -> None:
        self._select(self._cursor + lines)

    def action_page(self, pages: float) -> None:
        lines = int(self._page * pages)
        self._scroll(self.scroll_offset.y + lines)
        self.action_move(lines)

    def action_first(self) -> None:
        self._select(0)

    def action_last(self) -> None:
        self._select(len(self._rows) - 1)

    def action_follow(self) -> None:
        self._follow(True)
        self.sync()

    def on_click(self, event: events.Click) -> None:
        index = self.scroll_offset.y + event.y - _HEADING
        if event.widget is self and event.y >= _HEADING and index < len(self._rows):
            self._select(index)
            if event.chain == 2:
                self.action_open()

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.MouseScrollUp | events.MouseScrollDown):
            self._follow(False)
        await super().on_event(event)

    def on_scroll_to(self, _: ScrollMessage) -> None:
        self._follow(False)

    on_scroll_up = on_scroll_down = on_scroll_to

    def render_line(self, y: int) -> Strip:
        text, style = self._painted[y] = self._line(y)
        return span(text, self.rich_style + style).adjust_cell_length(
            self.size.width, self.rich_style + style
        )

    def _line(self, y: int) -> tuple[str, Style]:
        palette, run, rows = palette_of(self), self._watched.run, self._rows
        if y < _HEADING:
            headings = (cell(column.heading, column.width, column.right) for column in self._columns)
            return " " * _MARGIN + (" " * GAP).join(headings), palette.muted + Style(underline=True)
        index = self.scroll_offset.y + y - _HEADING
        if run is None or index >= len(rows):
            empty = y == _HEADING and self._watched.results is not None
            return " " * _MARGIN + "No rollouts yet." if empty else "", palette.muted
        row, now = rows[index], self._watched.now
        above, below = (
            0 <= at < len(rows) and rows[at].task_id == row.task_id for at in (index - 1, index + 1)
        )
        cells = (cell(column.text(row, run, now), column.width, column.right) for column in self._columns)
        text = f"{_BRACKETS[above, below]} {(' ' * GAP).join(cells)}"
        style = wording.phase_style(row, run, palette)
        return ("▌" + text, style + palette.cursor) if row.id == self._cursor_id else (" " + text, style)

    def _repaint(self) -> None:
        for y in range(self.size.height):
            if self._painted.get(y) != self._line(y):
                self.refresh(Region(0, y, self.size.width, 1))

    def _follow(self, following: bool) -> None:
        if following != self._following:
            self._following = following
            self.refresh_bindings()

    def _select(self, index: int) -> None:
        if self._rows:
            self._follow(False)
            self._put_cursor(index)
            self._scroll_to_cursor()
            self._repaint()

    def _put_cursor(self, index: int) -> None:
        self._cursor = max(0, min(index, len(self._rows) - 1))
        self._cursor_id = self._rows[self._cursor].id

    def _keep_cursor(self) -> None:
        before, top = self._cursor, self.scroll_offset.y
        self._put_cursor(0 if self._cursor_id is None else self._rows.index_of(self._cursor_id))
        if self._cursor != before and top <= before < top + self._page:
            self._scroll(top + self._cursor - before)

    def _show_newest(self) -> None:
        end = min(len(self._rows), self._rows.end_of_started + _PENDING_IN_VIEW)
        top = max(0, end - self._page)
        self._scroll(top)
        self._put_cursor(max(top, min(self._cursor, top + self._page - 1)))

    def _scroll_to_cursor(self) -> None:
        self._scroll(max(self._cursor - self._page + 1, min(self.scroll_offset.y, self._cursor)))

    def _scroll(self, top: int) -> None:
        if top != self.scroll_offset.y:
            self.scroll_to(y=top, animate=False, force=True)
