"""The version of the run format, and the SQL that writers and readers share."""

from pathlib import Path

FORMAT_VERSION = 1
APPLICATION_ID = 0x76667475  # "vftu"

# The columns that describe one attempt, in both `rollouts` and `attempts`.
STATE_COLUMNS = (
    "phase",
    "note",
    "timing",
    "turns",
    "branches",
    "stop_condition",
    "truncated",
    "reward",
    "rewards",
    "metrics",
    "error",
    "traceback",
    "info",
    "scoring",
)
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
    tables = Path(__file__).with_name("schema.sql").read_text()
    return f"BEGIN; {tables} PRAGMA application_id={APPLICATION_ID}; PRAGMA user_version={FORMAT_VERSION}; COMMIT;"
