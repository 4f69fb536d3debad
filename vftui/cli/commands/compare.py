"""The `compare` command."""

from typing import Annotated

from vftui.cli.options import AsJson, Where, positional


def compare(
    first: Annotated[str, positional("A")],
    second: Annotated[str, positional("B")],
    where: Where = "",
    as_json: AsJson = False,
) -> None:
    """Compare two runs on the tasks that they share.

    A and B are folders, or the start or end of an id. Differences are B minus A.
    """
    from vftui.analysis.compare import compare_runs
    from vftui.cli.output import print_json
    from vftui.cli.output.comparison import print_comparison
    from vftui.store.filters import parse
    from vftui.store.lookup import find_run
    from vftui.store.reader import RunReader

    with RunReader(find_run(first)) as a, RunReader(find_run(second)) as b:
        comparison = compare_runs(a, b, parse(where))
        if as_json:
            print_json(comparison.to_json())
        else:
            print_comparison(comparison, a)
