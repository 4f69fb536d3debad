"""Means, intervals and pass rates. The task is the unit: rollouts of one task are not independent."""

import math
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from vftui.core.traces.trace import SAME_WITHIN

Interval = tuple[float, float]

_Z95 = 1.959963984540054
# Scaling by a power of two is exact, and keeps a sum of huge rewards from overflowing.
_SHRINK = 2.0**-64


class TaskScores(NamedTuple):
    """The scored rollouts of one task."""

    rollouts: int
    mean: float
    passes: int


def mean_of(counted: Iterable[tuple[float, int]], over: int) -> float:
    """The sum of each value times its count, divided by `over`. The order makes no difference."""
    return math.fsum(value * _SHRINK * times for value, times in counted) / over / _SHRINK


def average(values: Collection[float]) -> float:
    return math.fsum([value * _SHRINK for value in values]) / len(values) / _SHRINK


def wilson(share: float, trials: float) -> Interval:
    spread = _Z95**2 / trials
    centre = (share + spread / 2) / (1 + spread)
    half = _Z95 * math.sqrt((share * (1 - share) + spread / 4) / trials) / (1 + spread)
    return (0.0 if share == 0 else centre - half), (1.0 if share == 1 else centre + half)


def mean_interval(tasks: Mapping[TaskScores, int], rewards: Collection[float]) -> Interval | None:
    """A 95% interval for the mean reward. `tasks` counts the tasks with each result; `rewards` are those seen."""
    if not tasks:
        return None
    if all(abs(reward) < SAME_WITHIN or abs(reward - 1) < SAME_WITHIN for reward in rewards):
        return _share_interval(tasks)
    return _student_interval(tasks, (0.0, 1.0) if within_unit(rewards) else None)


def paired_interval(differences: Mapping[float, int], unit_rewards: bool) -> Interval | None:
    """A 95% interval for the mean of the tasks' differences, given how many tasks have each."""
    tasks = {TaskScores(1, difference, 0): count for difference, count in differences.items()}
    return _student_interval(tasks, (-1.0, 1.0) if unit_rewards else None) if tasks else None


def within_unit(rewards: Iterable[float]) -> bool:
    return all(-SAME_WITHIN < reward < 1 + SAME_WITHIN for reward in rewards)


def _share_interval(tasks: Mapping[TaskScores, int]) -> Interval:
    """Wilson's interval at the effective sample size (Korn and Graubard, 1998).

    Student's would cover too seldom near 0 and 1. The size lies between that of rollouts that only repeat
    each other and that of independent ones, so with one rollout a task it is the number of tasks.
    """
    mean, rollouts = _pooled(tasks)
    share = 0.0 if mean < SAME_WITHIN else 1.0 if mean > 1 - SAME_WITHIN else mean
    least = rollouts**2 / sum(task.rollouts**2 * times for task, times in tasks.items())
    if share in (0, 1) or sum(tasks.values()) < 2:
        return wilson(share, least)
    variance = (_half_width(tasks) / _Z95) ** 2
    effective = share * (1 - share) / variance if variance else rollouts
    return wilson(share, min(max(effective, least), rollouts))


def _student_interval(tasks: Mapping[TaskScores, int], bounds: Interval | None) -> Interval | None:
    count = sum(tasks.values())
    if count < 2:
        return None
    mean, _ = _pooled(tasks)
    means = [task.mean for task in tasks]
    if math.isclose(min(means), max(means), rel_tol=1e-12, abs_tol=1e-12):
        if bounds is None:
            return None
        # Tasks that all agree do not make the mean exact: this share of others could lie at either bound.
        unseen = wilson(0, count)[1]
        return mean + unseen * (bounds[0] - mean), mean + unseen * (bounds[1] - mean)
    half = _half_width(tasks)
    low, high = bounds or (-math.inf, math.inf)
    interval = max(low, mean - half), min(high, mean + half)
    return interval if all(map(math.isfinite, interval)) else None


def _pooled(tasks: Mapping[TaskScores, int]) -> tuple[float, int]:
    """The mean over all rollouts, and their number."""
    counted = [(task.mean, task.rollouts * times) for task, times in tasks.items()]
    rollouts = sum(times for _, times in counted)
    return mean_of(counted, rollouts), rollouts


def _half_width(tasks: Mapping[TaskScores, int]) -> float:
    """Student's t times the standard error, clustered by task."""
    (mean, rollouts), count = _pooled(tasks), sum(tasks.values())
    residuals = ((task.mean - mean) * (task.rollouts / rollouts) * math.sqrt(n) for task, n in tasks.items())
    return student_t95(count - 1) * math.hypot(*sorted(residuals)) * math.sqrt(count / (count - 1))


def pass_at_k(tasks: Mapping[TaskScores, int], k: int) -> float | None:
    """The chance that at least one of k rollouts passes, over the tasks with k or more scored."""
    return _over_tasks(
        (1 - math.comb(task.rollouts - task.passes, k) / math.comb(task.rollouts, k), times)
        for task, times in tasks.items()
        if task.rollouts >= k
    )


def pass_all_k(tasks: Mapping[TaskScores, int], k: int) -> float | None:
    """pass^k: the chance that all of k rollouts pass."""
    return _over_tasks(
        (math.comb(task.passes, k) / math.comb(task.rollouts, k), times)
        for task, times in tasks.items()
        if task.rollouts >= k
    )


def _over_tasks(chances: Iterable[tuple[float, int]]) -> float | None:
    counted = list(chances)
    return mean_of(counted, sum(times for _, times in counted)) if counted else None


@lru_cache(maxsize=256)
def student_t95(df: int) -> float:
    """The two-sided 95% point of Student's t. scipy would add a second to start-up for this one number."""
    if df > 200:  # Fisher's expansion, good to nine digits from here on.
        z = _Z95
        terms = (
            (z**3 + z) / 4,
            (5 * z**5 + 16 * z**3 + 3 * z) / 96,
            (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        )
        return z + sum(term / df**power for power, term in enumerate(terms, 1))
    low, high = _Z95, 13.0
    for _ in range(48):
        middle = (low + high) / 2
        low, high = (middle, high) if _central_mass(middle, df) < 0.95 else (low, middle)
    return low


def _central_mass(t: float, df: int) -> float:
    """P(|T| < t), by the finite series for whole degrees of freedom."""
    angle = math.atan(t / math.sqrt(df))
    odd = df % 2
    series, term = 0.0, math.cos(angle) if odd else 1.0
    for power in range(odd, df - 1, 2):
        series += term
        term *= math.cos(angle) ** 2 * (power + 1) / (power + 2)
    return (angle + math.sin(angle) * series) * 2 / math.pi if odd else math.sin(angle) * series
