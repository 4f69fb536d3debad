"""Reads a run's calls: what they cost, what they sent, and which models answered them."""

import sqlite3

from vftui.core.calls import CallHistory
from vftui.core.text import Json, from_json, to_json_text
from vftui.store.reader import PICO_COST, RunReader, is_chosen


def metered_calls(reader: RunReader, eval_id: int, priced_too: bool) -> list[sqlite3.Row]:
    query = """SELECT c.rollout_id, c.attempt, trace, c.number, role, model, replay_of, input_tokens, cache_read_tokens,
                      cache_write_tokens, output_tokens, reasoning_tokens, cost_usd, raw_usage,
                      (SELECT agent FROM traces t
                       WHERE (t.rollout_id, t.attempt, t.trace) = (c.rollout_id, c.attempt, c.trace)) AS agent
               FROM calls c CROSS JOIN rollouts r ON r.id = c.rollout_id
               WHERE r.eval_id = ? AND input_tokens IS NOT NULL AND (cost_usd IS NULL OR ?)"""
    return reader.query(query, eval_id, priced_too)


def call_histories(reader: RunReader) -> dict[tuple[str, str], CallHistory]:
    """What the budget needs to know of the run's own calls, by role and model."""
    reply = "(SELECT body FROM messages WHERE hash = reply)"
    return histories_of(reader, "calls WHERE replay_of IS NULL", reply)


def histories_of(reader: RunReader, calls: str, reply: str) -> dict[tuple[str, str], CallHistory]:
    """Sum calls by role and model, without those that were refused with no tokens.

    `calls` is a table with a WHERE, and `reply` is SQL for the text of one.
    """
    rows = reader.query(f"""
        SELECT role, model, count(cost_usd), coalesce(sum({PICO_COST}), 0), coalesce(max({PICO_COST}), 0),
               coalesce(max(output_tokens), 0), count(*) - count(cost_usd),
               coalesce(max(CASE WHEN input_tokens IS NULL THEN length(CAST({reply} AS BLOB)) END), 0)
        FROM {calls} AND (
            input_tokens + output_tokens > 0 OR cost_usd > 0 OR (
                input_tokens IS NULL AND json_extract(error, '$.status_code') IS NULL
                AND json_extract(error, '$.type') IS NOT 'unreachable'))
        GROUP BY role, model""")
    return {(role, model): CallHistory(*sums) for role, model, *sums in rows}


def has_answered(reader: RunReader, eval_id: int, role: str, model: str) -> bool:
    query = """SELECT 1 FROM calls CROSS JOIN rollouts r ON r.id = rollout_id
               WHERE eval_id = ? AND role = ? AND model = ? AND reply IS NOT NULL LIMIT 1"""
    return bool(reader.query(query, eval_id, role, model))


def first_sampling(reader: RunReader, role: str, label: str | None, model: str) -> tuple[str, Json] | None:
    """The dialect of a model's first answered call and its settings, or else that of a failed one and none.

    A call with that label goes first.
    """
    query = """SELECT dialect, (SELECT body FROM blobs WHERE hash = sampling AND reply IS NOT NULL) FROM calls
               WHERE role = ? AND model = ? ORDER BY reply IS NULL, label IS NOT ?, start LIMIT 1"""
    return next(
        ((dialect, from_json(sent or "{}")) for dialect, sent in reader.query(query, role, model, label)),
        None,
    )


def judge_models(reader: RunReader, eval_ids: list[int], chosen: bytes | None) -> list[sqlite3.Row]:
    """Each eval, label, model and requested model among the judge calls of the scored rollouts."""
    query = f"""SELECT DISTINCT r.eval_id, coalesce(c.label, c.role), c.model, c.requested_model
                FROM rollouts r CROSS JOIN calls c ON c.rollout_id = r.id AND c.attempt = r.attempt
                WHERE {is_chosen(chosen)} AND r.eval_id IN (SELECT value FROM json_each(?2))
                    AND r.counted AND r.phase = 'success' AND c.role = 'judge'
                ORDER BY 1, 2, 3, 4"""
    return reader.query(query, chosen, to_json_text(eval_ids))
