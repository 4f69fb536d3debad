"""`vftui` with no command: the list of runs."""

import shlex


def home() -> None:
    from vftui.cli.front_ends import has_terminal
    from vftui.cli.ls import ls

    if not has_terminal():
        ls()
        return
    from vftui.cli.attended import take_leave
    from vftui.cli.printing import say
    from vftui.store.catalog import shown_path
    from vftui.ui.app import Leaving, VftuiApp, run_app

    app = VftuiApp(None)
    unreported = app.visited
    try:
        leaving = run_app(app)
        if app.folder and app.opened:
            take_leave(app.folder, app.opened, stop=leaving is Leaving.STOP)
            unreported = [folder for folder in app.visited if folder != app.folder]
    finally:
        for folder in unreported:
            if folder.is_live():
                say(f"Still running. Watch it with: vftui browse {shlex.quote(shown_path(folder))}")
