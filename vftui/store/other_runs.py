"""What a new run reads of another, and a throwaway run through which its own tasks are paired with the other's."""

import sqlite3
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from vftui.core.errors import StoreError
from vftui.core.text import Json
from vftui.store import lifecycle
from vftui.store.lifecycle import TaskEntry
from vftui.store.reader import PAGE, RunReader, is_chosen
from vftui.store.rows import EvalInfo
from vftui.store.run_folders.folder import RunFolder
from vftui.store.schema import creation_script
from vftui.store.writer import Write


class StoredTask(NamedTuple):
    id: int
    idx: int
    ref: str
    identity: str
    """Its source, or in format 1 its key."""


def counted_tasks(reader: RunReader, chosen: bytes | None = None) -> Iterator[StoredTask]:
    """The tasks that have a counted rollout, or one that `filters.select` has chosen."""
    query = f"""SELECT id, idx, ref, coalesce(source, key) FROM tasks t WHERE id > ?2 AND EXISTS (
                    SELECT 1 FROM rollouts r WHERE task_id = t.id AND counted AND {is_chosen(chosen)})
                ORDER BY id LIMIT {PAGE}"""
    after = -1
    while page := reader.query(query, chosen, after):
        yield from (StoredTask(*row) for row in page)
        after = page[-1]["id"]


@contextmanager
def temporary_run(tasks: Iterable[tuple[int, TaskEntry]], config: Json) -> Iterator[RunReader]:
    """A temporary run with a pending rollout of each task, under its id. `config` is read after the tasks."""

    def writes() -> Iterator[Write]:
        for task_id, entry in tasks:
            yield from lifecycle.add_tasks([(task_id, str(entry.idx), entry)])
            yield lifecycle.add_rollouts([(task_id, 1, 0)])
        yield lifecycle.new_row("run", id="", uid="", created=0, status="stopped", concurrency=1, cwd="")
        yield lifecycle.new_row("engines", owner="", version="", pid=0, started=0, heartbeat=0)
        yield lifecycle.save_eval(EvalInfo(1, "", {}, config, {}, {}))

    with tempfile.TemporaryDirectory(prefix="vftui-tasks-") as path:
        folder = RunFolder(Path(path))
        try:
            with closing(sqlite3.connect(folder.database)) as connection:
                connection.executescript(
                    f"PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF; {creation_script()}"
                )
                for statement, rows in writes():
                    connection.executemany(statement, rows)
                connection.commit()
        except sqlite3.OperationalError as error:
            raise StoreError(f"cannot list the tasks in {path}: {error}. TMPDIR moves that folder.") from None
        with RunReader(folder) as reader:
            yield reader
