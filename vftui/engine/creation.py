"""Makes a new run: its folder, its config and a pending row for every rollout."""

import re
import secrets
import time
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from vftui.config.load import to_table, to_toml
from vftui.config.run import RunConfig
from vftui.core.errors import InputError
from vftui.core.secrets import redact
from vftui.core.text import to_json_text, well_formed
from vftui.engine.shelf import TaskEntry, TaskShelf
from vftui.store import catalog, statements
from vftui.store.batches import Row
from vftui.store.folder import RunFolder
from vftui.store.writer import Writer

_ROLLOUTS_A_COMMIT = 2000


def check_output_folder(path: Path | None) -> None:
    if path is None:
        return
    folder = RunFolder(path)
    if folder.database.exists():
        raise InputError(
            f"{path} already holds a run. Go on with it (vftui resume {path}), or choose another -o."
        )
    if path.is_file() or folder.config.exists():
        raise InputError(
            f"{path} is a file, or holds a config.toml that the run's would replace. Choose another -o."
        )


def new_run_path(config: RunConfig) -> Path:
    source = Path(str(getattr(config.taskset, "path", None) or config.taskset.name)).name.partition(".")[0]
    name = re.sub(r"[^\w-]+", "-", source)[:32] or "run"
    return catalog.RUNS / f"{time.strftime('%Y%m%d-%H%M%S')}-{name}-{secrets.token_hex(2)}"


def make_folder(config: RunConfig) -> RunFolder:
    check_output_folder(config.output_dir)
    path = (config.output_dir or new_run_path(config)).absolute()
    try:
        path.mkdir(parents=True, exist_ok=config.output_dir is not None)
    except OSError as error:
        raise InputError(
            f"cannot make the run's folder {path}: {error.strerror}. Choose another with -o."
        ) from None
    return RunFolder(path)


def save_config(folder: RunFolder, config: RunConfig) -> None:
    """Whole or not at all, so that a full disk leaves the old one."""
    draft = folder.config.with_suffix(".new")
    try:
        draft.write_text(
            redact(well_formed(to_toml(config.model_copy(update={"output_dir": None})))), encoding="utf-8"
        )
        draft.replace(folder.config)
    except OSError as error:
        draft.unlink(missing_ok=True)
        raise InputError(f"cannot write {folder.config}: {error.strerror}.") from None


def config_columns(config: RunConfig) -> tuple[str, str]:
    portable = config.model_copy(update={"output_dir": None})
    return to_json_text(to_table(portable)), to_json_text(to_table(portable, changed_only=True))


def task_rows(tasks: Iterable[tuple[int, TaskEntry]], taken: set[str]) -> Iterator[Row]:
    """`tasks` pairs each with its new id. `taken` holds the refs in use, and gains the new ones."""
    for task_id, entry in tasks:
        ref = f"{entry.idx}.{task_id}" if str(entry.idx) in taken else str(entry.idx)
        taken.add(ref)
        yield task_id, entry.idx, ref, entry.key, entry.title, entry.type, entry.data


async def add_tasks(writer: Writer, shelf: TaskShelf, rollouts: int) -> None:
    rows = task_rows(enumerate(shelf.entries()), set())
    while batch := list(islice(rows, max(1, _ROLLOUTS_A_COMMIT // rollouts))):
        slots = [(row[0], number) for row in batch for number in range(rollouts)]
        await writer.transact((statements.INSERT_TASK, batch), (statements.INSERT_ROLLOUT, slots))
