"""`--no-ui`: the engine in the foreground, with progress on stderr. It never imports Textual."""

import errno
import os
import shlex
import signal
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from vftui.analysis.results import summarise
from vftui.cli.launch.host import host_engine, interrupted_code
from vftui.cli.output import say
from vftui.cli.output.progress import Progress
from vftui.cli.output.results import print_summary
from vftui.cli.process import exit_soon
from vftui.control.launch import EngineSpec
from vftui.core.errors import Exit
from vftui.engine.engine import Engine
from vftui.engine.open import StartupCallbacks
from vftui.store.reader import RunReader
from vftui.store.run_folders.catalog import shown_path
from vftui.store.run_folders.folder import RunIsGone


def run_headless(spec: EngineSpec, as_json: bool) -> int:
    signal.signal(signal.SIGHUP, carry_on_without_terminal)
    progress, summary = Progress(), None

    async def watch(engine: Engine) -> None:
        nonlocal summary
        progress.clear()
        say(f"Running. Watch it with: vftui browse {shlex.quote(shown_path(engine.folder))}")
        try:
            await progress.follow(engine.folder)
        finally:
            if engine.writer.failure or engine.writer.fatal:  # The database may not open a second time.
                summary = summarise(engine.reader)

    try:
        with prints_to_stderr(), progress:
            callbacks = StartupCallbacks(progress=progress.preparing, notice=progress.warn)
            folder = host_engine(spec, callbacks, watch)
    except KeyboardInterrupt as interrupt:
        return exit_soon(interrupted_code(interrupt))
    if summary is None:
        try:
            with RunReader(folder) as reader:
                summary = summarise(reader)
        except RunIsGone as gone:
            say(f"Stopped: {gone}")
            return exit_soon(Exit.STOPPED)
    try:
        print_summary(summary, as_json, with_notices=False)
    except OSError as error:
        if error.errno != errno.EIO:  # The terminal is gone.
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    return exit_soon(summary.exit_code())


def carry_on_without_terminal(number: int, frame: object) -> None:
    """A `print` in a taskset would now raise, and fail its rollout."""
    for descriptor in (1, 2):
        if stat.S_ISCHR(os.fstat(descriptor).st_mode):
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)


@contextmanager
def prints_to_stderr() -> Iterator[None]:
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
