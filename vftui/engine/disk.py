"""Stops the run while there is still room to say so, and before a full disk makes tools fail."""

import contextlib
import shutil
import tempfile
from pathlib import Path

from vftui.clients.gate import Gate


class DiskWatch:
    def __init__(self, run_folder: Path, floor_mb: int, gate: Gate) -> None:
        temporary = Path(tempfile.gettempdir())
        self._folders = [run_folder, temporary]
        with contextlib.suppress(OSError):
            if run_folder.stat().st_dev == temporary.stat().st_dev:
                self._folders = [run_folder]
        self._floor_mb = floor_mb
        self._gate = gate

    def has_room(self) -> bool:
        for folder in self._folders:
            with contextlib.suppress(OSError):
                if (free := shutil.disk_usage(folder).free >> 20) < self._floor_mb:
                    self._gate.halt(
                        "disk",
                        f"the disk of {folder} has {free} MB free, under min_free_disk_mb ({self._floor_mb}). "
                        "Free some space, or lower that floor.",
                    )
                    return False
        return True
