"""`--no-ui`: the engine in the foreground, with progress on stderr. It never imports Textual."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from vftui.analysis.tally import summarise
from vftui.cli.hosting import host_engine, interrupted_code
from vftui.cli.printing import print_summary
from vftui.cli.progress import Progress
from vftui.control.spec import EngineSpec
from vftui.engine.opening import Listener
from vftui.store.reader import RunReader


def run_headless(spec: EngineSpec, as_json: bool) -> int:
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # A lost terminal does not end the run.
    progress = Progress()
    try:
        with _prints_to_stderr(), progress:
            listener = Listener(progress=progress.preparing, notice=progress.warn)
            ending = host_engine(spec, listener, lambda engine: progress.follow(engine.reader))
    except KeyboardInterrupt as interrupt:
        return interrupted_code(interrupt)
    with RunReader(ending.folder) as reader:
        summary = summarise(reader)
    if summary.run.status == "crashed" and ending.stop:
        run = replace(summary.run, status="stopped", stop_reason=ending.stop.reason, note=ending.stop.message)
        summary = replace(summary, run=run)
    print_summary(summary, as_json, with_notices=False)
    return summary.exit_code()


@contextmanager
def _prints_to_stderr() -> Iterator[None]:
    """What a taskset or its children print must not get into the results on stdout."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        try:
            sys.stdout.flush()
        finally:
            os.dup2(saved, 1)
            os.close(saved)
