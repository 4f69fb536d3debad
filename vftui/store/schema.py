"""The version of the run format, and the SQL that writers and readers share."""

import sqlite3
from functools import cache
from pathlib import Path

from vftui.core.text import from_json, one_line, to_json_text
from vftui.store import codec
from vftui.store.episodes import scores
from vftui.store.filtering.causes import ends_in_a_loop

FORMAT_VERSION = 2
APPLICATION_ID = 0x76667475  # "vftu"

ATTEMPT_COLUMNS = (
    *("phase", "note", "turns", "branches", "stop_condition", "truncated", "diverged"),
    *("reward", "rewards", "metrics", "error", "timing"),
)
"""Those that describe one attempt, in both `rollouts` and `attempts`."""
STATE_COLUMNS = (*ATTEMPT_COLUMNS, *codec.TIME_COLUMNS)

DONE_PHASES_SQL = "('success', 'error', 'cancelled')"
NEXT_SEQ = "(SELECT coalesce(max(seq), 0) + 1 FROM rollouts)"

SEARCHABLE_TEXT = """(
    SELECT group_concat(value, ' ') FROM json_tree(messages.body)
    WHERE type = 'text' AND key IN ('content', 'text', 'reasoning_content', 'name', 'arguments')
)"""

# The writer's own, and never stored. They turn an update into an insert, which can take many rows at once.
UPDATING_VIEWS = f"""
    CREATE TEMP VIEW new_states AS SELECT {", ".join(STATE_COLUMNS)}, id, attempt FROM rollouts;
    CREATE TEMP TRIGGER set_state INSTEAD OF INSERT ON new_states BEGIN
        UPDATE rollouts SET seq = {NEXT_SEQ}, {", ".join(f"{name} = new.{name}" for name in STATE_COLUMNS)}
        WHERE id = new.id AND attempt = new.attempt;  -- Rejects the result of an attempt that was replaced.
    END;
    CREATE TEMP VIEW touched AS SELECT id FROM rollouts;
    CREATE TEMP TRIGGER touch INSTEAD OF INSERT ON touched BEGIN
        UPDATE rollouts SET seq = {NEXT_SEQ} WHERE id = new.id;
    END;
"""


def creation_script() -> str:
    """Makes each table that is not there yet, and marks the database as a run of this format."""
    tables = Path(__file__).with_name("schema.sql").read_text().replace(" TABLE ", " TABLE IF NOT EXISTS ")
    return f"{tables} PRAGMA application_id={APPLICATION_ID}; PRAGMA user_version={FORMAT_VERSION};"


@cache
def insert(table: str, columns: tuple[str, ...], on_conflict: str = "ABORT") -> str:
    """The statement that inserts values of these columns."""
    values = ", ".join("?" * len(columns))
    return f"INSERT OR {on_conflict} INTO {table} ({', '.join(columns)}) VALUES ({values})"


INSERT_BLOB = insert("blobs", ("hash", "body"), "IGNORE")


def literal(text: str) -> str:
    """Text as an SQL expression. It is written in hexadecimal, so nothing in it can be read as SQL."""
    return f"CAST(x'{text.encode(errors='replace').hex()}' AS TEXT)"


def add_functions(connection: sqlite3.Connection) -> None:
    """Give SQL the few functions that it cannot compute exactly as Python does."""

    def pick(document: str | None, keys: str) -> str:
        value = from_json(document or "null")
        for key in from_json(keys):
            value = value.get(key) if isinstance(value, dict) else None
        return to_json_text([value])

    def phase_seconds(timing: str | None) -> float | None:
        spans = codec.timing_from_column(timing).spans().values()
        return round(sum(span.duration for span in spans), 3) if spans else None

    scores.add_functions(connection)
    connection.create_function("json_pick", 2, pick, deterministic=True)
    connection.create_function("phase_seconds", 1, phase_seconds, deterministic=True)
    connection.create_function("ends_in_a_loop", 1, ends_in_a_loop, deterministic=True)
    connection.create_function("one_line", 1, lambda text: text and one_line(text), deterministic=True)
    connection.create_function(
        "unicode_lower", 1, lambda text: text and str(text).lower(), deterministic=True
    )
