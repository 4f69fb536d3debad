"""The list of runs, as a table that fits the terminal."""

import re
import sys
import time

from vftui.analysis.listing import ListedRun
from vftui.cli.printing import columns, print_table, say, shown_mean, shown_value
from vftui.core import formatting

_COLUMNS = ("run", "age", "status", "taskset", "model", "done", "errors", "reward", "cost")
_NUMERIC = ("age", "done", "errors", "reward", "cost")
_NARROWEST_MODEL = 10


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
