"""A task's own metrics as text, for the summary, the report and the app."""

from collections.abc import Iterator, Mapping
from itertools import islice

from vftui.analysis.summary import Summary
from vftui.core import formatting
from vftui.core.formatting import count_of
from vftui.core.text import one_line
from vftui.core.traces.task_metrics import TaskMetrics

_MOST_SCORES, _MOST_METRICS = 12, 40


def metric_text(value: float | None) -> str:
    return formatting.NO_VALUE if value is None else formatting.metric(value)


def whose_metrics(metrics: TaskMetrics) -> str:
    """Return "the task's own metrics, over 10 rollouts"."""
    said = (
        f"the metrics that {metrics.reported_by} reported"
        if metrics.reported_by
        else "the task's own metrics"
    )
    return said if metrics.rollouts is None else f"{said}, over {count_of(metrics.rollouts, 'rollout')}"


def score_lines(metrics: TaskMetrics, most: int | None = None) -> Iterator[tuple[str, str]]:
    """Yield each score's name, and up to `most` of its metrics on one line."""
    for name, values in metrics.values.items():
        parts = [f"{one_line(key, 60)} {metric_text(value)}" for key, value in islice(values.items(), most)]
        parts += _more(values, len(parts))
        if left_out := metrics.unscored.get(name):
            parts.append(f"(without {count_of(left_out, 'unscored sample')})")
        yield one_line(name, 80), "  ".join(parts)


def task_metric_fields(summary: Summary) -> Iterator[tuple[str, str]]:
    """Yield the summary's lines for each eval that has such metrics."""
    for each in summary.each_eval:
        if not (metrics := each.task_metrics):
            continue
        yield "task", (f"{each.run.evals[0].name}: " if summary.evals else "") + whose_metrics(metrics)
        for name, text in islice(score_lines(metrics, _MOST_METRICS), _MOST_SCORES):
            yield "", f"{name}:  {text}"
        yield from (("", text) for text in [*_more(metrics.values, _MOST_SCORES), *metrics.errors])


def _more(values: Mapping[str, object], shown: int) -> list[str]:
    return [f"and {len(values) - shown:,} more in `--json`"] if len(values) > shown else []
