"""Reads which rollouts failed for each cause, and what they answered. analysis/causes.py makes sense of that."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from vftui.core.text import from_json, to_json_text
from vftui.store.filtering import filters
from vftui.store.filtering.causes import CauseName
from vftui.store.filtering.field import Field
from vftui.store.filtering.fields import Fields
from vftui.store.reader import RunReader, is_chosen

_LISTED = "json_each(?1) j CROSS JOIN rollouts r ON r.id = j.value"


class Answered(NamedTuple):
    task_id: int
    given: Any
    expected: Any


def by_cause(
    reader: RunReader, cause: Field, tasks: range, chosen: bytes | None
) -> list[tuple[int, CauseName, list[int]]]:
    """For each eval and cause, the ids of the counted rollouts of some tasks."""
    query = f"""SELECT r.eval_id, {cause.sql}, json_group_array(r.id) FROM rollouts r
                WHERE {is_chosen(chosen)} AND r.task_id >= ?2 AND r.task_id < ?3 AND r.counted GROUP BY 1, 2"""
    rows = reader.query(query, chosen, tasks.start, tasks.stop)
    return [(eval_id, name, sorted(from_json(ids))) for eval_id, name, ids in rows if name]


def answers(fields: Fields, ids: Sequence[int]) -> list[Answered]:
    query = f"SELECT r.task_id, {fields.own['given'].sql}, {fields.own['expected'].sql} FROM {_LISTED}"
    return [Answered(*row) for row in fields.reader.query(query, to_json_text(list(ids)))]


def count_kept(fields: Fields, ids: Sequence[int], wanted: filters.Filter) -> tuple[int, int | None]:
    """How many of these rollouts a filter keeps, and the first of them."""
    query = f"SELECT count(*), min(r.id) FROM {_LISTED} WHERE {filters.condition(fields, wanted)}"
    [(count, first)] = fields.reader.query(query, to_json_text(list(ids)))
    return count, first


def lowest_scoring(reader: RunReader, task_ids: Iterable[list[int]], chosen: bytes | None) -> bytes:
    """Choose, as `filters.select` does, the rollout with the lowest reward in each list of tasks."""
    # Beside min(), SQLite takes a bare column from the row that has the minimum.
    query = f"""SELECT r.id, min(r.reward) FROM json_each(?2) g CROSS JOIN json_each(g.value) j
                CROSS JOIN rollouts r ON r.task_id = j.value
                WHERE {is_chosen(chosen)} AND r.counted AND r.reward IS NOT NULL GROUP BY g.key"""
    return filters.as_chosen(reader.column(query, chosen, to_json_text(list(task_ids))))
