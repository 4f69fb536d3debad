"""The front end's line of progress, for code that has no listener of its own, such as a taskset."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

progress_log = logging.getLogger("vftui.progress")
"""The engine hands this logger's lines to the front end."""


@contextmanager
def showing_time(doing: str, remark: str) -> Iterator[None]:
    """Show what blocking code is doing, and each second for how long it has been at it."""
    began, ended = time.monotonic(), threading.Event()

    def count() -> None:
        while not ended.wait(1):
            progress_log.info("%s, %.0fs (%s)", doing, time.monotonic() - began, remark)

    progress_log.info("%s (%s)", doing, remark)
    counting = threading.Thread(target=count, daemon=True)
    counting.start()
    try:
        yield
    finally:
        ended.set()
        counting.join()
