"""Sums rollouts in SQL, a range of tasks at a time. analysis/totals.py turns the sums into means and intervals.

SQLite groups by sorting, which is several times as fast on one text as on ten columns, so the query groups by one
JSON list. Scores come back as they were written, since SQLite's sum of floats depends on their order.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from vftui.core.calls import Spend, total_spend
from vftui.core.text import Json, from_json, to_json_text
from vftui.core.timing import TIMED_PHASES
from vftui.store import codec
from vftui.store.filtering.field import Field
from vftui.store.filtering.fields import ROLLOUT_NAME, STEERED
from vftui.store.reader import IS_PAID_FOR, PAGE, SPEND_SUMS, SPENDER, RunReader, is_chosen
from vftui.store.rows import RunInfo

NUMBERS = {
    "total": "count(*)",
    **{f"{part}_us": f"coalesce(sum({part}_us), 0)" for part in codec.TIMED_PARTS},
    **{f"{phase}_count": f"count({phase}_us)" for phase in TIMED_PHASES},
}
FLAGS = ("counted", "truncated", "resampled", "diverged", "recent", "steered")
"""Each is one bit. A recent rollout is one that the latest engine began."""
_FLAGS = f"""r.counted + 2 * r.truncated + 4 * r.resampled + 8 * r.diverged + iif(?4 AND r.started >= ?4, 16, 0)
             + 32 * {STEERED}"""
NO_SOURCE = "?"
"""Stands for the source of a task that was stored in format 1."""


class RolloutReward(NamedTuple):
    task_id: int
    key: str
    ref: str
    title: str | None
    id: int
    name: str
    reward: float | None


class RoleSums(NamedTuple):
    name: str
    trainable: int = 0
    """How many of the traces are."""
    turns: int = 0
    left_out: int = 0


class Sums(NamedTuple):
    """The sums over those rollouts of some tasks that are alike in `kind`."""

    kind: str
    """A JSON list: their group's value as JSON, their eval, phase, note, stop condition, error and FLAGS."""
    numbers: list[int]
    """The values of NUMBERS."""
    spends: dict[str, Spend]
    """By SPENDER."""
    tasks: str | None
    """The task of each one that has a reward, joined by commas. None if no task has two rollouts in an eval."""
    rewards: str | None
    """A line of JSON for each that has any, as in `metrics`."""
    metrics: str | None
    role: "RoleSums | None" = None
    """Set if these are the sums of one role's traces. Its `rewards` and `metrics` then have a line a rollout."""


def ranges_of(reader: RunReader, size: int, changed_since: int | None = None) -> list[range]:
    """Ranges of `size` task ids, which cover every rollout or those that have changed since a sequence number."""
    if changed_since is not None:
        query = "SELECT DISTINCT task_id / ? FROM rollouts WHERE seq > ?"
        starts = list(reader.column(query, size, changed_since))
    else:
        starts = []
        query = "SELECT task_id / ?1 FROM rollouts WHERE task_id >= ?2 * ?1 ORDER BY task_id LIMIT 1"
        while found := reader.column(query, size, starts[-1] + 1 if starts else 0):
            starts += found
    return [range(start * size, (start + 1) * size) for start in starts]


def count_rollouts(reader: RunReader) -> int:
    """How many rows there are, counted or not. None is ever deleted."""
    return reader.column("SELECT coalesce(max(id), 0) FROM rollouts")[0]


def tasks_with(reader: RunReader, rollouts: int) -> int:
    """About how many tasks have that many rollouts between them."""
    [tasks] = reader.column("SELECT coalesce(max(id), 0) + 1 FROM tasks")
    return max(1, min(rollouts, rollouts * tasks // max(1, count_rollouts(reader))))


def sums(
    reader: RunReader, run: RunInfo, tasks: range, by: Field | None, chosen: bytes | None, timed: bool = True
) -> list[Sums]:
    group = f"{by.json_sql} || ''" if by else "NULL"
    columns = [sql if timed or name == "total" else "0" for name, sql in NUMBERS.items()]
    with reader.snapshot():
        task_ids = (
            "group_concat(iif(r.reward IS NULL, NULL, r.task_id))" if _repeats(reader, tasks) else "NULL"
        )
        query = f"""
            SELECT json_array({group}, r.eval_id, r.phase, r.note, r.stop_condition, r.error, {_FLAGS}),
                   group_concat(r.id), {task_ids}, group_concat(r.rewards, char(10)), group_concat(r.metrics, char(10)),
                   {", ".join(columns)}
            FROM rollouts r WHERE {is_chosen(chosen)} AND r.task_id >= ?2 AND r.task_id < ?3 GROUP BY 1"""
        return [
            Sums(kind, numbers, _spends(reader, f"[{ids}]"), own, rewards, metrics)
            for kind, ids, own, rewards, metrics, *numbers in reader.query(
                query, chosen, tasks.start, tasks.stop, timed and run.started
            )
        ]


def _spends(reader: RunReader, rollout_ids: str) -> dict[str, Spend]:
    """By role. Most calls have one role, and to sum those needs no sorting."""
    calls = f"FROM json_each(?) CROSS JOIN calls c ON rollout_id = value WHERE {IS_PAID_FOR}"
    is_other = "(role != 'agent' OR replay_of IS NOT NULL)"
    [(has_others, *whole)] = reader.query(f"SELECT max({is_other}), {SPEND_SUMS} {calls}", rollout_ids)
    if not has_others:
        return {"agent": Spend(*whole)}
    query = f"SELECT {SPENDER}, {SPEND_SUMS} {calls} AND {is_other} GROUP BY 1"
    others = {role: Spend(*own) for role, *own in reader.query(query, rollout_ids)}
    return {"agent": Spend(*whole).plus(total_spend(others.values()), -1), **others}


def task_rewards(
    reader: RunReader, tasks: range, chosen: bytes | None, key: Literal["key", "source"] = "key"
) -> tuple[str, str, str] | None:
    """For the counted tasks, in step: their ids and keys, joined by commas, and their rewards, joined by tabs.

    A task's rewards are those of its rollouts, as JSON joined by commas. One that has none is null.
    """
    with reader.snapshot():
        rewards, grouping = "coalesce(rewards, 'null')", ""
        if _repeats(reader, tasks):
            rewards, grouping = f"group_concat({rewards})", "GROUP BY task_id"
        query = f"""
            SELECT group_concat(task_id), group_concat(coalesce({key}, '{NO_SOURCE}')), group_concat(rewards, char(9))
            FROM (SELECT task_id, {rewards} AS rewards FROM rollouts r
                  WHERE {is_chosen(chosen)} AND task_id >= ?2 AND task_id < ?3 AND counted {grouping})
            CROSS JOIN tasks ON id = task_id"""
        [(ids, keys, texts)] = reader.query(query, chosen, tasks.start, tasks.stop)
    return (ids, keys, texts) if ids else None


def rollout_rewards(reader: RunReader, task_ids: Iterable[int], chosen: bytes | None) -> list[RolloutReward]:
    """The counted rollouts of some tasks, in order."""
    query = f"""SELECT r.task_id, t.key, t.ref, t.title, r.id, {ROLLOUT_NAME.format(ref="t.ref")}, r.reward
                FROM json_each(?2) j CROSS JOIN rollouts r ON r.task_id = j.value CROSS JOIN tasks t ON t.id = j.value
                WHERE {is_chosen(chosen)} AND r.counted ORDER BY r.task_id, r.eval_id, r.number"""
    return [RolloutReward(*row) for row in reader.query(query, chosen, to_json_text(list(task_ids)))]


def task_values(reader: RunReader, task_ids: Sequence[int], field: Field) -> Iterator[Any]:
    """Each task's value in a field that depends on the task alone."""
    query = f"SELECT {field.json_sql} FROM (SELECT key AS place, value AS task_id FROM json_each(?)) r ORDER BY place"
    parse = lru_cache(maxsize=1024)(lambda listed: field.value_of(from_json(listed or "[null]")))
    return map(parse, _paged(reader, query, task_ids, PAGE))


def task_data(reader: RunReader, task_ids: Sequence[int]) -> Iterator[Json]:
    """Each task's data. It may hold images, so few are read at a time."""
    query = "SELECT t.data FROM json_each(?) j CROSS JOIN tasks t ON t.id = j.value ORDER BY j.key"
    return map(from_json, _paged(reader, query, task_ids, 50))


def _paged(reader: RunReader, query: str, ids: Sequence[int], size: int) -> Iterator[Any]:
    for start in range(0, len(ids), size):
        yield from (value for (value,) in reader.query(query, to_json_text(list(ids[start : start + size]))))


def _repeats(reader: RunReader, tasks: range) -> bool:
    """Whether any of these tasks has several rollouts. If not, much work can be spared."""
    query = "SELECT 1 FROM rollouts WHERE task_id >= ? AND task_id < ? AND number > 0 LIMIT 1"
    return bool(reader.query(query, tasks.start, tasks.stop))


def stored_summary(reader: RunReader) -> str | None:
    [(summary,)] = reader.query("SELECT summary FROM run")
    return None if summary is None else str(summary)


def has_tokens(reader: RunReader) -> bool:
    return bool(reader.query("SELECT 1 FROM nodes WHERE tokens IS NOT NULL LIMIT 1"))
