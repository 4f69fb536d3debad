"""Opens the app in this process, and reports on the run when it closes. The engine has a process of its own."""

import contextlib
import importlib
import shlex
import threading
import time

from vftui.analysis.results import summarise
from vftui.cli.output import say
from vftui.cli.output.progress import Progress
from vftui.cli.output.results import print_summary
from vftui.cli.process import importing
from vftui.control.launch import EngineProcess
from vftui.core.errors import Exit, InputError
from vftui.store.connection import remove_leftover_wal
from vftui.store.reader import RunReader
from vftui.store.rows import RolloutRow, RunInfo
from vftui.store.run_folders.catalog import shown_path
from vftui.store.run_folders.folder import RunFolder, RunIsGone


def run_with_app(engine: EngineProcess) -> int:
    """Wait for a starting engine to make its run, and show that run."""
    # Textual loads while the engine reads its tasks.
    loading = threading.Thread(target=importlib.import_module, args=["vftui.ui.app"], daemon=True)
    loading.start()
    with importing(), Progress() as progress:
        folder = engine.wait_until_started(progress.preparing)
    with folder.followed():
        loading.join()
        return open_app(folder)


def open_app(folder: RunFolder, rollout: RolloutRow | None = None) -> int:
    """Show a run or one of its traces, stop the run if the user says so, and print where it stands."""
    with importing():
        from vftui.ui.app import Leaving, watch

    with folder.followed():
        try:
            with RunReader(folder) as reader:
                opened = reader.info()  # A run that cannot be read is an error on the terminal, not a screen.
            leaving = watch(folder, rollout)
        except RunIsGone as gone:
            return _report(gone)
        except Exception:
            if folder.is_live():
                say(f"The app failed, but the run goes on: vftui browse {shlex.quote(shown_path(folder))}")
            raise
        return on_exit(folder, opened, stop=leaving is Leaving.STOP)


def open_run_list() -> None:
    """Show the list of runs. Afterwards, sum up the run that was open, and name the others that are still live."""
    with importing():
        from vftui.ui.app import Leaving, VftuiApp, run_app

    app = VftuiApp(None)
    unreported = app.visited
    try:
        leaving = run_app(app)
        if app.folder and app.opened:
            on_exit(app.folder, app.opened, stop=leaving is Leaving.STOP)
            unreported = [folder for folder in app.visited if folder != app.folder]
    finally:
        for folder in unreported:
            if folder.is_live():
                say(f"Still running. Watch it with: vftui browse {shlex.quote(shown_path(folder))}")


def review(folder: RunFolder, size: int | None = None, seed: int | None = None) -> int:
    """Show a random sample with its scores hidden, and then say how to go on. A live run is left alone."""
    from vftui.analysis.labels.sample import labelled
    from vftui.ui.app import watch
    from vftui.ui.trace.review import Review

    sample = Review(folder, size, seed)
    with folder.followed():
        watch(folder, sample)
        with RunReader(folder) as reader:
            done, count = len(labelled(reader).intersection(sample.ids)), len(sample.ids)
    step = "See how the scores agree: vftui agree" if done == count else "Go on with: vftui review"
    say(f"{done:,} of {count:,} are labelled. {step} {sample.address}")
    return Exit.OK


def on_exit(folder: RunFolder, opened: RunInfo, stop: bool) -> int:
    """Stop the run if asked, print its summary and return the exit code. `opened` is how it stood when first shown."""
    try:
        with folder.followed():
            if stop and folder.is_live():
                _stop(folder)
            with RunReader(folder) as reader:
                summary = summarise(reader)
    except RunIsGone as gone:
        return _report(gone)
    engine_ended = opened.live or opened.started != summary.run.started
    if engine_ended and summary.run.status in ("finished", "stopped"):
        remove_leftover_wal(folder.database)
    with contextlib.suppress(OSError):  # The terminal is gone.
        print_summary(summary, as_json=False)
    return Exit.OK if summary.run.live else summary.exit_code()


def _report(gone: RunIsGone) -> int:
    say(f"Stopped: {gone}")
    return Exit.STOPPED


def _stop(folder: RunFolder) -> None:
    from vftui.control.client import Controller

    say("Stopping. Calls in flight are being stored; Ctrl-C abandons them.")
    with RunReader(folder) as reader:
        # A second stop would abandon calls that are being paid for.
        told = reader.info().stop_reason == "user"
    with Controller(folder) as controller:
        while folder.is_live():
            try:
                if not told:
                    with contextlib.suppress(InputError):  # It is starting, or has just ended by itself.
                        told = bool(controller.send("stop"))
                time.sleep(0.05)
            except KeyboardInterrupt:
                told = False
