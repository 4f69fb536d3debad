"""`vftui ls`"""

from vftui.cli.options import AsJson


def ls(as_json: AsJson = False) -> None:
    """List the runs, the latest first."""
    from vftui.analysis.listing import list_runs
    from vftui.cli.listing_text import print_runs
    from vftui.cli.printing import print_json, say

    runs = list_runs()
    if as_json:
        print_json([run.to_json() for run in runs])
    elif runs:
        print_runs(runs)
    else:
        say(
            "There are no runs yet. Start one with `vftui run config.toml`, or write one with `vftui init NAME`."
        )
