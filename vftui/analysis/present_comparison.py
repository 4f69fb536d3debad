"""Turns a comparison into labelled cells of plain text, as present.py does for a summary."""

from vftui.analysis.compare import Comparison, Outcome, TaskPair
from vftui.analysis.present import Cells
from vftui.core.formatting import count_of, interval, score, signed
from vftui.core.text import one_line

PAIRED_OUTCOMES: tuple[Outcome, ...] = ("won", "lost", "tied")
_VERDICTS = {"won": "B is better", "lost": "B is worse", "tied": "no clear difference"}


def overall_outcome(comparison: Comparison) -> Outcome:
    """Return `won` or `lost` if the interval of the difference excludes zero, and otherwise `tied`."""
    low, high = comparison.ci95 or (0, 0)
    return "won" if low > 0 else "lost" if high < 0 else "tied"


def verdict_cells(comparison: Comparison) -> Cells:
    """Return how B did against A over the paired tasks. With none, there is only a `verdict`."""
    if (difference := comparison.difference) is None:
        return {"verdict": "no difference to give: no task was scored in both runs"}
    means = f"{score(comparison.mean_a)} to {score(comparison.mean_b)}"
    return {
        # Wins and losses that cancel can leave a rounding error, which is not a tiny difference.
        "B − A": signed(difference if abs(difference) >= 1e-15 else 0),
        "95% CI": f"95% CI {interval(comparison.ci95, signed)}" if comparison.ci95 else "",
        "verdict": _VERDICTS[overall_outcome(comparison)],
        "means": f"{means} over {count_of(comparison.paired, 'paired task')}",
        **{outcome: f"{comparison.counts[outcome]:,} {outcome}" for outcome in PAIRED_OUTCOMES},
    }


def task_cells(pair: TaskPair, digits: int = 3) -> Cells:
    """Return a compared task's name, its mean in each run, and their difference."""
    name, *other = dict.fromkeys(side.task_ref for side in (pair.a, pair.b) if side)
    return {
        "task": one_line(f"{name} ({other[0]} in B)" if other else name),
        "A": score(pair.a.mean, digits) if pair.a else "",
        "B": score(pair.b.mean, digits) if pair.b else "",
        "B − A": signed(pair.difference, digits) if pair.difference else "",
    }
