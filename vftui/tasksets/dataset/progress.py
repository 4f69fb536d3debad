"""Says how far a download has come."""

import logging
import time

_REPORT_SECONDS = 0.3

# A taskset has no listener, so the engine hands this logger's lines to the front end's line of progress.
_log = logging.getLogger("vftui.progress")


class DownloadProgress:
    def __init__(self, name: str) -> None:
        self._name = name
        self._next_report = time.monotonic() + _REPORT_SECONDS
        _log.info("downloading %s", name)

    def show(self, done_bytes: float, total_bytes: float | None) -> None:
        if (now := time.monotonic()) >= self._next_report:
            self._next_report = now + _REPORT_SECONDS
            total = f"/{total_bytes / 1e6:.1f}" if total_bytes else ""
            # The figures come first, as a long address is cut at the edge of the screen.
            _log.info("downloading %.1f%s MB of %s", done_bytes / 1e6, total, self._name)
