"""`vftui ls`"""

import time
from typing import TYPE_CHECKING

from vftui.cli.options import AsJson

if TYPE_CHECKING:
    from vftui.analysis.listing import ListedRun


def ls(as_json: AsJson = False) -> None:
    """List the runs, the latest first."""
    from vftui.analysis.listing import list_runs
    from vftui.cli.printing import print_json, print_table, say

    runs = list_runs()
    if as_json:
        print_json([run.to_json() for run in runs])
        return
    if not runs:
        say(
            "There are no runs yet. Start one with `vftui run config.toml`, or write one with `vftui init NAME`."
        )
        return
    header = ["run", "started", "status", "taskset", "model", "done", "errored", "reward", "cost"]
    print_table([header, *map(_row, runs)], numeric=range(5, 9))
    for run in runs:
        if run.problem:
            say(f"warning: {run.problem}")


def _row(run: "ListedRun") -> list[str]:
    from vftui.cli.printing import shown_mean, shown_value
    from vftui.core import formatting

    # Each of these is a name that the other commands take.
    name = run.path.removeprefix("runs/")
    if run.rollouts is None or run.spend is None:
        return [name, "", run.status, *[""] * 6]
    return [
        name,
        time.strftime("%Y-%m-%d %H:%M", time.localtime(run.created)),
        run.status,
        shown_value(run.taskset),
        shown_value(run.model, 60),
        f"{run.rollouts.done:,}/{run.rollouts.total:,}",
        f"{run.rollouts.errored:,}",
        shown_mean(run.mean),
        formatting.cost(run.spend, run.live),
    ]
