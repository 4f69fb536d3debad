"""The cache of installed agents, which every run of a user shares."""

import fcntl
from collections.abc import Callable
from pathlib import Path

from vftui.core.errors import InputError
from vftui.core.locations import cache_folder
from vftui.core.threads import in_thread
from vftui.runtimes.work_folders import remove_folder


class InstallFailed(Exception):
    """The message says why, and what to try."""


def agent_folder(name: str, version: str) -> Path:
    return cache_folder() / "agents" / name / version


async def install_once(
    folder: Path, what: str, build: Callable[[Path], None], report: Callable[[str], None]
) -> None:
    """`build` fills a folder beside `folder`, which gets its name only when it is complete."""
    if folder.is_dir():
        return
    report(f"installing {what}")
    try:
        await in_thread(lambda: _install(folder, build))
    except (InstallFailed, OSError) as error:
        raise InputError(f"cannot install {what}: {error}") from None


def _install(folder: Path, build: Callable[[Path], None]) -> None:
    folder.parent.mkdir(parents=True, exist_ok=True)
    partial = folder.with_name(f".{folder.name}.partial")
    with folder.with_name(f".{folder.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if folder.is_dir():
            return
        remove_folder(partial)  # Of a run that was killed.
        try:
            partial.mkdir()
            build(partial)
            partial.rename(folder)
        finally:
            remove_folder(partial)
