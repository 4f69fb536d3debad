"""Turns summaries and listed runs into the labelled cells of a table.

The text of a cell is cleaned, and an empty cell has nothing to report.
"""

import re
import sys
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from vftui.analysis.figures import Counts
from vftui.analysis.listing import ListedRun
from vftui.analysis.present.parts import (
    Cells,
)
from vftui.analysis.present.roles import over_roles
from vftui.analysis.summary import Summary
from vftui.core import formatting
from vftui.core.calls import Spend
from vftui.core.formatting import count_of, duration, interval, percent, score
from vftui.core.text import clean, one_line, to_json_text


def summary_rows(summaries: Sequence[Summary], now: float) -> list[Cells]:
    """Return a row for each summary, whether of a run or of one group of its rollouts."""
    with_cost = any_cost_known(summary.model_spend for summary in summaries)
    return [summary_row(summary, now, with_cost) for summary in summaries]


def summary_row(summary: Summary, now: float, with_cost: bool) -> Cells:
    run, counts, running = summary.run, summary.rollouts, summary.phases["running"]
    mean_cost = summary.mean_model_cost_usd
    return {
        "run": one_line(run.id),
        "model": one_line(summary.model_name if summary.roles else run.model, 1000),
        "reward": score(summary.mean),
        "95% CI": interval(summary.ci95),
        "errors as zero": errors_as_zero(summary),
        "unsteered": without_steered(summary),
        "tasks": f"{summary.tasks_scored:,}",
        "scored": f"{counts.scored:,}/{counts.total:,}",
        "errors": f"{counts.errored:,}",
        "steered": f"{counts.steered:,}" if counts.steered else "",
        "truncated": percent(share) if (share := summary.truncated_share) else "",
        "tokens": formatting.tokens_used(summary.model_spend),
        "cost": cost_cell(summary.model_spend, run.live) if with_cost else "",
        "cost a rollout": "" if mean_cost is None else formatting.money(mean_cost),
        "judges": judges_cell(summary.judging_spend, run.live),
        "time": duration(run.elapsed(now)) if run.has_times else "",
        "time a rollout": "" if running is None else f"{duration(running)} running",
    }


def run_rows(runs: Sequence[ListedRun], now: float) -> list[Cells]:
    """Return a row for each run of a list. One that cannot be read has only `run` and `status`."""
    with_cost = any_cost_known(run.spend for run in runs if run.spend)
    rows = [
        {"run": name, "status": run.shown_status} for run, name in zip(runs, _short_names(runs), strict=True)
    ]
    for run, row in zip(runs, rows, strict=True):
        if run.rollouts and run.spend:
            row |= {
                "name": one_line(run.name or "", 40),
                "tags": one_line(",".join(run.tags), 40),
                "age": formatting.age(now - (run.created or now)),
                "from": run.imported_from.name if run.imported_from else "",
                "taskset": one_line(run.taskset or "", 40),
                "model": one_line(run.model or "", 1000),
                "done": f"{run.rollouts.done:,}/{run.rollouts.total:,}",
                "errors": f"{run.rollouts.errored:,}" if run.rollouts.errored else "",
                "reward": count_of(run.evals, "eval") if run.evals > 1 else _listed_mean(run),
                "cost": cost_cell(run.spend, run.live) if with_cost else "",
            }
    return rows


def _listed_mean(run: ListedRun) -> str:
    return score(run.mean) + ("" if run.mean is None else over_roles(len(run.counted_roles)))


def _short_names(runs: Sequence[ListedRun]) -> Iterator[str]:
    """Yield the shortest name by which a command finds each run: without its date, if that is unique."""
    names = sorted(run.folder.path.name for run in runs)
    copies = Counter(names)
    endings = Counter(name[dash.end() :] for name in names for dash in re.finditer("-", name))
    for run in runs:
        full = run.folder.path.name
        short = without_date(full)
        beginnings = bisect_left(names, short + chr(sys.maxunicode)) - bisect_left(names, short)
        yield clean(short if beginnings + endings[short] == 1 else full if copies[full] == 1 else run.path)


def without_date(run_id: str) -> str:
    return re.sub(r"^\d{8}-\d{6}-(?=.)", "", run_id)


def filled(labels: Iterable[str], rows: Sequence[Cells]) -> list[str]:
    """Return the labels that have text in at least one row."""
    return [label for label in labels if any(row.get(label) for row in rows)]


def any_cost_known(spends: Iterable[Spend]) -> bool:
    """Return whether a column of these costs is worth showing: one of only `$?` says nothing."""
    return any(spend.calls and spend.cost_usd is not None for spend in spends)


def cost_cell(spend: Spend, live: bool) -> str:
    return formatting.NO_VALUE if live and spend.calls == spend.open_calls else formatting.cost(spend, live)


def judges_cell(spend: Spend, live: bool) -> str:
    """Return the judges' cost, or nothing if there is none or it is not known."""
    return cost_cell(spend, live) if any_cost_known([spend]) else ""


def value_cell(value: object, limit: int = 40) -> str:
    """Return a setting's or a group's value on one line."""
    if value is None:
        return "(none)"
    return one_line(value if isinstance(value, str) and value.strip() else to_json_text(value), limit)


def count_cells(counts: Counts) -> Cells:
    """Return "6 of 8 scored", "2 errored" and so on, leaving out the other counts that are zero."""
    names = ("errored", "cancelled", "unfinished", "resampled", "steered")
    others = {name: getattr(counts, name) for name in names}
    cells = {"scored": f"{counts.scored:,} of {counts.total:,} scored"}
    return cells | {name: f"{count:,} {name}" for name, count in others.items() if count}


def errors_as_zero(summary: Summary) -> str:
    """Return the mean with errored and cancelled rollouts as zero, if there are any."""
    failed = summary.rollouts.errored + summary.rollouts.cancelled
    return score(summary.mean_errors_as_zero) if failed and summary.mean_errors_as_zero is not None else ""


def without_steered(summary: Summary) -> str:
    """Return the mean and the interval of the rollouts that no one steered, if a steered one is in the mean."""
    rest = summary.without_steered
    return f"{score(rest.mean)} {interval(rest.ci95)}".rstrip() if rest else ""
