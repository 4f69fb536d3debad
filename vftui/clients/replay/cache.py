"""Holds the replies that earlier attempts at one rollout paid for, and finds the one that answers a request.

A stored reply is used once, and only where the model would be asked the same thing: after the same reply, with the
same messages, tools and sampling. Noise is ignored, unless a stored reply that is yet to be used repeats it.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from vftui.clients.replay.noise import Noise, Written, differs_only_in, noise_between, values_in
from vftui.core.calls import ModelCall
from vftui.core.interventions import Intervention
from vftui.core.messages import Message, Tool, calls_of, images_of, speaker_of, text_of
from vftui.core.secrets import redact
from vftui.core.text import Json, to_json_text, well_formed
from vftui.core.traces.graph import MessageNode, leaves
from vftui.core.traces.trace import Trace
from vftui.dialects.fields import only, section, without
from vftui.dialects.settings import LIMITS, closed_schema

# These change how a reply comes, and not what it says.
_DELIVERY = ("stream", "stream_options", "include")
_SCHEMA_PLACES = (("response_format", "json_schema"), ("output_config", "format"), ("text", "format"))

# What a harness may vary between calls with the same messages. Other settings are the run's, or vftui's defaults.
_SAMPLING = (
    *("temperature", "top_p", "top_k", "seed", "frequency_penalty", "presence_penalty", "logit_bias"),
    *("stop", "stop_sequences", "response_format", "tool_choice", "reasoning_effort"),
)


@dataclass(eq=False)
class Question:
    """What a request says from the last sampled reply of its thread on, as the model sees it."""

    messages: Sequence[Message]
    start: float
    """With `end`, the Unix times between which it was written: from its attempt's start until it was asked."""
    end: float
    label: str | None = None
    tools: list[Tool] | None = None
    dialect: str | None = None
    sampling: Json = field(default_factory=dict)
    has_user: bool = False
    """Its user messages are a simulated user's, and not a terminal's screen."""

    @cached_property
    def shapes(self) -> list[Hashable]:
        """For each message, everything about it except its text."""
        return [_shape(message) for message in self.messages]

    @cached_property
    def texts(self) -> list[Written]:
        return [self._as_stored(_said(m), self.has_user and m.role == "user") for m in self.messages]

    @cached_property
    def tool_text(self) -> Written:
        tools = sorted(
            (tool.name, tool.description, to_json_text(tool.parameters)) for tool in self.tools or ()
        )
        return self._as_stored("\n".join(part for tool in tools for part in tool))

    def has_the_messages_of(self, other: "Question") -> bool:
        return self.shapes == other.shapes and all(
            ours.text == theirs.text for ours, theirs in zip(self.texts, other.texts, strict=True)
        )

    def is_sampled_as(self, other: "Question") -> bool:
        """Whether both have the same label and sampling. Another dialect's settings differ in form, and are skipped."""
        same = self.dialect != other.dialect or all(
            self.sampling.get(key) == other.sampling.get(key) for key in _SAMPLING
        )
        return same and self.label == other.label

    def _as_stored(self, text: str, is_prose: bool = False) -> Written:
        return Written(redact(well_formed(text)), self.start, self.end, is_prose)


@dataclass(slots=True, eq=False)
class CachedReply:
    """A reply that an earlier attempt paid for, with the request that it answered."""

    origin: str
    """`attempt.number` of the call that paid for it."""
    call: ModelCall
    body: bytes | None
    question: Question
    node: MessageNode | None
    """Its node in the trace. None if the reply was stored but never reached the harness."""
    attempts: set[int]
    """The attempts that were given this reply."""
    diverged: bool = False
    """It was asked for in the place of an older stored reply."""


@dataclass(frozen=True, slots=True)
class _Unanswered:
    question: Question
    attempt: int
    diverged: bool
    timed_out_at: float | None
    """The active seconds at which its rollout ran out of time, and went on to be scored."""


@dataclass(frozen=True, slots=True)
class CacheLookup:
    """The result of looking a request up in the replay cache."""

    reply: CachedReply | None = None
    passed_over: Sequence[CachedReply] = ()
    """Stored replies that this request may have replaced. It has not, if other requests go on to use them all."""
    differs_at: int = 0
    """The first message of the question that is not as they were asked."""
    timed_out_at: float | None = None


@dataclass(frozen=True, slots=True)
class EarlierAttempt:
    number: int
    trace: Trace[Any, Any]
    bodies: Mapping[int, bytes]


class ReplayCache:
    """The replies and verdicts of a rollout's earlier attempts. Each can be taken once."""

    def __init__(self, attempts: Iterable[EarlierAttempt] = (), strict: bool = False) -> None:
        """`attempts` come oldest first. With `strict`, noise counts as a difference."""
        self._strict = strict
        self._after: defaultdict[str | None, list[CachedReply]] = defaultdict(list)
        self._unanswered: defaultdict[str | None, list[_Unanswered]] = defaultdict(list)
        self._verdicts: list[CachedReply] = []
        self._by_origin: dict[str, CachedReply] = {}
        self._interventions: dict[float, Intervention] = {}
        self._ignored_noise: set[str] = set()
        self._values_to_come: Counter[str] | None = None
        for attempt in attempts:
            self._add(attempt)
        # Where attempts parted, the later one's path is the one to go on with.
        for candidates in self._after.values():
            candidates.sort(key=lambda cached: -max(cached.attempts))

    def require_exact_text(self) -> None:
        """Count noise as a difference from now on."""
        self._strict = True

    def interventions(self) -> list[Intervention]:
        """What the user did in any of the attempts, in the order that it was done."""
        return [each for _, each in sorted(self._interventions.items())]

    def has_reply_after(self, origin: str | None) -> bool:
        return bool(self._after.get(origin))

    def has_request_after(self, origin: str | None) -> bool:
        return bool(self._after.get(origin) or self._unanswered.get(origin))

    def take_reply(self, previous: str | None, asked: Question) -> CacheLookup:
        """Take the cached reply to a request, if any. `previous` is the origin of the request's last sampled reply."""
        stored, unanswered = self._after[previous], self._unanswered[previous]
        alike = [c for c in stored if c.question.shapes == asked.shapes and asked.is_sampled_as(c.question)]
        reply = next((c for c in alike if _is_exact(c.question, asked)), None)
        if reply is None and not self._strict:
            # An attempt that asked this very thing beside the stored request shows that they are two requests.
            beside = {each.attempt for each in unanswered if each.question.has_the_messages_of(asked)}
            near = (c for c in alike if not c.attempts & beside and self._differs_by_noise(c.question, asked))
            reply = next(near, None)
        if reply is not None:
            self._use(previous, reply)
            return self._lookup(reply, stored if reply.diverged else [], asked)
        same = [each for each in unanswered if self._first_change(each.question, asked) is None]
        beside = {each.attempt for each in same if not each.diverged}
        found = self._lookup(None, [other for other in stored if not other.attempts & beside], asked)
        return replace(found, timed_out_at=same[-1].timed_out_at) if same else found

    def stop_in_place_of_a_call(self) -> str | None:
        """Where the model may not be asked, the stop that ends the agent instead. It may raise a RolloutError."""
        return None

    def check_played(self, trace: Trace[Any, Any]) -> None:
        """Raise a RolloutError if the agent has ended before replies that it had to be given."""

    def _use(self, previous: str | None, reply: CachedReply) -> None:
        self._after[previous].remove(reply)
        if self._values_to_come is not None:
            self._values_to_come.subtract(_values_of(reply))

    def _lookup(self, reply: CachedReply | None, others: list[CachedReply], asked: Question) -> CacheLookup:
        """Return the lookup of a reply, with the stored replies that the request passes over."""
        if not others:
            return CacheLookup(reply)
        changes = [self._first_change(other.question, asked) for other in others[:8]]
        differs_at = max(len(asked.messages) if at is None else at for at in changes)
        return CacheLookup(reply, [*others], min(differs_at, len(asked.messages) - 1))

    def take_verdict(
        self, model: str, prompt: Sequence[Message], sampling: Json, has_default_limit: bool = False
    ) -> CachedReply | None:
        """Take a judge's cached reply to the same prompt, ignoring noise that it quotes from the conversation."""
        alike = [
            c
            for c in self._verdicts
            if c.call.model == model
            and _same_settings(
                c.call.sampling, sampling, has_default_limit and c.call.finish_reason != "length"
            )
        ]
        if not alike:
            return None
        asked = Question(prompt, 0.0, 0.0)
        found = next((c for c in alike if c.question.has_the_messages_of(asked)), None)
        if found is None and self._ignored_noise:
            found = next((c for c in alike if self._quotes_only_noise(c.question, asked)), None)
        if found is not None:
            self._verdicts.remove(found)
        return found

    def _differs_by_noise(self, stored: Question, asked: Question) -> bool:
        noise: list[Noise] = []
        for old, new in zip([*stored.texts, stored.tool_text], [*asked.texts, asked.tool_text], strict=True):
            if (found := noise_between(old, new)) is None:
                return False
            noise += found
        if self._is_repeated(noise):
            return False
        self._ignored_noise.update(each.new for each in noise)
        return True

    def _quotes_only_noise(self, stored: Question, asked: Question) -> bool:
        if stored.shapes != asked.shapes:
            return False
        pairs = zip(stored.texts, asked.texts, strict=True)
        return all(differs_only_in(old.text, new.text, self._ignored_noise) for old, new in pairs)

    def _is_repeated(self, noise: list[Noise]) -> bool:
        if self._values_to_come is None:
            unused = (cached for candidates in self._after.values() for cached in candidates)
            self._values_to_come = Counter(value for cached in unused for value in _values_of(cached))
        return any(self._values_to_come[value] > 0 for each in noise for value in each.stale_values())

    def _first_change(self, stored: Question, asked: Question) -> int | None:
        """The index of the first message that really differs, or None if none does."""
        for at, (old, new) in enumerate(zip(stored.texts, asked.texts, strict=False)):
            noise = noise_between(old, new) if stored.shapes[at] == asked.shapes[at] else None
            if noise is None or (noise and (self._strict or self._is_repeated(noise))):
                return at
        shorter = min(len(stored.messages), len(asked.messages))
        return None if len(stored.messages) == len(asked.messages) else shorter

    def _add(self, attempt: EarlierAttempt) -> None:
        trace, nodes = attempt.trace, attempt.trace.nodes
        began = trace.timing.start or 0.0
        for done in trace.interventions:
            # The first record is the whole one, unless it is of a message that was yet to be delivered.
            known = self._interventions.setdefault(done.time, done)
            if known.kind == "say" and known.node is None:
                self._interventions[done.time] = done

        def origin(call: ModelCall) -> str:
            return call.replay_of or f"{attempt.number}.{call.number}"

        origins = {call.node: origin(call) for call in trace.calls if call.node is not None}

        def thread(index: int | None) -> tuple[str | None, list[MessageNode]]:
            """The origin of the last sampled reply on the path to a node, and the path from that reply on."""
            path: list[MessageNode] = []
            while index is not None:
                path.append(nodes[index])
                if index in origins:
                    break
                index = nodes[index].parent
            return None if index is None else origins[index], path[::-1]

        for call in (*trace.calls, *trace.judge_calls):
            if call.reply is None or call.error:
                continue
            node = None if call.node is None else nodes[call.node]
            if paid := self._by_origin.get(origin(call)):
                paid.node = paid.node or node
                paid.attempts.add(attempt.number)
                continue
            previous, path = thread(call.prompt_node)
            messages, asked_at = call.prompt or [each.message for each in path], call.time.start or began
            question = Question(
                messages, began, asked_at, call.label, call.tools, call.dialect, call.sampling
            )
            body = attempt.bodies.get(call.number)
            cached = CachedReply(
                origin(call), call, body, question, node, {attempt.number}, _has_diverged(path)
            )
            self._by_origin[cached.origin] = cached
            (self._after[previous] if call.role == "agent" else self._verdicts).append(cached)

        was_scored = trace.stop_condition == "harness_timeout" and trace.timing.finalize.start is not None
        cut_off = {call.prompt_node: call.active_seconds for call in trace.calls if was_scored}
        answered = {call.prompt_node for call in trace.calls if call.reply and not call.error}
        for leaf in {*leaves(nodes), *(call.prompt_node for call in trace.calls)} - answered - origins.keys():
            previous, path = thread(leaf)
            question = Question([each.message for each in path], began, path[-1].timestamp if path else began)
            self._unanswered[previous].append(
                _Unanswered(question, attempt.number, _has_diverged(path), cut_off.get(leaf))
            )


def _shape(message: Message) -> Hashable:
    source = getattr(message, "tool_call_id", speaker_of(message))
    return message.role, source, *images_of(message.content), *(call.id for call in calls_of(message))


def _said(message: Message) -> str:
    calls = (f"{call.name} {call.arguments}" for call in calls_of(message))
    return "\n".join([text_of(message.content).strip(), *calls])


def _is_exact(stored: Question, asked: Question) -> bool:
    return stored.has_the_messages_of(asked) and stored.tool_text.text == asked.tool_text.text


def _values_of(cached: CachedReply) -> set[str]:
    reply = cached.call.reply
    assert reply is not None
    return values_in(f"{reply.reasoning_content or ''}\n{_said(reply)}")


def _has_diverged(path: list[MessageNode]) -> bool:
    return any(node.change == "diverged" for node in path)


def _same_settings(stored: Json, wanted: Json, at_any_limit: bool) -> bool:
    """Whether two calls' settings are equivalent. `at_any_limit` ignores a default limit that was not reached."""
    return stored == wanted or _plain(stored, at_any_limit) == _plain(wanted, at_any_limit)


def _plain(settings: Json, at_any_limit: bool) -> Json:
    plain = without(settings, *_DELIVERY, *LIMITS)
    if not at_any_limit:
        plain["max_tokens"] = list(only(settings, *LIMITS).values())
    for outer, inner in _SCHEMA_PLACES:
        form = section(section(settings, outer), inner)
        if schema := section(form, "schema"):
            form = {**form, "schema": closed_schema(schema) or schema, "strict": bool(form.get("strict"))}
            plain[outer] = {**settings[outer], inner: form}
    return plain
