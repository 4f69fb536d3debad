"""Picks the tasks and rollouts that an export or a report needs, without loading the others."""

from collections.abc import Iterator

from vftui.core.text import Json, from_json
from vftui.store.reader import RunReader


def last_task(reader: RunReader) -> int:
    return reader.column("SELECT coalesce(max(id), 0) FROM tasks")[0]


def task_data(reader: RunReader, last: int) -> Iterator[Json]:
    """The data of each task with a counted rollout, up to an id. Each is read alone, since one may be large."""
    query = "SELECT DISTINCT task_id FROM rollouts WHERE counted AND task_id <= ?"
    for task_id in reader.column(query, last):
        [(data,)] = reader.query("SELECT data FROM tasks WHERE id = ?", task_id)
        yield from_json(data)
