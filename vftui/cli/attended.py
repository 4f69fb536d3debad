"""The app in this process, and the engine in a child of its own."""

import importlib
import threading

from vftui.analysis.tally import summarise
from vftui.cli.printing import print_summary, say
from vftui.cli.progress import Progress
from vftui.control.launch import EngineProcess
from vftui.control.spec import EngineSpec
from vftui.core.exit_codes import Exit
from vftui.store.reader import RunReader


def run_attended(spec: EngineSpec) -> int:
    engine = EngineProcess(spec)
    # Textual loads while the engine reads its tasks.
    loading = threading.Thread(target=importlib.import_module, args=["vftui.ui.app"], daemon=True)
    loading.start()
    try:
        with Progress() as progress:
            folder = engine.wait_until_started(progress.preparing)
    except KeyboardInterrupt:
        return Exit.SIGINT
    loading.join()
    from vftui.ui.app import Leaving, watch

    if watch(folder) is Leaving.STOP and folder.is_live():
        _stop(engine)
    with RunReader(folder) as reader:
        summary = summarise(reader)
    print_summary(summary, as_json=False)
    return Exit.OK if summary.run.live else summary.exit_code()


def _stop(engine: EngineProcess) -> None:
    engine.interrupt()
    say("Stopping. Calls in flight are being stored; Ctrl-C abandons them.")
    while True:
        try:
            engine.wait()
            return
        except KeyboardInterrupt:
            engine.interrupt()
