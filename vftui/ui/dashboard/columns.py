"""The columns of the table of rollouts: what each says, which are worth showing, and which of those fit."""

import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from rich.cells import cell_len

from vftui.analysis.present.parts import cost_so_far
from vftui.analysis.summary import Summary
from vftui.core import formatting
from vftui.core.interventions import APPROVAL_NOTE
from vftui.core.text import one_line
from vftui.core.timing import Phase
from vftui.store.filtering.filters import Sort
from vftui.store.filtering.verdicts import PASSED
from vftui.store.rows import RolloutRow, RunInfo
from vftui.ui import wording
from vftui.ui.dashboard.readers import Details
from vftui.ui.document import StyleName
from vftui.ui.roles import role_parts
from vftui.ui.strips import cell

GAP = 2

_FEWEST_COLUMNS = 4
_GIVEN_WIDTH = 6
_PROMPT_STEP = 20
_PROMPT_PRIORITY = 5
_LEAST_FOR_A_MESSAGE, _ENOUGH_FOR_A_MESSAGE = 24, 44
"""From the start of the result to the end of the line, where an error or what an agent is doing stands."""
_WIDEST_RESULT = 52
"""An episode with many roles would else take every other column's room."""
_OBVIOUS_CAUSES = ("", "wrong")
_AROUND_A_HELD_CALL = re.compile(rf'^{APPROVAL_NOTE}: |(?<= )\{{"\w+": ?"|"\}}$')
"""The start of its note, and the JSON around its first argument. The note is cut short, so it cannot be parsed."""


class Line(NamedTuple):
    """All that a rollout's line is drawn from."""

    row: RolloutRow
    details: Details
    run: RunInfo
    now: float


@dataclass(frozen=True, slots=True)
class Column:
    heading: str
    width: int
    priority: int
    """The lowest goes first when the table is narrow."""
    text: Callable[[Line], str]
    right: bool = False
    measure: str | None = None
    """What a click on its heading sorts by."""
    most: int = 0
    """How wide it may grow, for long texts and where there is room."""


def _result(line: Line) -> str:
    return "".join(text for text, _ in _result_parts(line))


def _result_parts(line: Line) -> list[tuple[str, StyleName | None]]:
    """Return the pieces of the result, with a style for each role of an episode that is under way."""
    row, details, run, _ = line
    word = wording.phase_word(row, run)
    mark, text = wording.MARKS.get(word) if row.counted else None, wording.result(row, run)
    if word == wording.HELD:  # The phase says that much, and the call needs the room.
        text = _AROUND_A_HELD_CALL.sub("", text)
    if _is_scored(row) and word != PASSED and row.reward is not None:
        text = formatting.score(row.reward, 2) + (
            "" if details.cause in _OBVIOUS_CAUSES else f" {details.cause}"
        )
    text = text if mark else text or (_activity(row, details) if run.live else "")
    start, roles = f"{mark} " if mark else "", role_parts(row, run) if row.counted else []
    if _is_scored(row):
        return [(start + (" " * GAP).join([text, *(name for name, _ in roles)]), None)]
    if row.done:
        return [(start + " ".join([*(name for name, _ in roles), text]), None)]
    return [(start, None), *((name + " " * GAP, style_name) for name, style_name in roles), (text, None)]


def role_colours(columns: list[Column], line: Line) -> list[tuple[int, int, StyleName]]:
    """Return where each role stands in the text of a row that is under way, and its style."""
    if line.row.done or not line.row.traces:
        return []
    at, found = sum(column.width + GAP for column in columns[: _result_at(columns)]), []
    for text, style_name in _result_parts(line):
        start, at = at, at + cell_len(text)
        if style_name:
            found.append((start, at, style_name))
    return found


def _activity(row: RolloutRow, details: Details) -> str:
    """Return what a rollout that waits for nothing is doing now."""
    if row.phase is Phase.SCORING and row.judge.open_calls:
        return "judging"
    if row.phase is not Phase.RUNNING:
        return ""
    if row.agent.open_calls:
        return f"thinking, after {details.tool_call}" if details.tool_call else "thinking"
    return details.tool_call and f"→ {details.tool_call}"


def _stop(line: Line) -> str:
    return "" if line.row.stop_condition == line.row.phase else one_line(line.row.stop_condition or "")


def _count(number: int) -> str:
    return str(number) if number else ""


def _if_scored(line: Line, text: str) -> str:
    return text if _is_scored(line.row) else ""


_COLUMNS = (
    Column("phase", 10, 14, lambda line: wording.phase_word(line.row, line.run)),
    Column("task", 4, 13, lambda line: one_line(line.row.name)),
    Column("name", 10, 6, lambda line: one_line(line.row.task_title or ""), most=28),
    Column("prompt", 12, _PROMPT_PRIORITY, lambda line: line.details.prompt),
    Column("turns", 5, 7, lambda line: _count(line.row.turns), True, "turns"),
    Column("branches", 8, 1, lambda line: _count(line.row.branches), True, "branches"),
    Column("in/out", 9, 3, lambda line: wording.in_out(line.row.agent), True, "tokens"),
    Column("cost", 8, 4, lambda line: cost_so_far(line.row.spend, line.run.live), True, "cost"),
    Column("time", 6, 11, lambda line: wording.timer(line.row, line.run, line.now), True, "time"),
    Column("label", 5, 10, lambda line: line.details.label),
    Column("steered", 7, 10, lambda line: line.details.steered_by, most=11),
    Column("result", 7, 12, _result, measure="reward"),
    Column("given", _GIVEN_WIDTH, 9, lambda line: _if_scored(line, line.details.given), most=24),
    Column("expected", 8, 8, lambda line: _if_scored(line, line.details.expected), most=24),
    Column("stop", 15, 2, _stop),
)
_MEASURED = ("task", "name", "prompt", "label", "steered", "result", "given", "expected")
_MAY_BE_CONSTANT = ("name", "prompt", "in/out", "cost")
_SORTED_PRIORITY = 10


class ColumnChooser:
    """Chooses columns by all that it has seen of a run. That only ever grows, so no column comes and goes."""

    def __init__(self) -> None:
        self._useful = {"phase", "task", "time", "result"}
        self._longest = dict.fromkeys(_MEASURED, 0)
        self._longest_beside_given = 0
        """Of the results that cannot run on into the next column."""
        self._first: dict[str, tuple[int, str]] = {}
        """By heading, the first text that was seen, and its task."""
        self._differing: set[str] = set()
        self._constant: set[str] = set()
        self._seen: dict[int, tuple[RolloutRow, Details]] = {}

    def see_run(self, summary: Summary | None, varying: Iterable[str]) -> None:
        self._useful.update(varying)
        if summary:
            stops = summary.stop_conditions.keys() - {Phase.ERROR, Phase.CANCELLED}
            found = {
                "in/out": summary.agent.metered_calls,
                "cost": summary.spend.cost_pico,
                "stop": len(stops) > 1,
                "steered": summary.rollouts.steered,
            }
            self._useful.update(heading for heading, is_useful in found.items() if is_useful)
            if summary.run.roles:  # Each trace is at least one.
                self._useful.discard("branches")

    def see_lines(self, lines: Iterable[Line]) -> None:
        before, self._seen = self._seen, {}
        for line in lines:
            row, details = self._seen[line.row.id] = line.row, line.details
            if row.id in before and before[row.id][0] is row and before[row.id][1] == details:
                continue
            for column in _COLUMNS:
                # Only a reward's text must fit the result: any other runs on into the columns after it.
                if column.heading in _MEASURED and (column.heading != "result" or _is_scored(row)):
                    self._see(column.heading, column.text(line))
                if column.heading in _MAY_BE_CONSTANT and (column.heading in _MEASURED or _is_scored(row)):
                    self._compare(column.heading, row.task_id, column.text(line))
            if row.traces and not row.done:  # The roles that are at work must fit too.
                self._see("result", "".join(text for text, _ in _result_parts(line)[:-1]))
            if _if_scored(line, details.given):
                self._longest_beside_given = max(self._longest_beside_given, cell_len(_result(line)))

    def columns(self, width: int, sort: Sort | None) -> list[Column]:
        """Return the useful columns that fit. The one that the table is sorted by is useful."""
        columns = []
        for column in _COLUMNS:
            if sort and column.measure == sort.by:
                columns.append(self._sized(column, max(column.priority, _SORTED_PRIORITY)))
            elif column.heading in self._useful:
                columns.append(self._sized(column, 0 if self._is_constant(column) else column.priority))
        while len(columns) > _FEWEST_COLUMNS:
            least = min(columns, key=lambda column: column.priority)
            # Tokens and costs do not stay at the price of texts too short to read.
            widen = self._whole if self._is_constant(least) else self._readable
            tried = list(map(widen, columns)) if least.priority < _PROMPT_PRIORITY else columns
            if _spare(_with_message(tried), width) >= 0:
                break
            columns.remove(least)
        return self._widened(_with_message(columns), width)

    def _see(self, heading: str, text: str) -> None:
        if text:
            self._useful.add(heading)
            self._longest[heading] = max(self._longest[heading], cell_len(text))

    def _compare(self, heading: str, task_id: int, text: str) -> None:
        if text:
            first_task, first_text = self._first.setdefault(heading, (task_id, text))
            if text != first_text:
                self._differing.add(heading)
            elif task_id != first_task:
                self._constant.add(heading)

    def _is_constant(self, column: Column) -> bool:
        """Whether it is the same for all the tasks seen. It then gives way to any other column."""
        return column.heading in self._constant - self._differing

    def _sized(self, column: Column, priority: int) -> Column:
        longest = self._longest[column.heading] if column.heading in ("task", "result") else 0
        if column.heading == "result" and "given" in self._useful:
            longest = max(self._longest_beside_given, longest - GAP - _GIVEN_WIDTH)
        if column.heading == "result":
            longest = min(longest, _WIDEST_RESULT)
        return replace(column, width=max(column.width, longest), priority=priority)

    def _readable(self, column: Column) -> Column:
        if self._longest.get(column.heading, 0) <= column.width:
            return column
        return replace(
            column, width=max(column.width, _PROMPT_STEP if column.heading == "prompt" else column.most // 2)
        )

    def _whole(self, column: Column) -> Column:
        longest = 0 if column.heading == "result" else self._longest.get(column.heading, 0)
        return replace(column, width=max(column.width, min(longest, column.most or longest)))

    def _widened(self, columns: list[Column], width: int) -> list[Column]:
        """Share out the room that is left: to names and answers, then to the prompt and the result."""
        widths, spare = {column.heading: column.width for column in columns}, _spare(columns, width)
        growing = [column for column in columns if column.most]
        for left, column in zip(range(len(growing), 0, -1), growing, strict=True):
            # In two steps, so that each longer answer does not move the columns again.
            longest = self._longest[column.heading]
            wanted = 0 if longest <= column.width else column.most // (1 if longest > column.most // 2 else 2)
            more = max(0, min(wanted - column.width, spare // (left + ("prompt" in widths))))
            widths[column.heading], spare = column.width + more, spare - more
        if "prompt" in widths:
            tail = _tail([replace(column, width=widths[column.heading]) for column in columns])
            more = spare - max(0, min(_ENOUGH_FOR_A_MESSAGE - tail, spare // 3))
            enough = math.ceil(self._longest["prompt"] / _PROMPT_STEP) * _PROMPT_STEP
            more = max(0, min(more, enough - widths["prompt"]))
            widths["prompt"], spare = widths["prompt"] + more, spare - more
        last = columns[-1].heading
        widths[last] = max(1, widths[last] + spare)
        return [replace(column, width=widths[column.heading]) for column in columns]


def _is_scored(row: RolloutRow) -> bool:
    return row.phase is Phase.SUCCESS and row.counted


def _spare(columns: list[Column], width: int) -> int:
    return width + GAP - sum(column.width + GAP for column in columns)


def _result_at(columns: list[Column]) -> int:
    return next(at for at, column in enumerate(columns) if column.heading == "result")


def _tail(columns: list[Column]) -> int:
    """Return the width from the start of the result to the end of the line."""
    return -_spare(columns[_result_at(columns) :], 0)


def _with_message(columns: list[Column]) -> list[Column]:
    """Widen the last column, if need be, to leave room for a message."""
    missing = max(0, _LEAST_FOR_A_MESSAGE - _tail(columns))
    return [*columns[:-1], replace(columns[-1], width=columns[-1].width + missing)]


def row_text(columns: list[Column], line: Line) -> str:
    """Return a rollout's line. Its result runs on into the empty cells after it, or to the end if it is unscored."""
    cells = [(column.text(line), column.width, column.right) for column in columns]
    at = _result_at(columns)
    while cells[at + 1 :] and not (cells[at + 1][0] and _is_scored(line.row)):
        cells[at : at + 2] = [(cells[at][0], cells[at][1] + GAP + cells[at + 1][1], False)]
    return (" " * GAP).join(cell(*parts) for parts in cells)


def heading_text(columns: list[Column], sort: Sort | None) -> str:
    """Return the line of headings, with an arrow after the sorted one. A sort with no column is named at the end."""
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
