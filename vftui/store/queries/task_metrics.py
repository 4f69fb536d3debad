"""Reads what a task's own metrics are computed from."""

from collections.abc import Iterator

from vftui.core.text import Json, from_json
from vftui.store.reader import PAGE, RunReader


def notes(reader: RunReader, eval_id: int) -> Iterator[Json]:
    """The `trace.info` of each counted rollout that was scored or errored, in task order and a page at a time."""
    query = f"""SELECT r.task_id, r.number, s.info FROM rollouts r
                CROSS JOIN traces s ON s.rollout_id = r.id AND s.attempt = r.attempt AND s.trace = 0
                WHERE (r.task_id, r.eval_id, r.number) > (?2, ?1, ?3) AND r.eval_id = ?1 AND r.counted
                AND r.phase IN ('success', 'error') ORDER BY r.task_id, r.eval_id, r.number LIMIT {PAGE}"""
    after = (-1, -1)
    while page := reader.query(query, eval_id, *after):
        yield from (from_json(row["info"] or "{}") for row in page)
        after = page[-1]["task_id"], page[-1]["number"]


def rewarded(reader: RunReader, eval_id: int) -> dict[str, int]:
    """How many of an eval's rollouts have each reward."""
    query = """SELECT j.key, count(*) FROM rollouts r, json_each(r.rewards) j
               WHERE r.eval_id = ? AND r.counted AND r.reward IS NOT NULL GROUP BY 1 ORDER BY 2 DESC, 1"""
    return {row[0]: row[1] for row in reader.query(query, eval_id)}
