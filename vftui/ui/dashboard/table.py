"""The table of rollouts, its columns, and which of them fit."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from itertools import accumulate

from rich.cells import cell_len, set_cell_size
from rich.segment import Segment
from rich.style import Style
from textual import events
from textual.binding import Binding
from textual.geometry import Region
from textual.scrollbar import ScrollMessage
from textual.strip import Strip

from vftui.core.text import one_line
from vftui.store.filters import Sort
from vftui.store.rows import RolloutRow, RunInfo
from vftui.ui import labels
from vftui.ui.dashboard.rows import RowView
from vftui.ui.strips import cell
from vftui.ui.theme import Palette, palette_of
from vftui.ui.watched_run import WatchedRun
from vftui.ui.widgets.cursor_view import CursorView, moving_keys

GAP = 2

_MARGIN = 3  # The cursor's mark, the task's bracket and a space.
_PENDING_IN_VIEW = 2
_MOST_TEXTS = 1000
_NO_MATCH = (
    "",
    "No rollout matches. Esc clears the filter.",
    "",
    "phase:error  stop:max_turns  error:Timeout  task:17  is:failed",
    "reward<1  turns>=10  cost>0.05  time>60, or a reward or metric by name",
    "subject:math, for any field of the tasks and the whole of its value",
    'Other words are looked for in every message; "quote" a phrase.',
    "Every term must hold, and ! before one turns it round.",
)
_BRACKETS = {(False, False): " ", (False, True): "╭", (True, True): "│", (True, False): "╰"}


@dataclass(frozen=True, slots=True)
class Column:
    heading: str
    width: int
    priority: int
    """The lowest goes first when the table is narrow."""
    text: Callable[[RolloutRow, RunInfo, float], str]
    right: bool = False
    measure: str | None = None
    """What a click on its heading sorts by."""


def _stop(row: RolloutRow, run: RunInfo, now: float) -> str:
    return "" if row.stop_condition == row.phase else one_line(row.stop_condition or "")


def _count(number: int) -> str:
    return str(number) if number else ""


_PHASE = Column("phase", 10, 10, lambda row, run, now: labels.phase_word(row, run))
_NAME = Column("task", 4, 9, lambda row, run, now: one_line(row.name))
_TITLE = Column("name", 20, 3, lambda row, run, now: one_line(row.task_title or ""))
_RESULT = Column("result", 15, 8, lambda row, run, now: labels.result(row, run), measure="reward")
_COUNTS = (
    Column("turns", 5, 4, lambda row, run, now: _count(row.turns), True, "turns"),
    Column("branches", 8, 1, lambda row, run, now: _count(row.branches), True, "branches"),
    Column("in/out", 9, 6, lambda row, run, now: labels.in_out(row.agent), True, "tokens"),
    Column("cost", 8, 5, lambda row, run, now: labels.cost(row.spend, run.live), True, "cost"),
    Column("time", 6, 7, labels.timer, True, "time"),
)
_STOP = Column("stop", 15, 2, _stop)


def row_text(columns: list[Column], row: RolloutRow, run: RunInfo, now: float) -> str:
    """An error or a wait has no stop reason to give, and so runs on into that column."""
    cells = [(column.text(row, run, now), column.width, column.right) for column in columns]
    if len(cells) > 1 and columns[-1] is _STOP and not cells[-1][0]:
        cells[-2:] = [(cells[-2][0], cells[-2][1] + GAP + _STOP.width, False)]
    return (" " * GAP).join(cell(*parts) for parts in cells)


def heading_text(columns: list[Column], sort: Sort | None) -> str:
    """The arrow stands in the gap after its column. A sort by what has no column is named at the end."""
    arrow = "↓" if sort and sort.descending else "↑"
    text = ""
    for column in columns:
        marked = sort and column.measure == sort.by
        if column.right:
            text += cell(column.heading, column.width, True) + (arrow if marked else "").ljust(GAP)
        else:
            text += cell(column.heading + (arrow if marked else ""), column.width + GAP)
    text = text[:-GAP]
    if sort and arrow not in text:
        named = f" {one_line(sort.by, 12)}{arrow}"
        return text[: -cell_len(named)] + named
    return text


def columns_for(rows: Collection[RolloutRow], has_costs: bool, width: int) -> list[Column]:
    """The columns that fit, for rows like these. The result takes all the room that is left."""
    name = replace(_NAME, width=max([_NAME.width, *(len(row.name) for row in rows)]))
    counts = (column for column in _COUNTS if has_costs or column.measure != "cost")
    columns = [
        _PHASE,
        name,
        *([_TITLE] if any(row.task_title for row in rows) else []),
        *counts,
        _RESULT,
        _STOP,
    ]
    while (spare := width + GAP - sum(column.width + GAP for column in columns)) < 0 and len(columns) > 4:
        columns.remove(min(columns, key=lambda column: column.priority))
    result = replace(_RESULT, width=max(1, _RESULT.width + spare))
    return [result if column is _RESULT else column for column in columns]


class RolloutTable(CursorView):
    """Draws the rollouts that are in view, and keeps up with the newest until the user moves."""

    BINDINGS = [
        Binding("enter", "open", "open", tooltip="Read the rollout's trace", id="table.open"),
        *moving_keys("table", "rollout"),
        Binding("f", "follow", "follow", tooltip="Keep the newest rollouts in view", id="table.follow"),
    ]
    HEADING = 1

    def __init__(
        self,
        watched: WatchedRun,
        view: RowView,
        opened: Callable[[int], None],
        moved: Callable[[], None],
        heading_clicked: Callable[[str | None], None],
    ) -> None:
        """`opened` takes a rollout's id, and `heading_clicked` the measure of a column."""
        super().__init__(self.action_open, moved)
        self._watched, self._rows = watched, view
        self._open_rollout, self._heading_clicked = opened, heading_clicked
        self._cursor_id: int | None = None
        self._following = True
        """Until the user takes over, the view keeps up with a live run."""
        self._was_live = False
        self._columns: list[Column] = []
        self._widest: list[RolloutRow] = []
        self._painted: dict[int, tuple[str, Style]] = {}
        self._frame: tuple[Palette, int, Style, int]
        self._texts: dict[int, str] = {}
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
        self._fit_columns()
        before = self.cursor
        self.set_count(len(self._rows))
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
        self._repaint()

    def start_over(self, keep_rollout: bool) -> None:
        """After a new filter or sort."""
        kept = self._cursor_id if keep_rollout else None
        self._following, self._cursor_id, self.cursor = False, None, 0
        self.sync()
        self._scroll(0)
        self.select(kept)

    def select(self, rollout_id: int | None) -> None:
        if (index := self._rows.find(rollout_id)) is not None:
            self.sync()
            self.move_to(index)

    def move_to(self, index: int) -> None:
        if self._rows:
            self._following = False
            self.set_count(len(self._rows))  # They also change while another screen is on top.
            self._hold(index)
            super().move_to(index)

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

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.MouseScrollUp | events.MouseScrollDown):
            self._follow(False)
        await super().on_event(event)

    def on_scroll_to(self, _: ScrollMessage) -> None:
        self._follow(False)

    on_scroll_up = on_scroll_down = on_scroll_to

    def render_lines(self, crop: Region) -> list[Strip]:
        # Looking these up costs more than drawing a line does.
        self._frame = palette_of(self), self.scroll_offset.y, self.rich_style, self.size.width
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        palette, top, base, width = self._frame
        text, own = self._painted[y] = self._line(y, palette, top)
        return Strip([Segment(set_cell_size(text, width), base + own)], width)

    def _fit_columns(self) -> None:
        """Columns only ever grow, with the rows that are seen, so that scrolling does not move them back and forth."""
        rows, summary = self._rows, self._watched.summary
        seen = [
            *self._widest,
            *([rows[0], rows[len(rows) - 1]] if rows else []),
            *self._watched.rows.values(),
        ]
        titled = [row for row in seen if row.task_title]
        self._widest = [max(seen, key=lambda row: len(row.name)), *titled[:1]] if seen else []
        has_costs = bool(summary and summary.spend.priced_calls)
        self._columns = columns_for(
            self._widest, has_costs, self.scrollable_content_region.width - _MARGIN - 1
        )
        self._texts.clear()

    def _line(self, y: int, palette: Palette, top: int) -> tuple[str, Style]:
        run, rows = self._watched.run, self._rows
        if y < self.HEADING:
            headings = heading_text(self._columns, rows.query.sort)
            return " " * _MARGIN + headings, palette.muted + Style(underline=True)
        index = top + y - self.HEADING
        if run is None or index >= len(rows):
            return " " * _MARGIN + self._empty_line(
                y - self.HEADING
            ), palette.strong if y == 2 else palette.muted
        row = rows[index]
        if row.id not in self._texts:
            if len(self._texts) > _MOST_TEXTS:
                self._texts.clear()
            above, below = (
                0 <= at < len(rows) and rows[at].task_id == row.task_id for at in (index - 1, index + 1)
            )
            cells = row_text(self._columns, row, run, self._watched.now)
            self._texts[row.id] = f"{_BRACKETS[above, below]} {cells}"
        text, style = self._texts[row.id], labels.phase_style(row, run, palette)
        return ("▌" + text, style + palette.cursor) if row.id == self._cursor_id else (" " + text, style)

    def _empty_line(self, number: int) -> str:
        if self._rows or not self._rows.is_whole:
            return ""
        lines = _NO_MATCH if self._rows.query.filter else ("", "No rollouts yet.")
        return lines[number] if number < len(lines) else ""

    def _repaint(self) -> None:
        palette, top, (width, height) = palette_of(self), self.scroll_offset.y, self.size
        stale = [y for y in range(height) if self._painted.get(y) != self._line(y, palette, top)]
        if stale:
            self.refresh(*(Region(0, y, width, 1) for y in stale))

    def _follow(self, following: bool) -> None:
        if following != self._following:
            self._following = following
            self._moved()

    def _hold(self, index: int) -> None:
        """Put the cursor on a rollout, without scrolling."""
        self.cursor = self._nearest(index)
        self._cursor_id = self._rows[self.cursor].id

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
        self._hold(max(top, min(self.cursor, top + self.page_size - 1)))
