"""What the `vftui` command and the engine's child process share: Python's settings, failures and the exit."""

import atexit
import gc
import os
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from vftui.core.errors import Exit, InputError

_STUCK_THREAD_SECONDS = 2.0


def tune_process() -> None:
    """Tune Python for speed. It is for vftui's own processes: a program that imports vftui keeps its settings."""
    # Importing and streaming make objects by the million and few cycles. The default of 700 costs a tenth of a run.
    gc.set_threshold(30_000, 10, 20)
    # The last collection, at exit, would only free what the system is about to.
    atexit.register(gc.freeze)
    # pydantic would read every installed package's metadata, to find plugins that report on what it validates.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")


@contextmanager
def importing() -> Iterator[None]:
    """Keep the garbage collector away from what is imported inside, now and later. It all lives until the exit."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def explain_failure(error: Exception) -> Exit:
    from vftui.cli.output import say

    if isinstance(error, InputError):
        say(f"error: {error}")
        return Exit.BAD_INPUT
    say("".join(traceback.format_exception(error)) + "\nThis is a fault in vftui. What was stored is safe.")
    return Exit.INTERNAL


def exit_soon(code: int) -> int:
    """Python waits at exit for every thread, even one that a plugin left stuck. This cuts that wait short."""

    def leave() -> None:
        if any(
            not thread.daemon and thread is not threading.main_thread() for thread in threading.enumerate()
        ):
            with suppress(OSError, ValueError):
                sys.stdout.flush()
            os._exit(code)

    after(_STUCK_THREAD_SECONDS, leave)
    return code


def after(seconds: float, action: Callable[[], object]) -> None:
    """Call `action` on a thread of its own, unless the process has ended by then."""
    timer = threading.Timer(seconds, action)
    timer.daemon = True
    timer.start()
