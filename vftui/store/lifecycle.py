"""What an engine reads and writes to create, run and resume a run. A trace's own writes are in recorder.py.

A function that returns writes changes nothing: its caller commits them together, with `Writer.transact`.
"""

import os
import sqlite3
import time
from collections.abc import Iterable, Iterator
from importlib.metadata import version
from typing import Any, NamedTuple

from vftui.core.calls import CallHistory
from vftui.core.text import Json, field_paths, from_json, to_json_text
from vftui.store.episodes.scores import COUNTS, IS_SCORED, OF_ATTEMPT
from vftui.store.reader import PICO_COST, RunReader
from vftui.store.rows import SKIPPED, EvalInfo
from vftui.store.schema import ATTEMPT_COLUMNS, NEXT_SEQ, STATE_COLUMNS, insert
from vftui.store.traces import LOSSY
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
_KEPT = f"""FROM rollouts r JOIN attempts a ON a.rollout_id = r.id AND a.attempt = (
                SELECT max(attempt) FROM attempts
                WHERE rollout_id = r.id AND phase = 'success' AND attempt >= r.replay_from)
            WHERE a.note IN ('{SCORE_AGAIN}', '{MARK_AGAIN}')"""
# After an error, such as a stored verdict that cannot be read, the next attempt may ask the judge.
_IS_FREE = f"""a.note = '{MARK_AGAIN}' AND NOT EXISTS (
               SELECT 1 FROM attempts WHERE rollout_id = r.id AND attempt > a.attempt AND phase = 'error')"""
_IS_SKIPPED = f"r.note IS '{SKIPPED}'"
_PENDING = """SELECT r.task_id, r.eval_id, r.number, r.id, t.ref, r.attempt, r.replay_from
              FROM rollouts r JOIN tasks t ON t.id = r.task_id WHERE r.phase = 'pending' AND r.counted"""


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


class PendingRollout(NamedTuple):
    """Its first three fields are its place in the queue."""

    task_id: int
    eval_id: int
    number: int
    id: int
    ref: str
    attempt: int
    replay_from: int


def new_row(table: str, on_conflict: str = "ABORT", **columns: Any) -> Write:
    values = [to_json_text(value) if isinstance(value, dict | list) else value for value in columns.values()]
    return insert(table, tuple(columns), on_conflict), [values]


def save_eval(info: EvalInfo) -> Write:
    return new_row("evals", "REPLACE", **{name: getattr(info, name) for name in EvalInfo.__slots__})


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
    """Each task comes with its id and its ref."""
    shapes = dict.fromkeys(task.paths for _, _, task in tasks)
    paths = [(to_json_text(path),) for path in dict.fromkeys(path for shape in shapes for path in shape)]
    return [
        (insert("tasks", _TASK), [(task_id, ref, *task[:-1]) for task_id, ref, task in tasks]),
        (insert("task_fields", ("path",), "IGNORE"), paths),
    ]


def add_rollouts(places: Iterable[tuple[int, int, int]]) -> Write:
    """Each place is a task's id, an eval's id and the rollout's number."""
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
    """Each cost comes with its row of `metered_calls`."""
    query = "UPDATE calls SET cost_usd = ? WHERE rollout_id = ? AND attempt = ? AND trace = ? AND number = ?"
    rows = [
        (cost, call["rollout_id"], call["attempt"], call["trace"], call["number"]) for cost, call in costs
    ]
    return [(query, rows), (TOUCH_ROLLOUT, {(call["rollout_id"],) for _, call in costs})]


def pending_after(reader: RunReader, place: tuple[int, ...]) -> list[PendingRollout]:
    """The next page of the eval that `place` is in."""
    order = "r.task_id, r.eval_id, r.number"
    query = f"{_PENDING} AND ({order}) > (?1, ?2, ?3) AND +r.eval_id = ?2 ORDER BY {order} LIMIT 256"
    rows = reader.query(query, *place)
    return [PendingRollout(*row) for row in rows]


def pending_by_id(reader: RunReader, rollout_id: int) -> list[PendingRollout]:
    return [PendingRollout(*row) for row in reader.query(f"{_PENDING} AND r.id = ?", rollout_id)]


def task_results(reader: RunReader, eval_id: int, after_task: int) -> list[sqlite3.Row]:
    """For an eval's next few tasks: the id, whether it is open, its rollouts, and the rewards' count, sum and ends."""
    query = """SELECT task_id, max(phase NOT IN ('success', 'error', 'cancelled')), count(*), count(reward),
                      total(reward), min(reward), max(reward)
               FROM rollouts WHERE task_id > ? AND +eval_id = ? AND counted
               GROUP BY task_id ORDER BY task_id LIMIT 64"""
    return reader.query(query, after_task, eval_id)


def rewarded_roles(reader: RunReader, eval_id: int, first_task: int, last_task: int) -> set[str]:
    """The roles whose rewards make those of an eval's rollouts of some tasks."""
    query = f"""SELECT DISTINCT s.agent FROM rollouts r CROSS JOIN {OF_ATTEMPT}
                AND r.task_id BETWEEN ? AND ? AND +r.eval_id = ? AND r.counted
                AND {IS_SCORED} AND {COUNTS} AND s.scores IS NOT NULL"""
    return {role for (role,) in reader.query(query, first_task, last_task, eval_id)}


def not_begun(reader: RunReader, eval_id: int, after_task: int) -> Iterable[int]:
    """The ids of an eval's rollouts of those later tasks of which it has begun none."""
    query = """SELECT id FROM rollouts r WHERE task_id > ? AND +eval_id = ? AND counted AND NOT EXISTS (
                   SELECT 1 FROM rollouts WHERE task_id = r.task_id AND eval_id = r.eval_id
                   AND (phase != 'pending' OR attempt > 1))"""
    return reader.column(query, after_task, eval_id)


def has_unfinished(reader: RunReader) -> bool:
    query = "SELECT 1 FROM rollouts WHERE counted AND phase NOT IN ('success', 'error', 'cancelled') LIMIT 1"
    return bool(reader.query(query))


def has_results(reader: RunReader, eval_id: int) -> bool:
    """Whether any rollout of the eval was scored or cancelled, or got a reply."""
    query = """SELECT 1 FROM rollouts r WHERE eval_id = ? AND (phase IN ('success', 'cancelled') OR EXISTS (
                   SELECT 1 FROM calls WHERE rollout_id = r.id AND (reply IS NOT NULL OR node IS NOT NULL))) LIMIT 1"""
    return bool(reader.query(query, eval_id))


def engines(reader: RunReader) -> list[sqlite3.Row]:
    return reader.query("SELECT owner, pid, started FROM engines ORDER BY id")


def tasks_of(reader: RunReader, eval_id: int) -> list[sqlite3.Row]:
    """The eval's tasks: those that it no longer counts first, and the latest first among equals."""
    query = f"""SELECT t.id, t.idx, t.ref, t.key, t.type, max(r.counted OR {_IS_SKIPPED}) AS counted
               FROM tasks t JOIN rollouts r ON r.task_id = t.id WHERE r.eval_id = ?
               GROUP BY t.id ORDER BY 6, t.id DESC"""
    return reader.query(query, eval_id)


def next_task_id(reader: RunReader) -> int:
    """A task with no rollout is left from a resume that was interrupted, so its id is free."""
    [(task_id,)] = reader.query("SELECT coalesce(max(task_id), -1) + 1 FROM rollouts")
    return int(task_id)


def rollout_ids(reader: RunReader, eval_id: int) -> Iterable[int]:
    return reader.column("SELECT id FROM rollouts WHERE eval_id = ? ORDER BY task_id, number", eval_id)


def rollout_states(reader: RunReader, eval_id: int) -> list[sqlite3.Row]:
    query = f"""SELECT task_id, r.id, number, counted, {_IS_SKIPPED} AS skipped, phase, type, turns, truncated,
                       stop_condition FROM rollouts r JOIN tasks t ON t.id = task_id
                WHERE eval_id = ? ORDER BY task_id, number"""
    return reader.query(query, eval_id)


def kept_attempt(reader: RunReader, rollout_id: int) -> tuple[int, str, bool] | None:
    """The attempt whose trace was kept to be scored again, its note, and whether that may make no call."""
    rows = reader.query(f"SELECT a.attempt, a.note, {_IS_FREE} {_KEPT} AND r.id = ?", rollout_id)
    return next(((attempt, note, bool(is_free)) for attempt, note, is_free in rows), None)


def count_to_mark(reader: RunReader) -> int:
    [(count,)] = reader.query(f"SELECT count(*) {_KEPT} AND r.phase = 'pending' AND r.counted AND {_IS_FREE}")
    return int(count)


def lossy_names(reader: RunReader) -> set[str]:
    """The fields of any rollout's state or info that JSON did not keep as they were."""
    query = f"""SELECT DISTINCT value FROM traces s JOIN rollouts r ON r.id = s.rollout_id AND r.attempt = s.attempt,
                json_each(scoring, '$.{LOSSY}') WHERE counted"""
    return {name for (name,) in reader.query(query)}


def metered_calls(reader: RunReader, eval_id: int, priced_too: bool) -> list[sqlite3.Row]:
    query = """SELECT c.rollout_id, c.attempt, trace, c.number, role, model, replay_of, input_tokens, cache_read_tokens,
                      cache_write_tokens, output_tokens, reasoning_tokens, cost_usd, raw_usage,
                      (SELECT agent FROM traces t
                       WHERE (t.rollout_id, t.attempt, t.trace) = (c.rollout_id, c.attempt, c.trace)) AS agent
               FROM calls c CROSS JOIN rollouts r ON r.id = c.rollout_id
               WHERE r.eval_id = ? AND input_tokens IS NOT NULL AND (cost_usd IS NULL OR ?)"""
    return reader.query(query, eval_id, priced_too)


def call_histories(reader: RunReader) -> dict[tuple[str, str], CallHistory]:
    """What the budget needs to know of the run's own calls, by role and model."""
    reply = "(SELECT body FROM messages WHERE hash = reply)"
    return histories_of(reader, "calls WHERE replay_of IS NULL", reply)


def histories_of(reader: RunReader, calls: str, reply: str) -> dict[tuple[str, str], CallHistory]:
    """`calls` is a table with a WHERE, and `reply` the text of one. A call refused with no tokens is left out."""
    rows = reader.query(f"""
        SELECT role, model, count(cost_usd), coalesce(sum({PICO_COST}), 0), coalesce(max({PICO_COST}), 0),
               coalesce(max(output_tokens), 0), count(*) - count(cost_usd),
               coalesce(max(CASE WHEN input_tokens IS NULL THEN length(CAST({reply} AS BLOB)) END), 0)
        FROM {calls} AND (
            input_tokens + output_tokens > 0 OR cost_usd > 0 OR (
                input_tokens IS NULL AND json_extract(error, '$.status_code') IS NULL
                AND json_extract(error, '$.type') IS NOT 'unreachable'))
        GROUP BY role, model""")
    return {(role, model): CallHistory(*sums) for role, model, *sums in rows}


def has_answered(reader: RunReader, eval_id: int, role: str, model: str) -> bool:
    query = """SELECT 1 FROM calls CROSS JOIN rollouts r ON r.id = rollout_id
               WHERE eval_id = ? AND role = ? AND model = ? AND reply IS NOT NULL LIMIT 1"""
    return bool(reader.query(query, eval_id, role, model))


def first_sampling(reader: RunReader, role: str, label: str | None, model: str) -> tuple[str, Json] | None:
    """The dialect of a model's first answered call and its settings, or else that of a failed one and none.

    A call with that label goes first.
    """
    query = """SELECT dialect, (SELECT body FROM blobs WHERE hash = sampling AND reply IS NOT NULL) FROM calls
               WHERE role = ? AND model = ? ORDER BY reply IS NULL, label IS NOT ?, start LIMIT 1"""
    return next(
        ((dialect, from_json(sent or "{}")) for dialect, sent in reader.query(query, role, model, label)),
        None,
    )
