"""Routes the log: everything to run.log, each distinct warning once to the user, and progress to its line."""

import io
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout

from aiohttp.http import HttpProcessingError

from vftui.core.progress import progress_log
from vftui.core.secrets import redact
from vftui.core.text import clean, one_line
from vftui.store.run_folders.folder import RunFolder

_MOST_NOTICES = 20

log = logging.getLogger("vftui.printed")


class RunLog(logging.Handler):
    """Writes log records to run.log, and keeps the warnings as the run's notices."""

    def __init__(self, on_notice: Callable[[str], None], on_progress: Callable[[str], None]) -> None:
        super().__init__(logging.INFO)
        self.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
        self.notices: list[str] = []
        self._on_notice = on_notice
        self._on_progress = on_progress
        self._folder: RunFolder | None = None
        self._unwritten: list[str] = []

    def write_to(self, folder: RunFolder) -> None:
        """Begin to write, with what was logged before the run had a folder."""
        self._folder = folder
        self._write()

    def emit(self, record: logging.LogRecord) -> None:
        if record.name == progress_log.name:
            self._on_progress(one_line(redact(record.getMessage()), 1000))
            return
        if record.levelno == logging.WARNING and record.name.startswith("vftui"):
            notice = redact(record.getMessage())
            if notice in self.notices:
                return
            if len(self.notices) < _MOST_NOTICES:
                self.notices.append(notice)
                self._on_notice(notice)
        self._unwritten.append(clean(redact(self.format(_without_bad_http(record)))) + "\n")
        self._write()

    def _write(self) -> None:
        if self._folder is None:
            return
        lines, self._unwritten = self._unwritten, []
        if self._folder.is_gone():
            return
        try:
            with self._folder.log.open("a", encoding="utf-8") as file:
                file.writelines(lines)
        except OSError:
            return  # A full disk. The store reports that; the log must not add a traceback.


def _without_bad_http(record: logging.LogRecord) -> logging.LogRecord:
    """Shorten aiohttp's record of a malformed request, which has a traceback and bytes that may hold a token."""
    error = record.exc_info and record.exc_info[1]
    if record.name != "aiohttp.server" or not isinstance(error, HttpProcessingError):
        return record
    reason = error.message.partition(":")[0]
    return logging.LogRecord(record.name, logging.INFO, "", 0, "refused malformed HTTP: %s", (reason,), None)


@contextmanager
def capture_log(
    on_notice: Callable[[str], None], on_progress: Callable[[str], None] = lambda text: None
) -> Iterator[RunLog]:
    handler, root, ours = RunLog(on_notice, on_progress), logging.getLogger(), logging.getLogger("vftui")
    level = ours.level
    root.addHandler(handler)
    ours.setLevel(logging.INFO)
    try:
        yield handler
    finally:
        root.removeHandler(handler)
        ours.setLevel(level)


class _LogStream(io.TextIOBase):
    def write(self, text: str) -> int:
        if text.strip():
            log.info("%s", text.rstrip())
        return len(text)


@contextmanager
def output_to_log() -> Iterator[None]:
    """Send what a taskset prints to the run's log, when there is no terminal to show it."""
    stream = _LogStream()
    with redirect_stdout(stream), redirect_stderr(stream):
        yield
