"""Sends what a taskset prints to the run's log, when there is no terminal to show it."""

import io
import logging
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout

log = logging.getLogger("vftui.printed")


class _LogStream(io.TextIOBase):
    def write(self, text: str) -> int:
        if text.strip():
            log.info("%s", text.rstrip())
        return len(text)


@contextmanager
def output_to_log() -> Iterator[None]:
    stream = _LogStream()
    with redirect_stdout(stream), redirect_stderr(stream):
        yield
