"""Reads a run's state, its rollouts and its traces. Every method may be called from any thread."""

import re
import sqlite3
import threading
import zlib
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from typing import Any, Self

from vftui.core.calls import PICO, TOKEN_BUCKETS, Spend
from vftui.core.errors import InputError, StoreError
from vftui.core.messages import Message
from vftui.core.text import Json, from_json, to_json_text, well_formed
from vftui.core.timing import Phase
from vftui.core.traces.rewards import TOTAL
from vftui.store import codec, migrate
from vftui.store.connection import connect_to_read, read_failure
from vftui.store.episodes.rows import TraceRow, read_traces
from vftui.store.episodes.scores import MAIN_FIRST, as_of_role
from vftui.store.rows import EvalInfo, RolloutRow, RunInfo, StoredAttempt, TaskRow
from vftui.store.run_folders.catalog import shown_path
from vftui.store.run_folders.folder import RunFolder
from vftui.store.schema import ATTEMPT_COLUMNS, literal
from vftui.store.traces import TraceLoader

PAGE = 2000

PICO_COST = f"CAST(round(cost_usd * {PICO}) AS INTEGER)"
SPEND_SUMS = f"""count(*), count(*) - count(end), count(input_tokens), count(cost_usd),
                 {", ".join(f"coalesce(sum({bucket}), 0)" for bucket in TOKEN_BUCKETS)},
                 coalesce(sum({PICO_COST}), 0)"""
"""The fields of a `Spend`, over some rows of `calls`."""
IS_PAID_FOR = """(replay_of IS NULL OR instr(replay_of, ':')
                  AND c.attempt = (SELECT attempt FROM rollouts WHERE id = c.rollout_id))"""
"""Keeps each call `c` that was sent, or that a rollout's present attempt has from another run's `uid:`."""
INHERITED = "inherited:"
SPENDER = f"iif(replay_of IS NULL, role, '{INHERITED}' || role)"
"""The role of such a call, after INHERITED if another run paid for it."""

_IDENTITY = "r.id, r.eval_id, r.seq, r.task_id, t.ref, t.title, r.number, r.counted, r.resampled"
_CURRENT = f"""SELECT {_IDENTITY}, r.attempt, {", ".join(f"r.{column}" for column in ATTEMPT_COLUMNS)}
               FROM rollouts r JOIN tasks t ON t.id = r.task_id"""
_EARLIER = f"""SELECT {_IDENTITY}, a.attempt, {", ".join(f"a.{column}" for column in ATTEMPT_COLUMNS)}
               FROM attempts a JOIN rollouts r ON r.id = a.rollout_id JOIN tasks t ON t.id = r.task_id"""
_LISTED = "(SELECT value FROM json_each(?))"
_EVAL_TABLES = ("spec", "config", "settings", "identity")
_NAME = re.compile(r"(?:e([0-9]{1,9})-)?(.+)-([0-9]+)")


@dataclass(frozen=True, slots=True)
class RolloutPreview:
    """The end of a rollout, read without loading its traces."""

    messages: list[Message]
    """The last ones, oldest first, without the data of their images."""
    prompt: object
    """The task's own, while no message has been sent."""
    info: Json
    traces: list[int]
    """The trace of each message."""


class RunReader:
    """A read-only connection to one run. A run of format 1 is seen as one of today's.

    On a folder that is narrowed to some evals, every query sees only those and their rollouts. On one that is
    scored by a role, each rollout has that role's scores.
    """

    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        self.is_format_1 = False
        self._lock = threading.RLock()
        with ExitStack() as cleanup:
            self._connection = connect_to_read(folder, cleanup)
            with self.snapshot():
                is_format_1 = migrate.format_of(self._connection) == 1
            if is_format_1:
                migrate.add_views(self._connection)
            elif folder.evals or folder.role:
                self._narrow()
            self.is_format_1, self._cleanup = is_format_1, cleanup.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def interrupt(self) -> None:
        """Make the query that another thread is in, if any, fail at once."""
        with suppress(sqlite3.ProgrammingError):  # It is closed.
            self._connection.interrupt()

    def close(self) -> None:
        self.interrupt()
        with self._lock:
            self._cleanup.close()

    def column(self, sql: str, *parameters: Any) -> "array[int]":
        """The whole numbers that a query gives, at 8 bytes each."""
        with self.snapshot():
            return array("q", map(itemgetter(0), self._connection.execute(sql, parameters)))

    def query(self, sql: str, *parameters: Any) -> list[sqlite3.Row]:
        """Run a query. Only the store's own modules call this, since no SQL is written outside it."""
        with self.snapshot():
            return self._connection.execute(sql, parameters).fetchall()

    def info(self) -> RunInfo:
        # The lock is probed on both sides of the read, or an engine that starts or ends meanwhile looks crashed.
        owned = self.folder.is_live()
        with self.snapshot():
            runs = self.query("SELECT * FROM run")
            engines = self.query("SELECT owner, started, heartbeat FROM engines ORDER BY id")
            if not runs or not engines:
                raise StoreError(
                    f"{self.folder.path} has not started, or was cut off before its first rollout. "
                    "If so, it holds nothing: remove the folder and run again."
                )
            run = runs[0]
            status, reason, note = run["status"], run["stop_reason"], run["note"]
            if status in ("running", "paused"):
                if stop_note := self.folder.stop_note(engines[-1]["owner"]):
                    status, reason, note = "stopped", *stop_note
                elif not (owned or self.folder.is_live()):
                    status, reason, note = "crashed", None, None
            evals = [_eval_info(row) for row in self.query("SELECT * FROM evals ORDER BY id")]
            return RunInfo(
                id=run["id"],
                uid=run["uid"],
                name=run["name"],
                tags=tuple(from_json(run["tags"] or "[]")),
                path=shown_path(self.folder),
                created=run["created"],
                status=status,
                stop_reason=reason,
                note=note,
                concurrency=run["concurrency"],
                cwd=run["cwd"],
                evals=tuple(evals),
                is_part=not self.is_format_1
                and self.column("SELECT count(*) FROM main.evals")[0] > len(evals),
                role=self.folder.role,
                notices=from_json(run["notices"]),
                started=engines[-1]["started"],
                heartbeat=engines[-1]["heartbeat"],
                earlier_seconds=sum(heartbeat - started for _, started, heartbeat in engines[:-1]),
                origin=from_json(run["origin"]),
                last_annotation=self.column("SELECT coalesce(max(id), 0) FROM annotations")[0],
            )

    @cached_property
    def has_roles(self) -> bool:
        """Whether any eval has an env, and so whether a rollout may have several traces."""
        return bool(self.query("SELECT 1 FROM evals WHERE json_type(spec, '$.roles') = 'object'"))

    def data_version(self) -> int:
        """Differs once anything has been written."""
        [(version,)] = self.query("PRAGMA data_version")
        return int(version)

    def check_whole(self) -> None:
        """Read every page. Writing to a damaged database would damage it further."""
        [(finding,)] = self.query("PRAGMA quick_check(1)")
        if finding != "ok":
            raise read_failure(self.folder.database, sqlite3.DatabaseError(finding.splitlines()[-1]))

    def last_change(self) -> int:
        """The sequence number of the latest change to any rollout."""
        [(seq,)] = self.query("SELECT coalesce(max(seq), 0) FROM rollouts")
        return int(seq)

    def rollouts(self, chosen: bytes | None = None) -> Iterator[RolloutRow]:
        """Every row once, or those that `filters.select` has chosen, in task order and a page at a time."""
        order = "r.task_id, r.eval_id, r.number"
        query = (
            f"{_CURRENT} WHERE ({order}) > (?2, ?3, ?4) AND {is_chosen(chosen)} ORDER BY {order} LIMIT {PAGE}"
        )
        after = (-1, -1, -1)
        while page := self._rows(query, chosen, *after):
            yield from page
            after = (page[-1].task_id, page[-1].eval_id, page[-1].number)

    def rollout(self, rollout_id: int) -> RolloutRow:
        return self.rollouts_by_id([rollout_id])[0]

    def rollouts_by_id(self, ids: Iterable[int]) -> list[RolloutRow]:
        return self._rows(f"{_CURRENT} WHERE r.id IN {_LISTED}", to_json_text(list(ids)))

    def changed_rollouts(self, rows: Iterable[RolloutRow]) -> list[RolloutRow]:
        """Those of some rows that have changed since they were read, as they are now."""
        seqs = {row.id: row.seq for row in rows}
        now = self.query(f"SELECT id, seq FROM rollouts WHERE id IN {_LISTED}", to_json_text(list(seqs)))
        return self.rollouts_by_id(rollout_id for rollout_id, seq in now if seq != seqs[rollout_id])

    def rollouts_of(self, task_ids: Iterable[int]) -> list[RolloutRow]:
        """The counted rollouts of these tasks."""
        query = f"{_CURRENT} WHERE r.task_id IN {_LISTED} AND r.counted"
        return self._rows(f"{query} ORDER BY r.task_id, r.eval_id, r.number", to_json_text(list(task_ids)))

    def rollout_named(self, name: str) -> RolloutRow:
        """Find a rollout by its name in the app (`17-0`), or in an export, which has the run's uid in front."""
        run = self.info()
        parts = _NAME.fullmatch(well_formed(name).removeprefix(f"{run.uid}-"))
        query = f"{_CURRENT} WHERE r.eval_id = ? AND t.ref = ? AND CAST(r.number AS TEXT) = ?"
        if not (found := parts and self._rows(query, int(parts[1] or run.evals[0].id), parts[2], parts[3])):
            raise InputError(
                f"this run has no rollout '{name}'. An id is the task and the rollout, such as 17-0."
            )
        return found[0]

    def earlier_attempts(self, rollout_id: int) -> list[RolloutRow]:
        return self._rows(f"{_EARLIER} WHERE r.id = ? ORDER BY a.attempt", rollout_id)

    def task(self, task_id: int) -> TaskRow:
        with self.snapshot():
            [row] = self.query("SELECT * FROM tasks WHERE id = ?", task_id)
            return TaskRow(row["id"], row["idx"], row["key"], row["type"], from_json(row["data"]))

    def attempt(self, rollout_id: int, number: int | None = None) -> StoredAttempt:
        """The current attempt at a rollout, or an earlier one, with its traces."""
        with self.snapshot():
            row = self.rollout(rollout_id)
            if number not in (None, row.attempt):
                [row] = self._rows(f"{_EARLIER} WHERE r.id = ? AND a.attempt = ?", rollout_id, number)
            [(uid,)], task = self.query("SELECT uid FROM run"), self.task(row.task_id)
            return StoredAttempt(row, task, TraceLoader(self._connection, row).load(uid, task))

    def bodies(self, rollout_id: int, attempt: int, trace: int = 0) -> dict[int, bytes]:
        """The wire form of a trace's relayed replies, by call number."""
        query = """SELECT b.number, b.body, m.body FROM bodies b JOIN calls c USING (rollout_id, attempt, trace, number)
                   JOIN messages m ON m.hash = c.reply WHERE b.rollout_id = ? AND b.attempt = ? AND b.trace = ?"""
        with self.snapshot():
            rows = self.query(query, rollout_id, attempt, trace)
            return {number: codec.unpack_body(packed, message) for number, packed, message in rows}

    def preview(self, row: RolloutRow, most: int) -> RolloutPreview:
        """The last `most` messages of the rollout, whichever of its traces they are in."""
        own, latest = "rollout_id = ? AND attempt = ?", "time DESC, " * (len(row.traces) > 1)
        query = f"""SELECT body, trace FROM nodes CROSS JOIN messages ON hash = message
                    WHERE {own} ORDER BY {latest} trace DESC, number DESC LIMIT ?"""
        with self.snapshot():
            found = self.query(query, row.id, row.attempt, most)[::-1]
            infos = self.query(
                f"SELECT info FROM traces s WHERE {own} ORDER BY {MAIN_FIRST} LIMIT 1", row.id, row.attempt
            )
            prompt = None if found else self.task(row.task_id).data.get("prompt")
            messages = [codec.message_from_column(body, lambda _: "data:") for body, _ in found]
            info = from_json(infos[0]["info"] or "{}") if infos else {}
            return RolloutPreview(messages, prompt, info, [trace for _, trace in found])

    def _narrow(self) -> None:
        """Hide the other evals, and the other roles' scores, behind temporary views with the names of the tables."""
        listed, role = ", ".join(f"{each:d}" for each in self.folder.evals), self.folder.role
        self._connection.execute("PRAGMA temp_store=MEMORY")  # There may be no disk that can be written.
        of_role = as_of_role(literal(role)) if role else {}
        columns = [
            f"{of_role.get(name, name)} AS {name}"
            for (name,) in self.query("SELECT name FROM pragma_table_info('rollouts')")
        ]
        # The plus keeps SQLite to the query plans that it has for a whole run.
        for table, shown, key in (("evals", "*", "id"), ("rollouts", ", ".join(columns), "+eval_id")):
            kept = f"WHERE {key} IN ({listed})" if listed else ""
            self._connection.execute(f"CREATE TEMP VIEW {table} AS SELECT {shown} FROM main.{table} r {kept}")

    def _rows(self, sql: str, *parameters: Any) -> list[RolloutRow]:
        query = f"""SELECT rollout_id, {SPENDER}, {SPEND_SUMS} FROM calls c
                    WHERE rollout_id IN {_LISTED} AND {IS_PAID_FOR} GROUP BY 1, 2"""
        spends: defaultdict[int, dict[str, Spend]] = defaultdict(dict)
        with self.snapshot():
            rows = self.query(sql, *parameters)
            for rollout_id, role, *sums in self.query(query, to_json_text([row["id"] for row in rows])):
                spends[rollout_id][role] = Spend(*sums)
            traces = read_traces(self._connection, rows) if self.has_roles else {}
            return [
                _rollout_row(row, spends[row["id"]], traces.get((row["id"], row["attempt"]), ()))
                for row in rows
            ]

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Queries inside see one state of the run, and a damaged file becomes a StoreError."""
        with self._lock:
            try:
                if self._connection.in_transaction:
                    yield
                    return
                self._connection.execute("BEGIN")
                try:
                    if self.is_format_1 and migrate.format_of(self._connection) != 1:
                        self._connection.rollback()  # A resume has migrated it.
                        migrate.drop_views(self._connection)
                        self.is_format_1 = False
                        self._connection.execute("BEGIN")
                    yield
                finally:
                    self._connection.rollback()
            except InputError:
                raise
            except (sqlite3.Error, zlib.error, ValueError) as error:
                raise read_failure(self.folder.database, error) from error


def is_chosen(chosen: bytes | None) -> str:
    """SQL for whether `filters.select` has chosen the rollout `r`. Its result is the query's first parameter."""
    return "?1 IS NULL" if chosen is None else "substr(?1, r.id + 1, 1) = x'01'"


def billed_fields(by_spender: dict[str, Spend]) -> dict[str, Any]:
    """Split spends by SPENDER into the fields of `Billed`."""
    made = [(whose, spend) for whose, spend in sorted(by_spender.items()) if spend.calls]
    return {
        "spends": {whose: spend for whose, spend in made if not whose.startswith(INHERITED)},
        "inherited_spends": {
            whose.removeprefix(INHERITED): spend for whose, spend in made if whose.startswith(INHERITED)
        },
    }


def _eval_info(row: sqlite3.Row) -> EvalInfo:
    tables = {name: from_json(row[name]) for name in _EVAL_TABLES}
    return EvalInfo(id=row["id"], name=row["name"], stop_reason=row["stop_reason"], **tables)


def _rollout_row(row: sqlite3.Row, spends: dict[str, Spend], traces: Iterable[TraceRow]) -> RolloutRow:
    rewards = from_json(row["rewards"] or "{}")
    return RolloutRow(
        **{name: row[name] for name in ("id", "eval_id", "seq", "task_id", "number", "attempt", "note")},
        **{name: row[name] for name in ("turns", "branches", "stop_condition", "reward")},
        task_ref=row["ref"],
        task_title=row["title"],
        counted=bool(row["counted"]),
        resampled=bool(row["resampled"]),
        diverged=bool(row["diverged"]),
        truncated=bool(row["truncated"]),
        phase=Phase(row["phase"]),
        timing=codec.timing_from_column(row["timing"]),
        rewards={name: value for name, value in rewards.items() if value is not None and name != TOTAL},
        metrics=from_json(row["metrics"] or "{}"),
        error=codec.error_from_column(row["error"]),
        **billed_fields(spends),
        traces=tuple(traces),
    )
