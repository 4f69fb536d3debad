"""Rebuilds traces from their rows without the taskset's code, and keeps what scoring them again needs."""

import sqlite3
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, cast

from pydantic import BaseModel, ValidationError

from vftui.core.bad_values import is_plain, made_finite
from vftui.core.calls import COST_IN_A_TOTAL, TOKENS_IN_A_TOTAL, ModelCall
from vftui.core.generation import NEW
from vftui.core.messages import AssistantMessage, Message, Tool
from vftui.core.task_data import State, WireTaskData
from vftui.core.text import Json, from_json, to_json
from vftui.core.timing import Phase, Span
from vftui.core.traces.graph import InterceptRecord, MessageNode
from vftui.core.traces.rewards import Reward, applicable
from vftui.core.traces.trace import AgentInfo, LogEntry, Trace, TraceTask
from vftui.store import codec, interventions
from vftui.store.rows import AGENT, RolloutRow, StoredTrace, TaskRow, trace_name

WHOLE = "whole"
"""The key that says whether the stored state and info are just what scoring began with. Early runs lack it."""
LOSSY = "lossy"
"""The key that lists the state's fields and the info's keys that would not come back from JSON as they were."""
FIRST_STATE = "state before scoring"
"""Kept where scoring changed the state, and all of that scoring can run again."""
EARLY_REWARDS, EARLY_METRICS = "rewards before scoring", "metrics before scoring"
"""Keys of `runtime_scores`, for what a tool, a user or `finalize` recorded."""


class TraceLoader:
    """Loads the traces of one attempt. A message or a list of tools that recurs is parsed once."""

    def __init__(self, connection: sqlite3.Connection, row: RolloutRow) -> None:
        self._connection = connection
        self._row = row
        self._messages: dict[bytes, Message] = {}
        self._tools: dict[bytes, list[Tool]] = {}

    def load(self, run_uid: str, task: TaskRow) -> list[StoredTrace]:
        query = "SELECT * FROM traces WHERE rollout_id = ? AND attempt = ? ORDER BY trace"
        rows = self._connection.execute(query, (self._row.id, self._row.attempt)).fetchall()
        if not rows:  # A lone trace gets its own row only as it ends.
            own = {
                "phase": self._row.phase,
                "timing": codec.timing_to_column(self._row.timing),
                "stop_condition": self._row.stop_condition,
            }
            rows = [defaultdict(lambda: None, trace=0, agent=AGENT, trainable=True, **own)]
        return [self._trace(row, run_uid, task) for row in rows]

    def _trace(self, row: Mapping[str, Any], run_uid: str, task: TaskRow) -> StoredTrace:
        scores, weights, metrics, info, scoring, own_task = (
            from_json(row[name] or "{}")
            for name in ("scores", "weights", "metrics", "info", "scoring", "task")
        )
        number, error = row["trace"], codec.error_from_column(row["error"])
        calls = [self._call(call) for call in self._all("calls", number)]
        trace: Trace[WireTaskData] = Trace(
            id=f"{run_uid}-{trace_name(self._row.name, number)}",
            task=TraceTask(
                own_task.get("type", task.type), stored_task_data(own_task.get("data", task.data))
            ),
            nodes=[self._node(node) for node in self._all("nodes", number)],
            calls=[call for call in calls if call.role == "agent"],
            judge_calls=[call for call in calls if call.role != "agent"],
            logs=[LogEntry(log["time"], log["source"], log["text"]) for log in self._all("logs", number)],
            interventions=interventions.load(self._connection, (self._row.id, self._row.attempt, number)),
            rewards={
                name: Reward._of([score, weights.get(name, 1.0)])
                for name, score in applicable(scores).items()
            },
            metrics=metrics,
            runtime_scores=scoring.get("runtime_scores", {}),
            info=info,
            errors=[replace(error, traceback=row["traceback"])] if error else [],
            timing=codec.timing_from_column(row["timing"]),
            stop_condition=row["stop_condition"],
            is_completed=self._row.done,
        )
        trace.request_rewrites = _rewrites(scoring.get("request_rewrites"), trace.nodes, of_replies=False)
        trace.response_rewrites = _rewrites(scoring.get("response_rewrites"), trace.nodes, of_replies=True)
        trace.agent = AgentInfo(row["agent"], bool(row["trainable"]))
        trace.task.key, trace.task.hash = scoring.get("key", ""), scoring.get("hash", "")
        phase = Phase(row["phase"])
        trace.ok = phase is Phase.SUCCESS
        return StoredTrace(trace.agent.name, trace.agent.trainable, trace, scoring, phase, own_task or None)

    def _all(self, table: str, trace: int) -> list[sqlite3.Row]:
        query = f"SELECT * FROM {table} WHERE rollout_id = ? AND attempt = ? AND trace = ? ORDER BY number"
        return self._connection.execute(query, (self._row.id, self._row.attempt, trace)).fetchall()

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
        usage, raw_usage = codec.usage_from_columns(row), row["raw_usage"] and from_json(row["raw_usage"])
        # What is in a total is stored as 0, so that sums are right, but is not known of this call.
        if usage and raw_usage in (TOKENS_IN_A_TOTAL, COST_IN_A_TOTAL):
            usage = None if raw_usage == TOKENS_IN_A_TOTAL else replace(usage, cost=None)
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
            time=Span() if row["end"] == 0 else Span(row["start"], row["end"]),
            finish_reason=row["finish_reason"],
            usage=usage,
            raw_usage=raw_usage,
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


def _rewrites(stored: list[Json] | None, nodes: list[MessageNode], of_replies: bool) -> list[InterceptRecord]:
    """Return a trace's records of rewrites.

    A trace that has not ended, or is of the first release, has none stored. Its nodes tell all but the names.
    """
    if stored is not None:
        return [InterceptRecord(**each) for each in stored]
    changed = (
        node for node in nodes if node.change in ("rewritten", "denied") and node.sampled == of_replies
    )
    return [InterceptRecord(handler="") for _ in changed]


def stored_task_data(data: Json) -> WireTaskData:
    try:
        return WireTaskData.model_validate(data)
    except ValidationError:
        # The taskset gave a standard field a type of its own, which only its code knows.
        return WireTaskData.model_construct(**data)


class ScoringInputs:
    """Notes a trace's state as scoring begins, and whether JSON would give it back as it is."""

    def __init__(self, trace: Trace[Any, Any]) -> None:
        self._inherited: Json | None = None
        self._trace = trace
        self._at_start: tuple[bytes | None, list[str]] | None = None

    def inherit(self, column: Json) -> None:
        """Keep the column of the attempt that made a stored trace, which this attempt only scores."""
        self._inherited = column

    def note_start(self) -> None:
        """Called as scoring begins, since that may change the state."""
        trace = self._trace
        if self._at_start is not None or self._inherited is not None:
            return
        for key, scores in ((EARLY_REWARDS, trace.rewards), (EARLY_METRICS, trace.metrics)):
            if scores:
                trace.runtime_scores[key] = dict(scores)
        self._at_start = _exact_json(trace.state), list(trace.info)

    def column(self, info_is_plain: bool) -> Json:
        trace = self._trace
        if self._inherited is not None:
            return self._inherited | {"runtime_scores": trace.runtime_scores}
        state = _exact_json(trace.state)
        state_at_start, noted = self._at_start or (state, [])
        keeps_info = info_is_plain and all(key in trace.info for key in noted)
        kept: Json = {"state": _fields_of(trace.state), "runtime_scores": trace.runtime_scores}
        kept |= trace.rewrites()
        if trace.task.generation == NEW:  # Stored data has lost the types that the hash depends on.
            kept["hash"] = trace.task.hash
        kept["key"] = vars(trace.task)["key"]
        kept[LOSSY] = _lossy_fields(trace.state) + _archives_in(trace.state) if state is None else []
        kept[LOSSY] += (
            [] if info_is_plain else [str(k) for k, v in trace.info.items() if not is_plain({k: v})]
        )
        if state_at_start not in (None, state) and trace.runtime_scores.keys() <= {
            EARLY_REWARDS,
            EARLY_METRICS,
        }:
            kept[FIRST_STATE] = from_json(state_at_start or b"")
        whole = state is not None and state == state_at_start and keeps_info
        return {name: value for name, value in kept.items() if value} | {WHOLE: whole}


def _fields_of(state: BaseModel | Mapping[str, Any]) -> Json:
    # Given the model itself, dict() would look for `keys`, and pydantic is slow to say no.
    fields = dict(iter(state)) if isinstance(state, BaseModel) else dict(state)
    if _has_archives_field(state):
        fields.pop("artifacts", None)
    return fields


def _has_archives_field(state: object) -> bool:
    """Whether `artifacts` is State's own field, which is never stored, and not one that a subclass declares."""
    return isinstance(state, State) and getattr(state.__pydantic_fields__.get("artifacts"), "exclude", False)


def _archives_in(state: Any) -> list[str]:
    return ["artifacts"] if _has_archives_field(state) and state.artifacts else []


def _lossy_fields(state: BaseModel | Mapping[str, Any]) -> list[str]:
    fields = _fields_of(state)
    if not isinstance(state, BaseModel):
        return list(fields)
    try:
        back = _fields_of(type(state).model_validate(from_json(to_json(made_finite(fields)))))
        return [name for name, value in fields.items() if back.get(name) != value]
    except Exception:  # As in `_exact_json`.
        return [name for name, value in fields.items() if not is_plain({name: value})]


def _exact_json(state: BaseModel | Mapping[str, Any]) -> bytes | None:
    """Return a state as JSON, or None if it would not come back from that as it is."""
    if not isinstance(state, BaseModel) or _archives_in(state):
        return None
    if not (fields := _fields_of(state)):
        return b"{}"
    try:
        data = to_json(fields if is_plain(fields) else made_finite(fields))
        return data if _fields_of(type(state).model_validate(from_json(data))) == fields else None
    except Exception:  # An author's types may raise anything, even when they are compared.
        return None
