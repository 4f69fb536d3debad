"""Decides whether B may replace A: it must not be clearly worse, and enough must have been scored to tell."""

from dataclasses import dataclass

from vftui.analysis.comparing.comparison import NOT_A_FAIR_TEST, Comparison
from vftui.analysis.comparing.pairing import chose_the_tasks, paired_means
from vftui.analysis.comparing.verdict import Difference, fewest_tasks, paired_difference
from vftui.core.formatting import count_of, p_text, percent, score
from vftui.core.text import Json
from vftui.core.traces.trace import SAME_WITHIN

MOST_MISSING = 0.05
"""The largest share of the tasks that may be unpaired, and of each run's rollouts that may have no score."""
_OF_SEVERAL_ROLES = (
    "the reward is a mean over several roles, in which one's gain hides another's loss. "
    "Name one with --role NAME."
)


@dataclass(frozen=True, slots=True)
class Gate:
    margin: float
    regression: str | None
    """How B is clearly worse by more than the margin, if it is."""
    cannot_tell: list[str]
    """Each reason why the tasks that were compared may hide a regression."""

    @property
    def passed(self) -> bool:
        return not (self.regression or self.cannot_tell)

    def to_json(self) -> Json:
        reasons = {"regression": self.regression, "cannot_tell": self.cannot_tell}
        return {"passed": self.passed, "margin": self.margin, **reasons}


def check(comparison: Comparison, margin: float = 0.0) -> Gate:
    if chose_the_tasks(comparison.a.run, comparison.b.run):
        return Gate(margin, None, [NOT_A_FAIR_TEST])
    if comparison.a.counted_roles[1:] or comparison.b.counted_roles[1:]:
        return Gate(margin, None, [_OF_SEVERAL_ROLES])
    drop = _drop(comparison.difference, margin)
    doubts = _too_much_missing(comparison)
    if not (drop or doubts) and (hidden := _drop(_with_errors_as_lowest(comparison), margin)):
        doubts.append(f"if rollouts with no score count as failed in both runs, B is worse {hidden}.")
    return Gate(margin, drop and f"B is worse {drop}.", doubts)


def _drop(difference: Difference, margin: float) -> str | None:
    if difference.verdict != "worse" or difference.mean is None or difference.p_value is None:
        return None
    if margin and -difference.mean <= margin + SAME_WITHIN:
        return None
    past = f", which is more than the margin of {margin:g}" if margin else ""
    return f"by {score(-difference.mean)} ({p_text(difference.p_value)}){past}"


def _too_much_missing(comparison: Comparison) -> list[str]:
    doubts, counts, allowed = [], comparison.counts, f"At most {percent(MOST_MISSING, 0)} may be"
    for label, summary in (("A", comparison.a), ("B", comparison.b)):
        rollouts = summary.rollouts
        if rollouts.total - rollouts.scored > MOST_MISSING * rollouts.total:
            kinds = {name: getattr(rollouts, name) for name in ("errored", "cancelled", "unfinished")}
            said = " and ".join(f"{count:,} {name}" for name, count in kinds.items() if count)
            advice = "" if summary.run.imported_from else ": `vftui resume` runs them again"
            doubts.append(
                f"{label} has {said} of {count_of(rollouts.total, 'rollout')}. {allowed} without a score{advice}."
            )
    tasks, apart = len(comparison.tasks), counts["only_a"] + counts["only_b"]
    # Tasks with no reward need no reason of their own if their rollouts have given one.
    if (missing := apart + (0 if doubts else counts["unscored"])) > MOST_MISSING * tasks:
        kinds = {
            "only in A": counts["only_a"],
            "only in B": counts["only_b"],
            "with no reward": missing - apart,
        }
        said = ", ".join(f"{count:,} {name}" for name, count in kinds.items() if count)
        doubts.append(
            f"of {count_of(tasks, 'task')}, {missing:,} could not be paired: {said}. {allowed} unpaired."
        )
    if not doubts and comparison.paired < fewest_tasks() and (comparison.difference.mean or 0) < 0:
        doubts.append(
            f"B scores lower, and with only {count_of(comparison.paired, 'paired task')} no drop can be clear. "
            f"At least {fewest_tasks()} are needed, and tasks that pair alike count as one."
        )
    return doubts


def _with_errors_as_lowest(comparison: Comparison) -> Difference:
    """Compare again, with the lowest reward for each rollout that has none.

    A few errors can hide a regression, if they fall on the tasks that B would have lost.
    """
    if all(each.rollouts.scored == each.rollouts.total for each in (comparison.a, comparison.b)):
        return comparison.difference
    pairs = comparison.tasks
    lowest = min([0.0, *filter(None, pairs.a.means), *filter(None, pairs.b.means)])
    return paired_difference(
        paired_means(pairs.a.means_with(lowest), pairs.b.means_with(lowest), pairs.places_in_b)
    )
