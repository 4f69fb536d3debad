"""The lines of the Compare screen. Every difference is B minus A."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import reduce

from rich.cells import cell_len
from rich.style import Style
from textual.strip import Strip

from vftui.analysis.comparing import present_comparison
from vftui.analysis.comparing.comparison import Comparison
from vftui.analysis.comparing.pairing import Side
from vftui.analysis.comparing.task_pairs import Outcome, TaskPair, prompt_line
from vftui.analysis.comparing.verdict import Verdict
from vftui.analysis.present.cells import filled, summary_rows, without_date
from vftui.analysis.present.parts import shown
from vftui.core import formatting
from vftui.core.calls import NO_SPEND, Spend
from vftui.core.text import one_line
from vftui.core.timing import Phase
from vftui.store.reader import RunReader
from vftui.store.rows import RunInfo
from vftui.ui.document import Block, StyleName, wrapped
from vftui.ui.strips import GAP, NOTHING, cell, ending, fitting, joined, shortened, span
from vftui.ui.theme import Palette
from vftui.ui.trace.content.sections import BLANK, INDENT, fields

OUTCOME_WORDS: dict[Outcome, tuple[str, StyleName]] = {
    "lost": ("▼ lost", "error"),
    "won": ("▲ won", Phase.SUCCESS),
    "unscored": ("? unscored", "warning"),
    "tied": ("= tied", "muted"),
    "only_a": ("  only in A", "muted"),
    "only_b": ("  only in B", "muted"),
}
_VERDICT_STYLES: dict[Verdict, StyleName] = {"better": Phase.SUCCESS, "worse": "error", "unclear": "strong"}
_MOST_WARNINGS = 2
_RUN_COLUMNS = ("run", "model", "reward", "95% CI", "scored", "errors", "tokens", "cost", "judges", "time")
_NUMBER_WIDTHS = {"A": 6, "B": 6, "B − A": 7, "cost A": 8, "cost B": 8, "time A": 7, "time B": 7}
# The widths from which there is room for one pair of costs or times, and for two.
_PAIRS_FROM_WIDTHS = (76, 96)
_COMPACT_BELOW_WIDTH = 110


@dataclass(frozen=True, slots=True)
class SideFacts:
    """A task's cost, time and prompt in one run, read only when the task comes into view."""

    cost: str = ""
    time: str = ""
    prompt: str = ""


@dataclass(slots=True)
class TaskColumns:
    has_costs: bool = False
    name_width: int = len("task")

    def fit(self, pairs: Iterable[TaskPair]) -> None:
        """Widen the column of names to hold those of `pairs`."""
        self.name_width = max(
            [self.name_width, *(cell_len(present_comparison.task_cells(pair)["task"]) for pair in pairs)]
        )

    def numbers(self, width: int) -> dict[str, int]:
        """Return the numeric columns that fit in `width`, with their widths."""
        known = [item for item in _NUMBER_WIDTHS.items() if self.has_costs or not item[0].startswith("cost")]
        return dict(known[: 3 + 2 * sum(width >= least for least in _PAIRS_FROM_WIDTHS)])


def read_facts(reader: RunReader, run: RunInfo, side: Side | None) -> SideFacts:
    """Read a task's facts. Cost and time are per rollout, so runs with more rollouts still compare."""
    if side is None:
        return SideFacts()
    rows = [row for row in map(reader.rollout, side.rollout_ids) if row.done]
    spend = reduce(Spend.plus, (row.model_spend for row in rows), NO_SPEND)
    cost = formatting.cost(spend, run.live, per=len(rows)) if spend.calls else ""
    times = [seconds for row in rows if (seconds := row.timing.elapsed(run.heartbeat)) is not None]
    time = formatting.duration(sum(times) / len(times)) if times else ""
    return SideFacts(cost, time, prompt_line(reader, side))


def overview(comparison: Comparison, now: float, width: int, palette: Palette) -> list[Strip]:
    return [*_runs(comparison, now, width, palette), NOTHING, *_verdict(comparison, width, palette), NOTHING]


def headings(columns: TaskColumns, width: int) -> str:
    numbers = "".join(f" {name:>{size}}" for name, size in columns.numbers(width).items())
    return cell(f"{'':<13}{cell('task', columns.name_width)}{numbers}  prompt", width)


def task_line(
    pair: TaskPair, facts: tuple[SideFacts, SideFacts], columns: TaskColumns, width: int, palette: Palette
) -> Strip:
    (a, b), (word, style_name), side = facts, OUTCOME_WORDS[pair.outcome], pair.a or pair.b
    texts = present_comparison.task_cells(pair, 2) | {
        "cost A": a.cost,
        "cost B": b.cost,
        "time A": a.time,
        "time B": b.time,
    }
    styles = {"A": palette.text, "B": palette.text, "B − A": palette[style_name]}
    parts = [
        span(f"{word:<13}", palette[style_name]),
        span(cell(texts["task"], columns.name_width), palette.text),
    ]
    for name, size in columns.numbers(width).items():
        # A long number overflows its column: cut short, 0.00041 would read as zero.
        parts.append(span(f" {texts[name]:>{size}}", styles.get(name, palette.muted)))
    about = one_line((side and side.title) or a.prompt or b.prompt)
    return Strip.join([*parts, span(f"  {about}", palette.text)])


def details(comparison: Comparison) -> Iterator[Block]:
    for warning in comparison.warnings:
        yield from (BLANK, Block(warning, "warning", label="! "))
    if not comparison.config_changes:
        yield from (BLANK, Block("The two runs have the same settings.", "muted"))
    for change in comparison.config_changes:
        yield from (BLANK, Block(change.key, "strong"))
        yield from fields([("A", shown(change.a, "(not set)")), ("B", shown(change.b, "(not set)"))], INDENT)


def _runs(comparison: Comparison, now: float, width: int, palette: Palette) -> Iterator[Strip]:
    a, b = rows = summary_rows([comparison.a, comparison.b], now)
    for row, summary in zip(rows, (comparison.a, comparison.b), strict=True):
        if width < _COMPACT_BELOW_WIDTH:
            row["run"] = without_date(row["run"])
        if summary.run.is_part:
            row["run"] += f":{one_line(summary.run.evals[0].name)}"
    hidden = ("errors", "tokens", "judges") if width < _COMPACT_BELOW_WIDTH else ()
    names = [name for name in filled(_RUN_COLUMNS, rows) if name not in hidden]
    sizes = {name: max(map(cell_len, (name, a[name], b[name]))) for name in names}
    while 3 + sum(size + 2 for size in sizes.values()) - 2 > width and max(sizes["run"], sizes["model"]) > 5:
        sizes[max(("run", "model"), key=sizes.__getitem__)] -= 1
    yield span("   " + "  ".join(cell(name, sizes[name]) for name in names), palette.muted)
    for letter, column in (("A", a), ("B", b)):
        texts = "  ".join(cell(ending(column[name], sizes[name]), sizes[name]) for name in names)
        yield shortened(span(f"{letter}  ", palette.heading) + span(texts, palette.text), width)


def _verdict(comparison: Comparison, width: int, palette: Palette) -> Iterator[Strip]:
    cells = present_comparison.verdict_cells(comparison.difference)
    if not comparison.shared:
        said = (
            "No task matches the filter in both runs."
            if comparison.a.where
            else comparison.why_nothing_pairs()
        )
        yield from (span(line, palette.warning) for line in wrapped(said, width))
        return
    style = palette[_VERDICT_STYLES[comparison.difference.verdict]] + Style(bold=True)
    verdict = span(cells["verdict"], style)
    if not comparison.paired:
        yield verdict
    else:
        difference = span("B − A ", palette.muted) + span(cells["B − A"], style)
        parts = [difference, *(span(cells[name], palette.text) for name in ("95% CI", "p")), verdict]
        if joined(parts, GAP).cell_length > width:
            del parts[1]
        yield fitting(parts, width)
        counts = [
            span(
                cells[outcome], palette[OUTCOME_WORDS[outcome][1] if comparison.counts[outcome] else "muted"]
            )
            for outcome in present_comparison.PAIRED_OUTCOMES
        ]
        yield fitting([span(cells["means"], palette.text), *counts], width)
        if why := present_comparison.why_lost(comparison):
            yield shortened(span(why, palette.text), width)
        if cells["power"]:
            yield shortened(span(cells["power"], palette.muted), width)
    if changed := [one_line(change.key) for change in comparison.config_changes]:
        yield shortened(span("settings that differ: " + ", ".join(changed), palette.muted), width)
    # The filter is in view at the foot of the screen, and needs no warning.
    warnings = comparison.warnings[bool(comparison.a.where) :]
    for number, warning in enumerate(warnings[:_MOST_WARNINGS], 1):
        more = len(warnings) - number if number == _MOST_WARNINGS else 0
        rest = span(f"  d shows {more} more" if more else "", palette.muted)
        yield shortened(span(f"! {one_line(warning)}", palette.warning), width - rest.cell_length) + rest
