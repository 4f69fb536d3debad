"""`vftui report`"""

from typing import TYPE_CHECKING, Annotated

import typer

from vftui.cli.options import AsJson, RunName

if TYPE_CHECKING:
    from vftui.analysis.grouping import Breakdown


def report(
    run: RunName = "last",
    by: Annotated[
        str | None,
        typer.Option(
            metavar="FIELD", help="Split the results by a task's field, or by stop_condition and the like."
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Print a run's results, live or finished.

    RUN is a folder, the start or end of an id, or 'last', the default.
    """
    from vftui.analysis.grouping import break_down
    from vftui.analysis.tally import summarise
    from vftui.cli.printing import print_json
    from vftui.cli.summary_text import print_summary
    from vftui.store.catalog import find_run
    from vftui.store.reader import RunReader

    with RunReader(find_run(run)) as reader:
        if by is None:
            print_summary(summarise(reader), as_json)
            return
        breakdown = break_down(reader, by)
    if as_json:
        print_json(breakdown.to_json())
    else:
        print_summary(breakdown.whole, as_json=False)
        print()
        _print_groups(breakdown)


def _print_groups(breakdown: "Breakdown") -> None:
    from vftui.cli.printing import print_table, shown_interval, shown_mean, shown_value
    from vftui.core import formatting

    rows = [[breakdown.field.removeprefix("task."), "reward", "95% CI", "tasks", "scored", "errored", "cost"]]
    for group in breakdown.groups:
        summary, counts = group.summary, group.summary.rollouts
        rows.append(
            [
                shown_value(group.value),
                shown_mean(summary.mean),
                shown_interval(summary.ci95),
                f"{summary.tasks_scored:,}",
                f"{counts.scored:,}/{counts.total:,}",
                f"{counts.errored:,}",
                formatting.cost(summary.spend, summary.run.live),
            ]
        )
    if all(group.summary.spend.cost_usd is None for group in breakdown.groups):
        rows = [row[:-1] for row in rows]
    print_table(rows, numeric=(1, 3, 4, 5, 6))
