"""Reads what a stored run has done so far, for a resume and for the runs that are derived from it."""

import sqlite3
from collections.abc import Iterable

from vftui.store.lifecycle import MARK_AGAIN, SCORE_AGAIN
from vftui.store.reader import RunReader
from vftui.store.rows import SKIPPED
from vftui.store.traces import LOSSY

_KEPT = f"""FROM rollouts r JOIN attempts a ON a.rollout_id = r.id AND a.attempt = (
                SELECT max(attempt) FROM attempts
                WHERE rollout_id = r.id AND phase = 'success' AND attempt >= r.replay_from)
            WHERE a.note IN ('{SCORE_AGAIN}', '{MARK_AGAIN}')"""
# After an error, such as a stored verdict that cannot be read, the next attempt may ask the judge.
_IS_FREE = f"""a.note = '{MARK_AGAIN}' AND NOT EXISTS (
               SELECT 1 FROM attempts WHERE rollout_id = r.id AND attempt > a.attempt AND phase = 'error')"""
_IS_SKIPPED = f"r.note IS '{SKIPPED}'"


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
