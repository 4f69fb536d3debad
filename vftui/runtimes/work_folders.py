"""Describes, makes, measures and removes rollouts' working folders.

A path depends only on the run and the rollout, so a replay sees the same one.
"""

import os
import stat
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from vftui.core.errors import SandboxError

_OPEN_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
# An empty file takes no block, but a disk runs out of files too.
_LEAST_BYTES = 4096


class WorkFolder(NamedTuple):
    """Where a runtime's files are."""

    path: str
    """As its commands name it, or `.` if the runtime has no root of its own."""
    host_root: Path | None = None
    """The folder of the host that `path` starts at. Without one, only commands reach the files."""

    @property
    def has_own_root(self) -> bool:
        return self.path != "."

    def is_empty(self) -> bool:
        """False where it would take a command to know."""
        if self.host_root:
            with suppress(OSError), os.scandir(f"{self.host_root}/{self.path}") as items:
                return next(items, None) is None
        return False


def run_work_folder(run_uid: str) -> Path:
    return Path(tempfile.gettempdir()) / f"vftui-{run_uid}"


def made_run_work_folder(run_uid: str) -> Path:
    root = run_work_folder(run_uid)
    root.mkdir(mode=0o700, exist_ok=True)
    if root.is_symlink() or root.stat().st_uid != os.getuid():
        raise PermissionError(f"{root} belongs to someone else; remove it, or set TMPDIR")
    return root


def fresh_work_folder(run_uid: str, rollout: str) -> Path:
    try:
        folder = made_run_work_folder(run_uid) / rollout
        remove_folder(folder)
        folder.mkdir()
    except OSError as error:
        raise SandboxError(f"cannot make a working folder: {error}") from error
    return folder


def note_containers(run_uid: str) -> None:
    """Note that a run has had containers, for the clean-up: a config on `auto` does not say so."""
    with suppress(OSError):
        (made_run_work_folder(run_uid) / "containers").touch()


def had_containers(run_uid: str) -> bool:
    return os.path.exists(run_work_folder(run_uid) / "containers")  # noqa: PTH110 - pathlib's can raise


def folder_bytes(folder: Path) -> int:
    """The room that a folder takes on its disk. It may be changing meanwhile."""
    total = 0
    linked: set[int] = set()
    for _, _, status in _walk(folder, unlock=False):
        if status.st_nlink > 1 and not stat.S_ISDIR(status.st_mode):
            if status.st_ino in linked:
                continue
            linked.add(status.st_ino)
        total += max(status.st_blocks * 512, _LEAST_BYTES)
    return total


def remove_folder(folder: Path) -> None:
    """Remove as much of a folder as can be removed. Links are not followed."""
    for parent, name, status in _walk(folder, unlock=True):
        with suppress(OSError):
            (os.rmdir if stat.S_ISDIR(status.st_mode) else os.unlink)(name, dir_fd=parent)
    with suppress(OSError):
        folder.rmdir()


def _walk(top: Path, unlock: bool) -> Iterator[tuple[int, str, os.stat_result]]:
    """Each entry's parent as a descriptor, its name and its status. A folder comes after its contents.

    It works at any depth. The standard library's walks recurse, hold a descriptor for each level, or build
    paths that grow too long.
    """
    try:
        status = top.lstat()
        here, names = _enter(None, str(top), status, unlock)
    except OSError:
        return
    levels = [("", status, names)]
    try:
        while True:
            if names := levels[-1][2]:
                name = names.pop()
                try:
                    status = os.stat(name, dir_fd=here, follow_symlinks=False)
                except OSError:
                    continue
                if stat.S_ISDIR(status.st_mode):
                    with suppress(OSError):
                        below, names = _enter(here, name, status, unlock)
                        os.close(here)
                        here = below
                        levels.append((name, status, names))
                        continue
            else:
                name, status, _ = levels.pop()
                if not levels:
                    return
                above = os.open("..", _OPEN_FOLDER, dir_fd=here)
                os.close(here)
                here = above
                if not os.path.samestat(os.fstat(here), levels[-1][1]):
                    return  # It was moved, so going up could lead out of `top`.
            yield here, name, status
    except OSError:
        return
    finally:
        os.close(here)


def _enter(parent: int | None, name: str, status: os.stat_result, unlock: bool) -> tuple[int, list[str]]:
    # Programs leave read-only folders behind; Go's module cache is one.
    if unlock and stat.S_ISDIR(status.st_mode) and ~status.st_mode & stat.S_IRWXU:
        with suppress(OSError):
            os.chmod(name, stat.S_IRWXU, dir_fd=parent)
    descriptor = os.open(name, _OPEN_FOLDER, dir_fd=parent)
    try:
        # Through ".", which fails in a folder that can be listed but not searched: there is no way back up from it.
        os.stat(".", dir_fd=descriptor)
        return descriptor, os.listdir(descriptor)  # noqa: PTH208 - a path may be too long
    except OSError:
        os.close(descriptor)
        raise
