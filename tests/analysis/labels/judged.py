"""Rollouts whose truth is known, and a judge that errs at known rates."""

from collections import Counter

from vftui.analysis.labels.measures import corrected_mean
from vftui.store.queries.scored import ScoreSums


def judged(draw, truths, lenient, strict):
    """The judge passes a wrong reply with the chance `lenient`, and fails a right one with the chance `strict`."""
    return [float(draw.random() >= strict if truth else draw.random() < lenient) for truth in truths]


def sums_of(scores, tasks=None):
    squares = sum(count**2 for count in Counter(tasks).values()) if tasks else len(scores)
    powers = sum(scores), sum(score * score for score in scores)
    return ScoreSums(len(scores), 0, squares, *powers, min(scores), max(scores), not set(scores) <= {0, 1})


def simulate(draw, rate, lenient, strict, size, rollouts=1000, each=1):
    """One run's corrected mean. With `each` rollouts a task, a task's own rate is near 0 or 1."""
    rates = [
        draw.betavariate(rate / 2, (1 - rate) / 2) if each > 1 else rate for _ in range(rollouts // each)
    ]
    truths = [float(draw.random() < own) for own in rates for _ in range(each)]
    scores, picked = judged(draw, truths, lenient, strict), draw.sample(range(rollouts), size)
    whole = sums_of(scores, [n // each for n in range(rollouts)] if each > 1 else None)
    return corrected_mean([truths[n] for n in picked], [scores[n] for n in picked], whole)
