"""The difference over paired tasks, with its test, its interval and what it could have shown."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from statistics import NormalDist
from typing import Literal

from vftui.analysis import statistics
from vftui.analysis.comparing import significance
from vftui.analysis.comparing.pairing import differences_of
from vftui.analysis.comparing.significance import LEVEL
from vftui.analysis.statistics import Interval
from vftui.core.text import Json

Verdict = Literal["better", "worse", "unclear"]
PairedMeans = Counter[tuple[float, float]]
"""How many tasks have each two means, A's and B's."""

POWER = 0.8
# If tasks differ in only one direction, this many must be expected for six or more to do so 4 times in 5.
_SPARE_TASKS = 1.9


@dataclass(frozen=True, slots=True)
class Difference:
    """B against A, over the tasks that both have scored. Each task counts once."""

    won: int = 0
    lost: int = 0
    tied: int = 0
    mean_a: float | None = None
    mean_b: float | None = None
    mean: float | None = None
    """B minus A."""
    interval: Interval | None = None
    """The 95% interval of the mean. It excludes zero exactly when the verdict is clear."""
    p_value: float | None = None
    adjusted_p_value: float | None = None
    """The p-value, corrected for the number of groups that were tested together."""
    verdict: Verdict = "unclear"
    detectable: float | None = None
    """About the smallest true difference that this many tasks would make clear, with a chance of POWER."""

    @property
    def paired(self) -> int:
        return self.won + self.lost + self.tied

    def untested(self) -> "Difference":
        """Return only the counts and the means, for two evals between which no test is fair."""
        return Difference(self.won, self.lost, self.tied, self.mean_a, self.mean_b, self.mean)

    def to_json(self) -> Json:
        ci95 = self.interval and list(self.interval)
        return {
            "reward": {"a": self.mean_a, "b": self.mean_b, "difference": self.mean, "ci95": ci95},
            "p_value": self.p_value,
            "verdict": self.verdict,
            "detectable_difference": self.detectable,
        }


def paired_difference(means: PairedMeans) -> Difference:
    return group_differences([means])[0]


def group_differences(groups: Sequence[PairedMeans]) -> list[Difference]:
    """Each group's difference, corrected for their number by the method of Benjamini and Hochberg."""
    tested = {at: differences_of(means) for at, means in enumerate(groups) if means}
    p_values = list(map(significance.p_value, tested.values()))
    adjusted = significance.benjamini_hochberg(p_values)
    # The clear groups are those whose own p-value is within this level. Intervals at it agree with the verdicts.
    level = LEVEL * max(1, sum(each <= LEVEL for each in adjusted)) / max(1, len(tested))
    found = [Difference()] * len(groups)
    for (at, differences), own, corrected in zip(tested.items(), p_values, adjusted, strict=True):
        found[at] = _difference(groups[at], differences, own, corrected, level)
    return found


def fewest_tasks(level: float = LEVEL) -> int:
    """How many tasks must differ, all in one direction, for a difference to be clear."""
    return math.ceil(math.log2(2 / level))


def _difference(
    means: PairedMeans, differences: Counter[float], p_value: float, adjusted: float, level: float
) -> Difference:
    paired, is_clear = means.total(), adjusted <= LEVEL
    mean = statistics.mean_of(differences.items(), paired)
    within_unit = statistics.within_unit(chain.from_iterable(means))
    interval = _interval(differences, mean, within_unit, level)
    if interval and is_clear == (interval[0] <= 0 <= interval[1]):
        interval = _agreeing(interval, mean, p_value, level, is_clear)
    if interval and within_unit:
        interval = max(interval[0], -1.0), min(interval[1], 1.0)
    won = sum(count for value, count in differences.items() if value > 0)
    return Difference(
        won=won,
        lost=paired - won - differences[0.0],
        tied=differences[0.0],
        mean_a=statistics.mean_of(((pair[0], count) for pair, count in means.items()), paired),
        mean_b=statistics.mean_of(((pair[1], count) for pair, count in means.items()), paired),
        mean=mean,
        interval=interval if interval and all(map(math.isfinite, interval)) else None,
        p_value=p_value,
        adjusted_p_value=adjusted,
        verdict="unclear" if not is_clear else "better" if mean > 0 else "worse",
        detectable=_detectable(means, differences, within_unit, level),
    )


def _interval(differences: Counter[float], mean: float, within_unit: bool, level: float) -> Interval | None:
    """Student's interval, which is too narrow where few tasks differ. There it is widened to hold a second."""
    student = statistics.paired_interval(differences, within_unit)
    found = [student] if student else []
    if differences.total() > 1 and any(differences) and (differences[0.0] or len(differences) <= 2):
        found.append(_with_two_more_tasks(differences))
    if not found:
        return None
    low, high = min(each[0] for each in found), max(each[1] for each in found)
    if level == LEVEL:
        return low, high
    wider = _z(level) / _z(LEVEL)
    return mean + (low - mean) * wider, mean + (high - mean) * wider


def _with_two_more_tasks(differences: Counter[float]) -> Interval:
    """The normal interval, after adding a win and a loss of the largest size seen (Bonett and Price, 2012)."""
    largest, tasks = max(map(abs, differences)), differences.total() + 2
    shares = [(value / largest, count) for value, count in differences.items()]
    centre = math.fsum(share * count for share, count in shares) / tasks
    square = (math.fsum(share**2 * count for share, count in shares) + 2) / tasks
    half = _z(LEVEL) * math.sqrt((square - centre**2) / tasks)
    return (centre - half) * largest, (centre + half) * largest


def _agreeing(interval: Interval, mean: float, p_value: float, level: float, is_clear: bool) -> Interval:
    """Move the end that is nearer to zero to where the test's own p-value puts it (Miettinen, 1976)."""
    share = 1 - _z(level) / _z(min(max(p_value, 1e-300), 0.5))
    end = mean * (max(share, 1e-6) if is_clear else min(share, 0))
    return (end, interval[1]) if mean > 0 else (interval[0], end)


def _detectable(
    means: PairedMeans, differences: Counter[float], within_unit: bool, level: float
) -> float | None:
    """Estimate the smallest difference that these tasks could make clear.

    It is the usual formula for power, but never less than the fewest tasks that a clear difference needs.
    """
    tasks = differences.total()
    if tasks < fewest_tasks(level):
        return None
    if largest := max(map(abs, differences)):
        square = math.fsum((value / largest) ** 2 * count for value, count in differences.items())
        step = largest * (square / math.fsum(abs(value) / largest * n for value, n in differences.items()))
        noise = largest * math.sqrt(square / tasks) / math.sqrt(tasks)
    else:
        step, noise = 1.0 if within_unit else max(means)[0] - min(means)[0], 0.0
    # The exact test wants about one task more than the normal one.
    usual = (_z(level) + NormalDist().inv_cdf(POWER)) * noise + step / tasks
    found = max(usual, (fewest_tasks(level) + _SPARE_TASKS) * (step / tasks))
    return None if not 0 < found < math.inf else min(found, 1.0) if within_unit else found


def _z(two_sided: float) -> float:
    return -NormalDist().inv_cdf(two_sided / 2)
