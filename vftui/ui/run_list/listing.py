"""Reads, filters and deletes the known runs, off the UI thread."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

from vftui.analysis.listing import ListedRun, listed_run
from vftui.control.launch import run_command
from vftui.core.errors import InputError
from vftui.store.run_folders.catalog import delete_run, known_runs
from vftui.store.run_folders.folder import RunFolder

_SLICE_SECONDS = 0.15


class RunList:
    """Every known run. A run whose files have not changed is not read again."""

    def __init__(self) -> None:
        self.runs: list[ListedRun] = []
        self.complete = False
        """Whether every run has been read once."""
        self._cache: dict[RunFolder, tuple[object, ListedRun]] = {}
        self._lock = asyncio.Lock()

    async def refresh(self) -> AsyncIterator[None]:
        """Update `runs`, yielding after each batch so that a long list is drawn from the top."""
        async with self._lock:
            folders = await asyncio.to_thread(known_runs)
            waiting, done = iter(folders), False
            while not done:
                done = await asyncio.to_thread(self._read_some, waiting)
                self.runs = [self._cache[folder][1] for folder in folders if folder in self._cache]
                self.complete |= done
                yield

    async def delete(self, run: ListedRun) -> None:
        if run.status == "crashed":
            # Only the database knows which processes and containers the dead engine left.
            with contextlib.suppress(InputError):
                await run_command("clean", str(run.folder.path))
        async with self._lock:  # A reader would put SQLite's side files back.
            await asyncio.to_thread(delete_run, run.folder)
            self._cache.pop(run.folder, None)

    def _read_some(self, folders: Iterator[RunFolder]) -> bool:
        deadline = time.monotonic() + _SLICE_SECONDS
        for folder in folders:
            stamp, known = _stamp(folder), self._cache.get(folder)
            if not known or known[0] != stamp:
                self._cache[folder] = stamp, listed_run(folder)
            if time.monotonic() > deadline:
                return False
        return True


def matches(run: ListedRun, query: str) -> bool:
    """Return whether the status, name, tags, path, taskset or model has each word, and no word that follows a `!`."""
    text = " ".join(
        filter(None, [run.shown_status, run.name, *run.tags, run.path, run.taskset, run.model])
    ).casefold()
    words = [word for word in query.casefold().split() if word != "!"]
    return all((word.removeprefix("!") in text) != word.startswith("!") for word in words)


def _stamp(folder: RunFolder) -> object:
    stamps: list[object] = [folder.is_live()]
    for path in (folder.database, Path(f"{folder.database}-wal")):
        with contextlib.suppress(OSError):
            if (stat := path.stat()).st_size:
                stamps.append((stat.st_mtime_ns, stat.st_ctime_ns, stat.st_size))
    return stamps
