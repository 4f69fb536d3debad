"""Writes one attempt's trace as it grows. A value that cannot be stored fails that attempt, and no other."""

from typing import Any

from vftui.core import bad_values
from vftui.core.calls import ModelCall
from vftui.core.errors import TaskError
from vftui.core.messages import Message, to_dict
from vftui.core.secrets import redact
from vftui.core.text import digest, to_json_text, well_formed
from vftui.core.timing import DONE_PHASES, Phase
from vftui.core.trace import LogEntry, Trace
from vftui.store import codec
from vftui.store.connection import Row
from vftui.store.lifecycle import TOUCH_ROLLOUT
from vftui.store.schema import STATE_COLUMNS
from vftui.store.scoring_inputs import ScoringInputs
from vftui.store.writer import Sink


def _insert(how: str, table: str, columns: int) -> str:
    return f"INSERT OR {how} INTO {table} VALUES ({', '.join('?' * columns)})"


# Every statement can be repeated safely, since a commit that was cancelled may or may not have landed.
_MESSAGE = "INSERT OR IGNORE INTO messages (hash, body) VALUES (?, ?)"
_BLOB = _insert("IGNORE", "blobs", 2)
_NODE = _insert("REPLACE", "nodes", 11)
_CALL = _insert("REPLACE", "calls", 28)
_BODY = _insert("REPLACE", "bodies", 4)
_LOG = _insert("REPLACE", "logs", 6)
_STATE = _insert("ABORT", "new_states", len(STATE_COLUMNS) + 2)
_COLUMN_TYPES = frozenset((str, int, float, bool, bytes, type(None)))


class Recorder:
    def __init__(self, sink: Sink, rollout_id: int, attempt: int, trace: Trace[Any, Any]) -> None:
        self.trace = trace
        self.attempt = attempt
        self.phase = Phase.PENDING
        self.note: str | None = None
        self.scoring_inputs = ScoringInputs(trace)
        self.size = 0
        """The characters of the messages and images that it has stored."""
        self._sink = sink
        self._key = (rollout_id, attempt)
        self._hashes: set[bytes] = set()
        self._latest_reply: tuple[Message, bytes] | None = None
        """With its hash, since it is saved three times: with its call, as a node, and with its call again."""
        self._nodes = self._logs = self._turns = 0
        self._leaves: set[int | None] = set()

    async def flush(self) -> None:
        await self._sink.flush()

    def show(self, note: str | None) -> None:
        if note != self.note:
            self.note = note
            self.save()

    def save(self) -> None:
        """Queue the row, with the nodes and logs that are new."""
        trace = self.trace
        if self.phase is Phase.SCORING or {type(trace.logs), type(trace.nodes)} != {list}:
            bad_values.replace_bad_fields(trace)
        if self.phase is Phase.SCORING and trace.timing.scoring.end is None:
            self.scoring_inputs.note_start()
        self._save_nodes()
        self._save_logs()
        self._sink.put(_STATE, self._key, self._state() if self.phase in DONE_PHASES else self._state)

    def _state(self) -> Row:
        trace, done = self.trace, self.phase in DONE_PHASES
        bad_values.replace_bad_fields(trace)
        info = scoring = None
        if done:
            info = self._json("trace.info", trace.info)
            scoring = self._json("trace.state", self.scoring_inputs.column(bad_values.is_plain(trace.info)))
        if self.phase is Phase.SUCCESS and trace.bad_value:
            self.phase = Phase.ERROR
            trace.capture_error(TaskError(trace.bad_value), str(Phase.SCORING))
        scored, error = self.phase is Phase.SUCCESS, trace.error
        state = (
            str(self.phase),
            self.note if self.note is None else str(self.note),
            codec.timing_to_column(trace.timing),
            self._turns,
            len(self._leaves),
            trace.stop_condition,
            done and trace.is_truncated,
            trace.reward if scored and trace.rewards else None,
            codec.json_or_null(scored and trace.rewards),
            codec.json_or_null(scored and trace.metrics),
            codec.error_to_column(error),
            error and error.traceback,
            info,
            scoring,
        )
        return (*state, *self._key)

    def _json(self, where: str, data: Any) -> str | None:
        """Free-form data. What JSON cannot hold becomes its text, so only little is refused."""
        if not data:
            return None
        try:
            text = to_json_text(data if bad_values.is_plain(data) else bad_values.made_finite(data))
            if len(text) <= bad_values.MOST_CHARS:
                return text
        except Exception:  # An author's __str__ may raise anything.
            pass
        wanted = f"data that can be written as JSON, in at most {bad_values.MOST_CHARS:,} characters"
        bad_values.note_bad_value(self.trace, where, data, wanted)
        return None

    def _save_logs(self) -> None:
        logs = self.trace.logs
        for number in range(self._logs, len(logs)):
            entry = logs[number]
            if isinstance(entry, LogEntry) and bad_values.is_time(entry.time):
                texts = bad_values.as_text(entry.source), bad_values.as_text(entry.text)
                if None not in texts:
                    self._put(_LOG, number, entry.time, *texts)
                    continue
            bad_values.note_bad_value(self.trace, "a log entry", entry, "made by trace.log, from two texts")
        self._logs = len(logs)

    def begin_call(self, call: ModelCall) -> None:
        trace = self.trace
        call.number = len(trace.calls) + len(trace.judge_calls)
        (trace.calls if call.role == "agent" else trace.judge_calls).append(call)
        self.save_call(call)

    def save_call(self, call: ModelCall, body: bytes | None = None) -> None:
        """`body` is the reply's wire form, for a call whose harness was given exactly that."""
        self._save_nodes()
        if call.reply is not None:
            self._latest_reply = call.reply, self._message(call.reply)
        self._put(
            _CALL,
            call.number,
            call.role,
            call.label,
            call.model,
            call.requested_model,
            call.dialect,
            self._blob(to_json_text(call.sampling)) if call.sampling else None,
            codec.json_or_null(call.dropped),
            self._blob(to_json_text([to_dict(tool) for tool in call.tools])) if call.tools else None,
            call.prompt_node,
            call.node,
            b"".join(map(self._message, call.prompt)) if call.prompt else None,
            call.reply and self._message(call.reply),
            call.time.start,
            call.time.end,
            call.finish_reason,
            *codec.usage_to_columns(call.usage),
            codec.json_or_null(call.raw_usage),
            codec.error_to_column(call.error),
            call.replay_of,
            call.active_seconds,
        )
        if body is not None and call.reply is not None:
            self._put(_BODY, call.number, codec.pack_body(body, self._encode(call.reply)))
        self._sink.put(TOUCH_ROLLOUT, self._key[0], self._key[:1])

    def _save_nodes(self) -> None:
        nodes = self.trace.nodes
        for number in range(self._nodes, len(nodes)):
            self.save_node(number)
            node = nodes[number]
            self._turns += node.sampled
            self._leaves.discard(node.parent)
            self._leaves.add(number)
        self._nodes = len(nodes)

    def save_node(self, number: int) -> None:
        """For a node that has changed. New ones are saved without asking."""
        bad_values.replace_bad_node(self.trace, number)
        node = self.trace.nodes[number]
        self._put(
            _NODE,
            number,
            node.parent,
            self._message(node.message),
            node.sampled,
            node.timestamp,
            node.label,
            node.original and self._message(node.original),
            node.change,
            codec.json_or_null(node.tokens),
        )

    def _put(self, sql: str, number: int, *columns: Any) -> None:
        key = (*self._key, number)
        if not _COLUMN_TYPES.issuperset(map(type, columns)):
            columns = tuple(
                value if type(value) in _COLUMN_TYPES else self._as_text(value) for value in columns
            )
        self._sink.put(sql, key, (*key, *columns))

    def _as_text(self, value: object) -> str:
        if (text := bad_values.as_text(value)) is None:
            bad_values.note_bad_value(self.trace, "the label of a call or a node", value, "text")
        return bad_values.shown(value) if text is None else text

    def _encode(self, message: Message) -> str:
        return redact(codec.message_to_column(message, self._blob))

    def _message(self, message: Message) -> bytes:
        if self._latest_reply and self._latest_reply[0] is message:
            return self._latest_reply[1]
        return self._store_once(_MESSAGE, self._encode(message))

    def _blob(self, text: str) -> bytes:
        return self._store_once(_BLOB, well_formed(text))

    def _store_once(self, sql: str, text: str) -> bytes:
        key = digest(text.encode())
        if key not in self._hashes:
            self._hashes.add(key)
            self.size += len(text)
            self._sink.put(sql, key, (key, text))
        return key
