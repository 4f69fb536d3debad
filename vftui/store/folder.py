"""A run's folder, and the lock that says whether an engine owns it."""

import fcntl
import json
import os
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache
from pathlib import Path

from vftui.core.errors import StoreError
from vftui.store.whereabouts import DATABASE, Whereabouts

# A reader's probe holds the lock for an instant, so a new owner tries for a little while.
_CLAIM_SECONDS = 0.5
# Room kept in the lock file, so that an engine can say why it stopped even when the disk is full.
_LAST_WORDS_BYTES = 2048


class RunIsLive(StoreError):
    pass


class RunIsGone(StoreError):
    def __init__(self, folder: "RunFolder") -> None:
        super().__init__(
            f"{folder.database} was deleted or replaced while it was in use, so nothing more could be stored. "
            "If the run was copied or moved to another disk, resume it there."
        )


class RunFolder:
    """Two are equal if they were opened by the same path."""

    def __init__(self, path: Path) -> None:
        self._opened_as = path
        self._whereabouts = Whereabouts(path)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RunFolder) and self._opened_as == other._opened_as

    def __hash__(self) -> int:
        return hash(self._opened_as)

    def __repr__(self) -> str:
        return f"RunFolder({self.path!r})"

    @property
    def path(self) -> Path:
        return self._whereabouts.path()

    def followed(self) -> AbstractContextManager[None]:
        """Inside, `path` follows a move of the folder, and `is_gone` sees a deletion."""
        return self._whereabouts.followed()

    def is_gone(self) -> bool:
        """If so, `path` may now be another run's, and nothing there may be touched."""
        return self._whereabouts.is_gone()

    def remove_control(self) -> None:
        self._whereabouts.remove(self.control.name)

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

    def is_live(self) -> bool:
        """Whether an engine owns the run. The kernel frees the lock however its owner dies."""
        try:
            with self.lock.open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError) and not self.is_gone()
        return False

    @contextmanager
    def owned(self) -> Iterator[None]:
        try:
            descriptor = os.open(self.lock, os.O_RDWR | os.O_CREAT, 0o644)
        except OSError as error:
            raise StoreError(
                f"cannot write to {self.path}: {error.strerror}. Copy the run to a disk that can be written."
            ) from None
        _held_locks().add(descriptor)
        try:
            self._claim(descriptor)
            with suppress(OSError):
                os.write(descriptor, b" " * (_LAST_WORDS_BYTES - os.lseek(descriptor, 0, os.SEEK_END)))
            with self.followed():
                yield
        finally:
            if descriptor in _held_locks():
                _held_locks().remove(descriptor)
                os.close(descriptor)

    def leave_last_words(self, owner: str, reason: str, message: str) -> None:
        """For an owner that cannot write its stop to the database."""
        if self.is_gone():
            return
        words = json.dumps([owner, reason, message[:400]], ensure_ascii=False).encode(errors="replace")
        with suppress(OSError), self.lock.open("r+b") as file:
            file.write(words.ljust(_LAST_WORDS_BYTES))

    def last_words(self, owner: str) -> tuple[str, str] | None:
        """The reason and the message of the stop, if this owner left them."""
        with suppress(OSError, ValueError, TypeError):
            speaker, reason, message = json.loads(self.lock.read_bytes())
            if speaker == owner:
                return reason, message
        return None

    def _claim(self, descriptor: int) -> None:
        deadline = time.monotonic() + _CLAIM_SECONDS
        while True:
            try:
                return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                if time.monotonic() > deadline:
                    raise RunIsLive(
                        f"{self.path} is still running. Watch it with `vftui browse`, or end it with `vftui ctl stop`."
                    ) from None
                time.sleep(0.02)


@cache
def _held_locks() -> set[int]:
    """A forked worker, as of a taskset's process pool, would keep a dead engine's lock. It lets go at birth."""
    held: set[int] = set()

    def let_go() -> None:
        while held:
            os.close(held.pop())

    os.register_at_fork(after_in_child=let_go)
    return held
