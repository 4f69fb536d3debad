"""Whether a difference over paired tasks is more than chance, and the corrections for making several tests."""

import math
import random
import sys
from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping, Sequence
from fractions import Fraction
from itertools import chain, repeat

LEVEL = 0.05
"""A difference is clear if its p-value is at most this."""

_SAME = 1e-10
"""Sums that are closer than this share of the largest difference differ only by rounding."""
_MOST_LISTED = 24
_MOST_STEPS = 5_000
_MOST_COSINES = 200_000
_LEAST_ON_A_LATTICE = 1e-9
_NORMAL_FROM = 2_000
_LEAST_SAMPLED = 1e-6
_MOST_DRAWS, _ENOUGH_HITS = 20_000, 600
_BITS = 20


def p_value(differences: Mapping[float, int]) -> float:
    """The two-sided sign-flip test, given how many tasks have each difference.

    It is the chance of a total this far from zero if each difference were as likely to have had the other sign.
    For rewards of 0 and 1, that is McNemar's exact test. A value too small to compute is given as an upper bound.
    """
    scaled = _scaled(differences)
    if not scaled:
        return 1.0
    if steps := _in_whole_steps(scaled):
        if steps.keys() <= {-1, 1}:
            return _binomial(steps[1], steps[-1])
        if steps.total() > _MOST_LISTED and (found := _on_a_lattice(steps)) is not None:
            return found
    return _over_every_flip(scaled) if scaled.total() <= _MOST_LISTED else _over_random_flips(scaled)


def holm(p_values: Sequence[float]) -> list[float]:
    """The p-values, adjusted so that the chance of any false claim among them is at most the level."""
    adjusted, highest = [1.0] * len(p_values), 0.0
    for rank, place in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = adjusted[place] = min(1.0, max(highest, p_values[place] * (len(p_values) - rank)))
    return adjusted


def benjamini_hochberg(p_values: Sequence[float]) -> list[float]:
    """The p-values, adjusted so that the expected share of false claims among the claims is at most the level."""
    adjusted, lowest = [1.0] * len(p_values), 1.0
    for rank, place in reversed(list(enumerate(sorted(range(len(p_values)), key=p_values.__getitem__), 1))):
        lowest = adjusted[place] = min(lowest, p_values[place] * len(p_values) / rank)
    return adjusted


def _scaled(differences: Mapping[float, int]) -> Counter[float]:
    """The differences that are not zero, as shares of the largest, so that no square overflows or vanishes."""
    kept = [(value, count) for value, count in differences.items() if value and count]
    largest = min(max((abs(value) for value, _ in kept), default=0), sys.float_info.max)
    scaled: Counter[float] = Counter()
    for value, count in kept:
        scaled[value / largest if math.isfinite(value) else math.copysign(1, value)] += count
    return scaled


def _in_whole_steps(scaled: Counter[float]) -> Counter[int] | None:
    """The differences as multiples of one step, if there is such a step."""
    per_unit = 1
    for value in scaled:
        if abs(value * per_unit - round(value * per_unit)) > _SAME * per_unit:
            ratio = Fraction(value).limit_denominator(_MOST_STEPS)
            per_unit = math.lcm(per_unit, ratio.denominator)
            if per_unit > _MOST_STEPS or abs(ratio - value) > _SAME:
                return None
    steps: Counter[int] = Counter()
    for value, count in scaled.items():
        if not (step := round(value * per_unit)):
            return None
        steps[step] += count
    return steps


def _binomial(won: int, lost: int) -> float:
    tasks, fewer = won + lost, min(won, lost)
    if tasks - 2 * fewer <= 1:
        return 1.0
    if tasks <= 200:
        return sum(math.comb(tasks, count) for count in range(fewer + 1)) / (1 << (tasks - 1))
    tail, term = 0.0, 1.0
    for count in range(fewer, -1, -1):
        tail += term
        if (term := term * count / (tasks - count + 1)) < 1e-17:
            break
    ways = math.lgamma(tasks + 1) - math.lgamma(fewer + 1) - math.lgamma(tasks - fewer + 1)
    return min(1.0, tail * math.exp(ways - (tasks - 1) * math.log(2)))


def _on_a_lattice(steps: Counter[int]) -> float | None:
    """The exact p-value, by inverting the total's characteristic function. None if that would be too slow."""
    total, sizes = abs(sum(step * count for step, count in steps.items())), Counter[int]()
    for step, count in steps.items():
        sizes[abs(step)] += count
    if total <= 1:
        return 1.0
    spread = math.sqrt(sum(size**2 * count for size, count in sizes.items()))
    if (bound := _hoeffding(total / spread)) < _LEAST_ON_A_LATTICE:
        return bound
    # Totals are two apart, and those a period apart are counted as one. Here they are over 9 deviations out.
    period = math.ceil(total / 2 + 4.5 * spread) | 1
    if period // 2 * len(sizes) > _MOST_COSINES:
        return None
    angles = [math.pi * turn / period for turn in range(1, period // 2 + 1)]
    terms = [math.sin((total - 1) * angle) / math.sin(angle) for angle in angles]
    for size, count in sizes.items():
        terms = [term * math.cos(size * angle) ** count for term, angle in zip(terms, angles, strict=True)]
    nearer_to_zero = (total - 1 + 2 * math.fsum(terms)) / period
    return min(1.0, max(1 - nearer_to_zero, _LEAST_ON_A_LATTICE))


def _over_every_flip(scaled: Counter[float]) -> float:
    """The exact p-value, from the totals of each half of the tasks: those of one are looked up in the other's."""
    values = sorted(scaled.elements(), key=abs)
    if (total := abs(math.fsum(values)) - _SAME) <= 0:
        return 1.0
    halves = [[0.0], [0.0]]
    for place, value in enumerate(values):
        halves[place % 2] = [each + flip for flip in (value, -value) for each in halves[place % 2]]
    ordered = sorted(halves[0])
    as_high = sum(len(ordered) - bisect_left(ordered, total - each) for each in halves[1])
    return as_high / (1 << (len(values) - 1))


def _over_random_flips(scaled: Counter[float]) -> float:
    """Estimate the p-value by seeded draws, which end early once it is plainly large (Besag and Clifford, 1991)."""
    total = abs(math.fsum(value * count for value, count in scaled.items()))
    variance = math.fsum(value**2 * count for value, count in scaled.items())
    if variance**2 >= _NORMAL_FROM * math.fsum(value**4 * count for value, count in scaled.items()):
        # Totals come in jumps of up to twice the largest difference, which is 1. Half a jump allows for ties.
        return math.erfc(max(0, total - 1) / math.sqrt(2 * variance))
    if (bound := _hoeffding(total / math.sqrt(variance))) < _LEAST_SAMPLED:
        return bound
    by_size = sorted(scaled, key=lambda value: (abs(value), value), reverse=True)
    values = list(chain.from_iterable(repeat(value, scaled[value]) for value in by_size))
    # Beside thousands of larger differences, the total of the rest is normal.
    flipped, rest, unit = values[:_NORMAL_FROM], values[_NORMAL_FROM:], (1 << _BITS) - 1
    sizes = [max(1, round(abs(value) * unit)) for value in flipped]
    seen = abs(math.fsum(map(math.copysign, sizes, flipped)) + math.fsum(rest) * unit)
    whole, noise = sum(sizes), math.hypot(*rest) * unit
    # One integer holds a bit of every size, so that a draw costs a count of bits for each, however many tasks.
    planes = [(bit, sum((size >> bit & 1) << at for at, size in enumerate(sizes))) for bit in range(_BITS)]
    chance, hits = random.Random(0), 0
    for draws in range(1, _MOST_DRAWS + 1):
        signs = chance.getrandbits(len(sizes))
        drawn = 2 * sum([(signs & plane).bit_count() << bit for bit, plane in planes]) - whole
        hits += abs(drawn + chance.gauss(0, noise) if rest else drawn) >= seen
        if hits == _ENOUGH_HITS:
            return hits / draws
    return min(bound, (hits + 1) / (_MOST_DRAWS + 1))


def _hoeffding(deviations: float) -> float:
    """A bound on the p-value of a total that is this many standard deviations from zero."""
    return 2 * math.exp(-(deviations**2) / 2)
