"""The calls of scans. They have a table of their own, so that no total, budget, replay or export of the run sees them.

The first scan of a run adds the table. Nothing else needs it, so the run's format stays as it is.
"""

from collections.abc import Iterator
from itertools import count
from typing import Any, NamedTuple

from vftui.core.calls import NO_SPEND, CallHistory, ModelCall, Spend
from vftui.core.errors import Error
from vftui.core.task_data import TaskData
from vftui.core.traces.trace import Trace, TraceTask
from vftui.store import codec
from vftui.store.queries.calls import histories_of
from vftui.store.reader import SPEND_SUMS, RunReader, is_chosen
from vftui.store.recorder import Recorder
from vftui.store.run_folders.folder import RunFolder
from vftui.store.schema import insert, literal
from vftui.store.writer import Sink, write_outside_engine

_TABLE = """
CREATE TABLE IF NOT EXISTS scan_calls (  -- written before the call is sent, and again when it ends
    id                 INTEGER PRIMARY KEY,
    scan               TEXT NOT NULL,    -- a hash of the scan's name, question, model and settings
    rollout_id         INTEGER NOT NULL, -- for a proposal of kinds of failure, the first that it was shown
    subject            TEXT NOT NULL,    -- a hash of the transcript, or 'proposal'
    part               TEXT NOT NULL,    -- START-END in the transcript's characters, or what else was asked
    role               TEXT NOT NULL,    -- this and the rest are as in `calls`
    label              TEXT,
    model              TEXT NOT NULL,
    sampling           TEXT,             -- JSON
    reply              TEXT,             -- its text; NULL if none came
    start              REAL NOT NULL,
    end                REAL,
    finish_reason      TEXT,
    input_tokens       INTEGER,
    cache_read_tokens  INTEGER,
    cache_write_tokens INTEGER,
    output_tokens      INTEGER,
    reasoning_tokens   INTEGER,
    cost_usd           REAL,
    raw_usage          TEXT,
    error              TEXT
)"""
_INDEX = "CREATE INDEX IF NOT EXISTS scan_calls_by_subject ON scan_calls (scan, subject, rollout_id)"
_END_OPEN_CALLS = "UPDATE scan_calls SET end = start, error = ? WHERE end IS NULL"


class Subject(NamedTuple):
    """What some calls of a scan are about."""

    scan: str
    rollout_id: int
    key: str


class StoredCall(NamedTuple):
    """An earlier call of a scan, with its reply or else the type of its error."""

    part: str
    reply: str | None
    finish_reason: str | None
    error: str | None


def prepare(folder: RunFolder) -> None:
    """Make a run ready for a scan, which must hold its lock. What a killed scan left in flight becomes unmetered."""
    killed = codec.error_to_column(Error("interrupted", "the scan ended before the reply did"))
    write_outside_engine(folder, (_TABLE, [()]), (_INDEX, [()]), (_END_OPEN_CALLS, [(killed,)]))


def new_ids(reader: RunReader) -> Iterator[int]:
    return count(reader.column("SELECT coalesce(max(id), 0) + 1 FROM scan_calls")[0])


class ScanRecorder(Recorder):
    """Writes a scan's calls about one subject, which are made one at a time. It never touches the rollout's rows."""

    def __init__(self, sink: Sink, subject: Subject, ids: Iterator[int]) -> None:
        super().__init__(sink, subject.rollout_id, 0, Trace(task=TraceTask("", TaskData(idx=0, prompt=""))))
        self.subject = subject
        self.part = ""
        """What the next call is about."""
        self._ids = ids

    def save(self) -> None:
        pass

    def begin_call(self, call: ModelCall) -> None:
        call.number = next(self._ids)
        self.save_call(call)

    def save_call(self, call: ModelCall, body: bytes | None = None) -> None:
        columns: dict[str, Any] = {
            "id": call.number,
            "scan": self.subject.scan,
            "rollout_id": self.subject.rollout_id,
            "subject": self.subject.key,
            "part": self.part,
            "role": call.role,
            "label": call.label,
            "model": call.model,
            "sampling": codec.json_or_null(
                {k: v for k, v in call.sampling.items() if not isinstance(v, dict)}
            ),
            "reply": call.reply and (call.reply.content or ""),
            "start": call.time.start,
            "end": call.time.end,
            "finish_reason": call.finish_reason,
            **dict(zip(codec.USAGE_COLUMNS, codec.usage_to_columns(call.usage), strict=True)),
            "raw_usage": codec.json_or_null(call.raw_usage),
            "error": codec.error_to_column(call.error),
        }
        self._sink.put(insert("scan_calls", tuple(columns), "REPLACE"), call.number, [*columns.values()])


def stored_calls(
    reader: RunReader, scan: str, subject: str, rollout_id: int | None = None
) -> list[StoredCall]:
    """A scan's calls about a subject, the oldest first. Without a rollout, those of any."""
    if not _has_table(reader):
        return []
    of_rollout = "" if rollout_id is None else f"AND rollout_id = {rollout_id:d}"
    query = f"""SELECT part, reply, finish_reason, json_extract(error, '$.type') FROM scan_calls
                WHERE scan = ? AND subject = ? {of_rollout} ORDER BY id"""
    return [StoredCall(*row) for row in reader.query(query, scan, subject)]


def call_histories(reader: RunReader, scan: str) -> dict[tuple[str, str], CallHistory]:
    return histories_of(reader, f"scan_calls WHERE scan = {literal(scan)}", "reply")


def has_replies(reader: RunReader, scan: str) -> bool:
    return bool(reader.query("SELECT 1 FROM scan_calls WHERE scan = ? AND reply IS NOT NULL LIMIT 1", scan))


def spend(reader: RunReader, chosen: bytes | None = None, scan: str | None = None) -> Spend:
    """What one scan, or all, have spent on the chosen rollouts. Its open calls are those in flight now."""
    if not _has_table(reader):
        return NO_SPEND
    query = f"""SELECT {SPEND_SUMS} FROM scan_calls CROSS JOIN rollouts r ON r.id = rollout_id
                WHERE {is_chosen(chosen)} AND (?2 IS NULL OR scan = ?2)"""
    total = Spend(*reader.query(query, chosen, scan)[0])
    return total if reader.folder.is_being_scanned() else total._replace(open_calls=0)


def _has_table(reader: RunReader) -> bool:
    return bool(reader.query("SELECT 1 FROM sqlite_master WHERE name = 'scan_calls'"))
