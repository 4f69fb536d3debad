"""Deletes a run. Its folder may hold the user's other files, since -o can name any."""

import contextlib
from pathlib import Path

from vftui.core.errors import StoreError
from vftui.store.folder import RunFolder


def own_files(folder: RunFolder) -> list[Path]:
    """The database comes after what describes it, so that a run half deleted is still listed."""
    beside = [Path(f"{folder.database}-{end}") for end in ("wal", "shm", "journal")]
    return [folder.control, folder.log, folder.config, folder.database, *beside, folder.lock]


def delete_run(folder: RunFolder) -> None:
    """Raises RunIsLive for a run that an engine owns. The folder goes only if nothing else is in it."""
    with folder.owned():
        for path in own_files(folder):
            try:
                path.unlink(missing_ok=True)
            except OSError as error:
                raise StoreError(f"cannot delete {path}: {error.strerror}.") from None
    if folder.path.resolve() != Path.cwd():
        with contextlib.suppress(OSError):
            folder.path.rmdir()
