"""The plot of cost against reward on one taskset. A point is known by the number of its row."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from rich.style import Style
from textual.strip import Strip

from vftui.analysis.ranking.table import Entry
from vftui.core import formatting
from vftui.core.text import one_line
from vftui.ui.ranking.scale import Scale, tick
from vftui.ui.ranking.table import mark_style
from vftui.ui.strips import short_eval_name, shortened, spaces, span
from vftui.ui.theme import Palette

_LOG_FROM_RATIO = 20
_TALL_FROM = 11
_NAMED_FROM_WIDTH = 56
_LONGEST_NAME = 36
_MOST_NUMBERS = 3
_EDGE = 2
"""Room for a number beside the cheapest point, and the dearest."""
_Place = tuple[int, int]


@dataclass(frozen=True, slots=True)
class Point:
    number: int
    name: str
    entry: Entry
    is_chosen: bool


@dataclass(frozen=True, slots=True)
class _Axis:
    title: str
    values: dict[int, float]
    """By the number of each point that has one."""
    form: Callable[[float], str]

    def scale(self) -> Scale:
        low, high = min(self.values.values()), max(self.values.values())
        if low > 0 and high / low >= _LOG_FROM_RATIO:
            return Scale(low, high, is_log=True)
        return Scale(0.0, high or 1.0)


class _Canvas:
    """Texts at places, none of which covers another."""

    def __init__(self, width: int, height: int) -> None:
        self.width, self.height = width, height
        self._texts: dict[_Place, Strip] = {}
        self._taken: set[_Place] = set()

    def put(self, x: int, y: int, text: Strip, clear_of: tuple[int, ...] = ()) -> bool:
        """Put the text there if its cells are free, and those in the columns `clear_of`."""
        cells = {(x + at, y) for at in range(text.cell_length)}
        is_inside = 0 <= x <= self.width - text.cell_length and 0 <= y < self.height
        if not is_inside or self._taken & (cells | {(column, y) for column in clear_of}):
            return False
        self._taken |= cells
        self._texts[x, y] = text
        return True

    def put_beside(self, cells: range, y: int, text: Strip, gap: int = 0) -> range:
        """Put the text after these cells, or else before them. Returns the cells that both then take."""
        after, before = cells.stop + gap, cells.start - gap - text.cell_length
        if self.put(after, y, text, (after + text.cell_length, *range(cells.stop, after))):
            return range(cells.start, after + text.cell_length)
        if self.put(before, y, text, (before - 1, *range(cells.start - gap, cells.start))):
            return range(before, cells.stop)
        return cells

    def line(self, y: int) -> Strip:
        parts, x = [], 0
        while x < self.width:
            parts.append(self._texts.get((x, y)) or spaces(1))
            x += parts[-1].cell_length
        return Strip.join(parts).simplify()


def plot(points: list[Point], width: int, height: int, palette: Palette) -> list[Strip]:
    means = {point.number: mean for point in points if (mean := point.entry.summary.mean) is not None}
    scored = [point for point in points if point.number in means]
    if not (axis := _axis(scored)):
        return [shortened(span("Nothing is scored yet to plot.", palette.muted), width)]
    # A low plot spends its few lines on the means, and leaves their intervals to the table.
    is_tall = height >= _TALL_FROM
    rewards = Scale.of_rewards(p.entry.summary for p in scored) if is_tall else Scale.around(means.values())
    middle = [(rewards.low + rewards.high) / 2] if is_tall else []
    marks = {value: tick(value) for value in (rewards.low, *middle, rewards.high)}
    margin = max(map(len, marks.values()))
    canvas, scale = _Canvas(width - margin - 3, height - 2), axis.scale()
    if canvas.width < 20 or canvas.height < 2:
        return []

    def y_of(reward: float) -> int:
        return canvas.height - 1 - rewards.place(reward, canvas.height)

    placed: defaultdict[_Place, list[Point]] = defaultdict(list)
    for point in sorted(scored, key=lambda point: (not point.is_chosen, point.entry.standing != "best")):
        if (value := axis.values.get(point.number)) is not None:
            x = _EDGE + scale.place(value, canvas.width - 2 * _EDGE)
            placed[x, y_of(means[point.number])].append(point)
    labelled = _draw_points(canvas, placed, palette)
    for (x, _), (first, *_) in placed.items():
        if is_tall and first.is_chosen and (ends := first.entry.summary.ci95):
            for y in range(y_of(ends[1]), y_of(ends[0]) + 1):
                canvas.put(x, y, span("│", palette.accent))
    for (x, y), (first, *others) in placed.items():
        if width >= _NAMED_FROM_WIDTH and not others:
            name = short_eval_name(one_line(first.name, 1000), _LONGEST_NAME)
            canvas.put_beside(
                labelled[x, y], y, span(name, palette.text if first.is_chosen else palette.muted), 1
            )

    ticks = {y_of(value): text for value, text in marks.items()}
    lines = [_title(axis, scale, [number for number in means if number not in axis.values], width, palette)]
    for y in range(canvas.height):
        edge = span(f"{ticks.get(y, ''):>{margin}} ", palette.muted)
        lines.append(edge + span("┤ " if y in ticks else "│ ", palette.faint) + canvas.line(y))
    low, high = (span(f" {axis.form(end)} ", palette.muted) for end in (scale.low, scale.high))
    between = span("─" * (canvas.width + 1 - low.cell_length - high.cell_length), palette.faint)
    return [*lines, span(" " * margin + " └", palette.faint) + low + between + high]


def _draw_points(canvas: _Canvas, placed: dict[_Place, list[Point]], palette: Palette) -> dict[_Place, range]:
    """Draw every point, and then every number. Returns the cells that each takes on its line."""
    for (x, y), (first, *_) in placed.items():
        canvas.put(x, y, span("★" if first.entry.standing == "best" else "●", _style(first, palette)))
    taken = {}
    for (x, y), here in placed.items():
        numbers = _numbers(here, palette)
        taken[x, y] = canvas.put_beside(range(x, x + 1), y, numbers)
        if len(taken[x, y]) == 1 and not canvas.put(x, y - 1, numbers, (x - 1,)):
            canvas.put(x, y + 1, numbers, (x - 1,))
    return taken


def _axis(points: list[Point]) -> _Axis | None:
    """Return the horizontal axis: cost or, where no cost is known, time."""
    summaries = {point.number: point.entry.summary for point in points}
    costs = {n: cost for n, each in summaries.items() if (cost := each.mean_model_cost_usd) is not None}
    if any(costs.values()):
        if min(filter(None, costs.values())) >= 0.001:
            return _Axis("cost of a rollout", costs, formatting.money)
        return _Axis(
            "cost of 1,000 rollouts", {n: 1000 * cost for n, cost in costs.items()}, formatting.money
        )
    times = {n: seconds for n, each in summaries.items() if (seconds := each.phases["running"]) is not None}
    return (
        _Axis("time of a rollout" if costs else "time (no cost is known)", times, formatting.duration)
        if times
        else None
    )


def _title(axis: _Axis, scale: Scale, unplaced: list[int], width: int, palette: Palette) -> Strip:
    title = span(f"reward by {axis.title}{' (log)' * scale.is_log}", palette.muted)
    if not unplaced:
        return shortened(title, width)
    listed = ",".join(map(str, unplaced))
    said = f"  {len(unplaced)} have none" if unplaced[_MOST_NUMBERS:] else f"  none for {listed}"
    return shortened(title, width - len(said)) + span(said, palette.warning)


def _numbers(here: list[Point], palette: Palette) -> Strip:
    """The label of the points that share a cell."""
    first, *others = here
    rest = f"+{len(others)}" if here[_MOST_NUMBERS:] else "".join(f",{point.number}" for point in others)
    return span(str(first.number), _style(first, palette)) + span(rest, palette.muted)


def _style(point: Point, palette: Palette) -> Style:
    if point.is_chosen:
        return palette.heading + Style(reverse=True)
    return palette.text if point.entry.standing == "worse" else mark_style(point.entry, palette)
