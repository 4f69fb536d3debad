"""A rollout's calls and tool results as Inspect's events, of which its viewer makes the transcript."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from vftui.analysis.export.inspect.messages import (
    call_of,
    content_of,
    message_of,
    model_of,
    settings_of,
    time_of,
    tool_of,
    usage_of,
)
from vftui.core.calls import BLOCKED, ModelCall
from vftui.core.messages import AssistantMessage, Message, ToolMessage
from vftui.core.text import Json, present
from vftui.core.timing import Span
from vftui.core.traces.graph import path_to
from vftui.core.traces.trace import Trace
from vftui.store.rows import AGENT

_STOP_REASONS = {"stop": "stop", "length": "max_tokens", "tool_calls": "tool_calls", BLOCKED: BLOCKED}


class Transcript:
    """The events of one sample. Requests refer to `pool`, so that a message is not repeated for each later turn."""

    def __init__(self, name: str, start: float) -> None:
        self.events: list[Json] = []
        self.pool: list[Json] = []
        self._name, self._start, self._now = name, start, start
        self._span: str | None = None
        self._first_of: dict[Trace[Any, Any], int] = {}

    def add(self, kind: str, time: float | None = None, **fields: object) -> None:
        """An event whose time is not known has that of the one before it."""
        self._now = time or self._now
        common = present(
            event=kind,
            uuid=f"{self._name}-e{len(self.events)}",
            span_id=self._span,
            timestamp=time_of(self._now),
            working_start=max(0.0, self._now - self._start),
        )
        self.events.append(common | present(**fields))

    @contextmanager
    def span(self, kind: str, name: str, time: Span) -> Iterator[None]:
        parent, self._span = self._span, f"{self._name}-s{len(self.events)}"
        self.add("span_begin", time.start, id=self._span, parent_id=parent, type=kind, name=name)
        yield
        self.add("span_end", time.end, id=self._span)
        self._span = parent

    def messages(self, trace: Trace[Any, Any], leaf: int | None) -> list[Json]:
        """The conversation that ends at a node."""
        return [self.pool[place] for place in self._places(trace, leaf)]

    def add_calls(self, trace: Trace[Any, Any], calls: list[ModelCall]) -> None:
        """An event for each of these calls of a trace, followed by one for each tool that its reply called."""
        results = {
            node.message.tool_call_id: (node.message, node.timestamp)
            for node in reversed(trace.nodes)
            if isinstance(node.message, ToolMessage)
        }
        for call in calls:
            reply = call.reply if call.node is None else trace.nodes[call.node].message
            reply = reply if isinstance(reply, AssistantMessage) else None
            self._add_call(trace, call, reply)
            for each in (reply and reply.tool_calls) or ():
                if each.id in results:
                    result, arrived = results[each.id]
                    self.add(
                        "tool",
                        call.time.end,
                        id=each.id,
                        function=each.name,
                        arguments=call_of(each)["arguments"],
                        result=content_of(result.content),
                        completed=time_of(arrived),
                    )

    def _add_call(self, trace: Trace[Any, Any], call: ModelCall, reply: AssistantMessage | None) -> None:
        if call.prompt is None:
            asked = self._places(
                trace, call.prompt_node if call.node is None else trace.nodes[call.node].parent
            )
        else:
            asked = [self._pooled(message) for message in call.prompt]
        choices = []
        if reply:
            place = self._pooled(reply) if call.node is None else self._places(trace, call.node)[-1]
            self.pool[place] |= {"source": "generate", "model": model_of(call)}
            reason = _STOP_REASONS.get(call.finish_reason or "", "unknown")
            choices.append({"message": self.pool[place], "stop_reason": reason})
        seconds = call.time.duration if call.time.end else None
        self.add(
            "model",
            call.time.start,
            model=model_of(call),
            role=None if call.role == AGENT else call.role,
            # Inspect has no field for whose call it is: any model but the eval's would be taken for a judge.
            metadata={"vftui": present(role=call.role, label=call.label)},
            input=[],
            input_refs=_ranges(asked),
            tools=[tool_of(tool) for tool in call.tools or ()],
            tool_choice="auto" if call.tools else "none",
            config=settings_of(call.sampling),
            output=present(
                model=model_of(call), choices=choices, usage=call.usage and usage_of(call.usage), time=seconds
            ),
            error=call.error and f"{call.error.type}: {call.error.message}",
            cache="read" if call.replayed else None,
            completed=time_of(call.time.end),
            working_time=seconds,
        )

    def _places(self, trace: Trace[Any, Any], leaf: int | None) -> list[int]:
        if trace not in self._first_of:
            self._first_of[trace] = len(self.pool)
            for node in trace.nodes:
                self._pooled(node.message)
        return [self._first_of[trace] + index for index in path_to(trace.nodes, leaf)]

    def _pooled(self, message: Message) -> int:
        self.pool.append(message_of(message, f"{self._name}-m{len(self.pool)}"))
        return len(self.pool) - 1


def calls_in(trace: Trace[Any, Any], model: str) -> list[ModelCall]:
    """A trace's calls in their order. An imported trace may have replies with no call, and each gets one here."""
    answered = {call.node for call in trace.calls}
    implied = [
        ModelCall(model=model, node=index, time=Span(node.timestamp))
        for index, node in enumerate(trace.nodes)
        if node.sampled and index not in answered
    ]
    return sorted([*implied, *trace.calls, *trace.judge_calls], key=lambda call: call.number)


def _ranges(places: list[int]) -> list[list[int]]:
    ranges: list[list[int]] = []
    for place in places:
        if ranges and ranges[-1][1] == place:
            ranges[-1][1] += 1
        else:
            ranges.append([place, place + 1])
    return ranges
