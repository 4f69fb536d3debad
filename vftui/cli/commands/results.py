"""The commands that read results: `ls` and `report`."""

from typing import Annotated

import typer

from vftui.cli.options import AsJson, Role, RunName, Where


def ls(
    name: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only runs of this name. * is a wildcard.")
    ] = None,
    tags: Annotated[
        list[str] | None,
        typer.Option("--tag", metavar="TAG", help="Only runs with this tag. It may be repeated."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List the runs, the latest first."""
    from vftui.analysis.listing import list_runs
    from vftui.cli.output import print_json, say
    from vftui.cli.output.tables import print_runs

    runs = list_runs(name, tags or ())
    if as_json:
        print_json([run.to_json() for run in runs])
    elif runs:
        print_runs(runs)
    elif name or tags:
        say("No run matches. `vftui ls` lists them all.")
    else:
        say(
            "There are no runs yet. Start one with `vftui run config.toml`, or write one with `vftui init NAME`."
        )


def report(
    run: RunName = "last",
    by: Annotated[
        str | None,
        typer.Option(metavar="FIELD", help="Split the results by any field that --where takes."),
    ] = None,
    where: Where = "",
    role: Role = None,
    as_json: AsJson = False,
) -> None:
    """Print a run's results, live or finished.

    RUN is a folder, a run's name, the start or end of an id, or 'last', the default. RUN:EVAL takes some evals.
    """
    from vftui.analysis.results import break_down, summarise
    from vftui.cli.output import print_json
    from vftui.cli.output.tables import print_groups, print_summary
    from vftui.store.filtering.filters import parse
    from vftui.store.lookup import find_run, with_role
    from vftui.store.reader import RunReader

    with RunReader(with_role(find_run(run), role)) as reader:
        if by is None:
            print_summary(summarise(reader, parse(where)), as_json)
            return
        breakdown = break_down(reader, by, parse(where))
    if as_json:
        print_json(breakdown.to_json())
    else:
        print_summary(breakdown.whole, as_json=False)
        print()
        print_groups(breakdown)
