"""Writes a ranking as Markdown and as CSV."""

from vftui.analysis.export.csv import csv_line
from vftui.analysis.present import markdown
from vftui.analysis.present.origins import inherited_note
from vftui.analysis.present.roles import ALL_COLUMNS
from vftui.analysis.present.task_metrics import score_lines, whose_metrics
from vftui.analysis.ranking import present_ranking
from vftui.analysis.ranking.table import Ranking
from vftui.core.text import flatten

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
    **{name: name for name in ("model_cost_usd", "model_cost_usd_a_rollout", "judging_cost_usd")},
}


def as_markdown(ranking: Ranking) -> str:
    notes = [
        *present_ranking.conclusions(ranking),
        *present_ranking.common_failure_lines(ranking),
        *(f"Warning: {text}" for text in ranking.warnings),
        inherited_note(ranking.summaries),
        present_ranking.legend_line(ranking),
    ]
    tables = (
        present_ranking.table(ranking),
        present_ranking.roles_table(ranking, ALL_COLUMNS),
        (_task_metrics(ranking), ()),
    )
    parts = [
        *(markdown.table(rows, numeric) for rows, numeric in tables if rows),
        *map(markdown.text, filter(None, notes)),
    ]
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
    """Return the ranking as CSV, with a row for each eval and numbers as numbers."""
    lines = [csv_line(["model", "variant", "taskset", *_CSV_FIELDS])]
    for row in ranking.rows:
        for taskset, entry in row.entries.items():
            found = entry.to_json()
            values = flatten(found) | dict(
                zip(("reward.ci95.0", "reward.ci95.1"), entry.summary.ci95 or (), strict=False)
            )
            lines.append(csv_line([row.model, row.variant, taskset, *map(values.get, _CSV_FIELDS.values())]))
    return b"".join(lines)
