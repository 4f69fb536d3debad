"""The columns of the rollout table, and which of them fit."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from rich.cells import cell_len

from vftui.core.text import one_line
from vftui.store.rows import RolloutRow, RunInfo
from vftui.ui import wording
from vftui.ui.row_order import RowOrder
from vftui.ui.row_view import Sort
from vftui.ui.strips import cell

GAP = 2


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


_PHASE = Column("phase", 10, 10, lambda row, run, now: wording.phase_word(row, run))
_NAME = Column("task", 4, 9, lambda row, run, now: one_line(row.name))
_TITLE = Column("name", 20, 3, lambda row, run, now: one_line(row.task_title or ""))
_RESULT = Column("result", 15, 8, lambda row, run, now: wording.result(row, run), measure="reward")
_COUNTS = (
    Column("turns", 5, 4, lambda row, run, now: _count(row.turns), True, "turns"),
    Column("branches", 8, 1, lambda row, run, now: _count(row.branches), True, "branches"),
    Column("in/out", 9, 6, lambda row, run, now: wording.in_out(row.agent), True, "tokens"),
    Column(
        "cost", 8, 5, lambda row, run, now: wording.cost(row.agent.plus(row.judge), run.live), True, "cost"
    ),
    Column("time", 6, 7, wording.timer, True, "time"),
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


def columns_for(rows: RowOrder, width: int) -> list[Column]:
    """The result takes all the room that is left."""
    name = replace(_NAME, width=max(_NAME.width, rows.widest_ref + 1 + len(str(rows.highest_number))))
    counts = (column for column in _COUNTS if rows.has_costs or column.measure != "cost")
    columns = [_PHASE, name, *([_TITLE] if rows.has_titles else []), *counts, _RESULT, _STOP]
    while (spare := width + GAP - sum(column.width + GAP for column in columns)) < 0 and len(columns) > 4:
        columns.remove(min(columns, key=lambda column: column.priority))
    result = replace(_RESULT, width=max(1, _RESULT.width + spare))
    return [result if column is _RESULT else column for column in columns]
