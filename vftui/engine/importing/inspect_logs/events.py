"""Makes a trace's graph, calls and times of a sample's events."""

from dataclasses import dataclass, replace

from vftui.core.calls import BLOCKED, ModelCall, Usage
from vftui.core.errors import Error, ProviderError
from vftui.core.messages import AssistantMessage, Tool, fingerprint
from vftui.core.text import Json, to_json
from vftui.core.timing import Phase, Span
from vftui.core.traces.graph import MessageNode, main_replies
from vftui.core.traces.trace import LogEntry
from vftui.engine.importing.inspect_logs.messages import Messages
from vftui.engine.importing.inspect_logs.shapes import Event, ModelEvent, Sample
from vftui.engine.importing.parsing import checked
from vftui.engine.importing.records import ImportedTrace, chain_of
from vftui.interception.graph import MessageGraph, RequestMessage
from vftui.store.rows import AGENT

JUDGE = "judge"
OVERFLOW = "model_length"
"""Inspect's stop reason for a request that did not fit the model's context."""

_NO_MODEL = "none/none"
_NOT_THE_AGENT = ("scorer", "environment", "approval", "review", "sentinel")
_PHASES = {"init": Phase.SETUP, "solvers": Phase.RUNNING, "scorers": Phase.SCORING}
_FINISH_REASONS = {"max_tokens": "length", "length": "length", "unknown": None, "content_filter": BLOCKED}
_SETTINGS = (
    "max_tokens", "temperature", "top_p", "top_k", "seed", "frequency_penalty", "presence_penalty",
    "reasoning_effort", "reasoning_tokens", "stop_seqs",
)  # fmt: skip


def sampling_of(config: Json) -> Json:
    """The settings that shape a reply. The others include headers, which may hold a key."""
    return {
        "stop" if name == "stop_seqs" else name: config[name]
        for name in _SETTINGS
        if config.get(name) is not None
    }


@dataclass(frozen=True, slots=True)
class _Place:
    """What an event is inside of."""

    scorer: str | None = None
    is_in_a_tool: bool = False


class EventReader:
    """Reads one sample's events into `trace`."""

    def __init__(self, sample: Sample, messages: Messages, model: str, where: str) -> None:
        self.trace = ImportedTrace()
        self.phase: Phase | None = None
        """The last that began."""
        self.first_metadata: Json | None = None
        """The sample's, before a solver could change it."""
        self._sample, self._messages, self._model, self._where = sample, messages, model, f"{where}, an event"
        self._graph = MessageGraph(self.trace.nodes)
        self._places: dict[str | None, _Place] = {}
        self._phases: dict[str | None, Span] = {}
        self._replies: dict[str, int] = {}
        """The node of each reply, by Inspect's id for it."""
        self._tools: dict[bytes, list[Tool]] = {}
        self._read(sample.events, _Place())
        self._add_last_messages()

    def _read(self, events: list[Json], outer: _Place) -> None:
        """Read some events. In logs from before spans, a scorer is a step, and a tool's events are inside its own."""
        place = outer
        for data in events:
            kind = data.get("event")
            if kind == "model":
                call = checked(ModelEvent, data, self._where)
                self._add_call(call, self._places.get(call.span_id, place))
            elif kind in ("span_begin", "span_end"):
                self._note_span(checked(Event, data, self._where))
            elif kind == "step" and (step := checked(Event, data, self._where)).type == "scorer":
                place = replace(outer, scorer=step.name or JUDGE) if step.action == "begin" else outer
            elif kind in ("tool", "subtask") and data.get("events"):
                self._read(checked(Event, data, self._where).events, replace(place, is_in_a_tool=True))
            elif kind == "sample_init" and isinstance(first := data.get("sample"), dict):
                self.first_metadata = first["metadata"] if isinstance(first.get("metadata"), dict) else {}
            elif kind == "logger" and isinstance(said := data.get("message"), dict):
                text = f"{said.get('level')}: {self._messages.resolved(said.get('message'))}"
                self.trace.logs.append(
                    LogEntry(checked(Event, data, self._where).timestamp or 0, "inspect", text)
                )

    def _note_span(self, event: Event) -> None:
        if event.event == "span_end":
            span = self._phases.get(event.id, Span())
            # Every event must have a time, so an export gives both ends the same where it knows neither.
            span.end = None if event.timestamp == span.start else event.timestamp
            return
        place = self._places.get(event.parent_id, _Place())
        if event.type in ("scorers", "scorer"):
            place = replace(place, scorer=(event.type == "scorer" and event.name) or JUDGE)
        elif event.type == "tool":
            place = replace(place, is_in_a_tool=True)
        if event.id is not None:
            self._places[event.id] = place
        if event.parent_id is None and (phase := _PHASES.get(event.type or "")):
            span = self._phases[event.id] = self.trace.timing.span(phase)
            span.start, self.phase = span.start or event.timestamp, phase

    def _add_call(self, event: ModelEvent, place: _Place) -> None:
        output, (role, label) = event.output, self._whose(event, place)
        choice = output.choices[0] if output.choices else None
        # The text of an overflow's reply is the provider's complaint.
        reply = (
            choice
            and choice.stop_reason != OVERFLOW
            and not event.error
            and self._messages.one(choice.message)
        )
        end = event.completed or (event.timestamp and output.time and event.timestamp + output.time)
        usage = output.usage.to_usage() if output.usage else None
        call = ModelCall(
            role=role,
            label=label,
            model=event.model,
            sampling=sampling_of(event.config),
            tools=self._tools_of(event),
            reply=reply if isinstance(reply, AssistantMessage) else None,
            time=Span(event.timestamp, end) if end else Span(),
            finish_reason=_FINISH_REASONS.get(choice.stop_reason, choice.stop_reason) if choice else None,
            # A reply from Inspect's cache repeats the usage of the call that was paid for.
            usage=Usage(cost=0.0) if event.cache == "read" else usage,
            error=Error(ProviderError.__name__, self._messages.resolved(event.error))
            if event.error
            else None,
        )
        request = self._messages.request(event)
        self.trace.calls.append(call)
        if role != AGENT:
            call.prompt = request
            return
        self.trace.timing.model_seconds += call.time.duration
        call.prompt_node = self._extend(self._graph.match(request), None, label, event.timestamp)
        if call.reply and choice:
            node = MessageNode(parent=call.prompt_node, message=call.reply, sampled=True, label=label)
            call.node = self._add(node, end)
            if isinstance(reply_id := choice.message.get("id"), str):
                self._replies[reply_id] = call.node

    def _whose(self, event: ModelEvent, place: _Place) -> tuple[str, str | None]:
        """A call's role and label. It is the agent's if it goes to the eval's model, outside of scoring."""
        if isinstance(own := event.metadata.get("vftui"), dict):  # The log is an export of vftui's.
            label = own.get("label")
            return AGENT if own.get("role") == AGENT else JUDGE, label if isinstance(label, str) else None
        is_another = self._model not in (event.model, _NO_MODEL)
        if place.scorer or event.role or is_another or event.origin in _NOT_THE_AGENT:
            return JUDGE, event.role or place.scorer or event.origin
        if event.origin == "compaction":
            return AGENT, "compaction"
        is_aside = place.is_in_a_tool or event.utility or event.origin in ("tool", "helper", "sampling")
        return AGENT, "subagent" if is_aside else None

    def _tools_of(self, event: ModelEvent) -> list[Tool] | None:
        if (key := to_json(event.tools)) not in self._tools:
            known = (
                {name: each[name] for name in Tool.model_fields if each.get(name)} for each in event.tools
            )
            self._tools[key] = [checked(Tool, self._messages.resolved(each), self._where) for each in known]
        return self._tools[key] or None

    def _add_last_messages(self) -> None:
        """Add what the sample's last conversation has and no request had, such as the last tool's result."""
        written = self._sample.messages
        messages = [self._messages.one(each) for each in written]
        if not self.trace.nodes:
            self.trace.nodes += chain_of(messages)
            for node, data in zip(self.trace.nodes, written, strict=True):
                node.sampled = node.sampled and data.get("source") != "input"
            return
        entries, replies = self._graph.match(messages), main_replies(self.trace.nodes)
        # A solver may edit a reply afterwards, as `react` does when it takes out the call that submits.
        at = max((at for at, each in enumerate(written) if each.get("source") == "generate"), default=None)
        if at is not None and replies and entries[at].node is None:
            sampled = self._replies.get(str(written[at].get("id")), replies[-1])
            self._extend(entries[at + 1 :], sampled, None, None)
        else:
            self._extend(entries, None, None, None)

    def _extend(
        self, entries: list[RequestMessage], parent: int | None, label: str | None, time: float | None
    ) -> int | None:
        """Add the messages that the graph lacks, and return the node of the last."""
        for entry in entries:
            if entry.node is None:
                self._graph.add_message(
                    entry, node := MessageNode(parent=parent, message=entry.sent, label=label)
                )
                node.timestamp = time or 0.0
            parent = entry.node
        return parent

    def _add(self, node: MessageNode, time: float | None) -> int:
        index = self._graph.add(node, fingerprint(node.message))
        node.timestamp = time or 0.0
        return index
