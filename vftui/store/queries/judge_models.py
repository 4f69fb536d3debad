"""Reads which models have answered judges' calls."""

import sqlite3

from vftui.core.text import to_json_text
from vftui.store.reader import RunReader, is_chosen


def judge_models(reader: RunReader, eval_ids: list[int], chosen: bytes | None) -> list[sqlite3.Row]:
    """Each eval, label, model and requested model among the judge calls of the scored rollouts."""
    query = f"""SELECT DISTINCT r.eval_id, coalesce(c.label, c.role), c.model, c.requested_model
                FROM rollouts r CROSS JOIN calls c ON c.rollout_id = r.id AND c.attempt = r.attempt
                WHERE {is_chosen(chosen)} AND r.eval_id IN (SELECT value FROM json_each(?2))
                    AND r.counted AND r.phase = 'success' AND c.role = 'judge'
                ORDER BY 1, 2, 3, 4"""
    return reader.query(query, chosen, to_json_text(eval_ids))
