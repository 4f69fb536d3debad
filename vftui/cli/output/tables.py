"""A comparison of two runs, and the list of runs, as text."""

import os
import re
import sys
import time

from vftui.analysis.compare import Comparison, ConfigChange, TaskPair, prompt_line
from vftui.analysis.listing import ListedRun
from vftui.analysis.summary import Summary
from vftui.cli.output import (
    COST_UNKNOWN,
    columns,
    print_fields,
    print_table,
    say,
    shown_interval,
    shown_mean,
    shown_score,
    shown_value,
)
from vftui.core import formatting
from vftui.core.text import one_line
from vftui.store.reader import RunReader

_MOST_TASKS = 10
_MOST_VALUE_CHARS = 40

_COLUMNS = ("run", "age", "status", "taskset", "model", "done", "errors", "reward", "cost")
_NUMERIC = ("age", "done", "errors", "reward", "cost")
_NARROWEST_MODEL = 10


def print_comparison(comparison: Comparison, reader_a: RunReader) -> None:
    # Side by side, two paths would overflow 80 columns.
    print_table([["", "run"], ["A", comparison.a.run.path], ["B", comparison.b.run.path]])
    print()
    a, b = _column(comparison.a), _column(comparison.b)
    print_table([["", "A", "B"], *([label, a[label], b[label]] for label in a if a[label] or b[label])])
    if comparison.config_changes:
        print()
        print_table([["config", "A", "B"], *map(_change, comparison.config_changes)])
    for outcome in ("lost", "won"):
        if pairs := [pair for pair in comparison.tasks if pair.outcome == outcome]:
            print()
            rows = [_task(pair, reader_a) for pair in pairs[:_MOST_TASKS]]
            print_table([[outcome, "A", "B", "B - A", ""], *rows], numeric=(1, 2, 3))
            if len(pairs) > _MOST_TASKS:
                print(f"and {len(pairs) - _MOST_TASKS:,} more, which --json lists")
    # Last, so that the lists above cannot push it off the screen.
    print()
    print_fields("B against A", [*_verdict(comparison), *(("warning", text) for text in comparison.warnings)])


def _column(summary: Summary) -> dict[str, str]:
    run, counts, spend = summary.run, summary.rollouts, summary.spend
    running = summary.phases["running"]
    failed = counts.errored + counts.cancelled
    tokens = f"{formatting.tokens(spend.all_input_tokens)} in  {formatting.tokens(spend.output_tokens)} out"
    return {
        "model": run.model,
        "reward": shown_score(summary.mean, summary.ci95),
        "errors as zero": shown_mean(summary.mean_errors_as_zero) if failed else "",
        "scored": f"{counts.scored:,} of {counts.total:,}"
        + (f", {counts.errored:,} errored" if counts.errored else ""),
        "truncated": f"{summary.truncated_share:.1%}" if summary.truncated else "",
        "tokens": tokens if spend.metered_calls else "",
        "cost": COST_UNKNOWN if spend.cost_usd is None else formatting.cost(spend, run.live),
        "cost a rollout": "" if summary.mean_cost_usd is None else formatting.money(summary.mean_cost_usd),
        "time": formatting.duration(run.elapsed(time.time())),
        "time a rollout": "" if running is None else f"{formatting.duration(running)} running",
    }


def _verdict(comparison: Comparison) -> list[tuple[str, str]]:
    if comparison.difference is None:
        return [("reward", "no difference to give: no task was scored in both runs")]
    interval, counts = comparison.ci95, comparison.counts
    means = f"{shown_mean(comparison.mean_a)} to {shown_mean(comparison.mean_b)}"
    spans_zero = interval is not None and interval[0] <= 0 <= interval[1]
    return [
        (
            "reward",
            shown_mean(comparison.difference, "+")
            + (f"  95% CI {shown_interval(interval, '+')}" if interval else "")
            + f"  {means} over {formatting.count_of(comparison.paired, 'paired task')}",
        ),
        ("", "The interval includes zero: these tasks do not tell the runs apart." if spans_zero else ""),
        ("tasks", f"{counts['won']:,} won, {counts['lost']:,} lost, {counts['tied']:,} tied"),
    ]


def _change(change: ConfigChange) -> list[str]:
    values = [change.a, change.b]
    if all(isinstance(value, str) for value in values) and max(map(len, values)) > _MOST_VALUE_CHARS:
        # Long paths and prompts often differ only near the end.
        start = len(os.path.commonprefix(values)) - 12  # noqa: RUF071 - by characters, as meant
        values = [f"…{value[start:]}" for value in values] if start > 0 else values
    return [change.key, *(shown_value(value, _MOST_VALUE_CHARS) for value in values)]


def _task(pair: TaskPair, reader_a: RunReader) -> list[str]:
    assert pair.a and pair.b
    name = f"task {pair.a.task_ref}" + (
        f" ({pair.b.task_ref} in B)" if pair.b.task_ref != pair.a.task_ref else ""
    )
    about = one_line(pair.a.title or prompt_line(reader_a, pair.a), _MOST_VALUE_CHARS)
    return [name, shown_mean(pair.a.mean), shown_mean(pair.b.mean), shown_mean(pair.difference, "+"), about]


def print_runs(runs: list[ListedRun]) -> None:
    folders = [run.folder.path.name for run in runs]
    rows = [{"run": _name(run, folders), "status": run.status, **_results(run)} for run in runs]
    shown = [key for key in _COLUMNS if any(row.get(key) for row in rows)]
    widths = {key: max(len(key), *(len(row.get(key, "")) for row in rows)) + 2 for key in shown}
    over = sum(widths.values()) - 2 - columns(sys.stdout)
    if over > 0 and "model" in widths:
        shown.remove("taskset")  # Most runs are named after it.
        room = max(widths["model"] - 2 + widths["taskset"] - over, _NARROWEST_MODEL)
        for row in rows:
            if len(row.get("model", "")) > room:
                row["model"] = shown_value(row["model"].rstrip("/").rpartition("/")[2], room)
    numeric = [at for at, key in enumerate(shown) if key in _NUMERIC]
    print_table([shown, *([row.get(key, "") for key in shown] for row in rows)], numeric)
    for run in runs:
        if run.problem:
            say(f"warning: {run.problem}")


def _name(run: ListedRun, folders: list[str]) -> str:
    """The shortest name by which the other commands find this run and no other."""
    full = run.folder.path.name
    short = re.sub(r"^\d{8}-\d{6}-(?=.)", "", full)
    if sum(other.startswith(short) or other.endswith(f"-{short}") for other in folders) == 1:
        return short
    return full if folders.count(full) == 1 else run.path


def _results(run: ListedRun) -> dict[str, str]:
    if run.rollouts is None or run.spend is None or run.created is None:
        return {}
    done, total = run.rollouts.done, run.rollouts.total
    return {
        "age": _age(time.time() - run.created),
        "taskset": shown_value(run.taskset),
        "model": shown_value(run.model, 200),
        "done": f"{done:,}" if done == total else f"{done:,}/{total:,}",
        "errors": f"{run.rollouts.errored:,}" if run.rollouts.errored else "",
        "reward": shown_mean(run.mean),
        "cost": "" if run.spend.cost_usd is None else formatting.cost(run.spend, run.live),
    }


def _age(seconds: float) -> str:
    minutes = max(0, int(seconds // 60))
    return (
        f"{minutes}m" if minutes < 60 else f"{minutes // 60}h" if minutes < 48 * 60 else f"{minutes // 1440}d"
    )
