"""Rebuilds a trace from its rows, without the taskset's code."""

import sqlite3
from dataclasses import replace
from typing import cast

from pydantic import ValidationError

from vftui.core.calls import ModelCall
from vftui.core.graph import MessageNode
from vftui.core.messages import AssistantMessage, Message, Tool
from vftui.core.task_data import WireTaskData
from vftui.core.text import from_json
from vftui.core.timing import Span
from vftui.core.trace import LogEntry, Trace, TraceTask
from vftui.store import codec
from vftui.store.rows import RolloutRow, TaskRow


class TraceLoader:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._messages: dict[bytes, Message] = {}
        self._tools: dict[bytes, list[Tool]] = {}

    def load(
        self, trace_id: str, row: RolloutRow, task: TaskRow, traceback: str | None, info: str | None
    ) -> Trace[WireTaskData]:
        calls = [self._call(call) for call in self._all("calls", row)]
        return Trace(
            id=trace_id,
            task=TraceTask(task.type, _task_data(task)),
            nodes=[self._node(node) for node in self._all("nodes", row)],
            calls=[call for call in calls if call.role == "agent"],
            judge_calls=[call for call in calls if call.role == "judge"],
            logs=[
                LogEntry(entry["time"], entry["source"], entry["text"]) for entry in self._all("logs", row)
            ],
            rewards=dict(row.rewards),
            metrics=dict(row.metrics),
            info=from_json(info) if info else {},
            errors=[replace(row.error, traceback=traceback)] if row.error else [],
            timing=row.timing,
            stop_condition=row.stop_condition,
            is_completed=row.done,
        )

    def _all(self, table: str, row: RolloutRow) -> list[sqlite3.Row]:
        query = f"SELECT * FROM {table} WHERE rollout_id = ? AND attempt = ? ORDER BY number"
        return self._connection.execute(query, (row.id, row.attempt)).fetchall()

    def _node(self, row: sqlite3.Row) -> MessageNode:
        return MessageNode(
            parent=row["parent"],
            message=self._message(row["message"]),
            sampled=bool(row["sampled"]),
            timestamp=row["time"],
            label=row["label"],
            original=row["original"] and self._message(row["original"]),
            change=row["change"],
            tokens=row["tokens"] and from_json(row["tokens"]),
        )

    def _call(self, row: sqlite3.Row) -> ModelCall:
        hashes, size = row["prompt"] or b"", codec.HASH_BYTES
        return ModelCall(
            number=row["number"],
            role=row["role"],
            label=row["label"],
            model=row["model"],
            requested_model=row["requested_model"],
            dialect=row["dialect"],
            sampling=from_json(self._blob(row["sampling"])) if row["sampling"] else {},
            dropped=from_json(row["dropped"]) if row["dropped"] else [],
            tools=row["tools"] and self._tool_list(row["tools"]),
            prompt_node=row["prompt_node"],
            node=row["node"],
            prompt=[self._message(hashes[at : at + size]) for at in range(0, len(hashes), size)] or None,
            reply=cast(AssistantMessage, self._message(row["reply"])) if row["reply"] else None,
            time=Span(row["start"], row["end"]),
            finish_reason=row["finish_reason"],
            usage=codec.usage_from_columns(row),
            raw_usage=row["raw_usage"] and from_json(row["raw_usage"]),
            error=codec.error_from_column(row["error"]),
            replay_of=row["replay_of"],
            active_seconds=row["active_seconds"],
        )

    def _message(self, key: bytes) -> Message:
        if key not in self._messages:
            self._messages[key] = codec.message_from_column(self._body("messages", key), self._blob)
        return self._messages[key]

    def _tool_list(self, key: bytes) -> list[Tool]:
        if key not in self._tools:
            self._tools[key] = [Tool.model_validate(tool) for tool in from_json(self._blob(key))]
        return self._tools[key]

    def _blob(self, key: bytes) -> str:
        return self._body("blobs", key)

    def _body(self, table: str, key: bytes) -> str:
        [(body,)] = self._connection.execute(f"SELECT body FROM {table} WHERE hash = ?", (key,))
        return str(body)


def _task_data(task: TaskRow) -> WireTaskData:
    try:
        return WireTaskData.model_validate(task.data)
    except ValidationError:
        # The taskset gave a standard field a type of its own, which only its code knows.
        return WireTaskData.model_construct(**task.data)
