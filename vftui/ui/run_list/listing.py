"""Every known run, kept current off the UI thread. A run whose files have not changed is not read again."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from pathlib import Path

from vftui.analysis.listing import ListedRun, listed_run
from vftui.control.launch import run_command
from vftui.core.errors import InputError
from vftui.store.catalog import delete_run, known_runs
from vftui.store.folder import RunFolder
from vftui.store.reader import RunReader

_SLICE_SECONDS = 0.15


@dataclass(frozen=True, slots=True)
class _Reading:
    stamp: object
    run: ListedRun
    note: str | None


class RunList:
    def __init__(self) -> None:
        self.runs: list[ListedRun] = []
        self.complete = False
        """Whether every run has been read once."""
        self._read: dict[RunFolder, _Reading] = {}
        self._lock = asyncio.Lock()

    def note(self, run: ListedRun) -> str | None:
        """Why it stopped."""
        view = self._read.get(run.folder)
        return view.note if view else None

    async def refresh(self) -> AsyncIterator[None]:
        """Yields whenever `runs` is worth drawing, so that a long list shows from the top."""
        async with self._lock:
            folders = await asyncio.to_thread(known_runs)
            waiting, done = iter(folders), False
            while not done:
                done = await asyncio.to_thread(self._read_some, waiting)
                self.runs = [self._read[folder].run for folder in folders if folder in self._read]
                self.complete |= done
                yield

    async def delete(self, run: ListedRun) -> None:
        if run.status == "crashed":
            # Only the database knows which processes and containers the dead engine left.
            with contextlib.suppress(InputError):
                await run_command("clean", str(run.folder.path))
        async with self._lock:  # A reader would put SQLite's side files back.
            await asyncio.to_thread(delete_run, run.folder)
            self._read.pop(run.folder, None)

    def _read_some(self, folders: Iterator[RunFolder]) -> bool:
        deadline = time.monotonic() + _SLICE_SECONDS
        for folder in folders:
            stamp, known = _stamp(folder), self._read.get(folder)
            if not known or known.stamp != stamp:
                run = listed_run(folder)
                self._read[folder] = _Reading(stamp, run, _note(folder) if run.status == "stopped" else None)
            if time.monotonic() > deadline:
                return False
        return True


def matches(run: ListedRun, query: str) -> bool:
    """Every word must be in the status, path, taskset or model; one that starts with `!` must not."""
    text = f"{run.status} {run.path} {run.taskset or ''} {run.model or ''}".casefold()
    words = [word for word in query.casefold().split() if word != "!"]
    return all((word.removeprefix("!") in text) != word.startswith("!") for word in words)


def _note(folder: RunFolder) -> str | None:
    with contextlib.suppress(InputError), RunReader(folder) as reader:
        return reader.info().note
    return None


def _stamp(folder: RunFolder) -> object:
    stamps: list[object] = [folder.is_live()]
    for path in (folder.database, Path(f"{folder.database}-wal")):
        with contextlib.suppress(OSError):
            if (stat := path.stat()).st_size:
                stamps.append((stat.st_mtime_ns, stat.st_ctime_ns, stat.st_size))
    return stamps
