"""The writes with which an engine creates, runs and resumes a run. A trace's own writes are in recorder.py.

No function here changes anything: each returns writes, which its caller commits together, with `Writer.transact`.
"""

import os
import sqlite3
import time
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from importlib.metadata import version
from typing import Any, NamedTuple

from vftui.core.text import Json, field_paths, to_json_text
from vftui.core.traces.task_metrics import TaskMetrics
from vftui.store.rows import SKIPPED, EvalInfo
from vftui.store.schema import ATTEMPT_COLUMNS, NEXT_SEQ, STATE_COLUMNS, insert
from vftui.store.writer import Write

UPDATE_STATUS = "UPDATE run SET status = ?, stop_reason = ?, note = ?, concurrency = ?, notices = ?"
HEARTBEAT = "UPDATE engines SET heartbeat = ? WHERE owner = ?"
TOUCH_ROLLOUT = insert("touched", ("id",))
SET_RESAMPLED = "UPDATE rollouts SET resampled = 1 WHERE id = ?"
SET_COUNTED = (
    f"UPDATE rollouts SET counted = ?, note = nullif(note, '{SKIPPED}'), seq = {NEXT_SEQ} WHERE id = ?"
)
SET_TASK_TYPE = "UPDATE tasks SET type = ? WHERE id = ?"
SET_EVAL_STOP = "UPDATE evals SET stop_reason = ? WHERE id = ?"
SET_NAME_AND_TAGS = "UPDATE run SET name = ?, tags = ?"
SET_SUMMARY = "UPDATE run SET summary = ?"
DROP_UNUSED_TASKS: Write = "DELETE FROM tasks WHERE id NOT IN (SELECT task_id FROM rollouts)", [()]

# An earlier attempt with one of these notes is what the next one scores, in place of running the rollout.
SCORE_AGAIN = "scored again"
MARK_AGAIN = "marked again"
"""By vftui's own matchers and verdict readers alone, and with no call."""

_ATTEMPT = ", ".join(ATTEMPT_COLUMNS)
_SHORT_CHARS = 60
_TASK = ("id", "ref", "idx", "key", "source", "title", "type", "data", "short")
_BLANK = {"phase": "'pending'", "turns": 0, "branches": 0, "truncated": 0, "diverged": 0}


class TaskEntry(NamedTuple):
    """A task as the store keeps it."""

    idx: int
    key: str
    source: str
    title: str | None
    type: str
    data: str
    short: str
    paths: tuple[tuple[str, ...], ...]
    """The keys that lead to each field that is set."""


def index_fields(data: Json) -> tuple[str, tuple[tuple[str, ...], ...]]:
    """A task's `short` and `paths`."""
    found = {path: value for path, value in field_paths(data).items() if value is not None}
    short = {
        ".".join(path): value
        for path, value in found.items()
        if isinstance(value, int | float) or (isinstance(value, str) and len(value) <= _SHORT_CHARS)
    }
    return to_json_text(short), tuple(found)


def new_row(table: str, on_conflict: str = "ABORT", **columns: Any) -> Write:
    values = [to_json_text(value) if isinstance(value, dict | list) else value for value in columns.values()]
    return insert(table, tuple(columns), on_conflict), [values]


def save_eval(info: EvalInfo) -> Write:
    return new_row("evals", "REPLACE", **{name: getattr(info, name) for name in EvalInfo.__slots__})


def save_task_metrics(eval_id: int, metrics: TaskMetrics) -> Write:
    """Store a task's own metrics with its eval. It comes after `save_eval`, which drops them."""
    statement = "UPDATE evals SET spec = json_set(spec, '$.task_metrics', json(?)) WHERE id = ?"
    return statement, [(to_json_text(asdict(metrics)), eval_id)]


def add_engine(owner: str, concurrency: int) -> Iterator[Write]:
    """Make this process the run's owner, from the moment that these writes are taken."""
    now = time.time()
    yield new_row(
        "engines", owner=owner, version=version("vftui"), pid=os.getpid(), started=now, heartbeat=now
    )
    yield (
        "UPDATE run SET status = 'running', stop_reason = NULL, note = NULL, concurrency = ?",
        [(concurrency,)],
    )


def add_tasks(tasks: list[tuple[int, str, TaskEntry]]) -> list[Write]:
    """Store tasks. Each task comes with its id and its ref."""
    shapes = dict.fromkeys(task.paths for _, _, task in tasks)
    paths = [(to_json_text(path),) for path in dict.fromkeys(path for shape in shapes for path in shape)]
    return [
        (insert("tasks", _TASK), [(task_id, ref, *task[:-1]) for task_id, ref, task in tasks]),
        (insert("task_fields", ("path",), "IGNORE"), paths),
    ]


def add_rollouts(places: Iterable[tuple[int, int, int]]) -> Write:
    """Add pending rollouts. Each place is a task's id, an eval's id and the rollout's number."""
    return (
        f"INSERT OR IGNORE INTO rollouts (task_id, eval_id, number, seq) VALUES (?, ?, ?, {NEXT_SEQ})",
        places,
    )


def add_requested_rollouts(task_id: int, task: TaskEntry, ids: Iterable[int]) -> list[Write]:
    """For a server: store the task unless it is there, and number its rollouts on from the last request's."""
    ref = "iif(EXISTS (SELECT 1 FROM tasks WHERE ref = ?2), ?2 || '.' || ?1, ?2)"
    number = "(SELECT coalesce(max(number), -1) + 1 FROM rollouts WHERE task_id = ?2 AND eval_id = 1)"
    (_, rows), fields = add_tasks([(task_id, str(task.idx), task)])
    return [
        (
            f"INSERT OR IGNORE INTO tasks ({', '.join(_TASK)}) VALUES (?1, {ref}, ?3, ?4, ?5, ?6, ?7, ?8, ?9)",
            rows,
        ),
        fields,
        (
            f"INSERT INTO rollouts (id, task_id, eval_id, number, seq) VALUES (?1, ?2, 1, {number}, {NEXT_SEQ})",
            [(rollout_id, task_id) for rollout_id in ids],
        ),
    ]


def requeue(rollout_ids: Iterable[int]) -> list[Write]:
    """Keep each rollout's attempt as history and make a new, pending one, which will replay its replies."""
    rows, begun = [(rollout_id,) for rollout_id in rollout_ids], "id = ? AND phase != 'pending'"
    archive = (
        f"INSERT INTO attempts (rollout_id, attempt, {_ATTEMPT}) SELECT id, attempt, {_ATTEMPT} FROM rollouts"
    )
    blank = ", ".join(f"{name} = {_BLANK.get(name, 'NULL')}" for name in STATE_COLUMNS)
    return [
        (f"{archive} WHERE {begun}", rows),
        (f"UPDATE rollouts SET seq = {NEXT_SEQ}, attempt = attempt + 1, {blank} WHERE {begun}", rows),
    ]


def keep_traces(rollout_ids: Iterable[int], note: str) -> Write:
    """Make the next attempt of each scored rollout only score its stored trace. It comes before `requeue`."""
    query = "UPDATE rollouts SET note = ? WHERE id = ? AND phase = 'success'"
    return query, [(note, rollout_id) for rollout_id in rollout_ids]


def change_kept_traces(eval_id: int, note: str | None) -> Write:
    """Change what becomes of the traces that a resume left to be scored. Without a note, they run again after all."""
    query = f"""UPDATE attempts SET note = ? WHERE note IN ('{SCORE_AGAIN}', '{MARK_AGAIN}')
                AND rollout_id IN (SELECT id FROM rollouts WHERE phase != 'success' AND eval_id = ?)"""
    return query, [(note, eval_id)]


def forget_replies(rollout_ids: Iterable[int], resampled: bool) -> Write:
    """Make the next attempt ask the model afresh. It comes after `requeue`."""
    query = f"""UPDATE rollouts SET seq = {NEXT_SEQ}, replay_from = attempt, resampled = resampled OR ?
                WHERE id = ? AND attempt > 1"""
    return query, [(resampled, rollout_id) for rollout_id in rollout_ids]


def skip(rollout_ids: Iterable[int]) -> Write:
    """Stop counting rollouts that a race has made needless. A resume counts them again."""
    query = f"UPDATE rollouts SET counted = 0, note = '{SKIPPED}', seq = {NEXT_SEQ} WHERE id = ?"
    return query, ((rollout_id,) for rollout_id in rollout_ids)


def set_costs(costs: list[tuple[float, sqlite3.Row]]) -> list[Write]:
    """Set the costs of earlier calls. Each cost comes with its row of `metered_calls`."""
    query = "UPDATE calls SET cost_usd = ? WHERE rollout_id = ? AND attempt = ? AND trace = ? AND number = ?"
    rows = [
        (cost, call["rollout_id"], call["attempt"], call["trace"], call["number"]) for cost, call in costs
    ]
    return [(query, rows), (TOUCH_ROLLOUT, {(call["rollout_id"],) for _, call in costs})]
