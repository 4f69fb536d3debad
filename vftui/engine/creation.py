"""Makes a new run: its folder, its config and a pending row for every rollout."""

import re
import secrets
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from vftui.config.load import to_table, to_toml
from vftui.config.run import RunConfig
from vftui.core.errors import InputError
from vftui.core.secrets import redact
from vftui.core.text import to_json_text, well_formed
from vftui.engine.matching import TaskMatch
from vftui.engine.shelf import TaskEntry, TaskShelf
from vftui.plugins import registry
from vftui.store import catalog, statements
from vftui.store.batches import Row
from vftui.store.folder import RunFolder
from vftui.store.reader import RunReader
from vftui.store.writer import Writer

_ROLLOUTS_A_COMMIT = 2000
_CHARS_A_COMMIT = 1 << 20
_DROP_UNUSED_TASKS = "DELETE FROM tasks WHERE id NOT IN (SELECT task_id FROM rollouts)"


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
    benchmark = registry.benchmark_named(registry.TASKSET, config.taskset.id)
    path = benchmark or getattr(config.taskset, "path", None) or config.taskset.name
    source = Path(str(path)).name.partition(".")[0]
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
    for batch in _batches(rows, _ROLLOUTS_A_COMMIT // rollouts):
        slots = [(row[0], number) for row in batch for number in range(rollouts)]
        await writer.transact((statements.INSERT_TASK, batch), (statements.INSERT_ROLLOUT, slots))


async def add_new_tasks(writer: Writer, reader: RunReader, shelf: TaskShelf, match: TaskMatch) -> None:
    """Store the tasks that a resume adds, a few at a time. They are no part of the run until they have
    rollouts, so those that an interrupted resume left are dropped first."""
    if not match.new:
        return
    await writer.transact((_DROP_UNUSED_TASKS, [()]))
    entries = ((task_id, shelf.entry(match.positions[task_id])) for task_id in match.new)
    refs = {ref for (ref,) in reader.query("SELECT ref FROM tasks")}
    for batch in _batches(task_rows(entries, refs), _ROLLOUTS_A_COMMIT):
        await writer.transact((statements.INSERT_TASK, batch))


def _batches(rows: Iterable[Row], most: int) -> Iterator[list[Row]]:
    """Rows of `task_rows`, in lists that are bounded in both number and size."""
    batch: list[Row] = []
    size = 0
    for row in rows:
        batch.append(row)
        size += len(row[-1])
        if len(batch) >= most or size >= _CHARS_A_COMMIT:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
