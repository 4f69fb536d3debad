"""The lines of the Compare screen. Every difference is B minus A."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from textual.strip import Strip

from vftui.analysis.compare import Comparison, Outcome, Side, TaskPair, prompt_line
from vftui.analysis.summary import Summary
from vftui.core import formatting
from vftui.core.calls import NO_SPEND
from vftui.core.text import one_line
from vftui.core.timing import Phase
from vftui.store.reader import RunReader
from vftui.store.rows import RunInfo
from vftui.ui import labels
from vftui.ui.document import Block, StyleName
from vftui.ui.strips import NOTHING, cell, ending, fitting, shortened, span
from vftui.ui.theme import Palette, style_of
from vftui.ui.trace.sections import BLANK, INDENT, fields, shown

OUTCOME_WORDS: dict[Outcome, tuple[str, StyleName]] = {
    "lost": ("▼ worse", "error"),
    "won": ("▲ better", Phase.SUCCESS),
    "unscored": ("? unscored", "warning"),
    "tied": ("= same", "muted"),
    "only_a": ("  only in A", "muted"),
    "only_b": ("  only in B", "muted"),
}
_MOST_WARNINGS = 2
_NUMBER_WIDTHS = {"A": 6, "B": 6, "B − A": 7, "cost A": 8, "cost B": 8, "time A": 7, "time B": 7}
# The widths from which there is room for one pair of costs or times, and for two.
_PAIRS_FROM_WIDTHS = (76, 96)
_COMPACT_BELOW_WIDTH = 110


@dataclass(frozen=True, slots=True)
class SideFacts:
    """Read only for the tasks in view."""

    cost: str = ""
    time: str = ""
    prompt: str = ""


@dataclass(frozen=True, slots=True)
class Layout:
    name_width: int = 0
    has_costs: bool = False

    @classmethod
    def of(cls, comparison: Comparison) -> "Layout":
        return cls(max(map(len, ["task", *map(task_name, comparison.tasks)])), _has_costs(comparison))

    def numbers(self, texts: Iterable[str], width: int) -> str:
        """`texts` are of every column; those that say something and fit are kept."""
        cells = [
            f" {cell(text, size, right=True)}"
            for text, (name, size) in zip(texts, _NUMBER_WIDTHS.items(), strict=True)
            if self.has_costs or not name.startswith("cost")
        ]
        return "".join(cells[: 3 + 2 * sum(width >= least for least in _PAIRS_FROM_WIDTHS)])


def read_facts(reader: RunReader, run: RunInfo, side: Side | None) -> SideFacts:
    """Cost and time are of the mean rollout, so that runs with more rollouts a task still compare."""
    if side is None:
        return SideFacts()
    rows = [row for row in map(reader.rollout, side.rollout_ids) if row.done]
    spend = NO_SPEND
    for row in rows:
        spend = spend.plus(row.agent).plus(row.judge)
    cost = "" if not spend.calls else "$?"
    if spend.calls and spend.cost_usd is not None:
        cost = "≥" * bool(spend.unmetered_calls(run.live)) + formatting.money(spend.cost_usd / len(rows))
    times = [seconds for row in rows if (seconds := row.timing.elapsed(run.heartbeat)) is not None]
    time = formatting.duration(sum(times) / len(times)) if times else ""
    return SideFacts(cost, time, prompt_line(reader, side))


def overview(comparison: Comparison, now: float, width: int, palette: Palette) -> list[Strip]:
    return [*_runs(comparison, now, width, palette), *_verdict(comparison, width, palette), NOTHING]


def headings(layout: Layout, width: int) -> str:
    numbers = layout.numbers(_NUMBER_WIDTHS, width)
    return cell(f"{'':<13}{cell('task', layout.name_width)}{numbers}  prompt", width)


def task_name(pair: TaskPair) -> str:
    return one_line("/".join(dict.fromkeys(side.task_ref for side in (pair.a, pair.b) if side)))


def task_line(
    pair: TaskPair, facts: tuple[SideFacts, SideFacts], layout: Layout, width: int, palette: Palette
) -> Strip:
    (a, b), (word, style_name), side = facts, OUTCOME_WORDS[pair.outcome], pair.a or pair.b
    difference = signed(pair.difference, 2) if pair.difference else ""
    numbers = layout.numbers(
        (_mean(pair.a), _mean(pair.b), difference, a.cost, b.cost, a.time, b.time), width
    )
    about = one_line((side and side.title) or a.prompt or b.prompt)
    return Strip.join(
        [
            span(f"{word:<13}", style_of(style_name, palette)),
            span(cell(task_name(pair), layout.name_width) + numbers[:14], palette.text),
            span(numbers[14:22], style_of(style_name, palette)),
            span(numbers[22:], palette.muted),
            span(f"  {about}", palette.text),
        ]
    )


def details(comparison: Comparison) -> Iterator[Block]:
    for warning in comparison.warnings:
        yield from (BLANK, Block(warning, "warning", label="! "))
    if not comparison.config_changes:
        yield from (BLANK, Block("The two runs have the same settings.", "muted"))
    for change in comparison.config_changes:
        yield from (BLANK, Block(change.key, "strong"))
        yield from fields([("A", shown(change.a, "(not set)")), ("B", shown(change.b, "(not set)"))], INDENT)


def signed(value: float, digits: int = 3) -> str:
    return "+" * (value > 0) + labels.score(value, digits)


def _has_costs(comparison: Comparison) -> bool:
    return any(labels.known_cost(side.spend) is not None for side in (comparison.a, comparison.b))


def _mean(side: Side | None) -> str:
    return "" if side is None else "none" if side.mean is None else labels.score(side.mean)


def _runs(comparison: Comparison, now: float, width: int, palette: Palette) -> Iterator[Strip]:
    a, b = _column(comparison.a, now), _column(comparison.b, now)
    names = [name for name in a if width >= _COMPACT_BELOW_WIDTH or name not in ("errors", "in/out")]
    if not _has_costs(comparison):
        names.remove("cost")
    sizes = {
        name: max(span(text, palette.text).cell_length for text in (name, a[name], b[name])) for name in names
    }
    while 3 + sum(size + 2 for size in sizes.values()) - 2 > width and max(sizes["run"], sizes["model"]) > 5:
        sizes[max(("run", "model"), key=sizes.__getitem__)] -= 1
    yield span("   " + "  ".join(cell(name, sizes[name]) for name in names), palette.muted)
    for letter, column in (("A", a), ("B", b)):
        texts = "  ".join(cell(ending(column[name], sizes[name]), sizes[name]) for name in names)
        yield shortened(span(f"{letter}  ", style_of("heading", palette)) + span(texts, palette.text), width)


def _column(summary: Summary, now: float) -> dict[str, str]:
    run, counts, spend, interval = summary.run, summary.rollouts, summary.spend, summary.ci95
    return {
        "run": one_line(run.id),
        "model": one_line(run.model),
        "reward": "none" if summary.mean is None else labels.score(summary.mean, 3),
        "95% CI": f"[{labels.score(interval[0])}, {labels.score(interval[1])}]" if interval else "",
        "scored": f"{counts.scored:,}/{counts.total:,}",
        "errors": f"{counts.errored:,}",
        "in/out": labels.in_out(spend),
        "cost": formatting.cost(spend, run.live),
        "time": formatting.duration(run.elapsed(now)),
    }


def _verdict(comparison: Comparison, width: int, palette: Palette) -> Iterator[Strip]:
    yield NOTHING
    counts, interval = comparison.counts, comparison.ci95
    if comparison.difference is None:
        yield span("No difference to give: no task was scored in both runs.", palette.strong)
    else:
        clear = interval is not None and not interval[0] <= 0 <= interval[1]
        better = comparison.difference > 0
        style_name: StyleName = "strong" if not clear else Phase.SUCCESS if better else "error"
        meaning = f"B is {'better' if better else 'worse'}" if clear else "no clear difference"
        parts = [
            span("B − A ", palette.muted)
            + span(signed(comparison.difference), style_of(style_name, palette)),
            span(f"95% CI [{signed(interval[0])}, {signed(interval[1])}]" if interval else "", palette.text),
            span(meaning, style_of(style_name, palette)),
        ]
        yield fitting(parts, width)
        means = " to ".join(labels.score(mean or 0.0, 3) for mean in (comparison.mean_a, comparison.mean_b))
        tally = [
            span(
                f"{counts[outcome]:,} {word[2:]}",
                style_of(style_name if counts[outcome] else "muted", palette),
            )
            for outcome, (word, style_name) in OUTCOME_WORDS.items()
            if outcome in ("lost", "won", "tied")
        ]
        yield fitting(
            [
                span(f"{means} over {formatting.count_of(comparison.paired, 'paired task')}", palette.text),
                *tally,
            ],
            width,
        )
    if changed := [one_line(change.key) for change in comparison.config_changes]:
        yield shortened(span("settings that differ: " + ", ".join(changed), palette.muted), width)
    for number, warning in enumerate(comparison.warnings[:_MOST_WARNINGS], 1):
        more = len(comparison.warnings) - number if number == _MOST_WARNINGS else 0
        rest = span(f"  d shows {more} more" if more else "", palette.muted)
        yield shortened(span(f"! {one_line(warning)}", palette.warning), width - rest.cell_length) + rest
