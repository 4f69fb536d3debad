"""The writes that shape a run, as steps for `Writer.transact`. A trace's own are in recorder.py."""

from collections.abc import Iterable

from vftui.store.connection import Row
from vftui.store.schema import NEXT_SEQ, STATE_COLUMNS

Step = tuple[str, Iterable[Row]]

INSERT_RUN = """INSERT INTO run (id, uid, created, status, concurrency, cwd, config, settings, identity, notices)
                VALUES (?, ?, ?, 'running', ?, ?, ?, ?, ?, ?)"""
UPDATE_CONFIG = """UPDATE run SET status = 'running', stop_reason = NULL, note = NULL,
                   concurrency = ?, config = ?, settings = ?, identity = ?"""
UPDATE_STATUS = "UPDATE run SET status = ?, stop_reason = ?, note = ?, concurrency = ?, notices = ?"
INSERT_ENGINE = "INSERT INTO engines (owner, version, pid, started, heartbeat) VALUES (?, ?, ?, ?, ?)"
HEARTBEAT = "UPDATE engines SET heartbeat = ? WHERE owner = ?"
INSERT_TASK = "INSERT INTO tasks (id, idx, ref, key, title, type, data) VALUES (?, ?, ?, ?, ?, ?, ?)"
INSERT_ROLLOUT = f"INSERT OR IGNORE INTO rollouts (task_id, number, seq) VALUES (?, ?, {NEXT_SEQ})"
TOUCH_ROLLOUT = "INSERT INTO touched VALUES (?)"
SET_COST = "UPDATE calls SET cost_usd = ? WHERE rollout_id = ? AND attempt = ? AND number = ?"
SET_TASK_TYPE = "UPDATE tasks SET type = ? WHERE id = ?"
SET_RESAMPLED = "UPDATE rollouts SET resampled = 1 WHERE id = ?"
SET_COUNTED = f"UPDATE rollouts SET counted = ?, seq = {NEXT_SEQ} WHERE id = ?"

# An earlier attempt with one of these notes is what the next one scores, in place of running the rollout.
SCORE_AGAIN = "scored again"
MARK_AGAIN = "marked again"
"""By vftui's own matchers and verdict readers alone, and with no call."""

_STATE = ", ".join(STATE_COLUMNS)
_ARCHIVE = f"""INSERT INTO attempts (rollout_id, attempt, {_STATE})
               SELECT id, attempt, {_STATE} FROM rollouts WHERE id = ? AND phase != 'pending'"""
_RESET = f"""UPDATE rollouts SET seq = {NEXT_SEQ}, attempt = attempt + 1, phase = 'pending', note = NULL, timing = NULL,
             turns = 0, branches = 0, stop_condition = NULL, truncated = 0, reward = NULL, rewards = NULL,
             metrics = NULL, error = NULL, traceback = NULL, info = NULL, scoring = NULL
             WHERE id = ? AND phase != 'pending'"""
_FORGET_REPLIES = f"""UPDATE rollouts SET seq = {NEXT_SEQ}, replay_from = attempt, resampled = resampled OR ?
                      WHERE id = ? AND attempt > 1"""


def requeue(rollout_ids: Iterable[int]) -> list[Step]:
    """Keep each rollout's attempt as history and make a new, pending one, which will replay its replies."""
    rows = [(rollout_id,) for rollout_id in rollout_ids]
    return [(_ARCHIVE, rows), (_RESET, rows)]


def keep_traces(rollout_ids: Iterable[int], note: str) -> Step:
    """Before `requeue`: the new attempt of each that was scored only scores its stored trace."""
    query = "UPDATE rollouts SET note = ? WHERE id = ? AND phase = 'success'"
    return query, [(note, rollout_id) for rollout_id in rollout_ids]


def change_kept_traces(note: str | None) -> Step:
    """For those that a resume left to be scored. Without a note, they run again after all."""
    query = f"""UPDATE attempts SET note = ? WHERE note IN ('{SCORE_AGAIN}', '{MARK_AGAIN}')
                AND rollout_id IN (SELECT id FROM rollouts WHERE phase != 'success')"""
    return query, [(note,)]


def forget_replies(rollout_ids: Iterable[int], resampled: bool) -> Step:
    """After `requeue`: the new attempt asks the model afresh."""
    return _FORGET_REPLIES, [(resampled, rollout_id) for rollout_id in rollout_ids]
