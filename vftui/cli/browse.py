"""`vftui browse`"""

from vftui.cli.options import RunName


def browse(run: RunName = "last") -> None:
    """Open a run in the app, live or finished.

    RUN is a folder, the start or end of an id, or 'last', the default.
    """
    from vftui.cli.front_ends import require_terminal
    from vftui.store.catalog import find_run

    folder = find_run(run)
    require_terminal("`vftui report` and `vftui export` need none.")
    from vftui.cli.attended import attend

    attend(folder)
