"""The SQL that an import needs besides a run's own: it meets tasks and rollouts in any order."""

import sqlite3
from collections import Counter
from typing import NamedTuple

from vftui.core.text import content_key
from vftui.store.schema import NEXT_SEQ
from vftui.store.writer import Write

ADD_ROLLOUT = f"INSERT INTO rollouts (id, task_id, eval_id, number, seq) VALUES (?, ?, ?, ?, {NEXT_SEQ})"
SET_NOTICES = "UPDATE run SET notices = ?"

_NEW_ID = "(SELECT new FROM new_ids WHERE old = {})"
# By way of negative ids, since no two rows may have one id even for a moment.
ORDER_TASKS: list[Write] = [
    (sql, [()])
    for sql in (
        "CREATE TEMP TABLE new_ids (old INTEGER PRIMARY KEY, new INTEGER)",
        """INSERT INTO new_ids SELECT * FROM (SELECT id, row_number() OVER (ORDER BY idx, id) - 1 AS new FROM tasks)
           WHERE id != new""",
        f"UPDATE tasks SET id = -1 - {_NEW_ID.format('id')} WHERE id IN (SELECT old FROM new_ids)",
        "UPDATE tasks SET id = -1 - id WHERE id < 0",
        f"UPDATE rollouts SET task_id = -1 - {_NEW_ID.format('task_id')} WHERE task_id IN (SELECT old FROM new_ids)",
        "UPDATE rollouts SET task_id = -1 - task_id WHERE task_id < 0",
    )
]
"""Gives the tasks their ids in the order of their idx."""

_SCRATCH = """
    CREATE TABLE tasks (id INTEGER PRIMARY KEY, eval_id, name, idx, ref, UNIQUE (name, eval_id), UNIQUE (eval_id, ref));
    CREATE TABLE rollouts (task_id, number, name UNIQUE, place, PRIMARY KEY (task_id, number)) WITHOUT ROWID;
"""


class TaskPlace(NamedTuple):
    id: int
    idx: int
    ref: str
    is_new: bool


class Numbering:
    """Numbers tasks and rollouts as they come. It keeps them in a temporary file, so that they cost no memory."""

    def __init__(self) -> None:
        self._connection = sqlite3.connect("")
        self._connection.executescript(_SCRATCH)
        self._tasks = 0
        self._numbered = Counter[str | None]()

    def close(self) -> None:
        self._connection.close()

    def task(self, eval_id: int, taskset: str | None, name: str, idx: int | None) -> TaskPlace:
        """Without an idx, a task gets the one that it has in another eval, or else its taskset's next."""
        run, name = self._connection.execute, content_key([taskset, name])
        query = "SELECT eval_id, id, idx, ref FROM tasks WHERE name = ? ORDER BY eval_id != ? LIMIT 1"
        known = run(query, (name, eval_id)).fetchone()
        if known and known[0] == eval_id:
            return TaskPlace(known[1], known[2], known[3], False)
        if idx is None:
            idx = int(known[2]) if known else self._numbered[taskset]
            self._numbered[taskset] += not known
        task_id, self._tasks = self._tasks, self._tasks + 1
        is_taken = run("SELECT 1 FROM tasks WHERE eval_id = ? AND ref = ?", (eval_id, str(idx))).fetchone()
        ref = f"{idx}.{task_id}" if is_taken else str(idx)
        run("INSERT INTO tasks VALUES (?, ?, ?, ?, ?)", (task_id, eval_id, name, idx, ref))
        return TaskPlace(task_id, idx, ref, True)

    def place_of(self, name: str) -> str | None:
        """Where in the source a rollout of this name was, if one has been numbered."""
        found = self._connection.execute("SELECT place FROM rollouts WHERE name = ?", (content_key(name),))
        return next((str(place) for (place,) in found), None)

    def number(self, task_id: int, wanted: int | None, name: str | None, place: str) -> int:
        """A rollout's number: the one that it wants if that is free, and else the task's next."""
        query = """INSERT INTO rollouts SELECT ?1, iif(
                       ?2 IS NULL OR EXISTS (SELECT 1 FROM rollouts WHERE task_id = ?1 AND number = ?2),
                       (SELECT coalesce(max(number), -1) + 1 FROM rollouts WHERE task_id = ?1), ?2), ?3, ?4
                   RETURNING number"""
        values = (task_id, wanted, name and content_key(name), name and place)
        [(number,)] = self._connection.execute(query, values)
        return int(number)
