"""Plays the replies that a regrade or a fork has copied from another run.

They are the agent's recorded actions, and so are given in their order even where a tool's result now differs. Such a
result is marked as diverged. A reply that would no longer do what it did ends the rollout in a ReplayError.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from vftui.clients.replay.cache import CachedReply, CacheLookup, EarlierAttempt, Question, ReplayCache
from vftui.clients.replay.generated_values import GeneratedValues
from vftui.clients.replay.noise import noise_between
from vftui.core.calls import ModelCall
from vftui.core.errors import RolloutError
from vftui.core.formatting import count_of
from vftui.core.messages import calls_of, text_of
from vftui.core.text import one_line
from vftui.core.traces.graph import path_to
from vftui.core.traces.trace import Trace
from vftui.dialects.base import RELAYED_FAILURES, Failure, FailureKind


class ReplayError(RolloutError):
    """A regrade or a fork could not rebuild the rollout from its recorded replies."""


class Recording(ReplayCache):
    """A fork's stored replies. Those of the first attempt are played in order, and any others as on a resume."""

    def __init__(self, attempts: Sequence[EarlierAttempt], strict: bool, grades_words: bool) -> None:
        """`grades_words` says that scoring may read what the agent said, and not only what it left behind."""
        super().__init__(attempts, strict)
        self._source = source = attempts[0].trace
        self._values, self._turns = GeneratedValues(), 0
        # Some agents put their commands in the text of a reply.
        self._words_count = grades_words or not source.tools
        self._unplayed: dict[str, CachedReply] = {}
        for call in source.calls:
            if call.node is not None and call.replay_of and (cached := self._by_origin.get(call.replay_of)):
                self._unplayed[cached.origin] = cached
        self._refused = _refusals(source)

    def has_request_after(self, origin: str | None) -> bool:
        return bool(self._refused.get(origin)) or super().has_request_after(origin)

    def take_reply(self, previous: str | None, asked: Question) -> CacheLookup:
        alike = [
            each
            for each in self._after[previous]
            if each.origin in self._unplayed and _is_of_the_thread(each.call, asked, previous)
        ]
        cached = alike[0] if len(alike) == 1 else _closest(alike, asked)
        self._refuse_again(previous, asked, cached)
        if cached is None:
            return self._take_other(previous, asked)
        changed_at = self._compare(cached, asked, is_opening=previous is None)
        self._check(cached, asked)
        self._use(previous, cached)
        del self._unplayed[cached.origin]
        self._turns += asked.label is None
        assert cached.call.reply is not None
        if (reply := self._values.with_new_sessions(cached.call.reply)) is not cached.call.reply:
            cached.call, cached.body = replace(cached.call, reply=reply), None
        return CacheLookup(cached) if changed_at is None else CacheLookup(cached, [cached], changed_at)

    def _take_other(self, previous: str | None, asked: Question) -> CacheLookup:
        return super().take_reply(previous, asked)

    def _refuse_again(self, previous: str | None, asked: Question, next_up: CachedReply | None) -> None:
        """Raise the failure that the endpoint gave at this place, such as an overflow that led to a compaction."""
        for call in self._refused.get(previous, []):
            comes_first = next_up is None or call.number < next_up.call.number
            if call.error and comes_first and _is_of_the_thread(call, asked, previous):
                self._refused[previous].remove(call)
                raise Failure(FailureKind(call.error.type), call.error.message, call.error.status_code)

    def _compare(self, cached: CachedReply, asked: Question, is_opening: bool) -> int | None:
        """The index of the first message that differs by more than noise, if one does."""
        stored, changed = cached.question, []
        for text in asked.texts:
            self._values.note(text.text)
        # A harness's own instructions name the model and the machine.
        was, now = (
            [at for at, message in enumerate(each.messages) if message.role not in ("system", "assistant")]
            for each in (stored, asked)
        )
        for old_at, at in zip(was, now, strict=False):
            old, new = stored.texts[old_at], asked.texts[at]
            if old.text != new.text:
                self._values.compare(old.text, new.text)
            if stored.shapes[old_at] != asked.shapes[at] or noise_between(old, new) is None:
                changed.append(at)
        if len(was) != len(now):
            changed.append(len(asked.messages) - 1)
        # Only an outside agent puts words of its own around a task's prompt.
        if changed and is_opening and cached.call.requested_model is None and not self._turns:
            raise ReplayError("the task now opens with other messages than the recorded replies answered")
        return next(iter(changed), None)

    def _check(self, cached: CachedReply, asked: Question) -> None:
        """Raise ReplayError if the reply would not do what it first did."""
        assert cached.call.reply is not None
        calls = calls_of(cached.call.reply)
        gone = {tool.name for tool in cached.call.tools or ()} - {tool.name for tool in asked.tools or ()}
        if name := next((call.name for call in calls if call.name in gone), None):
            raise self._cannot_go_on(f"calls the tool '{name}', which the agent no longer has")
        texts = [call.arguments for call in calls] or [text_of(cached.call.reply.content)] * self._words_count
        if value := self._values.out_of_date("\n".join(texts)):
            raise self._cannot_go_on(f"uses '{value}' from a result that now holds another value")

    def _cannot_go_on(self, why: str) -> ReplayError:
        return ReplayError(
            f"the next recorded reply {why}. The model can go on from there: fork at --turn {self._turns}"
        )


class RegradeRecording(Recording):
    """A regrade's stored replies. The model is never asked, and the agent ends where it first did."""

    def has_request_after(self, origin: str | None) -> bool:
        return True

    def stop_in_place_of_a_call(self) -> str:
        source = self._source
        if self._left():
            raise ReplayError(
                f"after {count_of(self._turns, 'turn')}, the agent made a request that it had not made before"
            )
        if source.timing.finalize.start is None and (error := source.error):
            raise ReplayError(
                f"the agent had not finished when its rollout failed ({error.type}: "
                f"{one_line(error.message, 200)}). Resume the first run to let it go on"
            )
        if not source.stop_condition or source.stop_condition == "agent_completed":
            raise ReplayError(
                f"the agent had ended after {count_of(self._turns, 'turn')}, and now asks for another reply"
            )
        return source.stop_condition

    def check_played(self, trace: Trace[Any, Any]) -> None:
        if left := self._left():
            raise ReplayError(
                f"the agent stopped ({trace.stop_condition}) after {count_of(self._turns, 'turn')}, "
                f"with {left} of its recorded replies still to come"
            )

    def _take_other(self, previous: str | None, asked: Question) -> CacheLookup:
        # Through the clock, so that only this step ends in a task that has several.
        return CacheLookup(
            timed_out_at=math.inf if self._source.stop_condition == "harness_timeout" else None
        )

    def _left(self) -> int:
        """How many of the main agent's actions are unplayed. A side call, as for a title, may or may not come."""
        main = [call for call in self._source.calls if call.node is not None and call.label is None]
        acts = [call for call in main if call is main[-1] or call.tools or not self._source.tools]
        return sum(call.replay_of in self._unplayed for call in acts)


def _is_of_the_thread(call: ModelCall, asked: Question, previous: str | None) -> bool:
    """Whether a recorded call is of the request's conversation.

    Conversations that begin side by side are told apart by whether they have tools.
    """
    return call.label == asked.label and (previous is not None or bool(call.tools) == bool(asked.tools))


def _closest(alike: list[CachedReply], asked: Question) -> CachedReply | None:
    """The reply whose request has the most words in common with this one, and the earliest of equals."""

    def words(question: Question) -> set[str]:
        return {word for text in question.texts for word in text.text.split()}

    ours = words(asked) if alike else set()
    return min(alike, key=lambda each: (len(ours ^ words(each.question)), each.call.number), default=None)


def _refusals(trace: Trace[Any, Any]) -> dict[str | None, list[ModelCall]]:
    """The refused calls that the agent heard of, by the origin of the reply that each came after."""
    origins = {call.node: call.replay_of for call in trace.calls if call.node is not None}
    answered = {call.prompt_node for call in trace.calls if call.node is not None}
    found: defaultdict[str | None, list[ModelCall]] = defaultdict(list)
    for call in trace.calls:
        if call.error and call.error.type in RELAYED_FAILURES and call.prompt_node not in answered:
            path = reversed(path_to(trace.nodes, call.prompt_node))
            found[next((origins[at] for at in path if at in origins), None)].append(call)
    return found
