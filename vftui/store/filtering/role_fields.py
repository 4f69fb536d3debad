"""The fields of one role of an env: `roles.ROLE.reward`, and the others of that form."""

from collections.abc import Iterator
from typing import Literal

from vftui.store.episodes.scores import OF_ATTEMPT, OWN_ERROR, ROLE, role_score_sql
from vftui.store.filtering.field import KNOWN_COST, TOKENS, Field, listed_json, located
from vftui.store.reader import RunReader
from vftui.store.schema import literal


def role_fields(role: str) -> Iterator[Field]:
    """One role's part of a rollout. Its reward is the mean over its scored traces."""
    name, traces = literal(role), f"{OF_ATTEMPT} AND s.agent = {literal(role)}"
    own = f"LEFT JOIN traces s USING (rollout_id, attempt, trace) WHERE rollout_id = r.id AND {ROLE} = {name}"
    calls, replies = f"calls {own} AND replay_of IS NULL", f"nodes {own} AND attempt = r.attempt AND sampled"
    values: dict[str, tuple[Literal["number", "text"], str]] = {
        "reward": ("number", role_score_sql("reward", name)),
        "traces": ("number", f"(SELECT count(*) FROM {traces})"),
        "turns": ("number", f"(SELECT count(*) FROM {replies})"),
        "tokens": ("number", f"(SELECT {TOKENS} FROM {calls} AND role = 'agent')"),
        "cost": ("number", f"(SELECT iif(count(*), {KNOWN_COST}, NULL) FROM {calls})"),
        "stop_condition": ("text", f"(SELECT s.stop_condition FROM {traces} ORDER BY s.trace DESC)"),
        "error": (
            "text",
            f"(SELECT json_extract(s.error, '$.type') FROM {traces} AND {OWN_ERROR} IS NOT NULL)",
        ),
    }
    return (Field(f"roles.{role}.{part}", kind, sql) for part, (kind, sql) in values.items())


def role_score(reader: RunReader, role: str, name: str) -> Field | None:
    """The reward or metric of a role that a name means, with or without its kind in front. None if it has none."""
    first, _, rest = name.partition(".")
    for kind, key in (
        [(first, rest)] if first in ("rewards", "metrics") else [("metrics", name), ("rewards", name)]
    ):
        stored = located("scores" if kind == "rewards" else kind, [key])
        if reader.query(
            f"SELECT 1 FROM traces WHERE agent = ? AND json_extract({stored}) IS NOT NULL LIMIT 1", role
        ):
            place = located(role_score_sql(kind, literal(role)), [key])
            return Field(
                f"roles.{role}.{kind}.{key}", "number", f"json_extract({place})", listed_json([place])
            )
    return None
