"""The state of each of a run's rollouts, and its throughput, latency and errors over time."""

import math
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from vftui.store.queries import progress
from vftui.store.queries.progress import CODES, COUNTS, STEPS, Part
from vftui.store.reader import RunReader
from vftui.store.rows import RunInfo

_SHORTEST_STEP = 2**-10
_FEWEST_POINTS = 6
_ROLLOUTS_A_POINT = 4


class Point(NamedTuple):
    """The rollouts that were scored, or errored, in one stretch of a run's time."""

    per_minute: float
    seconds: float | None
    """The mean time that one took."""
    error_share: float | None


@dataclass(frozen=True, slots=True, eq=False)
class Progress:
    """A run's counted rollouts at one moment."""

    states: bytes = b""
    """One of `CODES` for each rollout, in the order of their ids."""
    counts: dict[str, int] = field(default_factory=dict)
    """How many are in each state, for the states that have any."""
    active: list[tuple[float, int]] = field(default_factory=list)
    """When each one that is under way booted, and its id, the oldest first."""
    varying: frozenset[str] = frozenset()
    """Those of `COUNTS` in which rollouts differ."""
    step: float = _SHORTEST_STEP
    totals: tuple[list[float], ...] = ([], [], [])
    """For each step of the run's time: the rollouts that ended, their errors and their seconds."""

    def points(self, elapsed: float, most: int) -> list[Point]:
        """Divide the run's time into equal stretches, and into fewer than `most` if few rollouts have ended."""
        steps = max(1, math.ceil(elapsed / self.step))
        count = min(most, steps, max(_FEWEST_POINTS, int(sum(self.totals[0])) // _ROLLOUTS_A_POINT))
        points = []
        for start, stop in pairwise(steps * number // max(1, count) for number in range(count + 1)):
            # After a crash, a rollout may have ended later than the engine's last heartbeat.
            ended, errors, seconds = (
                sum(each[start : stop if stop < steps else None]) for each in self.totals
            )
            per_minute = 60 * ended / ((stop - start) * self.step)
            means = (max(0.0, seconds / ended), errors / ended) if ended else (None, None)
            points.append(Point(per_minute, *means))
        return points


class ProgressFollower:
    """Keeps a run's `Progress` up to date, by reading again only the parts that have changed. Its calls block."""

    def __init__(self, reader: RunReader) -> None:
        self._reader = reader
        self._parts: dict[int, Part] = {}
        self._seq: int | None = None
        self._started: float | None = None
        self._step = _SHORTEST_STEP
        self._totals = _no_totals()

    def read(self, run: RunInfo, now: float) -> Progress:
        if run.started != self._started:  # A resume may move pass_threshold.
            self._started, self._seq = run.started, None
        self._lengthen_step(run.elapsed(now))
        reader = self._reader
        seq, run_time = reader.last_change(), progress.run_time_sql(reader)
        for number in progress.changed_parts(reader, self._seq):
            part = progress.read_part(reader, run, number, run_time, self._step)
            if number in self._parts:
                self._add(self._parts[number], -1)
            self._add(part, 1)
            self._parts[number] = part
        self._seq = seq
        parts = [part for _, part in sorted(self._parts.items())]
        states = b"".join(part.states for part in parts)
        extremes = [name for name, _ in {each for part in parts for each in part.extremes}]
        return Progress(
            states,
            {state: count for state, code in CODES.items() if (count := states.count(code))},
            sorted(each for part in parts for each in part.active),
            frozenset(name for name in COUNTS if extremes.count(name) > 1),
            self._step,
            tuple(list(each) for each in self._totals),
        )

    def rollout_at(self, place: int) -> int | None:
        """Return the id of the rollout at a place in `Progress.states`."""
        for number, part in sorted(self._parts.items()):
            if place < len(part.states):
                return progress.rollout_at(self._reader, number, place)
            place -= len(part.states)
        return None

    def _lengthen_step(self, elapsed: float) -> None:
        """Lengthen the step to fit the run's time.

        It only doubles, so that the steps read earlier still fit into it.
        """
        if elapsed > self._step * STEPS:
            self._step, self._totals = 2.0 ** math.ceil(math.log2(elapsed / STEPS)), _no_totals()
            for part in self._parts.values():
                self._add(part, 1)

    def _add(self, part: Part, sign: int) -> None:
        steps = [int(number * part.step / self._step) for number in part.endings[::4]]
        for column, totals in enumerate(self._totals, 1):
            for step, amount in zip(steps, part.endings[column::4], strict=True):
                totals[step] += sign * amount


def _no_totals() -> list[list[float]]:
    return [[0.0] * STEPS for _ in range(3)]
