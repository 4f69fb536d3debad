"""Tests the evals of one taskset against each other, to find the best and those that are tied with it."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from itertools import combinations
from typing import Literal, NamedTuple

from vftui.analysis import significance
from vftui.analysis.statistics import mean_of
from vftui.core.trace import SAME_WITHIN

Standing = Literal["best", "tied", "worse", "unknown"]
"""`tied` is not clearly worse than the best, and `unknown` has no scored task in common with it."""

# Past this, only the pairs with the best are tested. The correction still counts every pair.
_MOST_EVALS_FOR_ALL_PAIRS = 16


class Result(NamedTuple):
    """One eval against the best, over the tasks that both have scored."""

    standing: Standing
    paired: int = 0
    difference: float | None = None
    p_value: float | None = None
    """With Holm's correction."""


def standings(
    evals: Sequence[int], contenders: Sequence[int], differences: Callable[[int, int], Counter[float]]
) -> dict[int, Result]:
    """`contenders` may be the best, and come highest mean first. `differences(a, b)` counts b less a, task by task."""
    of_pair = cache(differences)

    def difference(of: int, against: int) -> float:
        found = of_pair(*sorted((against, of)))
        return mean_of(found.items(), found.total()) * (1 if of > against else -1) if found else 0.0

    def is_unbeaten(at: int) -> bool:
        return all(difference(at, other) > -SAME_WITHIN for other in contenders if other != at)

    # Means over different tasks can mislead, as when one eval fails on the hard ones. The shared tasks decide.
    best = next(filter(is_unbeaten, contenders), contenders[0])
    # The best is itself chosen from the data, so the correction is for every pair and not only for those with it.
    pairs, are_few = list(combinations(sorted(evals), 2)), len(evals) <= _MOST_EVALS_FOR_ALL_PAIRS
    raw = [significance.p_value(of_pair(*pair)) if are_few or best in pair else 1.0 for pair in pairs]
    results = {at: Result("best" if at == best else "unknown") for at in evals}
    for pair, p_value in zip(pairs, significance.holm(raw), strict=True):
        if best in pair and (paired := of_pair(*pair).total()):
            other = pair[pair[0] == best]
            is_worse = p_value <= significance.LEVEL and difference(other, best) < 0
            results[other] = Result("worse" if is_worse else "tied", paired, difference(other, best), p_value)
    return results
