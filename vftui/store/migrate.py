"""Opens a run of format 1. One set of views shows it as format 2: readers query them, and a migration copies them."""

import sqlite3
from contextlib import closing
from functools import lru_cache
from pathlib import Path

from vftui.core.text import field_paths, from_json, to_json_text
from vftui.store import codec
from vftui.store.schema import FORMAT_VERSION, creation_script

_DIVERGED = """(attempt > 1 AND EXISTS (SELECT 1 FROM {{old}}nodes n
               WHERE n.rollout_id = a.{} AND n.attempt = a.attempt AND n.change = 'diverged')) AS diverged"""
_STATE = "phase, note, turns, branches, stop_condition, truncated, reward, rewards, metrics, error, timing"
_TIMES = ", ".join(f"time_column(timing, {at}) AS {name}" for at, name in enumerate(codec.TIME_COLUMNS))
_TRACE = """attempt, 0 AS trace, 'agent' AS agent, 1 AS trainable, NULL AS task, phase, timing, stop_condition,
            rewards AS scores, NULL AS weights, metrics, error, traceback, info, scoring"""
_NO_ANNOTATION = """NULL AS id, NULL AS rollout_id, NULL AS attempt, NULL AS trace, NULL AS node, NULL AS kind,
                    NULL AS name, NULL AS value, NULL AS text, NULL AS detail, NULL AS author, NULL AS created"""
# No view reads a table whose own view comes before it.
_VIEWS = {
    "evals": """SELECT 1 AS id, coalesce(json_extract(config, '$.model'), '') AS name, '{{}}' AS spec, config, settings,
                       json_remove(identity, '$.served', '$.rescored_from') AS identity, NULL AS stop_reason
                FROM {old}run""",
    "run": """SELECT id, uid, NULL AS name, NULL AS tags, created, status, stop_reason, note, concurrency, cwd,
                     notices, indexed, NULL AS summary,
                     json_patch('{{}}', json_object('served', json_extract(identity, '$.served'),
                         'rescored_from', json_extract(identity, '$.rescored_from'))) AS origin FROM {old}run""",
    "task_fields": "SELECT DISTINCT f.value AS path FROM {old}tasks, json_each(field_paths(data)) f",
    "tasks": "SELECT *, NULL AS source, NULL AS short FROM {old}tasks",
    "traces": f"""SELECT id AS rollout_id, {_TRACE} FROM {{old}}rollouts WHERE phase != 'pending'
                  UNION ALL SELECT rollout_id, {_TRACE} FROM {{old}}attempts""",
    "rollouts": f"""SELECT id, 1 AS eval_id, task_id, number, seq, counted, attempt, replay_from, resampled, {_STATE},
                           {_DIVERGED.format("id")}, {_TIMES} FROM {{old}}rollouts a""",
    "attempts": f"SELECT rollout_id, attempt, {_STATE}, {_DIVERGED.format('rollout_id')} FROM {{old}}attempts a",
    "annotations": f"SELECT {_NO_ANNOTATION} WHERE FALSE",
    **{name: f"SELECT *, 0 AS trace FROM {{old}}{name}" for name in ("nodes", "calls", "bodies", "logs")},
}
_REPLACED = _VIEWS.keys() - {"evals", "task_fields", "traces", "annotations"}


def format_of(connection: sqlite3.Connection) -> int:
    [(version,)] = connection.execute("PRAGMA user_version")
    return int(version)


def add_views(connection: sqlite3.Connection) -> None:
    """Show a run of format 1 as format 2. The views are temporary, and hide the tables of the same names."""
    _add_functions(connection)
    connection.execute("PRAGMA temp_store=MEMORY")  # There may be no disk that can be written.
    for name, query in _VIEWS.items():
        connection.execute(f"CREATE TEMP VIEW {name} AS {query.format(old='main.')}")


def drop_views(connection: sqlite3.Connection) -> None:
    for name in _VIEWS:
        connection.execute(f"DROP VIEW temp.{name}")


def migrate(path: Path) -> None:
    """Rewrite a run of format 1 in one transaction, so that a kill leaves it whole in one format or the other."""
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        if format_of(connection) == FORMAT_VERSION:
            return
        _add_functions(connection)
        script = [f"ALTER TABLE {name} RENAME TO old_{name};" for name in _REPLACED]
        script.append(creation_script())
        for name, query in _VIEWS.items():
            shape = connection.execute(f"SELECT * FROM ({query.format(old='')}) LIMIT 0").description
            columns = ", ".join(column[0] for column in shape)
            script.append(f"INSERT INTO {name} ({columns}) SELECT * FROM ({query.format(old='old_')});")
            if name in _REPLACED:
                script.append(f"DROP TABLE old_{name};")  # The next copy reuses its pages.
        connection.executescript(f"BEGIN IMMEDIATE; {' '.join(script)} COMMIT;")


def _add_functions(connection: sqlite3.Connection) -> None:
    times = lru_cache(maxsize=1)(lambda timing: codec.time_columns(codec.timing_from_column(timing)))

    def paths(data: str) -> str:
        return to_json_text(
            [to_json_text(path) for path, value in field_paths(from_json(data)).items() if value is not None]
        )

    connection.create_function("time_column", 2, lambda timing, at: times(timing)[at], deterministic=True)
    connection.create_function("field_paths", 1, paths, deterministic=True)
