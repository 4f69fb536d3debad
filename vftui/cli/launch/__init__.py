"""Starts an engine: under the app, with plain progress, or in the background."""

import sys
from pathlib import Path

from vftui.cli.process import importing
from vftui.control.launch import EngineProcess, EngineSpec
from vftui.core.errors import Exit, InputError
from vftui.store.run_folders.folder import RunFolder


def has_terminal() -> bool:
    return all(stream is not None and stream.isatty() for stream in (sys.stdin, sys.stdout, sys.stderr))


def require_terminal(otherwise: str, needing: str = "the app") -> None:
    if not has_terminal():
        raise InputError(f"{needing} needs a terminal. {otherwise}")


def drive(spec: EngineSpec, no_ui: bool, as_json: bool, detach: bool = False) -> int:
    """Run an engine, print the results, and return the exit code."""
    if detach:
        return _start_detached(spec, as_json)
    if no_ui or as_json or not has_terminal():
        with importing():
            from vftui.cli.launch.headless import run_headless

        return run_headless(spec, as_json)
    if spec.resume and (folder := RunFolder(Path(spec.resume)).only(spec.evals)).is_live():
        if spec != EngineSpec(resume=spec.resume, evals=spec.evals):
            raise InputError(
                "the run is live, so its settings cannot be changed. Use `vftui ctl`, or stop it first."
            )
        from vftui.cli.launch.tui import open_app

        return open_app(folder)
    engine = EngineProcess(spec)  # First, so that it loads while the app does.
    try:
        with importing():
            from vftui.cli.launch.tui import run_with_app
    except BaseException:
        engine.cancel()
        raise
    return run_with_app(engine)


def _start_detached(spec: EngineSpec, as_json: bool) -> int:
    from vftui.analysis.results import summarise
    from vftui.cli.output import print_json, say
    from vftui.cli.output.progress import Progress
    from vftui.store.reader import RunReader
    from vftui.store.run_folders.catalog import shown_path

    with Progress() as progress:
        folder = EngineProcess(spec).wait_until_started(progress.preparing, progress.warn)
    if as_json:
        with RunReader(folder) as reader:
            print_json(summarise(reader).to_json())
    else:
        print(shown_path(folder))
    say("Running in the background. `vftui browse` watches it; `vftui ctl stop` ends it.")
    return Exit.OK
