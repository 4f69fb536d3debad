"""Writes an attempt's traces as they grow. A value that cannot be stored fails that attempt, and no other."""

import time
from collections.abc import Sequence
from operator import itemgetter
from typing import Any

from vftui.core import bad_values
from vftui.core.calls import ModelCall
from vftui.core.errors import TaskError
from vftui.core.interventions import Intervention
from vftui.core.messages import Message, to_dict
from vftui.core.secrets import redact
from vftui.core.text import Json, digest, to_json_text, well_formed
from vftui.core.timing import DONE_PHASES, Phase
from vftui.core.traces.rewards import applicable
from vftui.core.traces.trace import TRUNCATING_STOPS, LogEntry, Trace
from vftui.store import codec, interventions
from vftui.store.connection import Row
from vftui.store.episodes.state import state_of
from vftui.store.lifecycle import TOUCH_ROLLOUT
from vftui.store.rows import AGENT
from vftui.store.schema import INSERT_BLOB, STATE_COLUMNS, insert
from vftui.store.traces import ScoringInputs
from vftui.store.writer import Sink

_MESSAGE = insert("messages", ("hash", "body"), "IGNORE")
_STATE = insert("new_states", (*STATE_COLUMNS, "id", "attempt"))
_TRACE_KEY = ("rollout_id", "attempt", "trace")
_TRACE_COLUMNS = (
    *("agent", "trainable", "task", "phase", "timing", "stop_condition", "scores", "weights", "metrics"),
    *("error", "traceback", "info", "scoring"),
)
# Every statement can be repeated safely, since a commit that was cancelled may or may not have landed.
_TRACE = insert("traces", (*_TRACE_KEY, *_TRACE_COLUMNS), "REPLACE")
_COLUMN_TYPES = frozenset((str, int, float, bool, bytes, type(None)))
_in_trace_order = itemgetter(*_TRACE_COLUMNS)


def leading(recorders: Sequence["Recorder"]) -> "Recorder":
    """The trace that speaks for a rollout: one that is at work, else one that failed, else a trainable one.

    One whose failure is tolerated speaks only if no other can.
    """
    return recorders[0] if len(recorders) == 1 else max(reversed(recorders), key=Recorder.precedence)


class Recorder:
    """Writes one trace, with its messages, calls and logs, and the row of its rollout."""

    def __init__(
        self,
        sink: Sink,
        rollout_id: int,
        attempt: int,
        trace: Trace[Any, Any],
        agent: str = AGENT,
        trainable: bool = True,
        task: Json | None = None,
        earlier: Sequence["Recorder"] = (),
    ) -> None:
        """`task` is the trace's type and data, if not the rollout's. `earlier` write the attempt's other traces."""
        self.trace = trace
        self.attempt = attempt
        self.agent, self.trainable = agent, trainable
        self.phase = Phase.PENDING
        self.note: str | None = None
        self.is_tolerated = False
        """Whether it failed in an episode that is scored without it."""
        self.has_ended = False
        """Whether its agent's run is over, in an episode that may go on."""
        self.idle_seconds = 0.0
        self._idle_since: float | None = None
        self.scoring_inputs = ScoringInputs(trace)
        self.turns = self.size = 0
        """`size` counts the characters of the messages and images that it has stored."""
        self.leaves: set[int | None] = set()
        self.diverged: set[int] = set()
        self._sink = sink
        self._key = (rollout_id, attempt, len(earlier))
        # Not one shared list: a lone recorder in a cycle would keep its trace until the next collection.
        self._earlier, self._later = earlier, list[Recorder]()
        self._task = task
        self._hashes: set[bytes] = set()
        self._latest_reply: tuple[Message, bytes] | None = None
        """With its hash, since it is saved three times: with its call, as a node, and with its call again."""
        self._latest_request: tuple[ModelCall, Json] | None = None
        """With the columns that hold its request, which is the same each time that the call is saved."""
        self._nodes = self._logs = self._interventions = 0
        for each in earlier:
            each._later.append(self)
        if len(earlier) == 1:
            earlier[0].save()

    @property
    def is_idle(self) -> bool:
        """Whether it is an interaction that waits for its next turn. Setting it queues the row."""
        return self._idle_since is not None

    @is_idle.setter
    def is_idle(self, is_idle: bool) -> None:
        if is_idle == self.is_idle:
            return
        if self._idle_since is not None:
            self.idle_seconds += time.monotonic() - self._idle_since
        self._idle_since = time.monotonic() if is_idle else None
        self.save()

    def precedence(self) -> tuple[bool, ...]:
        is_open = any(span.end is None for span in self.trace.timing.spans().values())
        return (
            self.phase not in DONE_PHASES,
            not self.is_tolerated,
            is_open and not self.is_idle,
            is_open,
            self.phase is Phase.ERROR,
            bool(self.trace.errors),
            self.trainable,
            self.trace.stored_stop in TRUNCATING_STOPS,
        )

    def enter(self, phase: Phase, note: str | None = None, saves: bool = True) -> None:
        """Move on to a phase, and queue the row."""
        self.phase, self.note = phase, note
        if saves:
            self.save()

    async def flush(self) -> None:
        await self._sink.flush()

    def show(self, note: str | None) -> None:
        """Say on the rollout's row what it is doing or waiting for."""
        if note != self.note:
            self.note = note
            self.save()

    def save(self) -> None:
        """Queue the row, with the nodes, logs and interventions that are new."""
        trace, has_others = self.trace, self._earlier or self._later
        if self.phase is Phase.SCORING or {
            type(trace.logs),
            type(trace.nodes),
            type(trace.interventions),
        } != {list}:
            bad_values.replace_bad_fields(trace)
        if self.phase is Phase.SCORING and trace.timing.scoring.end is None:
            self.scoring_inputs.note_start()
        if len(trace.nodes) != self._nodes or len(trace.logs) != self._logs:
            self._save_nodes()
            self._save_logs()
        while self._interventions < len(trace.interventions):
            self.save_intervention(trace.interventions[self._interventions])
            self._interventions += 1
        if self.phase in DONE_PHASES:
            self._sink.put(_TRACE, self._key, self._row())
        elif has_others or self._task or self.agent != AGENT or not self.trainable:
            # For any other, the rollout's row says all that its own would, until it ends.
            self._sink.put(_TRACE, self._key, self._row)
        done = self.phase in DONE_PHASES and all(each.phase in DONE_PHASES for each in self._of_attempt())
        self._sink.put(_STATE, self._key[:2], self._rollout_row() if done else self._rollout_row)

    def _of_attempt(self) -> list["Recorder"]:
        return [*self._earlier, self, *self._later]

    def _rollout_row(self) -> Row:
        recorders = self._of_attempt()
        # This is asked at each commit, so hundreds of traces that have ended are ranked only at the very end.
        unfinished = [each for each in recorders if each.phase not in DONE_PHASES]
        ranked = [each for each in unfinished if not each.has_ended] or unfinished[-1:] or recorders
        return (*state_of(leading(ranked), recorders), *self._key[:2])

    def _row(self) -> Row:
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
        scores = trace.scores() if scored else {}
        row = {
            "agent": self.agent,
            "trainable": self.trainable,
            "task": codec.json_or_null(self._task),
            "phase": str(self.phase),
            "timing": codec.timing_to_column(trace.timing, self.is_idle and not done),
            "stop_condition": trace.stored_stop,
            # One that does not apply is null, which tells it from one that is missing.
            "scores": codec.json_or_null(
                scores and {name: scores[name][0] if name in scores else None for name in trace.rewards}
            ),
            "weights": codec.json_or_null({name: w for name, (_, w) in scores.items() if w != 1}),
            "metrics": codec.json_or_null(scored and applicable(trace.metrics)),
            "error": codec.error_to_column(error),
            "traceback": error and error.traceback,
            "info": info,
            "scoring": scoring,
        }
        return (*self._key, *_in_trace_order(row))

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
                    self._put("logs", number, time=entry.time, source=texts[0], text=texts[1])
                    continue
            bad_values.note_bad_value(self.trace, "a log entry", entry, "made by trace.log, from two texts")
        self._logs = len(logs)

    def save_intervention(self, intervention: Intervention) -> None:
        """Queue an intervention that has changed. New ones are saved without asking."""
        number = self.trace.interventions.index(intervention)
        row = interventions.row(self._key, number, intervention)
        self._sink.put(interventions.SAVE, (*self._key, number), row)

    def begin_call(self, call: ModelCall) -> None:
        trace = self.trace
        call.number = len(trace.calls) + len(trace.judge_calls)
        (trace.calls if call.role == "agent" else trace.judge_calls).append(call)
        self.save_call(call)

    def save_call(self, call: ModelCall, body: bytes | None = None) -> None:
        """Queue a call's row. `body` is the reply's wire form, for a call whose harness was given exactly that."""
        self._save_nodes()
        if self._latest_request is None or self._latest_request[0] is not call:
            self._latest_request = call, self._request_columns(call)
        if call.reply is not None:
            self._latest_reply = call.reply, self._message(call.reply)
        self._put(
            "calls",
            call.number,
            role=call.role,
            label=call.label,
            model=call.model,
            requested_model=call.requested_model,
            dialect=call.dialect,
            **self._latest_request[1],
            prompt_node=call.prompt_node,
            node=call.node,
            reply=call.reply and self._message(call.reply),
            start=call.time.start,
            end=call.time.end,
            finish_reason=call.finish_reason,
            **dict(zip(codec.USAGE_COLUMNS, codec.usage_to_columns(call.usage), strict=True)),
            raw_usage=codec.json_or_null(call.raw_usage),
            error=codec.error_to_column(call.error),
            replay_of=call.replay_of,
            active_seconds=call.active_seconds,
        )
        if body is not None and call.reply is not None:
            self._put("bodies", call.number, body=codec.pack_body(body, self._encode(call.reply)))
        self._sink.put(TOUCH_ROLLOUT, self._key[0], self._key[:1])

    def _request_columns(self, call: ModelCall) -> Json:
        return {
            "sampling": self._blob(to_json_text(call.sampling)) if call.sampling else None,
            "dropped": codec.json_or_null(call.dropped),
            "tools": self._blob(to_json_text([to_dict(tool) for tool in call.tools])) if call.tools else None,
            "prompt": b"".join(map(self._message, call.prompt)) if call.prompt else None,
        }

    def _save_nodes(self) -> None:
        nodes = self.trace.nodes
        for number in range(self._nodes, len(nodes)):
            self.save_node(number)
            node = nodes[number]
            self.turns += node.sampled
            self.leaves.discard(node.parent)
            self.leaves.add(number)
        self._nodes = len(nodes)

    def save_node(self, number: int) -> None:
        """Queue a node that has changed. New ones are saved without asking."""
        bad_values.replace_bad_node(self.trace, number)
        node = self.trace.nodes[number]
        (self.diverged.add if node.change == "diverged" and self.attempt > 1 else self.diverged.discard)(
            number
        )
        self._put(
            "nodes",
            number,
            parent=node.parent,
            message=self._message(node.message),
            sampled=node.sampled,
            time=node.timestamp,
            label=node.label,
            original=node.original and self._message(node.original),
            change=node.change,
            tokens=codec.json_or_null(node.tokens),
        )

    def _put(self, table: str, number: int, **columns: Any) -> None:
        key, values = (*self._key, number), [*columns.values()]
        if not _COLUMN_TYPES.issuperset(map(type, values)):
            values = [value if type(value) in _COLUMN_TYPES else self._as_text(value) for value in values]
        self._sink.put(insert(table, (*_TRACE_KEY, "number", *columns), "REPLACE"), key, (*key, *values))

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
        return self._store_once(INSERT_BLOB, well_formed(text))

    def _store_once(self, sql: str, text: str) -> bytes:
        key = digest(text.encode())
        if key not in self._hashes:
            self._hashes.add(key)
            self.size += len(text)
            self._sink.put(sql, key, (key, text))
        return key
