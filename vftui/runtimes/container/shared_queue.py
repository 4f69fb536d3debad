"""Tells the user's other vftui processes what this one's containers take of a machine, and reads what theirs do.

They are other runs, and Ray workers on the same node. Each has one small file, which it keeps locked, so the file
of a process that has died counts for nothing.
"""

import fcntl
import logging
import os
import secrets
import socket
import struct
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from vftui.core.files import state_folder
from vftui.core.text import digest

log = logging.getLogger(__name__)

# One short write at one place, so a reader never sees half of it.
_RECORD = struct.Struct("16sdd??dd")
# A process that waits writes several times a second, and holds the lock for a moment. One that has been silent for
# this long is suspended, and loses its turn and the lock.
_SILENT_SECONDS = 5.0


class Entry(NamedTuple):
    """What one process has of the machine, and its place in the queue."""

    run: bytes
    """A digest of the run's id."""
    cpu: float
    memory: float
    is_working: bool
    """Some of that belongs to a rollout that is not queued, and so will be given back."""
    has_begun: bool = False
    """Its next container is for a rollout that already has one."""
    waiting_since: float = 0.0
    """Unix time, or 0 if it waits for nothing."""


class SharedQueue:
    """The entries of all processes for one machine. If their folder cannot be written, each knows only of itself."""

    def __init__(self, machine: str) -> None:
        # A home may be shared by several hosts, each with its own Docker Desktop.
        self._folder = state_folder() / "room" / digest(f"{socket.gethostname()}/{machine}".encode()).hex()
        self._own: BinaryIO | None = None
        self._locked_out_since: float | None = None

    @contextmanager
    def locked(self) -> Iterator[list[Entry] | None]:
        """Give the others' entries, and keep them from taking room meanwhile. None while one of them has the lock."""
        with ExitStack() as stack:
            try:
                self._folder.mkdir(parents=True, exist_ok=True)
                lock = stack.enter_context((self._folder / "lock").open("ab"))
                others = self._others() if self._take(lock) else None
            except OSError as error:
                log.debug("cannot share the queue of containers with other processes: %s", error)
                others = []
            yield others

    def write(self, entry: Entry | None) -> None:
        """Replace this process's entry. None removes it."""
        if self._own is None:
            return
        with suppress(OSError):
            if entry:
                os.pwrite(self._own.fileno(), _RECORD.pack(*entry, time.time()), 0)
            else:
                with self._own as own:
                    self._own = None
                    Path(own.name).unlink()

    def _take(self, lock: BinaryIO) -> bool:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._locked_out_since = self._locked_out_since or time.monotonic()
            return time.monotonic() - self._locked_out_since > _SILENT_SECONDS
        self._locked_out_since = None
        return True

    def _others(self) -> list[Entry]:
        if self._own is None:  # Under the lock, or another process could find it unlocked and remove it.
            self._own = (self._folder / f"{secrets.token_hex(8)}.entry").open("wb")
            fcntl.flock(self._own, fcntl.LOCK_EX | fcntl.LOCK_NB)
        paths = (path for path in self._folder.glob("*.entry") if str(path) != self._own.name)
        return [entry for path in paths if (entry := _read(path))]


def _read(path: Path) -> Entry | None:
    """A live process's entry. A dead one's file is removed."""
    with suppress(OSError, struct.error), path.open("rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            *fields, written = _RECORD.unpack(file.read())
            entry = Entry(*fields)
            return entry if time.time() - written < _SILENT_SECONDS else entry._replace(waiting_since=0.0)
        path.unlink()
    return None
