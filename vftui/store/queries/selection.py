"""Picks the tasks and rollouts that an export or a report needs, without loading the others."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from vftui.core.text import Json
from vftui.store.filtering.fields import Fields
from vftui.store.filtering.verdicts import of_several_roles_sql
from vftui.store.reader import RunReader, is_chosen

OUTCOMES = ("failed", "errored", "passed", "scored", "unscored")
# An order that spreads over the taskset, whose tasks may be sorted by subject, and is the same for each eval.
_SPREAD = "r.task_id * 2654435761 % 4294967296"


class Picked(NamedTuple):
    id: int
    eval_id: int
    task_id: int
    outcome: str


def last_task(reader: RunReader) -> int:
    return reader.column("SELECT coalesce(max(id), 0) FROM tasks")[0]


def chosen_task_data(reader: RunReader, chosen: bytes | None, last: int) -> Iterator[Json]:
    """The data of the chosen rollouts' tasks, up to an id. Each is read alone, since one may be large."""
    query = f"SELECT DISTINCT task_id FROM rollouts r WHERE {is_chosen(chosen)} AND task_id <= ?2"
    return (reader.task(task_id).data for task_id in reader.column(query, chosen, last))


def trace_scores(reader: RunReader) -> list[str]:
    """`rewards.NAME` and `metrics.NAME` for each that any trace has, also one that counts in no rollout's mean."""
    query = """SELECT DISTINCT '{}.' || key FROM rollouts r
               JOIN traces s ON s.rollout_id = r.id AND s.attempt = r.attempt, json_each(s.{})
               WHERE counted AND value IS NOT NULL ORDER BY 1"""
    columns = (("rewards", "scores"), ("metrics", "metrics"))
    return [name for each in columns for (name,) in reader.query(query.format(*each))]


def spread_of_tasks(reader: RunReader, eval_id: int, most: int) -> Iterator[Json]:
    """The data of some of an eval's tasks."""
    query = f"SELECT task_id FROM rollouts r WHERE eval_id = ? AND number = 0 AND counted ORDER BY {_SPREAD} LIMIT ?"
    return (reader.task(task_id).data for task_id in reader.column(query, eval_id, most))


def spread_of_rollouts(fields: Fields, chosen: bytes | None, most: int) -> tuple[Counter[str], list[Picked]]:
    """How many rollouts that began have each outcome, and at most so many of each outcome in each eval."""
    outcome = f"""CASE WHEN r.phase = 'error' THEN 'errored' WHEN {fields.own["failed"].sql} THEN 'failed'
                  WHEN r.reward IS NULL THEN 'unscored'
                  WHEN {of_several_roles_sql(fields.run) or "FALSE"} THEN 'scored' ELSE 'passed' END"""
    begun = f"""SELECT r.id, eval_id, task_id, number, {outcome} AS outcome FROM rollouts r
                WHERE {is_chosen(chosen)} AND counted AND phase != 'pending'"""
    place = f"row_number() OVER (PARTITION BY eval_id, outcome ORDER BY number, {_SPREAD})"
    query = f"SELECT id, eval_id, task_id, outcome FROM (SELECT *, {place} AS place FROM ({begun}) r) WHERE place <= ?2"
    totals = fields.reader.query(f"SELECT outcome, count(*) FROM ({begun}) GROUP BY outcome", chosen)
    picked = fields.reader.query(f"{query} ORDER BY eval_id, place", chosen, most)
    return Counter({row[0]: row[1] for row in totals}), [Picked(*row) for row in picked]
