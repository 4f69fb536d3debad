"""Labels, notes and scans' answers. They are only ever added, and follow a rollout for as long as its replies do."""

import sqlite3
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from vftui.core.text import Json, from_json, to_json_text
from vftui.core.traces.trace import SAME_WITHIN
from vftui.store.connection import Row
from vftui.store.reader import RunReader
from vftui.store.run_folders.folder import RunFolder
from vftui.store.schema import insert, literal
from vftui.store.writer import write_outside_engine

Kind = Literal["label", "note", "scan", "sample"]
PASS, FAIL = "pass", "fail"

_COLUMNS = (
    *("rollout_id", "attempt", "trace", "node", "kind", "name"),
    *("value", "text", "detail", "author", "created"),
)
INSERT = insert("annotations", _COLUMNS)
REWARD_SEEN = "reward"
"""In the detail of a scan's answer that went by the score: a list of the reward that the model was shown."""
_NO_INTERVENTION = "a.kind != 'intervention'"  # Those are part of the trace.
_REPLIES = """(SELECT group_concat(hex(message)) FROM nodes
               WHERE rollout_id = r.id AND attempt = {}.attempt AND sampled)"""
_SEEN = f"json_extract(a.detail, '$.{REWARD_SEEN}[0]')"
_SAME_REWARD = f"""(json_type(a.detail, '$.{REWARD_SEEN}') IS NULL
                   OR coalesce(abs({_SEEN} - r.reward) <= {SAME_WITHIN!r}, {_SEEN} IS r.reward))"""
# A resume or a rescoring makes a new attempt out of the same replies, and a retry by hand gets others.
# A note may be on a rollout that is under way, so it also lasts through a resume that adds replies.
_HOLDS = f"""a.rollout_id = r.id AND (a.attempt = r.attempt OR (a.kind = 'note' AND a.attempt >= r.replay_from)
             OR ({_SAME_REWARD} AND {_REPLIES.format("a")} IS {_REPLIES.format("r")}))"""


@dataclass(frozen=True, slots=True, kw_only=True)
class Annotation:
    """Something said of one attempt at a rollout. Of a label or a scan, the latest with each name counts."""

    rollout_id: int
    attempt: int
    trace: int | None = None
    node: int | None = None
    """With `trace`, the message that it is about."""
    kind: Kind
    name: str
    """A scan's own name, or else the same as `kind`."""
    value: Any = None
    """A label is PASS, FAIL or a number. None takes an earlier value back."""
    text: str | None = None
    """A note's words, or a scan's reason."""
    detail: Json = field(default_factory=dict)
    author: str
    created: float = field(default_factory=time.time)

    def row(self) -> Row:
        """The values for INSERT."""
        as_json = {
            "value": None if self.value is None else to_json_text(self.value),
            "detail": to_json_text(self.detail) if self.detail else None,
        }
        return [as_json.get(name, getattr(self, name)) for name in _COLUMNS]


def add(folder: RunFolder, annotations: Iterable[Annotation]) -> None:
    """Commit annotations together, whether or not an engine owns the run. Blocks, and raises StoreError."""
    write_outside_engine(folder, (INSERT, (each.row() for each in annotations)))


def of_rollout(reader: RunReader, rollout_id: int, up_to: int | None = None) -> list[Annotation]:
    """Those that hold for a rollout's present replies, the oldest first: every note, and the latest of any other.

    `up_to` is a `RunInfo.last_annotation`, and leaves out those that were added since.
    """
    query = f"""SELECT a.* FROM rollouts r CROSS JOIN annotations a ON {_HOLDS}
                WHERE r.id = ? AND {_NO_INTERVENTION} ORDER BY a.id"""
    latest = {
        row["id"] if row["kind"] == "note" else (row["kind"], row["name"]): row
        for row in reader.query(query, rollout_id)
        if up_to is None or row["id"] <= up_to
    }
    return [_annotation(row) for row in sorted(latest.values(), key=lambda row: row["id"])]


def latest(reader: RunReader, kind: Kind, name: str) -> dict[int, Annotation]:
    """By rollout, the annotation of a name that holds for it. Rollouts that are no longer counted are left out."""
    query = f"""SELECT a.* FROM annotations a CROSS JOIN rollouts r ON {_HOLDS}
                WHERE a.kind = ? AND a.name = ? AND r.counted ORDER BY a.id"""
    return {row["rollout_id"]: _annotation(row) for row in reader.query(query, kind, name)}


def names(reader: RunReader, kind: Kind) -> list[str]:
    """Those in use for a kind, in the order of their first use."""
    query = "SELECT name FROM annotations WHERE kind = ? GROUP BY name ORDER BY min(id)"
    return [name for (name,) in reader.query(query, kind)]


def has_value(reader: RunReader, name: str, value: str) -> bool:
    query = "SELECT 1 FROM annotations WHERE name = ? AND value = ? COLLATE NOCASE LIMIT 1"
    return bool(reader.query(query, name, to_json_text(value)))


def examples(reader: RunReader) -> list[Annotation]:
    """For each name, one with each type of value that it has had. A long number counts as a type."""
    query = f"""SELECT * FROM annotations a WHERE {_NO_INTERVENTION}
                GROUP BY kind, name, json_type(value), length(value) > 15"""
    return [_annotation(row) for row in reader.query(query)]


def would_hold(reader: RunReader, rollout_id: int, attempt: int) -> bool:
    """Whether a label on that attempt would hold for the rollout's present replies."""
    asked = "(SELECT ? AS rollout_id, ? AS attempt, 'label' AS kind, NULL AS detail)"
    query = f"SELECT 1 FROM {asked} a CROSS JOIN rollouts r ON {_HOLDS}"
    return bool(reader.query(query, rollout_id, attempt))


def holding(kind: Kind, name: str) -> str:
    """SQL to follow FROM: the annotations `a` of a name that hold for the rollout `r`."""
    return f"annotations a WHERE a.kind = '{kind}' AND a.name = {literal(name)} AND {_HOLDS}"


def _annotation(row: sqlite3.Row) -> Annotation:
    parsed = {"value": from_json(row["value"] or "null"), "detail": from_json(row["detail"] or "{}")}
    return Annotation(**{name: row[name] for name in _COLUMNS} | parsed)
