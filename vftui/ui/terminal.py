"""Lets the app end cleanly when its terminal goes away."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from textual.app import App
from textual.drivers.linux_driver import LinuxDriver


class HangupDriver(LinuxDriver):
    """Textual's output thread dies on a failed write, and the app then blocks for ever on its queue."""

    def __init__(self, app: App[Any], **options: Any) -> None:
        super().__init__(app, **options)
        self._file = _Output()  # type: ignore[assignment]


class _Output:
    """Standard error, where a failed write counts as a hang-up: not every shell passes that signal on."""

    def __init__(self) -> None:
        assert sys.__stderr__ is not None
        self._file = sys.__stderr__
        self._lost = False

    def write(self, text: str) -> None:
        with self._noticing_loss():
            self._file.write(text)

    def flush(self) -> None:
        with self._noticing_loss():
            self._file.flush()

    def fileno(self) -> int:
        return self._file.fileno()

    @contextmanager
    def _noticing_loss(self) -> Iterator[None]:
        try:
            yield
        except OSError:
            if not self._lost:
                self._lost = True
                os.kill(os.getpid(), signal.SIGHUP)


@contextmanager
def surviving_hangup() -> Iterator[None]:
    """Afterwards, what is printed to a terminal that was lost is dropped, and raises nothing."""
    terminals = [descriptor for descriptor in (1, 2) if os.isatty(descriptor)]
    try:
        yield
    finally:
        for descriptor in terminals:
            if not os.isatty(descriptor):
                null = os.open(os.devnull, os.O_WRONLY)
                os.dup2(null, descriptor)
                os.close(null)
