"""Rollouts' working folders. A path depends only on the run and the rollout, so a replay sees the same one."""

import contextlib
import os
import shutil
import tempfile
from pathlib import Path

from vftui.core.errors import SandboxError


def run_work_folder(run_uid: str) -> Path:
    return Path(tempfile.gettempdir()) / f"vftui-{run_uid}"


def fresh_work_folder(run_uid: str, rollout: str) -> Path:
    root = run_work_folder(run_uid)
    try:
        root.mkdir(mode=0o700, exist_ok=True)
        if root.is_symlink() or root.stat().st_uid != os.getuid():
            raise PermissionError(f"{root} belongs to someone else; remove it, or set TMPDIR")
        remove_folder(root / rollout)
        (root / rollout).mkdir()
    except OSError as error:
        raise SandboxError(f"cannot make a working folder: {error}") from error
    return root / rollout


def remove_folder(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    if folder.is_symlink() or not folder.exists():
        return
    # Programs leave read-only folders behind; Go's module cache is one.
    with contextlib.suppress(OSError):
        folder.chmod(0o700)
        for parent, children, _ in os.walk(folder):
            for child in (Path(parent, name) for name in children):
                if not child.is_symlink():
                    child.chmod(0o700)
    shutil.rmtree(folder, ignore_errors=True)
