"""The lines of the grid of tasks by evals."""

from collections.abc import Sequence
from dataclasses import dataclass

from rich.cells import cell_len
from rich.style import Style
from textual.strip import Strip

from vftui.analysis.present.parts import ANSWERS, shown
from vftui.analysis.ranking.task_grid import Kind, Outcome, TaskGrid, kind_of
from vftui.core.formatting import score
from vftui.core.text import Json, one_line
from vftui.core.timing import Phase
from vftui.store.rows import RolloutRow, RunInfo
from vftui.ui import wording
from vftui.ui.document import StyleName, wrapped
from vftui.ui.ranking.grid_tasks import TaskText
from vftui.ui.ranking.plot import Point
from vftui.ui.strips import NOTHING, cell, fitting, joined, labelled, short_eval_name, shortened, span
from vftui.ui.theme import Palette

EVERY_TASK, _WITH_ERRORS = "all", "errors"
_DETAIL_LINES = 5

_OUTCOMES: dict[Outcome, tuple[str, str, StyleName]] = {
    Outcome.PASS: ("✓", "passes", Phase.SUCCESS),
    Outcome.PARTLY: ("◐", "some rollouts pass", "warning"),
    Outcome.FAIL: ("✗", "fails", "failed"),
    Outcome.ERROR: ("!", "error", Phase.ERROR),
    Outcome.NO_REWARD: ("–", "no reward", "muted"),
    Outcome.NOT_RUN: ("·", "not run", "muted"),
}
_KIND_FROM_WIDTH = 100
_KIND = 10


def views(grid: TaskGrid) -> dict[str, Sequence[int]]:
    """Return the tasks under each name that the grid can be narrowed to."""
    return {
        EVERY_TASK: grid.order,
        **{str(kind): tasks for kind, tasks in grid.kinds.items()},
        _WITH_ERRORS: grid.with_errors,
    }


def offered(grid: TaskGrid, current: str) -> dict[str, int]:
    """Return the count of each view that is worth a tab."""
    always = (EVERY_TASK, Kind.DISAGREE, Kind.ALL_FAIL, Kind.ALL_PASS, current)
    return {name: len(tasks) for name, tasks in views(grid).items() if tasks or name in always}


def tabs(counts: dict[str, int], current: str, width: int, palette: Palette) -> Strip:
    parts = []
    for name, count in counts.items():
        click = Style(meta={"view": name})
        label, number = (
            (palette.heading + Style(reverse=True),) * 2
            if name == current
            else (palette.muted, palette.strong)
        )
        parts.append(span(f" {name} ", label + click) + span(f"{count:,} ", number + click))
    through = list(counts).index(current) + 1
    first = next((at for at in range(through) if joined(parts[at:through], 0).cell_length <= width), 0)
    return shortened(joined(parts[first:], int(joined(parts, 1).cell_length <= width)), width)


def legend(grid: TaskGrid, width: int, palette: Palette) -> Strip:
    used = [each for each in Outcome if any(each in column.outcomes for column in grid.columns)]
    return fitting(
        [_mark(each, palette) + span(f" {_OUTCOMES[each][1]}", palette.muted) for each in used], width
    )


@dataclass(frozen=True, slots=True)
class GridColumns:
    """The widths of the grid's parts: the task, a cell for each eval in view, how many pass, and the prompt."""

    width: int
    ref: int
    cell: int
    evals: int

    @property
    def most_evals(self) -> int:
        return max(1, (self.width - self.ref) * 3 // 5 // self.cell)

    def eval_at(self, x: int, shown: range) -> int | None:
        place = (x - self.ref - 1) // self.cell
        return shown[place] if 0 <= place < len(shown) else None

    def key(self, points: list[Point], chosen: int, palette: Palette) -> list[Strip]:
        """Name each column, on a line of its own."""
        start = self.ref + self.cell - 1
        names = [one_line(point.name, 1000) for point in points]
        end = len(points) * self.cell
        room = max(8, min(max(map(cell_len, names)), self.width - start - end - 10))
        lines = []
        for at, (point, name) in enumerate(zip(points, names, strict=True)):
            style = palette.heading if at == chosen else palette.text
            line = span(" " * start + "│".ljust(self.cell) * at, palette.faint)
            line += span(
                "╭".ljust(end - at * self.cell - 1, "─") + " ", style if at == chosen else palette.faint
            )
            line += span(cell(short_eval_name(name, room), room), style)
            lines.append(line + span(f"  {score(point.entry.summary.mean)}", palette.muted))
        return lines

    def heading(self, points: list[Point], shown: range, chosen: int, palette: Palette) -> Strip:
        parts = [span(cell("task", self.ref, True) + ("‹" if shown.start else " "), palette.muted)]
        for at in shown:
            number = f"{points[at].number:>{self.cell - 1}} "
            parts.append(span(number, palette.heading if at == chosen else palette.muted))
        rest = ("›" if points[shown.stop :] else " ") + self._counts("pass", "kind") + "prompt"
        line = Strip.join(parts)
        line += span(rest.ljust(self.width - line.cell_length), palette.muted)
        return line.apply_style(Style(underline=True))

    def line(
        self, outcomes: list[Outcome], text: TaskText, shown: range, chosen: int | None, palette: Palette
    ) -> Strip:
        parts = [span(cell(text.ref, self.ref, True) + " ", palette.text)]
        for at in shown:
            left, right = "[]" if at == chosen else "  "
            before = span(left.rjust(self.cell - 2), palette.heading)
            parts += [before, _mark(outcomes[at], palette), span(right, palette.heading)]
        scored = sum(outcome <= Outcome.FAIL for outcome in outcomes)
        counts = self._counts(f"{outcomes.count(Outcome.PASS)}/{scored}" if scored else "", kind_of(outcomes))
        return Strip.join([*parts, span(f" {counts}", palette.muted), span(text.prompt, palette.text)])

    def _counts(self, passes: str, kind: str) -> str:
        kind = kind.ljust(_KIND + 2) if self.width >= _KIND_FROM_WIDTH else ""
        return f"{passes:>{max(4, 2 * len(str(self.evals)) + 1)}}  {kind}"


@dataclass(frozen=True, slots=True)
class CellFacts:
    """One eval's rollouts of one task, and the notes of the one that Enter opens."""

    rollouts: list[RolloutRow]
    info: Json


def details(
    point: Point,
    outcome: Outcome,
    text: TaskText,
    facts: CellFacts | None,
    run: RunInfo,
    width: int,
    palette: Palette,
) -> list[Strip]:
    """Draw the selected cell, always on as many lines."""
    parts = [
        span(f"{point.number} {short_eval_name(one_line(point.name, 1000), width // 2)}", palette.heading),
        _mark(outcome, palette) + span(f" {_OUTCOMES[outcome][1]}", palette.text),
    ]
    answers = []
    if facts:
        results = (wording.result(row, run) or wording.phase_word(row, run) for row in facts.rollouts[:20])
        said = span(", ".join(result for result in results if result != Phase.PENDING), palette.muted)
        parts.append(shortened(said, width - joined(parts, 2).cell_length - 2))
        answers = [
            labelled(key, one_line(shown(facts.info[key]), width // 2 - 12), palette)
            for key in ANSWERS
            if key in facts.info
        ]
    lines = [
        span("─" * width, palette.faint),
        fitting(parts, width, 2),
        *([joined(answers)] if answers else []),
    ]
    prompt, room = list(wrapped(text.prompt, width)), _DETAIL_LINES - len(lines)
    prompt[room - 1 :] = [" ".join(prompt[room - 1 :])]
    lines += [shortened(span(line, palette.muted), width) for line in prompt]
    return [*lines, *[NOTHING] * _DETAIL_LINES][:_DETAIL_LINES]


def _mark(outcome: Outcome, palette: Palette) -> Strip:
    glyph, _, style = _OUTCOMES[outcome]
    return span(glyph, palette[style])
