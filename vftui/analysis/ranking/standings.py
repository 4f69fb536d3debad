"""Tests the evals of one taskset against each other, to find the best and those that are tied with it."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from itertools import combinations
from typing import Literal, NamedTuple

from vftui.analysis.comparing import significance
from vftui.analysis.statistics import mean_of
from vftui.core.traces.trace import SAME_WITHIN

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
    """Find the best eval, and test each other against it. `differences(a, b)` counts b minus a, task by task.

    The best is one of `contenders`, which come highest mean first, unless another eval is clearly better than that.
    """
    of_pair = cache(differences)

    def difference(of: int, against: int) -> float:
        found = of_pair(*sorted((against, of)))
        return mean_of(found.items(), found.total()) * (1 if of > against else -1) if found else 0.0

    def is_unbeaten(at: int) -> bool:
        return all(difference(at, other) > -SAME_WITHIN for other in contenders if other != at)

    @cache
    def p_value(first: int, second: int) -> float:
        return significance.p_value(of_pair(first, second))

    def against(best: int) -> dict[int, Result]:
        # The best is itself chosen from the data, so the correction is for every pair, and not only those with it.
        pairs, are_few = list(combinations(sorted(evals), 2)), len(evals) <= _MOST_EVALS_FOR_ALL_PAIRS
        raw = [p_value(*pair) if are_few or best in pair else 1.0 for pair in pairs]
        results = {at: Result("best" if at == best else "unknown") for at in evals}
        for pair, corrected in zip(pairs, significance.holm(raw), strict=True):
            if best in pair and (paired := of_pair(*pair).total()):
                other = pair[pair[0] == best]
                is_worse = corrected <= significance.LEVEL and difference(other, best) < 0
                results[other] = Result(
                    "worse" if is_worse else "tied", paired, difference(other, best), corrected
                )
        return results

    # Means over different tasks can mislead, as when one eval fails on the hard ones. The shared tasks decide.
    leaders = [next(filter(is_unbeaten, contenders), contenders[0])]
    while True:
        results = against(leaders[-1])
        clear = [
            at
            for at, each in results.items()
            if each.p_value is not None and each.p_value <= significance.LEVEL
        ]
        if not (better := [at for at in clear if difference(at, leaders[-1]) > 0 and at not in leaders]):
            return results
        leaders.append(max(better, key=lambda at: difference(at, leaders[-1])))
