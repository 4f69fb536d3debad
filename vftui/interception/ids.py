"""Keeps the ids in a rollout's replies unique.

Some servers number every tool call `call_0`. Agents then merge turns or lose calls, and the
graph, which knows a reply by its tool-call ids, would too.
"""

import secrets

from vftui.core.calls import Response
from vftui.core.messages import AssistantMessage, Message, calls_of


class UniqueIds:
    """Remembers the reply and tool-call ids of a rollout, and replaces any that is used again."""

    def __init__(self) -> None:
        self._seen: set[str] = {""}

    def note(self, message: Message) -> None:
        self._seen.update(call.id for call in calls_of(message))

    def assign(self, response: Response) -> Response:
        response.id = self.claim(response.id, "msg")
        for call in calls_of(response.message):
            call.id = self.claim(call.id, "call")
        return response

    def adopt(self, rewritten: AssistantMessage, sampled: AssistantMessage) -> AssistantMessage:
        """Give unique ids to the tool calls that a task added when it rewrote a reply."""
        assigned = {call.id for call in calls_of(sampled)}
        if assigned.issuperset(call.id for call in calls_of(rewritten)):
            return rewritten
        calls = [
            call if call.id in assigned else call.model_copy(update={"id": self.claim(call.id, "call")})
            for call in calls_of(rewritten)
        ]
        return rewritten.model_copy(update={"tool_calls": calls})

    def claim(self, wanted: str, prefix: str) -> str:
        unique = f"{prefix}_{secrets.token_hex(12)}" if wanted in self._seen else wanted
        self._seen.add(unique)
        return unique
