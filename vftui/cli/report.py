"""`vftui report`"""

from vftui.cli.options import AsJson, RunName


def report(run: RunName = "last", as_json: AsJson = False) -> None:
    """Print a run's results, live or finished."""
    from vftui.analysis.tally import summarise
    from vftui.cli.printing import print_summary
    from vftui.store.catalog import find_run
    from vftui.store.reader import RunReader

    with RunReader(find_run(run)) as reader:
        print_summary(summarise(reader), as_json)
