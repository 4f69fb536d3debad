"""Queries over a whole run that read no rollout one by one."""

from collections.abc import Iterator

from vftui.core.calls import PICO, CallHistory, Spend
from vftui.core.errors import BlockedError
from vftui.core.text import Json, from_json, well_formed
from vftui.core.timing import Phase
from vftui.core.trace import STOPPED_BY_A_BLOCK
from vftui.store.reader import PAGE, RunReader, diverged
from vftui.store.rows import TaskRow

_COUNTED = "EXISTS (SELECT 1 FROM rollouts r WHERE r.task_id = tasks.id AND r.counted)"


def outcome_counts(reader: RunReader) -> list[tuple[Phase, float | None, int, int, int, int]]:
    """How many counted rollouts have each phase and reward, and how many were resampled, diverged and blocked."""
    blocked = """CASE phase WHEN 'error' THEN json_extract(error, '$.type') IS ?
                            WHEN 'success' THEN stop_condition IS ? ELSE 0 END"""
    query = f"""SELECT phase, reward, count(*), sum(resampled), sum({diverged("r")}), sum({blocked})
                FROM rollouts r WHERE counted GROUP BY 1, 2"""
    rows = reader.query(query, BlockedError.__name__, STOPPED_BY_A_BLOCK)
    return [(Phase(row[0]), row[1], row[2], row[3], row[4], row[5]) for row in rows]


def total_spend(reader: RunReader) -> Spend:
    """Of the agent and the judges, over every attempt."""
    buckets = ("input", "cache_read", "cache_write", "output", "reasoning")
    [sums] = reader.query(f"""
        SELECT count(*), count(*) - count(end), count(input_tokens), count(cost_usd),
               {", ".join(f"coalesce(sum({bucket}_tokens), 0)" for bucket in buckets)},
               coalesce(sum(CAST(round(cost_usd * {PICO}) AS INTEGER)), 0)
        FROM calls WHERE replay_of IS NULL""")
    return Spend(*sums)


def call_histories(reader: RunReader) -> dict[tuple[str, str], CallHistory]:
    """By role and model. A call that the endpoint refused, with no tokens counted, is left out."""
    pico = f"CAST(round(cost_usd * {PICO}) AS INTEGER)"
    reply_bytes = "(SELECT length(CAST(body AS BLOB)) FROM messages WHERE hash = reply)"
    rows = reader.query(f"""
        SELECT role, model, count(cost_usd), coalesce(sum({pico}), 0), coalesce(max({pico}), 0),
               coalesce(max(output_tokens), 0), count(*) - count(cost_usd),
               coalesce(max(CASE WHEN input_tokens IS NULL THEN {reply_bytes} END), 0)
        FROM calls WHERE replay_of IS NULL AND (
            input_tokens + output_tokens > 0 OR cost_usd > 0 OR (
                input_tokens IS NULL AND json_extract(error, '$.status_code') IS NULL
                AND json_extract(error, '$.type') IS NOT 'unreachable'))
        GROUP BY role, model""")
    return {(role, model): CallHistory(*sums) for role, model, *sums in rows}


def has_answered(reader: RunReader, role: str, model: str) -> bool:
    query = "SELECT 1 FROM calls WHERE role = ? AND model = ? AND reply IS NOT NULL LIMIT 1"
    return bool(reader.query(query, role, model))


def first_sampling(reader: RunReader, role: str, label: str | None, model: str) -> tuple[str, Json] | None:
    """The dialect of a model's first answered call and its settings, or else that of a failed one and none.

    A call with that label goes first.
    """
    rows = reader.query(
        """SELECT dialect, (SELECT body FROM blobs WHERE hash = sampling AND reply IS NOT NULL) FROM calls
           WHERE role = ? AND model = ? ORDER BY reply IS NULL, label IS NOT ?, start LIMIT 1""",
        role,
        model,
        label,
    )
    return next(((dialect, from_json(sent or "{}")) for dialect, sent in rows), None)


def score_names(reader: RunReader) -> list[str]:
    """Every `rewards.NAME`, then every `metrics.NAME`."""
    query = "SELECT DISTINCT j.key FROM rollouts r, json_each(r.{}) j WHERE r.counted ORDER BY j.key"
    return [
        f"{kind}.{name}" for kind in ("rewards", "metrics") for (name,) in reader.query(query.format(kind))
    ]


def task_keys(reader: RunReader) -> dict[int, str]:
    """Each task's content key, by its id."""
    return {row["id"]: row["key"] for row in reader.query("SELECT id, key FROM tasks")}


def counted_tasks(reader: RunReader) -> Iterator[TaskRow]:
    """One in memory at a time, since a task's data may be large."""
    query = f"SELECT id FROM tasks WHERE id > ? AND {_COUNTED} ORDER BY id LIMIT {PAGE}"
    after = -1
    while page := reader.query(query, after):
        yield from (reader.task(task_id) for (task_id,) in page)
        after = page[-1]["id"]


def rollouts_with_field(reader: RunReader, name: str, value: str) -> set[int]:
    """Those whose task has this value in the field. A nested one is `info.level`, or just `level`."""
    query = """
        SELECT id FROM rollouts WHERE task_id IN (
            SELECT t.id FROM tasks t, json_tree(t.data) f
            WHERE lower(iif(f.type IN ('true', 'false'), f.type, f.atom)) = lower(?)
              AND substr(replace(f.fullkey, '"', ''), -length(?)) = ?)"""
    name, value = well_formed(f".{name}"), well_formed(value)
    return {rollout_id for (rollout_id,) in reader.query(query, value, name, name)}
