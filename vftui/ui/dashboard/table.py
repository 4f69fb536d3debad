"""The table of rollouts."""

from collections.abc import Callable
from itertools import accumulate

from rich.cells import set_cell_size
from rich.segment import Segment
from rich.style import Style
from textual import events
from textual.binding import Binding
from textual.geometry import Region
from textual.scrollbar import ScrollMessage
from textual.strip import Strip

from vftui.store.rows import RolloutRow
from vftui.ui import wording
from vftui.ui.dashboard.columns import GAP, Column, ColumnChooser, Line, heading_text, role_colours, row_text
from vftui.ui.dashboard.following import MORE, gathered
from vftui.ui.dashboard.readers import DetailsReader, ProgressReader
from vftui.ui.dashboard.rows import RowView
from vftui.ui.document import StyleName, wrapped
from vftui.ui.theme import Palette, palette_of
from vftui.ui.watched_run import WatchedRun
from vftui.ui.widgets.cursor_view import CursorView, moving_keys

_MARGIN = 3  # The cursor's mark, the task's bracket and a space.
_PENDING_IN_VIEW = 2
_MOST_TEXTS = 1000
_READ_AHEAD = 8
_NO_MATCH = "No rollout matches. Esc clears the filter."
_ABOUT_FILTERS = (
    "phase:error  stop:max_turns  error:Timeout  task:17  is:failed",
    "reward<1  turns>=10  cost>0.05  time>60, or a reward or metric by name",
    "subject:math, for any field of the tasks and the whole of its value",
    'Other words are looked for in every message; "quote" a phrase.',
    "Every term must hold, and ! before one turns it round.",
)
_BRACKETS = {(False, False): " ", (False, True): "╭", (True, True): "│", (True, False): "╰"}

_Colours = list[tuple[int, int, StyleName]]
_Drawn = tuple[str, Style, _Colours]


class RolloutTable(CursorView):
    """Draws the rollouts that are in view, and keeps the active ones there until the user moves."""

    BINDINGS = [
        Binding("enter", "screen.open", "open", tooltip="Read the rollout's trace", id="table.open"),
        *moving_keys("table", "rollout"),
        Binding("f", "follow", "follow", tooltip="Keep the active rollouts in view", id="table.follow"),
    ]
    HEADING = 1

    def __init__(
        self,
        watched: WatchedRun,
        view: RowView,
        details: DetailsReader,
        progress: ProgressReader,
        opened: Callable[[int], None],
        moved: Callable[[], None],
        heading_clicked: Callable[[str | None], None],
    ) -> None:
        """`opened` takes a rollout's id, and `heading_clicked` the measure of a column."""
        super().__init__(self.action_open, moved)
        self._watched, self._rows = watched, view
        self._details, self._progress = details, progress
        self._open_rollout, self._heading_clicked = opened, heading_clicked
        self._cursor_id: int | None = None
        self.left_out_id: int | None = None
        """The rollout that a filter took from under the cursor. The cursor returns to it, unless it is moved."""
        self._following = True
        """Until the user takes over, the view keeps up with a live run."""
        self._was_live = False
        self._columns: list[Column] = []
        self._chooser = ColumnChooser()
        self._gathered: list[int] = []
        """The id on each line, while active rollouts are brought into view. It lasts until the user leaves them."""
        self._out_of_place: set[int] = set()
        self._painted: dict[int, _Drawn] = {}
        self._frame: tuple[Palette, int, Style, int]
        self._texts: dict[int, tuple[str, _Colours]] = {}
        """The cells of the rows drawn since the last change, so that a key only moves them."""

    @property
    def selected(self) -> RolloutRow | None:
        return None if self._cursor_id is None else self._watched.row(self._cursor_id)

    def on_resize(self) -> None:
        self.sync()
        # The rows may have come before the first layout, and only now has one of them the cursor.
        self._moved()

    def sync(self) -> None:
        """Take in what changed. The cursor keeps its rollout, and that rollout its line on the screen."""
        before = self.cursor
        self.set_count(len(self._rows))
        if self._following or len(self._gathered) != self.page_size:
            self._gathered = []
        if not self._rows:
            self._cursor_id = None
        elif self.size.height:
            live = not self._watched.is_over
            if self._following and not live and not self._was_live:
                self._hold(0)
                self._following = not self._rows.is_whole
            else:
                self._keep_cursor(before)
                if self._following:
                    self._show_newest()
                self._following &= live
            self._was_live |= live
        # Textual does not move the bar for a scroll that comes before the bar is laid out.
        self.vertical_scrollbar.position = self.scroll_offset.y
        self._fit_columns()
        self._repaint()

    def start_over(self, keep_rollout: bool) -> None:
        """Go back to the top after a new filter or sort or, with `keep_rollout`, to the rollout that was selected."""
        kept = (self.left_out_id or self._cursor_id) if keep_rollout else None
        self._following, self._cursor_id, self.cursor = False, None, 0
        self._gathered, self.left_out_id = [], kept
        self.sync()
        self._scroll(0)
        self.select(kept)

    def select(self, rollout_id: int | None) -> None:
        if (index := self._rows.find(rollout_id)) is not None:
            self.sync()
            if not self._move_among_gathered(rollout_id):
                self.move_to(index)

    def move_to(self, index: int) -> None:
        if self._rows:
            self._following, self._gathered, self.left_out_id = False, [], None
            self.set_count(len(self._rows))  # They also change while another screen is on top.
            self._hold(index)
            super().move_to(index)
            self._read_ahead()

    def action_move(self, lines: int) -> None:
        ids = [each for each in self._gathered if each != MORE]
        to = ids.index(self._cursor_id) + lines if self._cursor_id in ids and abs(lines) == 1 else -1
        if not (0 <= to < len(ids) and self._move_among_gathered(ids[to])):
            super().action_move(lines)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "follow" or (self._rows.is_plain and not (self._following or self._watched.is_over))

    def action_open(self) -> None:
        if self._cursor_id is not None:
            self._follow(False)
            self._open_rollout(self._cursor_id)

    def action_follow(self) -> None:
        self._follow(True)
        self.sync()

    def on_click(self, event: events.Click) -> None:
        if event.widget is self and event.y < self.HEADING:
            ends = accumulate(column.width + GAP for column in self._columns)
            for column, end in zip(self._columns, ends, strict=True):
                if event.x < _MARGIN + end:
                    self._heading_clicked(column.measure)
                    return
        elif event.widget is self and 0 <= event.y - self.HEADING < len(self._gathered):
            event.prevent_default()
            if self._move_among_gathered(self._gathered[event.y - self.HEADING]) and event.chain == 2:
                self.action_open()

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.MouseScrollUp | events.MouseScrollDown):
            self._scroll_by_hand()
        await super().on_event(event)

    def on_scroll_to(self, _: ScrollMessage) -> None:
        self._scroll_by_hand()

    on_scroll_up = on_scroll_down = on_scroll_to

    def render_lines(self, crop: Region) -> list[Strip]:
        # Looking these up costs more than drawing a line does.
        self._frame = palette_of(self), self.scroll_offset.y, self.rich_style, self.size.width
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        palette, top, base, width = self._frame
        text, own, colours = self._painted[y] = self._line(y, palette, top)
        strip = Strip([Segment(set_cell_size(text, width), base + own)], width)
        for start, end, style_name in colours:
            role = Strip(
                [Segment(strip.crop(_MARGIN + start, _MARGIN + end).text, base + own + palette[style_name])]
            )
            strip = Strip.join([strip.crop(0, _MARGIN + start), role, strip.crop(_MARGIN + end)])
        return strip

    def _fit_columns(self) -> None:
        watched, rows = self._watched, self._rows
        self._read_ahead()
        if rows:
            _ = rows[0], rows[len(rows) - 1]  # The longest name is most often at one end.
        if run := watched.run:
            self._chooser.see_run(watched.summary, self._progress.latest.varying)
            self._chooser.see_lines(Line(row, self._details.of(row), run, 0) for row in watched.rows.values())
        width = self.scrollable_content_region.width - _MARGIN - 1
        self._columns = self._chooser.columns(width, rows.query.sort)
        self._texts.clear()

    def _read_ahead(self) -> None:
        """Ask for the rows just out of view, so that their details are there when they scroll in."""
        top = self.scroll_offset.y
        for index in (top - _READ_AHEAD, top + self.page_size + _READ_AHEAD) if self._rows else ():
            self._details.of(self._rows[max(0, min(index, len(self._rows) - 1))])

    def _line(self, y: int, palette: Palette, top: int) -> _Drawn:
        run, line = self._watched.run, y - self.HEADING
        if line < 0:
            headings = heading_text(self._columns, self._rows.query.sort)
            return " " * _MARGIN + headings, palette.muted + Style(underline=True), []
        row = self._row_on(line, top)
        if run is None or row is None:
            text, style = self._empty_line(line, palette)
            return " " * _MARGIN + text, style, []
        if row.id not in self._texts:
            if len(self._texts) > _MOST_TEXTS:
                self._texts.clear()
            drawn = Line(row, self._details.of(row), run, self._watched.now)
            self._texts[row.id] = row_text(self._columns, drawn), role_colours(self._columns, drawn)
        above, below = (self._row_on(line + step, top) for step in (-1, 1))
        bracket = _BRACKETS[
            bool(above and above.task_id == row.task_id), bool(below and below.task_id == row.task_id)
        ]
        margin = "↑" if self._gathered and row.id in self._out_of_place else bracket
        (cells, colours), style = self._texts[row.id], wording.phase_style(row, run, palette)
        if row.id == self._cursor_id:
            return f"▌{margin} {cells}", style + palette.cursor, colours
        return f" {margin} {cells}", style, colours

    def _row_on(self, line: int, top: int) -> RolloutRow | None:
        if ids := self._gathered:
            return self._watched.row(ids[line], ids) if 0 <= line < len(ids) and ids[line] != MORE else None
        return self._rows[top + line] if 0 <= top + line < len(self._rows) else None

    def _empty_line(self, number: int, palette: Palette) -> tuple[str, Style]:
        rows = self._rows
        if self._gathered[number : number + 1] == [MORE] and not self._watched.is_over:
            shown = set(self._gathered)
            more = sum(key not in shown for _, key in self._progress.latest.active)
            return f"⋮ {more:,} more active", palette.muted
        if rows or not rows.is_whole:
            return "", palette.muted
        why = rows.problem or (_NO_MATCH if rows.query.filter else "No rollouts yet.")
        said = ["", *wrapped(why, self.size.width - _MARGIN - 1), ""]
        lines = [(line, palette.error if rows.problem else palette.strong) for line in said]
        lines += [(line, palette.muted) for line in _ABOUT_FILTERS if rows.query.filter]
        return lines[number] if number < len(lines) else ("", palette.muted)

    def _repaint(self) -> None:
        palette, top, (width, height) = palette_of(self), self.scroll_offset.y, self.size
        stale = [y for y in range(height) if self._painted.get(y) != self._line(y, palette, top)]
        if stale:
            self.refresh(*(Region(0, y, width, 1) for y in stale))

    def _follow(self, following: bool) -> None:
        if following != self._following:
            self._following = following
            self._moved()

    def _scroll_by_hand(self) -> None:
        self._follow(False)
        if self._gathered:
            self._gathered = []
            self._repaint()

    def _move_among_gathered(self, rollout_id: int | None) -> bool:
        """Move the cursor for the user and leave the lines as they are, if the rollout is on one of them."""
        index = self._rows.find(rollout_id) if rollout_id and rollout_id in self._gathered else None
        if index is not None:
            self._following = False
            self._hold(index)
            self._repaint()
            self._moved()
        return index is not None

    def _hold(self, index: int) -> None:
        """Put the cursor on a rollout, without scrolling."""
        self.cursor = self._nearest(index)
        self._cursor_id = self._rows.id_at(self.cursor)

    def _keep_cursor(self, before: int) -> None:
        top = self.scroll_offset.y
        index = self._rows.find(self._cursor_id)
        self._hold(before if index is None else index)
        if self.cursor != before and top <= before < top + self.page_size:
            self._scroll(top + self.cursor - before)

    def _show_newest(self) -> None:
        end = min(len(self._rows), self._rows.end_of_started + _PENDING_IN_VIEW)
        top = max(0, end - self.page_size)
        self._scroll(top)
        newest = [self._rows[index] for index in range(top, min(len(self._rows), top + self.page_size))]
        if self._rows.is_whole and not self._watched.is_over:
            self._gathered = gathered(newest, self._progress.latest.active)
        if not self._gathered:
            self._hold(max(top, min(self.cursor, top + self.page_size - 1)))
            return
        self._out_of_place = set(self._gathered) - {row.id for row in newest}
        if self._cursor_id not in self._gathered:
            self._hold(self._rows.find(self._gathered[0]) or 0)
