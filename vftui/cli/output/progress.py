"""Progress on stderr: one line redrawn on a terminal, and plain lines now and then when piped."""

import asyncio
import contextlib
import shutil
import sys
import time
from typing import Self

from vftui.analysis.results import SummaryFollower
from vftui.analysis.summary import Summary
from vftui.cli.output import say
from vftui.core import formatting
from vftui.core.aio import in_thread
from vftui.core.errors import StoreError
from vftui.core.secrets import redact
from vftui.core.text import one_line
from vftui.store.reader import RunReader
from vftui.store.run_folders.folder import RunFolder

_REDRAW_SECONDS = 0.5
_PLAIN_SECONDS = 10.0
_FIRST_PLAIN_SECONDS = 2.0
_BAR_CELLS = 20


class Progress:
    def __init__(self) -> None:
        self._redraws = sys.stderr.isatty()
        self._shown = ""
        self._shown_at = -_PLAIN_SECONDS

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._write("")

    def clear(self) -> None:
        self._write("")

    def preparing(self, text: str) -> None:
        self._show(text, urgent=text.split()[:1] != self._shown.split()[:1])

    def warn(self, notice: str) -> None:
        self.clear()
        say(f"warning: {one_line(notice, 1000)}")

    async def follow(self, folder: RunFolder) -> None:
        """Show a run's progress until cancelled. It is read on a thread, so that the rollouts do not wait."""
        self._shown_at = time.monotonic() - _PLAIN_SECONDS + _FIRST_PLAIN_SECONDS
        with (
            contextlib.suppress(StoreError),
            RunReader(folder) as reader,
            self,
        ):  # The engine says what is wrong.
            follower = SummaryFollower(reader)
            while True:
                await asyncio.sleep(_REDRAW_SECONDS)
                run = reader.info()
                if run.note:
                    line = f"{run.note} (Ctrl-C abandons them)" if "in flight" in run.note else run.note
                    self._show(line, urgent=not self._shown.startswith("stopping"))
                elif self._redraws or time.monotonic() - self._shown_at >= _PLAIN_SECONDS:
                    self._show(self._line(await in_thread(follower.summary)), urgent=False)

    def _line(self, summary: Summary) -> str:
        run, counts = summary.run, summary.rollouts
        filled = _BAR_CELLS * counts.done // max(1, counts.total)
        eta = summary.seconds_left(time.time())
        parts = [
            "━" * filled + "─" * (_BAR_CELLS - filled) if self._redraws else "",
            f"{counts.done}/{counts.total}",
            "paused" if run.status == "paused" else formatting.duration(run.elapsed(time.time())),
            f"eta {formatting.duration(eta)}" if eta else "",
            f"reward {formatting.score(summary.mean)}" if summary.mean is not None else "",
            formatting.count_of(counts.errored, "error") if counts.errored else "",
            formatting.cost(summary.spend, live=True) if summary.spend.cost_pico else "",
            f"of about {formatting.money(summary.projected_cost_usd)}" if summary.projected_cost_usd else "",
            *(f"{count} {note}" for note, count in summary.waiting[:1]),
        ]
        return "  ".join(filter(None, parts))

    def _show(self, text: str, urgent: bool) -> None:
        if self._redraws:
            self._write(text[: shutil.get_terminal_size().columns - 1])
        elif urgent or time.monotonic() - self._shown_at >= _PLAIN_SECONDS:
            self._write(text + "\n")
            self._shown_at = time.monotonic()
        self._shown = text

    def _write(self, text: str) -> None:
        with contextlib.suppress(OSError):  # The terminal is gone; the run goes on.
            sys.stderr.write(("\r\x1b[K" if self._redraws else "") + redact(text))
            sys.stderr.flush()
