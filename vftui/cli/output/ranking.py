"""Writes a ranking as text, Markdown or CSV."""

import sys

from rich.cells import cell_len

from vftui.analysis.export.csv import csv_line
from vftui.analysis.present import markdown
from vftui.analysis.present.cells import filled
from vftui.analysis.present.roles import ALL_COLUMNS, COLUMNS
from vftui.analysis.present.task_metrics import score_lines, whose_metrics
from vftui.analysis.ranking import present_ranking
from vftui.analysis.ranking.table import Ranking
from vftui.cli.output import columns, print_table, print_wrapped, say
from vftui.core.text import flatten, one_line

_BLOCK_COLUMNS = ("variant", "result", "scored", "errors", "cost", "time", "state")
_DROPPED_FIRST = ("time", "scored", "cost")
_DROPPED_FROM_ROLES = ("turns", "tasks", "trainable", "scored")
_CSV_FIELDS = {
    "run": "run",
    "eval": "name",
    "mean": "reward.mean",
    "ci95_low": "reward.ci95.0",
    "ci95_high": "reward.ci95.1",
    **{name: name for name in ("standing", "tied_with_best")},
    **{name: f"against_best.{name}" for name in ("difference", "p_value", "paired")},
    "tasks_scored": "tasks_scored",
    **{name: f"rollouts.{name}" for name in ("scored", "errored", "unfinished")},
    **{name: name for name in ("cost_usd", "cost_usd_a_rollout", "seconds_a_rollout")},
    "steered": "rollouts.steered",
    "mean_without_steered": "without_steered.mean",
}


def print_ranking(ranking: Ranking) -> None:
    rows, numeric = present_ranking.table(ranking)
    if _would_wrap(rows):
        _print_each_taskset(ranking)
    else:
        print_table(rows, numeric)
    _print_roles(ranking)
    print()
    for line in _conclusions(ranking):
        print_wrapped(line)
    print_wrapped(_legend(ranking))
    for warning in ranking.warnings:
        say(f"warning: {warning}")


def _print_roles(ranking: Ranking) -> None:
    shown = list(COLUMNS)
    for key in _DROPPED_FROM_ROLES:
        if _would_wrap(present_ranking.roles_table(ranking, shown)[0]):
            shown.remove(key)
    rows, numeric = present_ranking.roles_table(ranking, shown)
    if rows:
        print()
        print_table(rows, numeric)


def _would_wrap(rows: list[list[str]]) -> bool:
    width = sum(max(map(cell_len, column)) + 2 for column in zip(*rows, strict=True)) - 2
    return sys.stdout.isatty() and width > columns(sys.stdout)


def _print_each_taskset(ranking: Ranking) -> None:
    """One under another, and without the columns that do not fit."""
    with_cost, lines = present_ranking.has_costs(ranking), []
    for taskset in ranking.tasksets:
        lines.append(
            [
                present_ranking.entry_cells(entry, with_cost)
                | {
                    "model": one_line(row.model, 1000),
                    "variant": row.variant,
                    "result": present_ranking.result_cell(entry),
                }
                for row, entry in ranking.column(taskset)
            ]
        )
    for at, (taskset, rows) in enumerate(zip(ranking.tasksets, lines, strict=True)):
        shown = ["model", *filled(_BLOCK_COLUMNS, rows)]
        header = {key: key for key in shown} | {"result": one_line(taskset, 60)}
        for key in (key for key in _DROPPED_FIRST if key in header):
            if _would_wrap([[row[key] for key in shown] for row in (header, *rows)]):
                shown.remove(key)
        numeric = [place for place, key in enumerate(shown) if key in ("scored", "errors", "cost", "time")]
        print("\n" * bool(at), end="")
        print_table([[row[key] for key in shown] for row in (header, *rows)], numeric)


def as_markdown(ranking: Ranking) -> str:
    notes = [*_conclusions(ranking), *(f"Warning: {text}" for text in ranking.warnings), _legend(ranking)]
    tables = (
        present_ranking.table(ranking),
        present_ranking.roles_table(ranking, ALL_COLUMNS),
        (_task_metrics(ranking), ()),
    )
    parts = [*(markdown.table(rows, numeric) for rows, numeric in tables if rows), *map(markdown.text, notes)]
    return "\n\n".join(parts) + "\n"


def _task_metrics(ranking: Ranking) -> list[list[str]]:
    """A row for each score of each eval whose task has metrics of its own, under a header."""
    rows = [
        [row.name, taskset, *line, whose_metrics(metrics)]
        for row in ranking.rows
        for taskset, entry in row.entries.items()
        if (metrics := entry.summary.task_metrics)
        for line in (*score_lines(metrics), *(("", why) for why in metrics.errors))
    ]
    return rows and [["model", "taskset", "score", "metrics", "these are"], *rows]


def as_csv(ranking: Ranking) -> bytes:
    """A row for each eval, with numbers as numbers."""
    lines = [csv_line(["model", "variant", "taskset", *_CSV_FIELDS])]
    for row in ranking.rows:
        for taskset, entry in row.entries.items():
            found = entry.to_json()
            values = flatten(found) | dict(
                zip(("reward.ci95.0", "reward.ci95.1"), entry.summary.ci95 or (), strict=False)
            )
            lines.append(csv_line([row.model, row.variant, taskset, *map(values.get, _CSV_FIELDS.values())]))
    return b"".join(lines)


def _legend(ranking: Ranking) -> str:
    return " · ".join([*present_ranking.legend(ranking), "time is that of one rollout"])


def _conclusions(ranking: Ranking) -> list[str]:
    said = ((taskset, present_ranking.conclusion(ranking, taskset)) for taskset in ranking.tasksets)
    return [f"On {one_line(taskset, 60)}, {sentence}" for taskset, sentence in said if sentence]
