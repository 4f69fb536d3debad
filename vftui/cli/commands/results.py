"""The commands that read results: `ls`, `report`, `table` and `show`."""

import sys
from typing import Annotated, Literal

import typer

from vftui.cli.options import AsJson, PairBy, Role, RunName, Where, positional


def ls(
    name: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="List only runs of this name, in which * is a wildcard."),
    ] = None,
    tags: Annotated[
        list[str] | None,
        typer.Option("--tag", metavar="TAG", help="List only runs with this tag. It may be repeated."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List the runs, the latest first.

    Examples:
      vftui ls
      vftui ls --name 'pick-*' --tag nightly
    """
    from vftui.analysis.listing import list_runs
    from vftui.cli.output import print_json, say
    from vftui.cli.output.results import print_runs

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
    """Print the results of a live or finished run.

    RUN defaults to the latest run, and RUN:EVAL takes only some of its evals.

    Examples:
      vftui report
      vftui report pick --by subject
      vftui report last --where is:failed --by cause
    """
    from vftui.analysis.results import break_down, summarise
    from vftui.cli.output import print_json
    from vftui.cli.output.results import print_groups, print_summary
    from vftui.store.filtering.filters import parse
    from vftui.store.reader import RunReader
    from vftui.store.run_folders.lookup import find_run, with_role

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


def table(
    runs: Annotated[list[str] | None, positional("RUN...")] = None,
    where: Where = "",
    role: Role = None,
    pair_by: PairBy = None,
    form: Annotated[
        Literal["text", "md", "csv", "html"], typer.Option("--format", help="How to write the table.")
    ] = "text",
    as_json: AsJson = False,
) -> None:
    """Rank models and settings, and mark those tied with the best.

    Each taskset is ranked apart. You may give several runs. RUN defaults to the latest run, and RUN:EVAL takes only
    some of its evals.

    Examples:
      vftui table
      vftui table monday tuesday --format md
    """
    from vftui.analysis.ranking.reports import as_csv, as_markdown
    from vftui.analysis.ranking.table import rank
    from vftui.analysis.report import ranking_page
    from vftui.cli.output import print_bytes, print_json
    from vftui.cli.output.ranking import print_ranking
    from vftui.core.errors import InputError
    from vftui.store.filtering.filters import parse
    from vftui.store.run_folders.lookup import find_run, with_role

    if as_json and form != "text":
        raise InputError("give --json or --format, not both.")
    ranking = rank([with_role(find_run(run), role) for run in runs or ["last"]], parse(where), pair_by)
    if as_json:
        print_json(ranking.to_json())
    elif form == "text":
        print_ranking(ranking)
    elif form == "html":
        sys.stdout.buffer.write(ranking_page(ranking).encode())
    else:
        print_bytes(as_csv(ranking) if form == "csv" else as_markdown(ranking).encode())


def show(run: RunName, rollout: Annotated[str, positional("ID")], as_json: AsJson = False) -> None:
    """Print one rollout's trace, with its scores and annotations.

    With --json, it prints the record that `vftui export` writes for the rollout.

    Examples:
      vftui show last 17-0
    """
    from vftui.cli.output import print_json
    from vftui.core.errors import InputError
    from vftui.core.secrets import redact
    from vftui.store.reader import RunReader
    from vftui.store.run_folders.lookup import find_run

    with RunReader(find_run(run)) as reader:
        row = reader.rollout_named(rollout)
        if as_json:
            from vftui.analysis.export.records import rollout_records

            only_this = bytes(row.id) + b"\1"  # A choice of rollouts has a byte for each id.
            if (record := next(rollout_records(reader, only_this), None)) is None:
                raise InputError(f"rollout {row.name} is not counted, so it has no record. Leave out --json.")
            print_json(record)
        else:
            from vftui.ui.trace.content.printed import printed
            from vftui.ui.trace.content.sections import read

            print(redact(printed(read(reader, row.id, None))))
