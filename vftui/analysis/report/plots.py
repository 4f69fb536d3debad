"""A report's plots, as SVG. Places across are in percent, so a plot fits any width and its text keeps its size."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from vftui.analysis.report.markup import Html, join, tag
from vftui.analysis.report.names import Name
from vftui.core import formatting
from vftui.core.formatting import interval, score

_ROW_HEIGHT = 38
_LEAST_HEIGHT, _MOST_HEIGHT = 190, 380
_BELOW_AXIS = 24
_FRONTIER = "For each point on the line, nothing cheaper scores as high."


@dataclass(frozen=True, slots=True)
class Point:
    """One eval's result on a taskset."""

    name: Name
    mean: float
    ci95: tuple[float, float] | None
    cost: float | None
    """The mean cost of a rollout."""

    @property
    def ends(self) -> tuple[float, float]:
        return self.ci95 or (self.mean, self.mean)


@dataclass(frozen=True, slots=True)
class _Axis:
    low: float
    high: float
    ticks: list[float]
    is_log: bool = False

    def share(self, value: float) -> float:
        scale = math.log if self.is_log else float
        return (scale(value) - scale(self.low)) / (scale(self.high) - scale(self.low))

    def across(self, value: float) -> str:
        return f"{self.share(value):.2%}"

    def label(self, tick: float) -> str:
        """Write a tick with as many decimals as any tick needs."""
        written = [f"{each:g}" for each in self.ticks]
        digits = max(len(each.partition(".")[2]) for each in written)
        return f"{tick:zg}" if "e" in "".join(written) else f"{tick:z.{digits}f}"


def plots(points: Sequence[Point]) -> Html:
    """The means with their intervals, and beside them cost against reward if two costs are known."""
    if not points:
        return Html()
    ends = [end for each in points for end in each.ends]
    # With nothing to compare, a close view of one interval would only make it look wide.
    rewards = _linear(ends if points[1:] else [0, 1, *ends])
    priced = [(each.cost, each) for each in points if each.cost is not None]
    height = min(max(_ROW_HEIGHT * len(points) - 8, _LEAST_HEIGHT), _MOST_HEIGHT)
    has_costs = len(priced) > 1 and any(cost for cost, _ in priced)
    scatter = _scatter(priced, rewards, height, len(points) - len(priced)) if has_costs else None
    return tag("div.plots", _intervals(points, rewards), scatter)


def _intervals(points: Sequence[Point], axis: _Axis) -> Html:
    middle = _ROW_HEIGHT // 2
    grid = join(_line("grid", x, 0, x, _ROW_HEIGHT) for x in map(axis.across, axis.ticks))

    def row(point: Point) -> Html:
        low, high = map(axis.across, point.ends)
        dot = tag("circle", cx=axis.across(point.mean), cy=middle, r=6)
        marks = tag("title", _described(point)), grid, _line("range", low, middle, high, middle), dot
        drawn = tag(f"svg.{point.name.colour}", marks, width="100%", height=_ROW_HEIGHT, role="img")
        return join(point.name.html, drawn, tag("span.number", score(point.mean)))

    ticks = (_text(axis.label(tick), axis.across(tick), 16) for tick in axis.ticks)
    scale = tag("svg", ticks, width="100%", height=_BELOW_AXIS, aria_hidden="true")
    caption = tag("figcaption", "Mean reward, with its 95% interval")
    return tag("figure", caption, tag("div.intervals", map(row, points), tag("span"), scale))


def _scatter(priced: Sequence[tuple[float, Point]], rewards: _Axis, height: int, unpriced: int) -> Html:
    costs, best = _cost_axis([cost for cost, _ in priced]), list(_frontier(priced))

    def down(value: float) -> float:
        return round(height * (1 - rewards.share(value)), 1)

    def marks() -> Iterator[Html]:
        for tick in rewards.ticks:
            yield join(
                _line("grid", 0, down(tick), "100%", down(tick)),
                _text(rewards.label(tick), -14, down(tick) + 4, "end"),
            )
        for tick in costs.ticks:
            x = costs.across(tick)
            yield join(_line("grid", x, height, x, height + 5), _text(_dollars(tick), x, height + 18))
        for (cost, point), (dearer, better) in pairwise(best):
            yield _line(
                "frontier", costs.across(cost), down(point.mean), costs.across(dearer), down(better.mean)
            )
        for cost, point in priced:
            x, (low, high) = costs.across(cost), map(down, point.ends)
            yield tag(f"g.{point.name.colour}", _line("range", x, low, x, high))
        for cost, point in reversed(priced):  # The best is drawn last, on top.
            x, y = costs.across(cost), down(point.mean)
            number = tag("text.rank", str(point.name.number), x=x, y=y + 4, text_anchor="middle")
            title = tag("title", f"{_described(point)}, {formatting.money(cost)} a rollout")
            yield tag(f"g.{point.name.colour}", title, tag("circle", cx=x, cy=y, r=10), number)
        places = [(costs.share(cost), down(point.mean), str(point.name.number)) for cost, point in priced]
        yield from _covered(places)

    caption = "Reward against the cost of a rollout" + " (log scale)" * costs.is_log
    drawn = tag("svg", marks(), width="100%", height=height + _BELOW_AXIS, role="img", aria_label=caption)
    notes = [_FRONTIER] * (len(best) > 1) + [f"Left out, for want of a price: {unpriced}."] * bool(unpriced)
    return tag(
        "figure", tag("figcaption", caption), tag("div.scatter", drawn), tag("small.key", " ".join(notes))
    )


def _covered(places: Iterable[tuple[float, float, str]]) -> Iterator[Html]:
    """Draw the numbers of hidden points beside the one on top. A place is a share across, a height and a number."""
    behind: dict[tuple[float, float], list[str]] = {}
    for x, y, number in places:
        if near := [top for top in behind if abs(top[0] - x) < 0.03 and abs(top[1] - y) < 12]:
            behind[near[0]].append(number)
        else:
            behind[x, y] = []
    for (x, y), numbers in behind.items():
        if numbers:
            dx, anchor = (-18, "end") if x > 0.85 else (18, "start")
            yield tag("text", f"and {', '.join(numbers)}", x=f"{x:.2%}", y=y + 4, dx=dx, text_anchor=anchor)


def _frontier(priced: Iterable[tuple[float, Point]]) -> Iterator[tuple[float, Point]]:
    """Each point with a higher mean than every cheaper one."""
    best = -math.inf
    for cost, point in sorted(priced, key=lambda pair: (pair[0], -pair[1].mean)):
        if point.mean > best:
            best = point.mean
            yield cost, point


def _linear(values: Sequence[float]) -> _Axis:
    """An axis that holds the values, with three to six ticks at round numbers."""
    low, high = min(values), max(values)
    if high - low <= 1e-4 * max(abs(low), abs(high), 1e-100):
        low, high = min(0.0, low), max(1.0, high)
    power = 10.0 ** math.floor(math.log10((high - low) / 4))
    step = next(power * each for each in (1, 2, 2.5, 5, 10) if power * each >= (high - low) / 4)
    ticks = [step * at for at in range(math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9) + 1)]
    return _Axis(ticks[0], ticks[-1], ticks)


def _cost_axis(costs: Sequence[float]) -> _Axis:
    """Return an axis for the costs. It has a log scale if they lie more than ten times apart, as prices often do."""
    if not 0 < 10 * min(costs) < max(costs):
        high = 1.1 * max(costs)
        return _Axis(0, high, [tick for tick in _linear([0, max(costs)]).ticks if tick <= high])
    low, high = min(costs) / 1.5, max(costs) * 1.5
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)))
    steps = (1, 3) if high < 1000 * low else (1,)
    ticks = [tick for power in powers for step in steps if low <= (tick := step * 10.0**power) <= high]
    return _Axis(low, high, ticks[:: len(ticks) // 7 + 1], is_log=True)


def _dollars(tick: float) -> str:
    digits = f"{tick:,.12f}".rstrip("0").rstrip(".")
    return f"${digits}{'0' * (len(digits.partition('.')[2]) == 1)}"


def _described(point: Point) -> str:
    return f"{point.name.text}: {score(point.mean)} {interval(point.ci95)}".strip()


def _line(kind: str, x1: str | float, y1: float, x2: str | float, y2: float) -> Html:
    return tag(f"line.{kind}", x1=x1, y1=y1, x2=x2, y2=y2)


def _text(text: str, x: str | float, y: float, anchor: str = "middle") -> Html:
    return tag("text", text, x=x, y=y, text_anchor=anchor)
