"""Makes a new run: its folder, its config and a pending row for every rollout."""

import re
import secrets
import time
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import TypeVar

from vftui.config.load import to_table, to_toml
from vftui.config.run import RunConfig
from vftui.core.errors import InputError
from vftui.core.secrets import redact
from vftui.core.text import to_json_text, well_formed
from vftui.engine.shelf import TaskEntry
from vftui.store import catalog, statements
from vftui.store.folder import RunFolder
from vftui.store.writer import Writer

T = TypeVar("T")

_TASKS_A_COMMIT = 2000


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


def make_folder(config: RunConfig) -> RunFolder:
    check_output_folder(config.output_dir)
    name = re.sub(
        r"[^\w-]+",
        "-",
        Path(str(getattr(config.taskset, "path", config.taskset.name))).name.partition(".")[0],
    )
    run_id = f"{time.strftime('%Y%m%d-%H%M%S')}-{name[:32] or 'run'}-{secrets.token_hex(2)}"
    path = (config.output_dir or catalog.RUNS / run_id).absolute()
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


async def add_tasks(
    writer: Writer, tasks: Iterable[tuple[int, TaskEntry]], rollouts: int, taken: set[str]
) -> None:
    """`tasks` pairs each with its new id. `taken` holds the refs in use, and gains the new ones."""

    def ref_for(entry: TaskEntry, task_id: int) -> str:
        ref = str(entry.idx) if str(entry.idx) not in taken else f"{entry.idx}.{task_id}"
        taken.add(ref)
        return ref

    for batch in _batches(tasks, max(1, _TASKS_A_COMMIT // rollouts)):
        rows = [(id_, e.idx, ref_for(e, id_), e.key, e.title, e.type, e.data) for id_, e in batch]
        slots = [(id_, number) for id_, _ in batch for number in range(rollouts)]
        await writer.transact((statements.INSERT_TASK, rows), (statements.INSERT_ROLLOUT, slots))


def _batches(items: Iterable[T], size: int) -> Iterator[list[T]]:
    rest = iter(items)
    while batch := list(islice(rest, size)):
        yield batch
