"""The replies that earlier attempts at one rollout paid for, and the finding of the one that fits a request.

Tool output is rarely the same twice, so an agent's reply is found by the reply before it in its
thread, not by the text between them. Each is used once.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property
from typing import Any

from vftui.core.calls import ModelCall
from vftui.core.graph import MessageNode
from vftui.core.identity import fingerprint
from vftui.core.messages import Message, ToolMessage, calls_of, text_of
from vftui.core.text import Json, from_json
from vftui.core.trace import Trace

# How alike two openings of a thread must be to count as the same one, with a date or a temporary name changed.
_SAME_OPENING = 0.8
_WORDS_COMPARED = 2000
_SHORTEST_BRIEF = 8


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
    last_attempt: int
    """The latest attempt that was given this reply."""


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
        # Where attempts parted, as after a strict replay, the later one's path is the one to go on with.
        for candidates in self._after.values():
            candidates.sort(key=lambda recorded: -recorded.last_attempt)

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
            if previous is None:
                shaped = [c for c in shaped if self._is_same_opening(tail, _as_sent(c))]
            found = _nearest(shaped, tail)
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

    def _is_same_opening(self, sent: Sequence[Message], known: Sequence[Message]) -> bool:
        """With no reply before it, nothing but its text says that a request belongs to the same thread."""
        # A tool result is already known by its call's id.
        pairs = [(a, b) for a, b in zip(sent, known, strict=True) if not isinstance(a, ToolMessage)]
        texts = [(text_of(a.content), text_of(b.content)) for a, b in pairs]
        # What the model wrote is replayed word for word, so two subagents with like briefs are not confused.
        if any((brief in a) != (brief in b) for a, b in texts if a != b for brief in self._briefs):
            return False
        return all(_likeness(_steady_words(a), _steady_words(b)) >= _SAME_OPENING for a, b in texts)

    @cached_property
    def _briefs(self) -> set[str]:
        """The texts that recorded replies passed to tools."""
        briefs: set[str] = set()
        for recorded in self._by_origin.values():
            for call in calls_of(recorded.call.reply) if recorded.call.reply else ():
                with suppress(ValueError, RecursionError):
                    briefs.update(_texts_in(from_json(call.arguments)))
        return {brief for brief in briefs if len(brief) >= _SHORTEST_BRIEF}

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
                paid.node, paid.last_attempt = paid.node or node, attempt.number
                continue
            tail: list[MessageNode] = []
            index = call.prompt_node
            while index is not None and index not in origins:
                tail.append(trace.nodes[index])
                index = trace.nodes[index].parent
            body = attempt.bodies.get(call.number)
            recorded = Recorded(origin(call), call, body, tail[::-1], node, attempt.number)
            self._by_origin[recorded.origin] = recorded
            if call.role == "judge":
                self._verdicts.append(recorded)
            else:
                self._after[None if index is None else origins[index]].append(recorded)


def _as_sent(recorded: Recorded) -> list[Message]:
    return [node.original or node.message for node in recorded.tail]


def _shape(messages: Sequence[Message]) -> list[tuple[str, str | None]]:
    return [(message.role, getattr(message, "tool_call_id", None)) for message in messages]


def _nearest(candidates: list[Recorded], tail: Sequence[Message]) -> Recorded | None:
    def likeness(recorded: Recorded) -> tuple[float, int, float]:
        pairs = [
            (text_of(a.content), text_of(b.content)) for a, b in zip(tail, _as_sent(recorded), strict=True)
        ]
        steady = sum(_likeness(_steady_words(a), _steady_words(b)) for a, b in pairs)
        return steady, recorded.last_attempt, sum(_likeness(_words(a), _words(b)) for a, b in pairs)

    return candidates[0] if len(candidates) == 1 else max(candidates, key=likeness, default=None)


def _likeness(a: list[str], b: list[str]) -> float:
    return 1.0 if a == b else SequenceMatcher(None, a, b).ratio()


def _words(text: str) -> list[str]:
    return text.split(maxsplit=_WORDS_COMPARED)[:_WORDS_COMPARED]


def _steady_words(text: str) -> list[str]:
    """Without times, counters and temporary names, which are what differs most."""
    return ["#" if "tmp" in word or any(map(str.isdigit, word)) else word for word in _words(text)]


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value.strip()
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(item)
