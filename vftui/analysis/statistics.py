"""Intervals and pass rates. The task is the unit: rollouts of one task are not independent."""

import math
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

Interval = tuple[float, float]

_Z95 = 1.959963984540054


class TaskScores(NamedTuple):
    """The scored rollouts of one task."""

    rollouts: int
    total: float
    passes: int


def wilson(share: float, trials: float) -> Interval:
    spread = _Z95**2 / trials
    centre = (share + spread / 2) / (1 + spread)
    half = _Z95 * math.sqrt((share * (1 - share) + spread / 4) / trials) / (1 + spread)
    return (0.0 if share == 0 else centre - half), (1.0 if share == 1 else centre + half)


def mean_interval(tasks: Mapping[TaskScores, int], binary: bool) -> Interval | None:
    """A 95% interval for the mean reward. `tasks` counts the tasks with each result.

    Wilson's for one 0/1 rollout a task; else Student's, with the standard error clustered by task.
    """
    task_count = sum(tasks.values())
    rollouts = sum(task.rollouts * times for task, times in tasks.items())
    if not rollouts:
        return None
    mean = math.fsum(task.total * times for task, times in tasks.items()) / rollouts
    squares = math.fsum((task.total - mean * task.rollouts) ** 2 * times for task, times in tasks.items())
    # Tasks that all agree show no spread, but a few 0/1 results are no proof that the mean is exact.
    if binary and (rollouts == task_count or squares < 1e-12):
        return wilson(mean, task_count)
    if task_count < 2:
        return None
    half = student_t95(task_count - 1) * math.sqrt(squares * task_count / (task_count - 1)) / rollouts
    return mean - half, mean + half


def pass_at_k(tasks: Mapping[TaskScores, int], k: int) -> float | None:
    """The chance that at least one of k rollouts passes, over the tasks with k or more scored."""
    failing = _all_of_k([(task.rollouts, task.rollouts - task.passes, n) for task, n in tasks.items()], k)
    return None if failing is None else 1 - failing


def pass_all_k(tasks: Mapping[TaskScores, int], k: int) -> float | None:
    """pass^k: the chance that all of k rollouts pass."""
    return _all_of_k([(task.rollouts, task.passes, n) for task, n in tasks.items()], k)


def _all_of_k(tasks: list[tuple[int, int, int]], k: int) -> float | None:
    usable = [(drawn, hits, times) for drawn, hits, times in tasks if drawn >= k]
    if not usable:
        return None
    chances = (math.comb(hits, k) / math.comb(drawn, k) * times for drawn, hits, times in usable)
    return math.fsum(chances) / sum(times for _, _, times in usable)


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
