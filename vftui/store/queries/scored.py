"""Reads the scored rollouts of an eval, for a review and for comparing their scores with labels."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from vftui.core.text import to_json_text
from vftui.store.filtering.fields import ROLLOUT_NAME
from vftui.store.reader import PAGE, RunReader

_SCORED = "r.phase = 'success' AND r.counted AND +r.eval_id = ?1"


class ScoreSums(NamedTuple):
    """One score, over the scored rollouts of an eval that have it."""

    rollouts: int
    missing: int
    """Scored rollouts without it."""
    task_squares: int
    """The sum over the tasks of the square of their number of rollouts."""
    total: float
    squares: float
    low: float
    high: float
    is_graded: bool
    """Whether any value is neither 0 nor 1."""


def scored_rollouts(reader: RunReader, eval_id: int) -> Iterator[tuple[int, str, int]]:
    """The id, the task's ref and the number of each, a page at a time."""
    query = f"""SELECT r.id, t.ref, r.number FROM rollouts r CROSS JOIN tasks t ON t.id = r.task_id
                WHERE {_SCORED} AND r.id > ?2 ORDER BY r.id LIMIT {PAGE}"""
    after = 0
    while page := reader.query(query, eval_id, after):
        yield from ((rollout_id, ref, number) for rollout_id, ref, number in page)
        after = page[-1][0]


def score_sums(reader: RunReader, eval_id: int, score: str) -> ScoreSums:
    """Sum one score over an eval's scored rollouts. `score` is SQL for a number, as `Fields.as_score` gives it."""
    # With a limit, SQLite works each value out once, and not again for each sum.
    values = f"SELECT r.task_id, {score} AS v FROM rollouts r WHERE {_SCORED} LIMIT -1"
    tasks = f"""SELECT count(v) AS n, count(*) - count(v) AS missing, total(v) AS s, total(1.0 * v * v) AS q,
                       min(v) AS low, max(v) AS high, max(v NOT IN (0, 1)) AS graded FROM ({values}) GROUP BY task_id"""
    query = f"""SELECT coalesce(sum(n), 0), coalesce(sum(missing), 0), coalesce(sum(n * n), 0), total(s), total(q),
                       coalesce(min(low), 0), coalesce(max(high), 0), coalesce(max(graded), 0) FROM ({tasks})"""
    [row] = reader.query(query, eval_id)
    return ScoreSums(*row)


def scores_of(reader: RunReader, rollout_ids: Iterable[int], score: str) -> dict[int, float]:
    """The value of a score for those of some rollouts that have one."""
    query = f"SELECT r.id, {score} FROM json_each(?) j CROSS JOIN rollouts r ON r.id = j.value"
    rows = reader.query(query, to_json_text(list(rollout_ids)))
    return {rollout_id: value for rollout_id, value in rows if value is not None}


def names_of(reader: RunReader, rollout_ids: Iterable[int]) -> dict[int, tuple[int, str]]:
    """The eval and the name of each of some rollouts, in the order of their tasks."""
    query = f"""SELECT r.id, r.eval_id, {ROLLOUT_NAME.format(ref="t.ref")}
                FROM json_each(?) j CROSS JOIN rollouts r ON r.id = j.value CROSS JOIN tasks t ON t.id = r.task_id
                ORDER BY r.task_id, r.eval_id, r.number"""
    return {row[0]: (row[1], row[2]) for row in reader.query(query, to_json_text(list(rollout_ids)))}
