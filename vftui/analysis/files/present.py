"""The words for kept files, which the command line and the app share."""

from collections.abc import Iterable

from vftui.store.files import KeptFile
from vftui.store.rows import RolloutRow, RunInfo


def word_for(file: KeptFile) -> str:
    return "left out" if file.is_left_out else str(file.change)


def size_of(file: KeptFile) -> str:
    if file.kind == "link":
        return "link"
    if file.size is None or file.kind != "file":
        return ""
    for unit, size in (("TB", 1 << 40), ("GB", 1 << 30), ("MB", 1 << 20), ("kB", 1 << 10)):
        if file.size >= size:
            return f"{file.size / size:,.1f} {unit}"
    return f"{file.size} B"


def in_reading_order(files: Iterable[KeptFile]) -> list[KeptFile]:
    """Sort the files: for each trace, the agent's own changes, then logs and artifacts, then what is left out."""
    return sorted(
        files, key=lambda file: (file.trace, file.is_left_out, file.change == "collected", file.path)
    )


def why_none(run: RunInfo, row: RolloutRow) -> str:
    if run.imported_from:
        return "An imported run has no files."
    if run.evals[0].config.get("keep") is False:
        return "No files were kept, since keep is false."
    if run.live and not row.done:
        return "No files yet. They are kept when the agent ends."
    if not row.done:
        return "No files yet, since this rollout is unfinished. A resume makes them."
    return "This rollout kept no files."
