"""Draws the map of a run's rollouts, and the plots of its throughput, latency and errors."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from rich.style import Style
from textual.strip import Strip

from vftui.analysis.progress import Point, Progress
from vftui.core import formatting
from vftui.core.timing import TIMED_PHASES, Phase
from vftui.store.filtering.verdicts import FAILED, PASSED, SCORED
from vftui.store.queries.progress import CODES
from vftui.ui import wording
from vftui.ui.strips import joined, span
from vftui.ui.theme import Palette

_MARKS: dict[str, str] = {
    **wording.MARKS,
    PASSED: "■",
    Phase.CANCELLED: "–",
    Phase.PENDING: "·",
    wording.UNFINISHED: "◌",
    **dict.fromkeys(TIMED_PHASES, "●"),
}
_MIXED = "◐"
_ENDED = (FAILED, PASSED, SCORED, Phase.CANCELLED)
_EIGHTHS = " ▁▂▃▄▅▆▇█"


@dataclass(frozen=True, slots=True)
class RunMap:
    """A cell for each rollout or, where they are too many, for each `share` of them."""

    progress: Progress
    is_live: bool
    width: int
    most_lines: int

    @property
    def cells(self) -> int:
        return math.ceil(len(self.progress.states) / self.share)

    @property
    def share(self) -> int:
        return max(1, math.ceil(len(self.progress.states) / max(1, self.width * self.most_lines)))

    def place_at(self, x: int, y: int) -> int | None:
        """Return the place in `Progress.states` of the rollout that gives a cell its colour."""
        number = y * self.width + x
        if not (0 <= x < self.width and 0 <= number < self.cells):
            return None
        start = number * self.share
        states = self.progress.states[start : start + self.share]
        return start + states.index(CODES[_leading(states)])

    def drawn_cells(self) -> Iterator[tuple[str, str]]:
        """Yield each cell's mark, and the word whose colour it takes."""
        share, states = self.share, self.progress.states
        for start in range(0, len(states), share):
            own = states[start : start + share]
            word = self.word(_leading(own))
            is_mixed = (
                word in (PASSED, FAILED, SCORED) and CODES[FAILED] in own and own.count(own[0]) < len(own)
            )
            yield _MIXED if is_mixed else _MARKS[word], word

    def word(self, state: str) -> str:
        return wording.UNFINISHED if state in TIMED_PHASES and not self.is_live else state


@lru_cache(maxsize=2)
def map_lines(run_map: RunMap, palette: Palette) -> list[Strip]:
    cells, width = list(run_map.drawn_cells()), max(1, run_map.width)
    return [
        Strip.join(
            span(mark * len(list(same)), wording.word_style(word, palette))
            for (mark, word), same in groupby(cells[start : start + width])
        )
        for start in range(0, len(cells), width)
    ]


def _leading(states: bytes) -> str:
    """Return the state that some rollouts show as: any error, or else the commonest of the active, or of the ended."""
    for group in ((Phase.ERROR,), TIMED_PHASES, _ENDED):
        if present := [state for state in group if CODES[state] in states]:
            return max(present, key=lambda state: states.count(CODES[state])) if present[1:] else present[0]
    return Phase.PENDING


def legend(run_map: RunMap, palette: Palette) -> list[Strip]:
    """Draw the mark of each state, with the number of rollouts in it."""
    counts: dict[str, int] = {}
    for state, count in run_map.progress.counts.items():
        counts[run_map.word(state)] = counts.get(run_map.word(state), 0) + count
    return [
        span(f"{_MARKS[word]} {count:,} ", wording.word_style(word, palette))
        + span("errored" if word == Phase.ERROR else word, palette.muted)
        for word, count in counts.items()
    ]


def scale_notes(run_map: RunMap, palette: Palette) -> list[Strip]:
    notes = [f"{run_map.share:,} to a cell", f"{_MIXED} some failed"] if run_map.share > 1 else []
    return [span(note, palette.muted) for note in notes]


class Plot(NamedTuple):
    name: str
    meaning: str
    values: Sequence[float | None]
    top: str
    """The highest value, with its unit."""
    style: Style

    def lines(self, width: int, height: int, palette: Palette) -> list[Strip]:
        """Draw bars from zero to the highest value. Any value above zero can be seen."""
        top = max(filter(None, self.values), default=1.0)
        levels = [max(2, round(value / top * height * 8)) if value else 0 for value in self.values] or [0]
        stretched = [levels[x * len(levels) // width] for x in range(width)]
        lines = []
        for line in reversed(range(height)):
            marks = (_EIGHTHS[max(0, min(8, level - 8 * line))] for level in stretched)
            runs = (("".join(same), is_bar) for is_bar, same in groupby(marks, key=lambda mark: mark != " "))
            lines.append(
                joined(
                    (
                        span(text, self.style) if is_bar or line else span("▁" * len(text), palette.faint)
                        for text, is_bar in runs
                    ),
                    0,
                )
            )
        return lines


def plots(points: Sequence[Point], palette: Palette) -> list[Plot]:
    rates = [point.per_minute for point in points]
    times = [point.seconds for point in points]
    errors = [point.error_share for point in points]
    fastest, slowest, most = (max(filter(None, values), default=0) for values in (rates, times, errors))
    rate = formatting.tokens(round(fastest)) if fastest >= 10 else f"{fastest:.2g}"
    return [
        Plot(
            "rate", "rollouts that ended, a minute", rates, f"{rate}/min" if fastest else "", palette.accent
        ),
        Plot(
            "latency",
            "the mean time that they took",
            times,
            formatting.duration(slowest) if fastest else "",
            palette.phases[Phase.RUNNING],
        ),
        Plot(
            "errors",
            "the share of them that errored",
            errors,
            formatting.percent(most, 0) if most else "",
            palette.error,
        ),
    ]
