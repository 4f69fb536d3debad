"""Turns a comparison into labelled cells of plain text."""

import os
from typing import Any, NamedTuple

from vftui.analysis.comparing.comparison import Comparison, ConfigChange
from vftui.analysis.comparing.gate import Gate
from vftui.analysis.comparing.task_pairs import Outcome, TaskPair, prompt_line
from vftui.analysis.comparing.verdict import Difference, Verdict, fewest_tasks
from vftui.analysis.present.cells import filled, summary_rows, value_cell
from vftui.analysis.present.parts import Cells
from vftui.analysis.present.roles import role_cells
from vftui.analysis.present.summary import causes_text
from vftui.core.formatting import NO_VALUE, count_of, interval, p_number, p_text, score, signed
from vftui.core.secrets import shareable
from vftui.core.text import one_line

PAIRED_OUTCOMES: tuple[Outcome, ...] = ("won", "lost", "tied")
_MOST_TASKS = 10
_MOST_VALUE_CHARS = 40
_VERDICTS: dict[Verdict, str] = {
    "better": "B is better",
    "worse": "B is worse",
    "unclear": "no clear difference",
}


class Table(NamedTuple):
    rows: list[list[str]]
    """The first is the header."""
    numeric: tuple[int, ...] = ()
    note: str = ""


def verdict_cells(found: Difference) -> Cells:
    """Return how B did against A over the paired tasks. With none, there is only a `verdict`."""
    if found.mean is None:
        return {"verdict": "no difference to give: no task was scored in both runs"}
    means = f"{score(found.mean_a)} to {score(found.mean_b)}"
    return {
        "B − A": _signed_mean(found.mean),
        "95% CI": f"95% CI {interval(found.interval, signed)}" if found.interval else "",
        "p": "" if found.p_value is None else p_text(found.p_value),
        "verdict": "not tested" if found.p_value is None else _VERDICTS[found.verdict],
        "power": _power(found) if found.verdict == "unclear" and found.p_value is not None else "",
        "means": f"{means} over {count_of(found.paired, 'paired task')}",
        **{outcome: f"{getattr(found, outcome):,} {outcome}" for outcome in PAIRED_OUTCOMES},
    }


def verdict_fields(comparison: Comparison) -> list[tuple[str, str]]:
    """Return the verdict as labels and values. A value with no label continues the one above."""
    cells = verdict_cells(comparison.difference)
    return [
        ("reward", "  ".join(filter(None, map(cells.get, ("B − A", "95% CI", "p", "verdict"))))),
        ("", cells.get("means", "")),
        ("", cells.get("power", "")),
        ("tasks", ", ".join(filter(None, map(cells.get, PAIRED_OUTCOMES)))),
        ("why", why_lost(comparison)),
        *(("warning", text) for text in comparison.warnings),
    ]


def why_lost(comparison: Comparison) -> str:
    """Return "175 lost: 98 gave `95`, 41 no answer, 36 truncated", or nothing if no task was lost."""
    lost, causes = comparison.counts["lost"], comparison.lost_causes
    rest = lost - sum(each.count for each in causes)
    return f"{lost:,} lost: {causes_text(causes, [(rest, 'scored lower')])}" if lost else ""


def gate_lines(comparison: Comparison, gate: Gate) -> list[str]:
    """Return each reason why the gate failed, or the one why it passed."""
    if not gate.passed:
        if gate.regression:
            return [" Also, ".join([f"failed: {gate.regression}", *gate.cannot_tell])]
        return [f"failed, cannot tell: {doubt}" for doubt in gate.cannot_tell]
    if comparison.difference.verdict == "worse":
        return [f"passed: B is worse, but by no more than the margin of {gate.margin:g}."]
    if comparison.paired < fewest_tasks():
        return [f"passed, but with under {fewest_tasks()} tasks no drop could have been clear."]
    return ["passed: B is not clearly worse."]


def task_cells(pair: TaskPair, digits: int = 3) -> Cells:
    """Return a compared task's name, its mean in each run, and their difference."""
    name, *other = dict.fromkeys(side.task_ref for side in (pair.a, pair.b) if side)
    return {
        "task": one_line(f"{name} ({other[0]} in B)" if other else name),
        "A": score(pair.a.mean, digits) if pair.a else "",
        "B": score(pair.b.mean, digits) if pair.b else "",
        "B − A": signed(pair.difference, digits) if pair.difference else "",
    }


def runs_table(comparison: Comparison, now: float) -> Table:
    a, b = rows = summary_rows([comparison.a, comparison.b], now)
    for row, summary in ((a, comparison.a), (b, comparison.b)):
        row["reward of"] = " + ".join(one_line(role.name) for role in summary.counted_roles)
        for role in summary.roles:
            cells = role_cells(role, summary.run.live)
            row[f"role {cells['role']}"] = "  ".join(
                filter(None, map(cells.get, ("reward", "model", "cost")))
            )
    keys = filled(dict.fromkeys(["model", "reward of", *a, *b]), rows)
    return Table([["", "A", "B"], *([key, a.get(key, ""), b.get(key, "")] for key in keys if key != "run")])


def changes_table(comparison: Comparison) -> Table | None:
    rows = list(map(_change, comparison.config_changes))
    return Table([["config", "A", "B"], *rows]) if rows else None


def tasks_table(
    comparison: Comparison, outcome: Outcome, prompt_chars: int = _MOST_VALUE_CHARS
) -> Table | None:
    """Return the tasks that were lost, or won, by the most."""
    rows = []
    for pair in comparison.tasks.first(outcome, _MOST_TASKS):
        name, *numbers = task_cells(pair).values()
        about = pair.a and (pair.a.title or prompt_line(comparison.tasks.a.reader, pair.a))
        rows.append([f"task {name}", *numbers, one_line(about or "", prompt_chars)])
    more = comparison.counts[outcome] - len(rows)
    note = f"and {more:,} more, which --json lists" if more else ""
    return Table([[outcome, "A", "B", "B − A", ""], *rows], (1, 2, 3), note) if rows else None


def groups_table(comparison: Comparison) -> Table | None:
    if not comparison.by:
        return None
    rows = [[comparison.by.removeprefix("task."), "tasks", "A", "B", "B − A", "interval", "p", "verdict"]]
    for group in comparison.groups:
        found = group.difference
        means = [score(found.mean_a), score(found.mean_b), _signed_mean(found.mean)]
        p_value = NO_VALUE if found.adjusted_p_value is None else p_number(found.adjusted_p_value)
        test = [interval(found.interval, signed), p_value, found.verdict]
        rows.append([value_cell(group.value), f"{found.paired:,}", *means, *test])
    tested = sum(group.difference.paired > 0 for group in comparison.groups)
    note = f"p and the intervals are corrected for testing {tested:,} groups" if tested > 1 else ""
    return Table(rows, (1, 2, 3, 4, 6), note)


def _signed_mean(mean: float | None) -> str:
    # Wins and losses that cancel can leave a rounding error, which is not a tiny difference.
    return NO_VALUE if mean is None else signed(mean if abs(mean) >= 1e-15 else 0)


def _power(found: Difference) -> str:
    if found.paired < fewest_tasks():
        return f"too few tasks: no difference can be clear with under {fewest_tasks()}"
    if found.detectable is None:
        return f"a difference is clear only if at least {fewest_tasks()} tasks differ"
    return f"with {found.paired:,} tasks, a difference under about {score(found.detectable)} may go unnoticed"


def _change(change: ConfigChange) -> list[str]:
    values: list[Any] = [shareable(change.key, value) for value in (change.a, change.b)]
    if all(isinstance(value, str) for value in values) and max(map(len, values)) > _MOST_VALUE_CHARS:
        # Long paths and prompts often differ only near the end.
        start = len(os.path.commonprefix(values)) - 12  # noqa: RUF071 - by characters, as meant
        values = [f"…{value[start:]}" for value in values] if start > 0 else values
    return [change.key, *(value_cell(value, _MOST_VALUE_CHARS) for value in values)]
