"""Lists runs, in ./runs and on the user's list of run folders, and deletes them."""

import contextlib
from pathlib import Path

from vftui.core.errors import StoreError
from vftui.core.files import state_folder
from vftui.core.text import content_key
from vftui.store.run_folders.folder import RunFolder

RUNS = Path("runs")


def remember(folder: RunFolder) -> None:
    """Put a run on the list, as the latest. The list is a folder of links, so writers need no lock."""
    target = folder.path.resolve()
    link = _listing() / content_key(str(target))
    # A read-only home must not fail a run: it can still be opened by its path.
    with contextlib.suppress(OSError):
        link.parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(target)


def known_runs() -> list[RunFolder]:
    """The most recently started or resumed first."""
    started: dict[Path, int] = {}
    for entry in (*_entries(RUNS), *_entries(_listing())):
        with contextlib.suppress(OSError):
            if (entry / "run.db").is_file():
                stamp = entry if entry.is_symlink() else _stamp(entry)
                started[entry.resolve()] = stamp.lstat().st_mtime_ns
    return [RunFolder(path) for path in sorted(started, key=lambda path: (started[path], path), reverse=True)]


def shown_path(folder: RunFolder) -> str:
    """Relative to the working directory, where the run is below it."""
    path = folder.path.resolve()
    with contextlib.suppress(ValueError, OSError):  # The working directory may have been deleted.
        return str(path.relative_to(Path.cwd()))
    return str(path)


def _listing() -> Path:
    return state_folder() / "known-runs"


def _entries(folder: Path) -> list[Path]:
    try:
        return list(folder.iterdir())
    except OSError:
        return []


def _stamp(path: Path) -> Path:
    folder = RunFolder(path)
    return folder.config if folder.config.exists() else folder.database


def own_files(folder: RunFolder) -> list[Path]:
    """The database comes after what describes it, so that a run half deleted is still listed."""
    beside = [Path(f"{folder.database}-{end}") for end in ("wal", "shm", "journal")]
    return [
        folder.control,
        folder.log,
        folder.config,
        folder.database,
        *beside,
        folder.scan_lock,
        folder.lock,
    ]


def delete_run(folder: RunFolder) -> None:
    """Delete a run's files, and its folder if that leaves it empty. Raises RunIsLive under an engine or a scan."""
    with folder.owned(), folder.scanned():
        for path in own_files(folder):
            try:
                path.unlink(missing_ok=True)
            except OSError as error:
                raise StoreError(f"cannot delete {path}: {error.strerror}.") from None
    if folder.path.resolve() != Path.cwd():
        with contextlib.suppress(OSError):
            folder.path.rmdir()
