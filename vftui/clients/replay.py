"""The replies that earlier attempts at one rollout paid for, and the finding of the one that fits a request.

Tool output is rarely the same twice, so an agent's reply is found by the reply before it in its
thread, not by the text between them. Each is used once.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Any

from vftui.core.calls import ModelCall
from vftui.core.graph import MessageNode
from vftui.core.identity import fingerprint
from vftui.core.messages import Message, text_of
from vftui.core.text import Json
from vftui.core.trace import Trace

# How alike two openings of a thread must be to count as the same one, with a date or a temporary name changed.
_SAME_OPENING = 0.8
_WORDS_COMPARED = 2000


@dataclass(slots=True, eq=False)
class Recorded:
    origin: str
    """`attempt.number` of the call that paid for it."""
    call: ModelCall
    body: bytes | None
    tail: list[MessageNode]
    """What the request held after the reply before it."""
    node: MessageNode | None
    """None if the engine died between storing the reply and handing it on."""


@dataclass(frozen=True, slots=True)
class EarlierAttempt:
    number: int
    trace: Trace[Any, Any]
    bodies: Mapping[int, bytes]


class Record:
    def __init__(self, attempts: Iterable[EarlierAttempt] = (), strict: bool = False) -> None:
        """`attempts` come oldest first."""
        self._strict = strict
        self._after: defaultdict[str | None, list[Recorded]] = defaultdict(list)
        self._verdicts: list[Recorded] = []
        self._by_origin: dict[str, Recorded] = {}
        for attempt in attempts:
            self._add(attempt)

    def has_reply_after(self, origin: str | None) -> bool:
        return bool(self._after.get(origin))

    def take_reply(self, previous: str | None, tail: Sequence[Message], label: str | None) -> Recorded | None:
        """`previous` is the origin of the request's last sampled reply, and `tail` is what follows that."""
        candidates = self._after.get(previous)
        if not candidates:
            return None
        shaped = [c for c in candidates if c.call.label == label and _shape(tail) == _shape(_as_sent(c))]
        prints = [fingerprint(message) for message in tail]
        found = next((c for c in shaped if prints == [fingerprint(message) for message in _as_sent(c)]), None)
        if found is None and shaped and not self._strict:
            found = (
                shaped[0] if previous is not None and len(shaped) == 1 else _nearest(shaped, tail, previous)
            )
        if found is not None:
            candidates.remove(found)
        return found

    def take_verdict(self, model: str, prompt: Sequence[Message], sampling: Json) -> Recorded | None:
        """A judge's reply stands only for the very same question."""
        for recorded in self._verdicts:
            if (recorded.call.model, recorded.call.prompt, recorded.call.sampling) == (
                model,
                prompt,
                sampling,
            ):
                self._verdicts.remove(recorded)
                return recorded
        return None

    def _add(self, attempt: EarlierAttempt) -> None:
        trace = attempt.trace

        def origin(call: ModelCall) -> str:
            return call.replay_of or f"{attempt.number}.{call.number}"

        origins = {call.node: origin(call) for call in trace.calls if call.node is not None}
        for call in (*trace.calls, *trace.judge_calls):
            if call.reply is None or call.error:
                continue
            node = None if call.node is None else trace.nodes[call.node]
            if paid := self._by_origin.get(origin(call)):
                paid.node = paid.node or node
                continue
            tail: list[MessageNode] = []
            index = call.prompt_node
            while index is not None and index not in origins:
                tail.append(trace.nodes[index])
                index = trace.nodes[index].parent
            recorded = Recorded(origin(call), call, attempt.bodies.get(call.number), tail[::-1], node)
            self._by_origin[recorded.origin] = recorded
            if call.role == "judge":
                self._verdicts.append(recorded)
            else:
                self._after[None if index is None else origins[index]].append(recorded)


def _as_sent(recorded: Recorded) -> list[Message]:
    return [node.original or node.message for node in recorded.tail]


def _shape(messages: Sequence[Message]) -> list[tuple[str, str | None]]:
    return [(message.role, getattr(message, "tool_call_id", None)) for message in messages]


def _nearest(candidates: list[Recorded], tail: Sequence[Message], previous: str | None) -> Recorded | None:
    def likeness(recorded: Recorded) -> float:
        pairs = zip(tail, _as_sent(recorded), strict=True)
        return min((SequenceMatcher(None, _words(a), _words(b)).ratio() for a, b in pairs), default=1.0)

    best = max(candidates, key=likeness)
    # With no reply before it, nothing but its text says that a request belongs to the same thread.
    return best if previous is not None or likeness(best) >= _SAME_OPENING else None


def _words(message: Message) -> list[str]:
    """With digits left out, since times and counters are what differs most."""
    words = text_of(message.content).split(maxsplit=_WORDS_COMPARED)[:_WORDS_COMPARED]
    return ["#" if any(map(str.isdigit, word)) else word for word in words]
