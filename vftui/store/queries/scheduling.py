"""Reads which rollouts are still to run, and the results by task that a race is decided on."""

import sqlite3
from collections.abc import Iterable
from typing import NamedTuple

from vftui.store.episodes.scores import COUNTS, IS_SCORED, OF_ATTEMPT
from vftui.store.reader import RunReader
from vftui.store.schema import DONE_PHASES_SQL

_PENDING = """SELECT r.task_id, r.eval_id, r.number, r.id, t.ref, r.attempt, r.replay_from
              FROM rollouts r JOIN tasks t ON t.id = r.task_id WHERE r.phase = 'pending' AND r.counted"""


class PendingRollout(NamedTuple):
    """A rollout that has yet to start. Its first three fields are its place in the queue."""

    task_id: int
    eval_id: int
    number: int
    id: int
    ref: str
    attempt: int
    replay_from: int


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
    query = f"""SELECT task_id, max(phase NOT IN {DONE_PHASES_SQL}), count(*), count(reward),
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
    query = f"SELECT 1 FROM rollouts WHERE counted AND phase NOT IN {DONE_PHASES_SQL} LIMIT 1"
    return bool(reader.query(query))
