"""Keeps track of a run's folder while it is in use, so that a move is followed and a deletion is seen."""

import errno
import fcntl
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

DATABASE = "run.db"

_turn = threading.RLock()


class Whereabouts:
    """Holds the folder open. The database is only ever looked at: closing it would drop SQLite's locks."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._descriptor: int | None = None
        self._followers = 0
        self._database: os.stat_result | None = None
        self._is_gone = False

    @contextmanager
    def followed(self) -> Iterator[None]:
        with _turn:
            if self._descriptor is None:
                with suppress(OSError):  # Whoever opens its files says what is wrong.
                    self._descriptor, self._database = os.open(self._path, os.O_RDONLY | os.O_DIRECTORY), None
            self._followers += 1
            self.is_gone()
        try:
            yield
        finally:
            with _turn:
                self._followers -= 1
                if not self._followers and self._descriptor is not None:
                    self.path(), self.is_gone()
                    os.close(self._descriptor)
                    self._descriptor = None

    def path(self) -> Path:
        """Where the folder is, or was last seen."""
        with _turn:
            if self._descriptor is not None and not _leads_to(self._path, self._descriptor):
                with suppress(OSError):
                    if _leads_to(found := _path_of(self._descriptor), self._descriptor):
                        self._path = found
            return self._path

    def is_gone(self) -> bool:
        """Whether the database was deleted or replaced while the folder was followed."""
        with _turn:
            if self._descriptor is not None and not self._is_gone:
                try:
                    now = os.stat(DATABASE, dir_fd=self._descriptor)
                except OSError as error:
                    self._is_gone = self._database is not None and _says_it_is_gone(error)
                else:
                    self._database = self._database or now
                    self._is_gone = not os.path.samestat(now, self._database)
            return self._is_gone

    def remove(self, name: str) -> None:
        """A file of this very folder, not of one that has taken its place."""
        with _turn, suppress(OSError):
            os.unlink(self._path / name if self._descriptor is None else name, dir_fd=self._descriptor)


def _says_it_is_gone(error: OSError) -> bool:
    return error.errno in (errno.ENOENT, errno.ESTALE)


def _leads_to(path: Path, descriptor: int) -> bool:
    try:
        return os.path.samestat(path.stat(), os.fstat(descriptor))
    except OSError:
        return False


def _path_of(descriptor: int) -> Path:
    if sys.platform == "darwin":
        return Path(os.fsdecode(fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(1024)).partition(b"\0")[0]))
    return Path(f"/proc/self/fd/{descriptor}").readlink()
