"""The app in this process, and the engine in one of its own."""

import contextlib
import importlib
import threading
import time

from vftui.analysis.tally import summarise
from vftui.cli.printing import print_summary, say
from vftui.cli.progress import Progress
from vftui.control.launch import EngineProcess
from vftui.control.spec import EngineSpec
from vftui.core.errors import InputError
from vftui.core.exit_codes import Exit
from vftui.store.catalog import shown_path
from vftui.store.folder import RunFolder
from vftui.store.reader import RunReader


def run_attended(spec: EngineSpec) -> int:
    engine = EngineProcess(spec)
    # Textual loads while the engine reads its tasks.
    loading = threading.Thread(target=importlib.import_module, args=["vftui.ui.app"], daemon=True)
    loading.start()
    with Progress() as progress:
        folder = engine.wait_until_started(progress.preparing)
    loading.join()
    return attend(folder)


def attend(folder: RunFolder) -> int:
    """Show a run, stop it if the user says so on leaving, and print where it stands."""
    from vftui.ui.app import Leaving, watch

    with RunReader(folder) as reader:
        reader.info()  # A run that cannot be read is an error on the terminal, not a screen.
    try:
        leaving = watch(folder)
    except Exception:
        if folder.is_live():
            say(f"The app failed, but the run goes on: vftui browse {shown_path(folder)}")
        raise
    if leaving is Leaving.STOP and folder.is_live():
        _stop(folder)
    with RunReader(folder) as reader:
        summary = summarise(reader)
    print_summary(summary, as_json=False)
    return Exit.OK if summary.run.live else summary.exit_code()


def _stop(folder: RunFolder) -> None:
    from vftui.control.client import Controller

    say("Stopping. Calls in flight are being stored; Ctrl-C abandons them.")
    with Controller(folder) as controller:
        told = False
        while folder.is_live():
            try:
                if not told:
                    with contextlib.suppress(InputError):  # It is starting, or has just ended by itself.
                        told = bool(controller.send("stop"))
                time.sleep(0.05)
            except KeyboardInterrupt:
                told = False
