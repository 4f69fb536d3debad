"""Finds the rollouts that a scan has yet to read, and counts its answers, which are annotations."""

from array import array
from typing import Any, NamedTuple

from vftui.core.text import Json, from_json
from vftui.store import annotations
from vftui.store.reader import RunReader, is_chosen
from vftui.store.schema import DONE_PHASES_SQL, literal
from vftui.store.writer import Write

KEY = "scan"
"""In an answer's detail: the hash of the scan that gave it."""

_ENDED = f"r.phase IN {DONE_PHASES_SQL}"


class Tally(NamedTuple):
    """The rollouts that have one answer."""

    value: Any
    rollouts: int
    example: int
    """The id of the first."""


def count_chosen(reader: RunReader, chosen: bytes | None) -> tuple[int, int]:
    """How many of the chosen rollouts have ended, and how many have not."""
    query = (
        f"SELECT total({_ENDED}), total(NOT {_ENDED}) FROM rollouts r WHERE {is_chosen(chosen)} AND counted"
    )
    [(ended, others)] = reader.query(query, chosen)
    return int(ended), int(others)


def unanswered(reader: RunReader, name: str, chosen: bytes | None) -> "array[int]":
    """The ids of the chosen rollouts that have ended and have no answer, in task order."""
    query = f"""SELECT r.id FROM rollouts r WHERE {is_chosen(chosen)} AND counted AND {_ENDED}
                AND {_answer(name)} IS NULL ORDER BY task_id, eval_id, number"""
    return reader.column(query, chosen)


def tallies(reader: RunReader, name: str, chosen: bytes | None) -> list[Tally]:
    """How many of the chosen rollouts have each answer, the commonest first."""
    query = f"""SELECT {_answer(name)} AS answer, count(*), min(r.id) FROM rollouts r
                WHERE {is_chosen(chosen)} AND counted AND {_ENDED} GROUP BY answer ORDER BY 2 DESC, 3"""
    return [Tally(from_json(value), *rest) for value, *rest in reader.query(query, chosen) if value]


def other_answer(reader: RunReader, name: str, key: str | None) -> tuple[str, Json] | None:
    """The model and the detail of an answer that any scan but this one has given under the name, in any eval."""
    rows = reader.query(f"SELECT author, detail {_of_others(name, key)} LIMIT 1")
    return next(((author, from_json(detail or "{}")) for author, detail in rows), None)


def take_back_others(name: str, key: str | None, now: float) -> Write:
    """Leave the name with none of the answers that `other_answer` would find."""
    columns = "rollout_id, attempt, kind, name, author"
    return f"INSERT INTO annotations ({columns}, created) SELECT {columns}, ? {_of_others(name, key)}", [
        (now,)
    ]


def _answer(name: str) -> str:
    return f"(SELECT a.value FROM {annotations.holding('scan', name)} ORDER BY a.id DESC LIMIT 1)"


def _of_others(name: str, key: str | None) -> str:
    """SQL from FROM on, for the answers that other scans gave under the name.

    Every attempt is looked at, since an answer that does not hold now may hold again after a resume.
    """
    latest = f"""SELECT max(id) FROM annotations WHERE kind = 'scan' AND name = {literal(name)}
                 GROUP BY rollout_id, attempt"""
    is_other = f"json_extract(detail, '$.{KEY}') IS NOT {literal(key)}" if key else "TRUE"
    return f"FROM annotations WHERE id IN ({latest}) AND value IS NOT NULL AND {is_other}"
