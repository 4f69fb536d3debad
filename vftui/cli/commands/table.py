"""The `table` command."""

import sys
from typing import Annotated, Literal

import typer

from vftui.cli.options import AsJson, Role, Where, positional


def table(
    runs: Annotated[list[str] | None, positional("RUN...")] = None,
    where: Where = "",
    role: Role = None,
    pair_by: Annotated[
        str | None, typer.Option(metavar="FIELD", help="Pair tasks by this field, not by their source row.")
    ] = None,
    form: Annotated[
        Literal["text", "md", "csv", "html"], typer.Option("--format", help="How to write the table.")
    ] = "text",
    as_json: AsJson = False,
) -> None:
    """Rank models and settings on each taskset.

    It marks those that are tied with the best.
    Each RUN is a folder, a run's name, the start or end of an id, or 'last', the default. RUN:EVAL takes some evals.
    """
    from vftui.analysis.ranking.table import rank
    from vftui.analysis.report import ranking_page
    from vftui.cli.output import print_json
    from vftui.cli.output.ranking import as_csv, as_markdown, print_ranking
    from vftui.core.errors import InputError
    from vftui.core.secrets import redact_bytes
    from vftui.store.filtering.filters import parse
    from vftui.store.lookup import find_run, with_role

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
        written = as_csv(ranking) if form == "csv" else as_markdown(ranking).encode()
        sys.stdout.buffer.write(redact_bytes(written))
