"""How well a score agrees with labels, and the mean once its bias is taken out."""

import math
import statistics
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from vftui.analysis.statistics import Interval, average, student_t95, wilson, within_unit
from vftui.store.queries.scored import ScoreSums

FEWEST_LABELS = 10
"""With fewer, an interval for the corrected mean says next to nothing, and may not be trusted."""
FEWEST_OF_EACH = 10
"""With fewer passes or fails, a sample cannot tell how far to trust a score, so its weight is mostly chance."""


class Rate(NamedTuple):
    value: float
    ci95: Interval


class Confusion(NamedTuple):
    """The confusion matrix of a score. The label is the truth, and a pass is a positive."""

    true_positives: int
    false_negatives: int
    false_positives: int
    true_negatives: int

    @property
    def labelled_pass(self) -> int:
        return self.true_positives + self.false_negatives

    @property
    def labelled_fail(self) -> int:
        return self.false_positives + self.true_negatives

    @property
    def kappa(self) -> float | None:
        """Cohen's kappa. It is undefined where both gave one and the same verdict throughout."""
        tp, fn, fp, tn = self
        by_chance = (tp + fp) * (fp + tn) + (tp + fn) * (fn + tn)
        return 2 * (tp * tn - fn * fp) / by_chance if by_chance else None

    @property
    def accuracy(self) -> Rate | None:
        return _rate(self.true_positives + self.true_negatives, sum(self))

    @property
    def true_positive_rate(self) -> Rate | None:
        return _rate(self.true_positives, self.labelled_pass)

    @property
    def true_negative_rate(self) -> Rate | None:
        return _rate(self.true_negatives, self.labelled_fail)


class Corrected(NamedTuple):
    mean: float
    ci95: Interval | None
    labels: int
    weight: float
    """PPI++'s lambda: 0 goes by the labels alone, and 1 takes the score's whole mean and its mean error."""


def correlation(labels: Sequence[float], scores: Sequence[float]) -> float | None:
    """Pearson's correlation. It is undefined where either side never varies."""
    if len(set(labels)) < 2 or len(set(scores)) < 2:
        return None
    try:
        return statistics.correlation(labels, scores)
    except statistics.StatisticsError:  # They vary by so little that the square of it is 0.
        return None


def corrected_mean(labels: Sequence[float], scores: Sequence[float], whole: ScoreSums) -> Corrected:
    """The mean label of all the rollouts, by PPI++, from the labels and scores of a random sample of them."""
    count, rollouts = len(labels), whole.rollouts
    variance = (whole.squares - whole.total**2 / rollouts) / (rollouts - 1) if whole.low < whole.high else 0.0
    weight = _weight(labels, scores, variance, rollouts - count, rollouts)
    mean = average(labels) + weight * (_others(scores, whole)[0] - average(scores))
    is_share = set(labels) <= {0, 1} or within_unit([*labels, whole.low, whole.high])
    ends = (0.0, 1.0) if is_share else (min(*labels, whole.low), max(*labels, whole.high))
    low, high = _interval(labels, scores, whole, ends)
    low, high = min(low, mean), max(high, mean)
    if is_share:
        mean, low, high = (min(1.0, max(0.0, each)) for each in (mean, low, high))
    return Corrected(mean, (low, high) if ends[0] < ends[1] else None, count, weight)


def are_too_few(labels: Sequence[float], corrected: Corrected, plain_mean: float) -> bool:
    """Whether the labels are too few to improve on the plain mean: they hardly vary, and do not rule it out.

    If a perfect judge's 15 labels all happen to be passes, the score gets no weight, and the estimate is 1.
    """
    [(_, commonest)] = Counter(labels).most_common(1)
    low, high = corrected.ci95 or (plain_mean, plain_mean)
    return len(labels) - commonest < FEWEST_OF_EACH and low <= plain_mean <= high


def _interval(labels: Sequence[float], scores: Sequence[float], whole: ScoreSums, ends: Interval) -> Interval:
    """PPI++'s 95% interval, made to hold for a small sample. `ends` are the lowest and the highest label.

    A small sample often shows no error at all, and the plain interval then has no width. So it is taken as if each
    extreme label had also met each extreme score once, as Agresti and Coull's adds two passes and two fails.
    """
    count, rollouts, (rest, rest_variance) = len(labels), whole.rollouts, _others(scores, whole)
    low, high = (0.0, 1.0) if within_unit([whole.low, whole.high]) else (whole.low, whole.high)
    labels, scores = [*labels, *ends, *ends], [*scores, low, low, high, high]
    weight = _weight(labels, scores, _variance(scores), rollouts - count, rollouts)
    errors = [label - weight * score for label, score in zip(labels, scores, strict=True)]
    variance = _variance(errors) / len(errors) + weight**2 * rest_variance
    # Few labels share a task, so they cannot tell how alike a task's rollouts are. They are taken to be the same.
    variance += _variance(labels) * (whole.task_squares - rollouts) / rollouts**2
    centre, half = weight * rest + average(errors), student_t95(count - 2) * math.sqrt(variance)
    return centre - half, centre + half


def _others(scores: Sequence[float], whole: ScoreSums) -> tuple[float, float]:
    """The mean score of the rollouts outside the sample, and the variance of that mean."""
    if not (count := whole.rollouts - len(scores)):
        return 0.0, 0.0
    mean = (whole.total - math.fsum(scores)) / count
    squares = whole.squares - math.fsum(score**2 for score in scores)
    return mean, max(0.0, squares / count - mean**2) / count


def _weight(
    labels: Sequence[float], scores: Sequence[float], variance: float, others: int, total: int
) -> float:
    """The weight of the score that makes the interval narrowest. `variance` is the score's."""
    covariance = statistics.covariance(labels, scores) * (len(labels) - 1) / len(labels)
    return min(1.0, max(0.0, covariance / variance * others / total)) if variance > 0 else 0.0


def _variance(values: Sequence[float]) -> float:
    mean = average(values)
    return average([(value - mean) ** 2 for value in values])


def _rate(hits: int, trials: int) -> Rate | None:
    return Rate(hits / trials, wilson(hits / trials, trials)) if trials else None
