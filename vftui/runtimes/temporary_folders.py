"""Temporary folders that belong to no run, and that can still be removed after their process has been killed.

Each is locked by the process that uses it. The kernel frees the lock however that process ends.
"""

import fcntl
import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from vftui.runtimes.work_folders import remove_folder

_PREFIX = "vftui-temporary-"
# Made only once the lock is held. It also keeps the lock out of reach of a sandbox that is given the folder.
_INNER = "files"


@contextmanager
def temporary_folder() -> Iterator[Path]:
    """Make an empty folder, and remove it on leaving. Those that killed processes have left are removed first."""
    remove_abandoned_folders()
    top = Path(tempfile.mkdtemp(prefix=_PREFIX))
    with ExitStack() as stack:
        with suppress(OSError):  # On a disk without locks, no other process can lock and remove it either.
            stack.enter_context(_locked(top))
        stack.callback(remove_folder, top)
        (top / _INNER).mkdir()
        yield top / _INNER


def remove_abandoned_folders() -> int:
    """Remove this user's temporary folders that no process holds any more, and return how many."""
    removed = 0
    for top in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError):
            if top.lstat().st_uid == os.getuid() and (top / _INNER).exists():
                with _locked(top):
                    remove_folder(top)
                    removed += 1
    return removed


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Hold a folder's lock. Raises OSError if it is held already."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
