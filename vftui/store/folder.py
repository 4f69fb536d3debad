"""A run's folder, and the lock that says whether an engine owns it."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from vftui.core.errors import StoreError

# A reader's probe holds the lock for an instant, so a new owner tries for a little while.
_CLAIM_SECONDS = 0.5


class RunIsLive(StoreError):
    pass


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def database(self) -> Path:
        return self.path / "run.db"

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
            return isinstance(error, BlockingIOError)
        return False

    @contextmanager
    def owned(self) -> Iterator[None]:
        try:
            descriptor = os.open(self.lock, os.O_RDWR | os.O_CREAT, 0o644)
        except OSError as error:
            raise StoreError(
                f"cannot write to {self.path}: {error.strerror}. Copy the run to a disk that can be written."
            ) from None
        try:
            self._claim(descriptor)
            yield
        finally:
            os.close(descriptor)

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
