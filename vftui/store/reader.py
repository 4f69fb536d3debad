"""The one query layer. Every method is a short read that may be called from any thread."""

import re
import sqlite3
import threading
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, Self

from vftui.core.calls import NO_SPEND, PICO, Spend
from vftui.core.errors import InputError, StoreError
from vftui.core.messages import Message
from vftui.core.text import Json, from_json, to_json_text
from vftui.core.timing import Phase
from vftui.store import codec
from vftui.store.catalog import shown_path
from vftui.store.connection import connect_to_read, read_failure
from vftui.store.folder import RunFolder
from vftui.store.rows import RESCORED_FROM, SERVED, RolloutRow, RunInfo, StoredAttempt, TaskRow
from vftui.store.schema import SEARCHABLE_TEXT, STATE_COLUMNS
from vftui.store.traces import TraceLoader

PAGE = 2000

_LAST_MESSAGES = """SELECT m.body FROM nodes n JOIN messages m ON m.hash = n.message
                    WHERE n.rollout_id = ? AND n.attempt = ? ORDER BY n.number DESC LIMIT ?"""


def diverged(attempt: str) -> str:
    """SQL for whether an attempt at the rollout `r` diverged. `attempt` names the table that has its number."""
    return f"""({attempt}.attempt > 1 AND EXISTS (
        SELECT 1 FROM nodes n WHERE n.rollout_id = r.id AND n.attempt = {attempt}.attempt AND n.change = 'diverged'))"""


_IDENTITY = "r.id, r.seq, r.task_id, t.ref, t.title, r.number, r.counted, r.resampled"
_STATE = [column for column in STATE_COLUMNS if column not in ("traceback", "info", "scoring")]
_CURRENT = f"""SELECT {_IDENTITY}, r.attempt, {", ".join(f"r.{column}" for column in _STATE)}, {diverged("r")}
               FROM rollouts r JOIN tasks t ON t.id = r.task_id"""
_EARLIER = f"""SELECT {_IDENTITY}, a.attempt, {", ".join(f"a.{column}" for column in _STATE)}, {diverged("a")}
               FROM attempts a JOIN rollouts r ON r.id = a.rollout_id JOIN tasks t ON t.id = r.task_id"""
_PHASES = {phase.value: phase for phase in Phase}
_BUCKETS = ("input", "cache_read", "cache_write", "output", "reasoning")
# Thai, Lao, Burmese, Khmer, Japanese and Chinese put no spaces between words, so the index cannot find one.
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")
_COST = f"coalesce(sum(CAST(round(cost_usd * {PICO}) AS INTEGER)), 0)"
_SPEND = f"""
    SELECT rollout_id, role, count(*), count(*) - count(end), count(input_tokens), count(cost_usd),
           {", ".join(f"coalesce(sum({bucket}_tokens), 0)" for bucket in _BUCKETS)},
           {_COST}
    FROM calls WHERE rollout_id IN (SELECT value FROM json_each(?)) AND replay_of IS NULL
    GROUP BY rollout_id, role"""


class RunReader:
    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        self._lock = threading.RLock()
        with ExitStack() as cleanup:
            self._connection = connect_to_read(folder, cleanup)
            self._cleanup = cleanup.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._lock:
            self._cleanup.close()

    def query(self, sql: str, *parameters: Any) -> list[sqlite3.Row]:
        with self._snapshot():
            return self._connection.execute(sql, parameters).fetchall()

    def info(self) -> RunInfo:
        # The lock is probed on both sides of the read, or an engine that starts or ends meanwhile looks crashed.
        owned = self.folder.is_live()
        with self._snapshot():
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
            identity = from_json(run["identity"])
            return RunInfo(
                id=run["id"],
                uid=run["uid"],
                path=shown_path(self.folder),
                created=run["created"],
                status=status,
                stop_reason=reason,
                note=note,
                concurrency=run["concurrency"],
                config=from_json(run["config"]),
                settings=from_json(run["settings"]),
                notices=from_json(run["notices"]),
                started=engines[-1]["started"],
                heartbeat=engines[-1]["heartbeat"],
                earlier_seconds=sum(heartbeat - started for _, started, heartbeat in engines[:-1]),
                served=SERVED in identity,
                rescored_from=identity.get(RESCORED_FROM),
            )

    def data_version(self) -> int:
        """Differs once anything has been written."""
        [(version,)] = self.query("PRAGMA data_version")
        return int(version)

    def check_whole(self) -> None:
        """Read every page. Writing to a damaged database would damage it further."""
        [(finding,)] = self.query("PRAGMA quick_check(1)")
        if finding != "ok":
            raise read_failure(self.folder.database, sqlite3.DatabaseError(finding.splitlines()[-1]))

    def changes(self, since: int = 0, limit: int = PAGE) -> list[RolloutRow]:
        """Rows changed after sequence number `since`, oldest change first. From 0 that is every row."""
        return self._rows(f"{_CURRENT} WHERE r.seq > ? ORDER BY r.seq LIMIT ?", since, limit)

    def rollouts(self) -> Iterator[RolloutRow]:
        """Every row once, in task order, read a page at a time."""
        after = (-1, -1)
        query = f"{_CURRENT} WHERE (r.task_id, r.number) > (?, ?) ORDER BY r.task_id, r.number LIMIT {PAGE}"
        while page := self._rows(query, *after):
            yield from page
            after = (page[-1].task_id, page[-1].number)

    def rollout(self, rollout_id: int) -> RolloutRow:
        return self._rows(f"{_CURRENT} WHERE r.id = ?", rollout_id)[0]

    def rollout_named(self, name: str) -> RolloutRow:
        """`name` is as the app shows it (`17-0`) or as an export does, with the run's uid in front."""
        ref, _, number = name.removeprefix(f"{self.info().uid}-").rpartition("-")
        found = self._rows(f"{_CURRENT} WHERE t.ref = ? AND CAST(r.number AS TEXT) = ?", ref, number)
        if not found:
            raise InputError(
                f"this run has no rollout '{name}'. An id is the task and the rollout, such as 17-0."
            )
        return found[0]

    def earlier_attempts(self, rollout_id: int) -> list[RolloutRow]:
        return self._rows(f"{_EARLIER} WHERE r.id = ? ORDER BY a.attempt", rollout_id)

    def task(self, task_id: int) -> TaskRow:
        with self._snapshot():
            [row] = self.query("SELECT * FROM tasks WHERE id = ?", task_id)
            return TaskRow(row["id"], row["idx"], row["key"], row["type"], from_json(row["data"]))

    def attempt(self, rollout_id: int, number: int | None = None) -> StoredAttempt:
        """A whole trace: of the current attempt, or of an earlier one."""
        with self._snapshot():
            row = self.rollout(rollout_id)
            table = "rollouts WHERE id"
            if number not in (None, row.attempt):
                [row] = self._rows(f"{_EARLIER} WHERE r.id = ? AND a.attempt = ?", rollout_id, number)
                table = "attempts WHERE rollout_id"
            query = f"SELECT traceback, info, scoring, (SELECT uid FROM run) FROM {table} = ? AND attempt = ?"
            [(traceback, info, scoring, uid)] = self.query(query, rollout_id, row.attempt)
            task = self.task(row.task_id)
            trace = TraceLoader(self._connection).load(f"{uid}-{row.name}", row, task, traceback, info)
            kept = from_json(scoring) if scoring else {}
            trace.runtime_scores = kept.get("runtime_scores", {})
            return StoredAttempt(row, task, trace, kept.get("state", {}))

    def bodies(self, rollout_id: int, attempt: int) -> dict[int, bytes]:
        """The wire form of the attempt's relayed replies, by call number."""
        query = """SELECT b.number, b.body, m.body FROM bodies b JOIN calls c USING (rollout_id, attempt, number)
                   JOIN messages m ON m.hash = c.reply WHERE b.rollout_id = ? AND b.attempt = ?"""
        with self._snapshot():
            rows = self.query(query, rollout_id, attempt)
            return {number: codec.unpack_body(packed, message) for number, packed, message in rows}

    def search(self, text: str) -> set[int]:
        """The rollouts with a message that holds these words in a row. The last word may be cut short."""
        unindexed = "0" if _UNSPACED.search(text) else "(SELECT indexed FROM run)"
        query = f"""
            SELECT DISTINCT n.rollout_id FROM nodes n JOIN rollouts r ON r.id = n.rollout_id AND r.attempt = n.attempt
            WHERE n.message IN (
                SELECT hash FROM messages WHERE id IN (SELECT rowid FROM search WHERE search MATCH ?)
                UNION ALL
                SELECT hash FROM messages
                WHERE id > {unindexed} AND instr(lower({SEARCHABLE_TEXT}), lower(?)))"""
        text = text.encode(errors="replace").decode().replace("\0", " ")
        phrase = '"' + text.replace('"', '""') + '"*'
        return {rollout_id for (rollout_id,) in self.query(query, phrase, text)}

    def _rows(self, sql: str, *parameters: Any) -> list[RolloutRow]:
        with self._snapshot():
            rows = [_rollout_row(row) for row in self.query(sql, *parameters)]
            spent = self.query(_SPEND, to_json_text(list({row.id for row in rows}))) if rows else []
        spend: dict[str, dict[int, Spend]] = {"agent": {}, "judge": {}}
        for sums in spent:
            spend[sums[1]][sums[0]] = Spend(*sums[2:])
        agents, judges = spend["agent"], spend["judge"]
        for row in rows:
            row.agent, row.judge = agents.get(row.id, NO_SPEND), judges.get(row.id, NO_SPEND)
        return rows

    @contextmanager
    def _snapshot(self) -> Iterator[None]:
        """Queries inside see one state of the run, and a damaged file becomes a StoreError."""
        with self._lock:
            try:
                if self._connection.in_transaction:
                    yield
                    return
                self._connection.execute("BEGIN")
                try:
                    yield
                finally:
                    self._connection.rollback()
            except InputError:
                raise
            except (sqlite3.Error, zlib.error, ValueError) as error:
                raise read_failure(self.folder.database, error) from error


def _rollout_row(row: Sequence[Any]) -> RolloutRow:
    (id_, seq, task_id, ref, title, number, counted, resampled, attempt, phase, note, timing) = row[:12]
    turns, branches, stop_condition, truncated, reward, rewards, metrics, error, has_diverged = row[12:]
    return RolloutRow(
        id=id_,
        seq=seq,
        task_id=task_id,
        task_ref=ref,
        task_title=title,
        number=number,
        counted=bool(counted),
        resampled=bool(resampled),
        diverged=bool(has_diverged),
        attempt=attempt,
        phase=_PHASES.get(phase) or Phase(phase),
        note=note,
        timing=codec.timing_from_column(timing),
        turns=turns,
        branches=branches,
        stop_condition=stop_condition,
        truncated=bool(truncated),
        reward=reward,
        rewards=from_json(rewards) if rewards else {},
        metrics=from_json(metrics) if metrics else {},
        error=codec.error_from_column(error),
    )


@dataclass(frozen=True, slots=True)
class RolloutPreview:
    messages: list[Message]
    """The last ones, oldest first, without the data of their images."""
    prompt: object
    """The task's own, while no message has been sent."""
    info: Json


def preview_of(reader: RunReader, row: RolloutRow, most: int) -> RolloutPreview:
    bodies = reader.query(_LAST_MESSAGES, row.id, row.attempt, most)
    [(info,)] = reader.query("SELECT info FROM rollouts WHERE id = ?", row.id)
    prompt = None if bodies else reader.task(row.task_id).data.get("prompt")
    try:
        messages = [codec.message_from_column(body, lambda _: "data:") for (body,) in reversed(bodies)]
        return RolloutPreview(messages, prompt, from_json(info) if info else {})
    except ValueError as error:
        raise read_failure(reader.folder.database, error) from error
