"""The spread of a run's rewards."""

from collections.abc import Mapping
from dataclasses import dataclass

BINS = 10


@dataclass(frozen=True, slots=True)
class Histogram:
    low: float
    high: float
    counts: list[int]


def histogram(rewards: Mapping[float, int]) -> Histogram | None:
    """From 0 to 1, or wider where a reward lies outside that."""
    if not rewards:
        return None
    low, high = min(0.0, min(rewards)), max(1.0, max(rewards))
    counts = [0] * BINS
    for reward, times in rewards.items():
        share = (reward / 2 - low / 2) / (high / 2 - low / 2)  # In halves, which cannot overflow.
        counts[min(BINS - 1, int(share * BINS))] += times
    return Histogram(low, high, counts)
