"""A run's folder: where it is now, what disk it is on, and the lock that says whether an engine owns it."""

import copy
import errno
import fcntl
import json
import os
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache
from pathlib import Path

import psutil

from vftui.core.errors import StoreError

DATABASE = "run.db"

_lock = threading.RLock()

# A reader's probe holds the lock for an instant, so a new owner tries for a little while.
_CLAIM_SECONDS = 0.5
# Room kept in the lock file, so that an engine can say why it stopped even when the disk is full.
_STOP_NOTE_BYTES = 2048

_NETWORK_TYPES = ("nfs", "cifs", "smb", "afpfs", "webdav", "9p", "lustre", "ceph", "gpfs", "beegfs", "fuse.")
_FULL_BELOW_BYTES = 1 << 20


class FolderTracker:
    """Holds the folder open. The database is only ever looked at: closing it would drop SQLite's locks."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._descriptor: int | None = None
        self._followers = 0
        self._database: os.stat_result | None = None
        self._is_gone = False

    @contextmanager
    def followed(self) -> Iterator[None]:
        with _lock:
            if self._descriptor is None:
                with suppress(OSError):  # Whoever opens its files says what is wrong.
                    self._descriptor, self._database = os.open(self._path, os.O_RDONLY | os.O_DIRECTORY), None
            self._followers += 1
            self.is_gone()
        try:
            yield
        finally:
            with _lock:
                self._followers -= 1
                if not self._followers and self._descriptor is not None:
                    self.path(), self.is_gone()
                    os.close(self._descriptor)
                    self._descriptor = None

    def path(self) -> Path:
        """Where the folder is, or was last seen."""
        with _lock:
            if self._descriptor is not None and not _leads_to(self._path, self._descriptor):
                with suppress(OSError):
                    if _leads_to(found := _path_of(self._descriptor), self._descriptor):
                        self._path = found
            return self._path

    def is_gone(self) -> bool:
        """Whether the database was deleted or replaced while the folder was followed."""
        with _lock:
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
        with _lock, suppress(OSError):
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


class RunIsLive(StoreError):
    pass


class RunIsGone(StoreError):
    def __init__(self, folder: "RunFolder") -> None:
        super().__init__(
            f"{folder.database} was deleted or replaced while it was in use, so nothing more could be stored. "
            "If the run was copied or moved to another disk, resume it there."
        )


class RunFolder:
    """A run's folder, or some of the evals in it. Two are equal if they have the same path and evals."""

    def __init__(self, path: Path) -> None:
        self.evals: tuple[int, ...] = ()
        """The ids of the evals that a reader of it sees. Empty for all."""
        self.role: str | None = None
        """The role whose scores a reader of it sees in place of each rollout's."""
        self._opened_as = path
        self._tracker = FolderTracker(path)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RunFolder) and (self._opened_as, self.evals, self.role) == (
            other._opened_as,
            other.evals,
            other.role,
        )

    def __hash__(self) -> int:
        return hash(self._opened_as)

    def __repr__(self) -> str:
        return f"RunFolder({self.path!r})"

    def only(self, evals: Iterable[int]) -> "RunFolder":
        """The same folder, narrowed to these evals. With none, it is the whole run."""
        narrowed = copy.copy(self)
        narrowed.evals = tuple(sorted(evals))
        return narrowed

    def scored_by(self, role: str | None) -> "RunFolder":
        """The same folder, in which one role alone counts. With None, the trainable ones do."""
        narrowed = copy.copy(self)
        narrowed.role = role
        return narrowed

    @property
    def path(self) -> Path:
        return self._tracker.path()

    def followed(self) -> AbstractContextManager[None]:
        """Inside, `path` follows a move of the folder, and `is_gone` sees a deletion."""
        return self._tracker.followed()

    def is_gone(self) -> bool:
        """Whether the run was deleted. If so, `path` may be another run's, and nothing there may be touched."""
        return self._tracker.is_gone()

    def remove_control(self) -> None:
        self._tracker.remove(self.control.name)

    @property
    def database(self) -> Path:
        return self.path / DATABASE

    @property
    def config(self) -> Path:
        return self.path / "config.toml"

    @property
    def log(self) -> Path:
        return self.path / "run.log"

    @property
    def control(self) -> Path:
        return self.path / "control.json"

    @property
    def lock(self) -> Path:
        return self.path / "run.lock"

    @property
    def scan_lock(self) -> Path:
        return self.path / "scan.lock"

    def is_live(self) -> bool:
        """Whether an engine owns the run. The kernel frees the lock however its owner dies.

        A child that the owner was just starting shares the lock for the instant until it runs its own program.
        """
        return _is_held(self.lock) and not self.is_gone()

    def is_being_scanned(self) -> bool:
        return _is_held(self.scan_lock)

    @contextmanager
    def owned(self) -> Iterator[None]:
        refusal = "is still running. Watch it with `vftui browse`, or end it with `vftui ctl stop`."
        with self._holding(self.lock, refusal) as descriptor:
            with suppress(OSError):
                os.write(descriptor, b" " * (_STOP_NOTE_BYTES - os.lseek(descriptor, 0, os.SEEK_END)))
            with self.followed():
                yield

    @contextmanager
    def scanned(self) -> Iterator[None]:
        """Keep other scans out. The lock is not the engine's, so the run may be live or not."""
        refusal = "is being scanned. Wait for that `vftui scan` to end, or stop it with Ctrl-C."
        with self._holding(self.scan_lock, refusal), self.followed():
            yield

    def write_stop_note(self, owner: str, reason: str, message: str) -> None:
        """Write why the run stopped into its lock file, for an owner that cannot write to the database."""
        if self.is_gone():
            return
        words = json.dumps([owner, reason, message[:400]], ensure_ascii=False).encode(errors="replace")
        with suppress(OSError), self.lock.open("r+b") as file:
            file.write(words.ljust(_STOP_NOTE_BYTES))

    def stop_note(self, owner: str) -> tuple[str, str] | None:
        """The reason and the message of the stop, if this owner left them."""
        with suppress(OSError, ValueError, TypeError):
            speaker, reason, message = json.loads(self.lock.read_bytes())
            if speaker == owner:
                return reason, message
        return None

    @contextmanager
    def _holding(self, lock: Path, refusal: str) -> Iterator[int]:
        """Hold a lock, and give its descriptor. Raises RunIsLive if another process has it."""
        try:
            descriptor = os.open(lock, os.O_RDWR | os.O_CREAT, 0o644)
        except OSError as error:
            raise StoreError(
                f"cannot write to {self.path}: {error.strerror}. Copy the run to a disk that can be written."
            ) from None
        _held_locks().add(descriptor)
        try:
            self._claim(descriptor, refusal)
            yield descriptor
        finally:
            if descriptor in _held_locks():
                _held_locks().remove(descriptor)
                os.close(descriptor)

    def _claim(self, descriptor: int, refusal: str) -> None:
        deadline = time.monotonic() + _CLAIM_SECONDS
        while True:
            try:
                return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                if time.monotonic() > deadline:
                    raise RunIsLive(f"{self.path} {refusal}") from None
                time.sleep(0.02)


def _is_held(lock: Path) -> bool:
    try:
        with lock.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


@cache
def _held_locks() -> set[int]:
    """A forked worker, as of a taskset's process pool, would keep a dead engine's lock. It lets go at birth."""
    held: set[int] = set()

    def let_go() -> None:
        while held:
            os.close(held.pop())

    os.register_at_fork(after_in_child=let_go)
    return held


def is_full(folder: Path) -> bool:
    try:
        disk = os.statvfs(folder)
    except OSError:
        return False
    return disk.f_bavail * disk.f_frsize < _FULL_BELOW_BYTES or (disk.f_files > 0 and disk.f_favail == 0)


def is_network_disk(path: Path) -> bool:
    """SQLite's write-ahead log needs shared memory, which these disks do not give reliably."""
    real = path.resolve()
    mounts = [mount for mount in psutil.disk_partitions(all=True) if real.is_relative_to(mount.mountpoint)]
    nearest = max(reversed(mounts), key=lambda mount: len(mount.mountpoint), default=None)
    return (
        nearest is not None and nearest.fstype.startswith(_NETWORK_TYPES) and "overlay" not in nearest.fstype
    )
