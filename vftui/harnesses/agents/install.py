"""Installs outside agents and virtual environments into the user's cache, and queries another Python."""

import fcntl
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from vftui.core.aio import in_thread
from vftui.core.errors import InputError
from vftui.core.text import from_json
from vftui.runtimes.work_folders import remove_folder

_NEWEST_MINOR = 20


class InstallFailed(Exception):
    """An agent could not be installed. The message says why, and what to try."""


async def install_once(
    folder: Path, what: str, build: Callable[[Path], None], report: Callable[[str], None]
) -> None:
    """Install an agent unless `folder` exists. `build` fills a temporary folder, which is then renamed."""
    if folder.is_dir():
        return
    report(f"installing {what}")
    try:
        await in_thread(lambda: install_blocking(folder, build))
    except (InstallFailed, OSError) as error:
        raise InputError(f"cannot install {what}: {error}") from None


def install_blocking(folder: Path, build: Callable[[Path], None]) -> None:
    folder.parent.mkdir(parents=True, exist_ok=True)
    partial = folder.with_name(f".{folder.name}.partial")
    with folder.with_name(f".{folder.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        # An installer that outlives a killed run then holds the lock, for as long as it writes to the folder.
        os.set_inheritable(lock.fileno(), True)
        try:
            if not folder.is_dir():
                remove_folder(partial)  # Left by a run that was killed.
                partial.mkdir()
                build(partial)
                partial.rename(folder)
        finally:
            remove_folder(partial)
            fcntl.flock(lock, fcntl.LOCK_UN)


def python_in(folder: Path) -> Path:
    """The interpreter of a virtual environment. Unlike the scripts beside it, it survives the folder's renaming."""
    return folder / "bin" / "python"


def query_python(python: Path, code: str, *arguments: str) -> Any:
    """Run code in another Python, with none of the user's variables, and return the JSON that it prints last."""
    try:
        done = subprocess.run([python, "-I", "-c", code, *arguments], env={}, capture_output=True)
    except OSError as error:
        raise InputError(f"{python} does not run: {error.strerror}.") from None
    if done.returncode or not done.stdout.strip():
        raise InputError(f"{python} does not run: {done.stderr.decode(errors='replace')[-500:]}")
    return from_json(done.stdout.splitlines()[-1])


def create_venv(folder: Path, requirement: Sequence[str], oldest_minor: int, compiled: bool = False) -> None:
    """Make a virtual environment with the packages that pip's arguments name. The user's settings apply."""
    python, uv = _find_python(oldest_minor), shutil.which("uv")
    if uv:
        venv = [uv, "venv", "--quiet", "--no-project", "--allow-existing"]
        run_step([*venv, "--python", python or f"3.{oldest_minor}", "."], folder)
        pip = [uv, "pip", "install", "--quiet", "--python", str(python_in(folder))]
        run_step([*pip, *(["--compile-bytecode"] if compiled else []), *requirement], folder)
    elif python:
        run_step([python, "-m", "venv", "."], folder)
        pip = [str(python_in(folder)), "-m", "pip", "install", "--quiet", "--no-input"]
        run_step([*pip, "--compile" if compiled else "--no-compile", *requirement], folder)
    else:
        raise InstallFailed(f"it needs Python 3.{oldest_minor} or newer. Put that, or uv, on the PATH.")


def run_step(argv: list[str], folder: Path, env: Mapping[str, str] | None = None) -> None:
    done = subprocess.run(
        argv, cwd=folder, env=env, stdin=subprocess.DEVNULL, capture_output=True, close_fds=False
    )
    if done.returncode:
        output = (done.stderr or done.stdout).decode(errors="replace").strip()[-1500:]
        raise InstallFailed(f"{Path(argv[0]).name} failed. Check the version and the connection.\n{output}")


def _find_python(oldest_minor: int) -> str | None:
    if sys.version_info >= (3, oldest_minor):
        return sys.executable
    for minor in range(oldest_minor, _NEWEST_MINOR):
        # A version manager's stand-in may be on the PATH with no interpreter behind it.
        python = shutil.which(f"python3.{minor}")
        if python and subprocess.run([python, "-V"], capture_output=True, cwd="/").returncode == 0:
            return python
    return None
