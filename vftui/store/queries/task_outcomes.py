"""Reads how an eval's rollouts of each task came out, as one small number a task."""

from collections.abc import Iterable

from vftui.core.text import from_json
from vftui.store.filtering.verdicts import of_several_roles_sql
from vftui.store.reader import RunReader

PASSED, FAILED, ERRORED, UNREWARDED = 1, 2, 4, 8
"""Each is one bit, which says that some rollout of the task did so. A cancelled one counts as errored, and one whose
reward is a mean over several roles as unrewarded."""


def task_outcomes(reader: RunReader, tasks: range, pass_from: float) -> Iterable[tuple[int, int]]:
    """The id and the bits of each of these tasks that has a counted rollout."""
    several = of_several_roles_sql(reader.info()) if reader.has_roles else ""
    reward = f"iif({several}, NULL, reward)" if several else "reward"
    query = f"""
        SELECT json_group_array(task_id), json_group_array(bits) FROM (
            SELECT task_id, max(iif({reward} >= ?3, {PASSED}, 0)) + max(iif({reward} < ?3, {FAILED}, 0))
                   + max(iif(phase IN ('error', 'cancelled'), {ERRORED}, 0))
                   + max(iif(phase = 'success' AND {reward} IS NULL, {UNREWARDED}, 0)) AS bits
            FROM rollouts r WHERE task_id >= ?1 AND task_id < ?2 AND counted GROUP BY task_id)"""
    [(ids, bits)] = reader.query(query, tasks.start, tasks.stop, pass_from)
    return zip(from_json(ids), from_json(bits), strict=True)
