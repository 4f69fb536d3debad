"""Tells from an endpoint's token counts that it has silently cut a prompt, as Ollama does."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from vftui.config.endpoint import Endpoint
from vftui.config.providers import family_of
from vftui.core.calls import ModelCall, Response
from vftui.core.messages import Message, calls_of, text_of
from vftui.core.text import to_json
from vftui.dialects.base import Failure, FailureKind, Outgoing

# A word is at least one token in nearly every tokenizer. The margins are for those that join a few.
_TOKENS_A_WORD = 0.8
_MARGIN_TOKENS = 32
_TOOL_PREAMBLE_TOKENS = 200
# No server's context is smaller, so a lower count says more about the counting than about the prompt.
_SMALLEST_CONTEXT = 1024
# With these, a request itself asks for part of it to be dropped.
_ASKS_FOR_CUTS = ("context_management", "truncate_prompt_tokens", "truncation")

# Tokenizers part letters from digits, and nearly all take at most three digits, or Chinese characters, at once.
_PIECE = re.compile(r"[\u3040-\u9fff]{1,3}|[^\W\d_\u3040-\u9fff]+|\d{1,3}")


@dataclass(frozen=True, slots=True)
class _Counted:
    tokens: int
    """What the endpoint reported for a prompt."""
    least: float
    """The fewest tokens that this prompt can take as the start of a longer one."""
    setup: object
    """What else goes into the count."""


class TruncationCheck:
    """Compares token counts with prompt sizes, over the calls of one agent's run or for one call of a judge."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._rules = endpoint.rules
        cuts = self._rules.cuts_prompts
        may_cut = cuts == "yes" or (cuts == "maybe" and not family_of(endpoint.model).is_proprietary)
        self._is_on = may_cut and endpoint.check_truncation
        self._counted: dict[int | None, _Counted] = {}

    def check(
        self,
        prompt: Sequence[tuple[int | None, Message]],
        outgoing: Outgoing,
        response: Response,
        earlier_calls: Iterable[ModelCall] = (),
    ) -> None:
        """Raise Failure if the count is too low for the prompt, whose messages come with their nodes."""
        usage, body = response.usage, outgoing.body
        if not (self._is_on and prompt and usage and usage.input_tokens):
            return
        tokens = usage.input_tokens
        if tokens < _SMALLEST_CONTEXT and not self._is_a_real_count(tokens, prompt):
            return
        if any(body.get(key) not in (None, "disabled") for key in _ASKS_FOR_CUTS):
            return
        setup = (body.get("tools"), body.get("tool_choice"))
        least, before = 0.0, None
        for node, message in reversed(prompt):
            if (counted := self._counted.get(node)) and counted.setup == setup:
                least, before = least + counted.least, counted.tokens
                break
            least += _TOKENS_A_WORD * _words(message)
        # A count that stands still is either the size of the context, or no real count at all.
        grew = bool(before) and prompt[-1][0] not in self._counted
        stands_still = grew and tokens == before
        is_cut = _is_context_size(tokens) if stands_still else tokens < least - _MARGIN_TOKENS
        if is_cut:
            size = f"had {before:,} before it grew" if stands_still else f"has at least {int(least):,}"
            raise Failure(
                FailureKind.UNUSABLE,
                f"the endpoint cut the prompt without a word: it read {tokens:,} tokens, and the prompt {size}. "
                f"{self._rules.context_advice}. If it only miscounts, set client.check_truncation = false",
                usage=usage,
            )
        # A chat template may leave earlier reasoning out of a later prompt.
        reasoning = sum(
            call.usage.completion_tokens for call in earlier_calls if call.usage and _reasoned(call)
        )
        # Some show the tools only while the last message is the user's, with some lines on how to call them.
        tools = body.get("tools") if prompt[-1][1].role == "user" else None
        passing = reasoning + (len(to_json(tools)) // 2 + _TOOL_PREAMBLE_TOKENS if tools else 0)
        self._counted[prompt[-1][0]] = _Counted(tokens, max(least, tokens - passing), setup)

    def was_cut(self, prompt: str, response: Response) -> Literal["yes", "maybe", "no"]:
        """A stricter test of one message, for a caller that can send it again in parts."""
        tokens = response.usage.input_tokens if response.usage else 0
        if not (self._is_on and tokens) or (tokens < _SMALLEST_CONTEXT and self._rules.cuts_prompts != "yes"):
            return "no"
        if tokens < _TOKENS_A_WORD * max(len(_PIECE.findall(prompt)), len(prompt.split())) - _MARGIN_TOKENS:
            return "yes"
        return "maybe" if _is_context_size(tokens) and len(prompt.encode()) > tokens else "no"

    def _is_a_real_count(self, tokens: int, prompt: Sequence[tuple[int | None, Message]]) -> bool:
        """Whether a small count can be what is left after whole messages were dropped."""
        if self._rules.cuts_prompts == "yes":
            return True
        if not self._counted:
            return False
        always_kept = [*(message for _, message in prompt[:-1] if message.role == "system"), prompt[-1][1]]
        return tokens >= _TOKENS_A_WORD * sum(map(_words, always_kept))


def _words(message: Message) -> int:
    text = text_of(message.content)
    if message.role != "assistant":
        return len(text.split())
    said = len(text.rpartition("</think>")[2].split())
    # Many chat templates show a turn's text or its tool calls, and not both.
    return min([said, *(len(call.arguments.split()) for call in calls_of(message))])


def _reasoned(call: ModelCall) -> bool:
    reply = call.reply
    is_shown = reply is not None and (reply.reasoning_content or "</think>" in (reply.content or ""))
    return bool(is_shown or (call.usage and call.usage.reasoning_tokens))


def _is_context_size(tokens: int) -> bool:
    """Whether it is within a few tokens of a power of two."""
    return any(size >= _SMALLEST_CONTEXT and size.bit_count() == 1 for size in range(tokens - 4, tokens + 5))
