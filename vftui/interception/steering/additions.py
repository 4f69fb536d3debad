"""Messages that the model sees and the harness knows nothing of. They are put back into each of its requests."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace

from vftui.core.calls import Request
from vftui.core.messages import AssistantMessage, Message, UserMessage, calls_of, fingerprint
from vftui.dialects.base import Incoming


@dataclass(frozen=True, slots=True)
class _Addition:
    messages: Sequence[Message]
    reply: Hashable
    """The fingerprint of the reply that the harness was given next. They stand before its echo."""
    repeats: int
    """How many earlier replies of the conversation were the same, word for word."""


class Additions:
    """What has been added to one harness's conversations: the user's messages, and replies that were denied."""

    def __init__(self) -> None:
        self.kept: list[_Addition] = []
        self.said: list[Message] = []
        """The user's messages. The main agent's requests keep them all, even through a compaction."""
        self.shortened: dict[Hashable, tuple[Message, Mapping[str, Message]]] = {}
        """The replies that the harness got without their denied calls, by the fingerprint of what it got. Each is
        whole here, with the results of those calls by their ids."""


class ExtendedRequest:
    """A harness's request, with the earlier additions back in their places and any new ones at its end."""

    def __init__(
        self, additions: Additions, request: Request, incoming: Incoming | None, is_main: bool
    ) -> None:
        self._additions = additions
        self._request, self._incoming = request, incoming
        self._places: dict[int, Sequence[Message]] = {}
        self._added: list[Message] = []
        if additions.kept:
            replies = _replies(request.messages)
            for each in additions.kept:
                if len(found := replies[each.reply]) > each.repeats:
                    self._places[found[each.repeats]] = each.messages
        self._results: defaultdict[int, list[Message]] = defaultdict(list)
        for index, message in enumerate(request.messages if additions.shortened else ()):
            if calls_of(message) and (found_whole := additions.shortened.get(fingerprint(message))):
                self._place_results(index, *found_whole)
        if is_main and additions.said:
            placed = {id(message) for messages in self._places.values() for message in messages}
            self._added += [message for message in additions.said if id(message) not in placed]
        # A harness that is launched again is given the trace's conversation, which has them already.
        for index, added in list(self._places.items()):
            before = request.messages[max(0, index - len(added)) : index]
            if calls_of(added[0]) and [*map(fingerprint, before)] == [*map(fingerprint, added)]:
                del self._places[index]

    def say(self, text: str) -> None:
        self._added.append(message := UserMessage(content=text))
        self._additions.said.append(message)

    def add(self, *messages: Message) -> None:
        self._added += messages

    def keep(self, reply: AssistantMessage, denied: Mapping[str, Message] | None = None) -> AssistantMessage:
        """Remember the new additions, and return the reply as the harness is to have it: without the `denied` calls."""
        if denied:
            whole, allowed = reply, [call for call in calls_of(reply) if call.id not in denied]
            reply = whole.model_copy(update={"tool_calls": allowed})
            self._additions.shortened[fingerprint(reply)] = whole, denied
        if self._added:
            key = fingerprint(reply)
            self._additions.kept.append(
                _Addition(self._added, key, len(_replies(self._request.messages)[key]))
            )
        return reply

    def build(self) -> tuple[Request, Incoming | None]:
        """The request as the model is to see it, and its wire form if it has one."""
        request, incoming = self._request, self._incoming
        if not (self._places or self._added or self._results):
            return request, incoming
        inserted = _before_system_messages(
            request.messages, {**self._places, len(request.messages): self._added}
        )
        for index, results in self._results.items():
            inserted[index] = [*results, *inserted.get(index, ())]
        if incoming is None:
            messages = list(request.messages)
            for index in sorted(inserted, reverse=True):
                messages[index:index] = inserted[index]
            return self._with_whole_replies(request, messages), None
        dialect = incoming.dialect
        longer = dialect.read_request(dialect.insert_messages(incoming, inserted), {})
        request = self._with_whole_replies(longer.request, longer.request.messages)
        return request, replace(longer, label=incoming.label, headers=incoming.headers)

    def _place_results(self, index: int, whole: Message, denied: Mapping[str, Message]) -> None:
        """Put the results of a reply's denied calls among those of the others, in the order of the calls."""
        messages, at = self._request.messages, index + 1
        for call in calls_of(whole):
            if call.id in denied:
                self._results[at].append(denied[call.id])
            elif at < len(messages) and messages[at].role == "tool":
                at += 1

    def _with_whole_replies(self, request: Request, messages: list[Message]) -> Request:
        if self._results:
            shortened = self._additions.shortened
            messages = [shortened.get(fingerprint(m), (m,))[0] if calls_of(m) else m for m in messages]
        return request.model_copy(update={"messages": messages})


def _replies(messages: Sequence[Message]) -> defaultdict[Hashable, list[int]]:
    found: defaultdict[Hashable, list[int]] = defaultdict(list)
    for index, message in enumerate(messages):
        if message.role == "assistant":
            found[fingerprint(message)].append(index)
    return found


def _before_system_messages(
    messages: Sequence[Message], places: dict[int, Sequence[Message]]
) -> dict[int, list[Message]]:
    """Move each added user message ahead of the system messages at its place.

    In Anthropic's API, only a reply may follow a later system message.
    """
    inserted: defaultdict[int, list[Message]] = defaultdict(list)
    for index, added in places.items():
        earlier = next((at for at in range(index, 0, -1) if messages[at - 1].role != "system"), index)
        for message in added:
            earlier = index if message.role == "assistant" else earlier
            inserted[earlier].append(message)
    return inserted
