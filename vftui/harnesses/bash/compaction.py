"""Replaces a long conversation with the model's own summary of it."""

from vftui.core.exchange import Response
from vftui.core.messages import AssistantMessage, Messages, UserMessage
from vftui.dialects.base import Failure, FailureKind
from vftui.harnesses.context import ModelContext

_REQUEST = (
    "Your context is nearly full, and all but the task will now be removed from it. Write notes from which "
    "you can carry on: what you have done and learned, which files matter, and what is left. Call no tool."
)
_HANDOVER = "You have already begun this task. These are your notes so far; carry on from them.\n\n"


class Compactor:
    """Stands in for the plain model call of one rollout's chat loop."""

    def __init__(self, ctx: ModelContext, threshold: int | None) -> None:
        self._ctx = ctx
        self._threshold = threshold
        self._opening = 0
        """How many messages the task itself has. They are always kept."""
        self._tokens = 0

    async def ask(self, messages: Messages) -> Response:
        self._opening = self._opening or len(messages)
        if self._threshold is not None and self._tokens >= self._threshold:
            await self._compact(messages)
        try:
            return await self._chat(messages)
        except Failure as failure:
            if failure.kind is not FailureKind.OVERFLOW or not self._replies(messages):
                raise
        await self._compact(messages)
        return await self._chat(messages)

    async def _chat(self, messages: Messages) -> Response:
        response = await self._ctx.chat(messages, self._ctx.equipment.tools.specs)
        if usage := response.usage:
            self._tokens = usage.input_tokens + usage.completion_tokens
        return response

    async def _compact(self, messages: Messages) -> None:
        summary = await self._summarise(messages)
        self._tokens = 0
        # Without notes the model would start over, so the conversation stands until it overflows.
        if summary.strip():
            messages[self._opening :] = [UserMessage(content=_HANDOVER + summary)]

    async def _summarise(self, messages: Messages) -> str:
        """If the conversation is too long even for this, ever more of its latest turns are left out."""
        ends, back = [*self._replies(messages), len(messages)], 1
        tools = self._ctx.equipment.tools.specs  # Some endpoints refuse tool calls in a history without.
        while True:
            request = [*messages[: ends[-back]], UserMessage(content=_REQUEST)]
            try:
                response = await self._ctx.chat(request, tools, label="compaction", tool_choice="none")
                return response.message.content or ""
            except Failure as failure:
                if failure.kind is not FailureKind.OVERFLOW or back == len(ends):
                    raise
            back = min(back * 2, len(ends))

    def _replies(self, messages: Messages) -> list[int]:
        return [i for i in range(self._opening, len(messages)) if isinstance(messages[i], AssistantMessage)]
