"""Reads the scored rollouts of an eval, for a review and for comparing their scores with labels."""

from collections.abc import Iterator

from vftui.store.reader import PAGE, RunReader

_SCORED = "r.phase = 'success' AND r.counted AND +r.eval_id = ?1"


def scored_rollouts(reader: RunReader, eval_id: int) -> Iterator[tuple[int, str, int]]:
    """The id, the task's ref and the number of each, a page at a time."""
    query = f"""SELECT r.id, t.ref, r.number FROM rollouts r CROSS JOIN tasks t ON t.id = r.task_id
                WHERE {_SCORED} AND r.id > ?2 ORDER BY r.id LIMIT {PAGE}"""
    after = 0
    while page := reader.query(query, eval_id, after):
        yield from ((rollout_id, ref, number) for rollout_id, ref, number in page)
        after = page[-1][0]
