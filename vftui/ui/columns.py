"""The columns of the rollout table, and which of them fit."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from vftui.core import formatting
from vftui.core.text import one_line
from vftui.store.rows import RolloutRow, RunInfo
from vftui.ui import wording
from vftui.ui.row_order import RowOrder

GAP = 2


@dataclass(frozen=True, slots=True)
class Column:
    heading: str
    width: int
    priority: int
    """The lowest goes first when the table is narrow."""
    text: Callable[[RolloutRow, RunInfo, float], str]
    right: bool = False


def _tokens(row: RolloutRow, run: RunInfo, now: float) -> str:
    spend = row.agent
    if not spend.metered_calls:
        return ""
    return f"{formatting.tokens(spend.all_input_tokens)}/{formatting.tokens(spend.output_tokens)}"


def _count(number: int) -> str:
    return str(number) if number else ""


_PHASE = Column("phase", 10, 10, lambda row, run, now: wording.phase_word(row, run))
_NAME = Column("task", 4, 9, lambda row, run, now: one_line(row.name))
_TITLE = Column("name", 20, 3, lambda row, run, now: one_line(row.task_title or ""))
_RESULT = Column("result", 20, 8, lambda row, run, now: wording.result(row, run))
_COUNTS = (
    Column("turns", 5, 4, lambda row, run, now: _count(row.turns), right=True),
    Column("branches", 8, 1, lambda row, run, now: _count(row.branches), right=True),
    Column("in/out", 9, 6, _tokens, right=True),
    Column("cost", 9, 5, lambda row, run, now: wording.cost(row.agent.plus(row.judge), run), right=True),
    Column("time", 6, 7, wording.timer, right=True),
)
_STOP = Column("stop", 17, 2, lambda row, run, now: one_line(row.stop_condition or ""))


def columns_for(rows: RowOrder, width: int) -> list[Column]:
    """The result takes all the room that is left."""
    name = replace(_NAME, width=max(_NAME.width, rows.widest_ref + 1 + len(str(rows.highest_number))))
    columns = [_PHASE, name, *([_TITLE] if rows.has_titles else []), *_COUNTS, _RESULT, _STOP]
    while (spare := width + GAP - sum(column.width + GAP for column in columns)) < 0 and len(columns) > 4:
        columns.remove(min(columns, key=lambda column: column.priority))
    result = replace(_RESULT, width=max(1, _RESULT.width + spare))
    return [result if column is _RESULT else column for column in columns]
