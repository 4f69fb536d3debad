"""Makes the virtual environment of an agent that is written in Python."""

import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from vftui.harnesses.agents.cache import InstallFailed

_NEWEST_MINOR = 20


def python_in(folder: Path) -> Path:
    """Unlike the scripts beside it, this still works once the folder has been renamed."""
    return folder / "bin" / "python"


def create(folder: Path, requirement: str, oldest_minor: int) -> None:
    """With the user's own environment, which is where a mirror or a certificate is named."""
    python, uv = _find_python(oldest_minor), shutil.which("uv")
    if uv:
        run_step(
            [uv, "venv", "--quiet", "--no-project", "--python", python or f"3.{oldest_minor}", "."], folder
        )
        run_step([uv, "pip", "install", "--quiet", "--python", str(python_in(folder)), requirement], folder)
    elif python:
        run_step([python, "-m", "venv", "."], folder)
        pip = [str(python_in(folder)), "-m", "pip", "install", "--quiet", "--no-input", "--no-compile"]
        run_step([*pip, requirement], folder)
    else:
        raise InstallFailed(f"it needs Python 3.{oldest_minor} or newer. Put that, or uv, on the PATH.")


def run_step(argv: list[str], folder: Path, env: Mapping[str, str] | None = None) -> None:
    done = subprocess.run(argv, cwd=folder, env=env, stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode:
        said = (done.stderr or done.stdout).decode(errors="replace").strip()[-1500:]
        raise InstallFailed(f"{Path(argv[0]).name} failed. Check harness.version and the connection.\n{said}")


def _find_python(oldest_minor: int) -> str | None:
    if sys.version_info >= (3, oldest_minor):
        return sys.executable
    for minor in range(oldest_minor, _NEWEST_MINOR):
        # A version manager's stand-in may be on the PATH with no interpreter behind it.
        python = shutil.which(f"python3.{minor}")
        if python and subprocess.run([python, "-V"], capture_output=True, cwd="/").returncode == 0:
            return python
    return None
