"""Reads what the dashboard's table shows of some rollouts besides their rows."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from vftui.core.text import Json, from_json, to_json_text
from vftui.store.filtering.fields import STEERING, Fields

_FIELDS = ("given", "expected", "cause", "label")
_LAST_CALL = """(SELECT json_extract(body, '$.tool_calls[#-1]') FROM messages WHERE hash = (
                 SELECT n.message FROM nodes n WHERE n.rollout_id = r.id AND n.attempt = r.attempt AND n.sampled
                 ORDER BY {} n.trace DESC, n.number DESC LIMIT 1))"""
_STEERED_BY = f"(SELECT group_concat(DISTINCT a.name) FROM {STEERING})"


class RowDetails(NamedTuple):
    given: Any
    expected: Any
    cause: str | None
    label: Any
    tool_call: Json | None
    """For a rollout that is running, the last tool call of its latest reply."""
    steered_by: str | None
    """The kinds of intervention that have steered it, joined by commas."""


def read_details(fields: Fields, ids: Iterable[int]) -> dict[int, RowDetails]:
    named = [fields.own[name] for name in _FIELDS]
    last_call = _LAST_CALL.format("n.time DESC," * fields.reader.has_roles)
    query = f"""SELECT r.id, iif(r.phase = 'running', {last_call}, NULL), {_STEERED_BY},
                       {", ".join(each.json_sql for each in named)}
                FROM json_each(?) j CROSS JOIN rollouts r ON r.id = j.value"""
    found = {}
    for rollout_id, call, steered_by, *listed in fields.reader.query(query, to_json_text(list(ids))):
        given, expected, cause, label = (from_json(value or "[null]")[0] for value in listed)
        found[rollout_id] = RowDetails(given, expected, cause, label, from_json(call or "null"), steered_by)
    return found
