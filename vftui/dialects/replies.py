"""The parts of a reply that every dialect reads alike: why it ended, its usage, and the layout of its blocks.

A layout keeps a reply's shape, so that it can go back exactly as it came: the reply's own blocks, with each text
replaced by its length. The texts are cut again from the core message. If that has been rewritten since, the layout no
longer fits, and only signed reasoning is kept.
"""

import zlib
from collections.abc import Mapping
from typing import NamedTuple

from vftui.core.calls import BLOCKED, MALFORMED, PAUSED, Response, Usage
from vftui.core.messages import AssistantMessage, calls_of
from vftui.core.text import Json, one_line
from vftui.dialects.base import Failure, FailureKind
from vftui.dialects.fields import section, string

_FAULT = "fault"
_MEANINGS = {
    "stop": (
        *("", "stop", "eos", "eos_token", "end", "end_turn", "stop_sequence", "stop_token", "complete"),
        *("completed", "tool_calls", "tool_call", "tool_use", "function_call"),
    ),
    "length": (
        *("length", "max_tokens", "max_output_tokens", "max_messages", "model_length", "repetition"),
        *("model_context_window_exceeded", "reasoning_deadline_exceeded"),
    ),
    BLOCKED: (
        *("content_filter", "content_filtered", "refusal", "safety", "image_safety", "recitation"),
        *("blocklist", "prohibited_content", "spii", "sensitive", "guardrail_intervened"),
    ),
    MALFORMED: (
        *("function_call_filter", "malformed_function_call", "unexpected_tool_call", "malformed_tool_use"),
        "schema_enforcement_failed",
    ),
    PAUSED: ("pause_turn", "compaction"),
    _FAULT: ("error", "abort", "network_error", "insufficient_system_resource", "server_timeout"),
}
_MEANING_OF = {word: meaning for meaning, words in _MEANINGS.items() for word in words}

# No call is this large: a bigger figure is noise, and would overflow the sums that it joins.
_MAX_TOKENS = 10**10
_MAX_COST = 10**6

PARAGRAPH = "\n\n"


def response_from(body: Json, message: AssistantMessage, finish: str, usage: Usage | None) -> Response:
    """The response, with the id and model that every dialect's body gives under the same keys."""
    reply_id, model = string(body.get("id")), string(body.get("model"))
    return Response(message=message, finish_reason=finish, usage=usage, id=reply_id, model=model)


def read_finish_reason(reason: str, message: AssistantMessage, usage: Usage | None, native: str = "") -> str:
    """The finish reason as `Response` has it. Raises Failure for a fault of the endpoint, or an unknown reason.

    `native` is the provider's own word, which a gateway gives beside its coarser one.
    """
    meaning = _meaning(native) if native else None
    if meaning not in (BLOCKED, MALFORMED):
        meaning = _meaning(reason)
    if meaning == "stop":
        return "tool_calls" if message.tool_calls else "stop"
    if meaning is not None and meaning != _FAULT:
        return meaning
    shown = one_line(reason, 80)
    if meaning == _FAULT:
        why = f"the endpoint gave up on the reply (finish reason '{shown}')"
        raise Failure(FailureKind.TRANSIENT, why, usage=usage)
    why = f"the reply ended for an unknown reason ('{shown}'), so it may not be the model's whole answer"
    raise Failure(FailureKind.UNUSABLE, why, usage=usage)


def _meaning(reason: str) -> str | None:
    # Gemini adds a detail, as in "content_filter: PROHIBITED_CONTENT".
    return _MEANING_OF.get(reason.partition(":")[0].strip().lower())


def _count(*candidates: object) -> int | None:
    for value in candidates:
        if isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < _MAX_TOKENS:
            return int(value)
    return None


def _dollars(value: object) -> float | None:
    if isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < _MAX_COST:
        return float(value)
    return None


def _cost(raw: Json) -> float | None:
    cost = _dollars(section(raw, "cost").get("total_cost", raw.get("cost")))
    if cost is not None and raw.get("is_byok"):
        # With the user's own provider key, OpenRouter's `cost` is only its fee.
        upstream = _dollars(section(raw, "cost_details").get("upstream_inference_cost"))
        return None if upstream is None else cost + upstream
    return cost


def _known(usage: Usage) -> Usage | None:
    # Servers that do not count send zeros, and no real call has none.
    return usage if usage.total_tokens or usage.cost else None


def read_openai_usage(raw: Json, input_key: str, output_key: str) -> Usage | None:
    sent, made, total = (_count(raw.get(key)) for key in (input_key, output_key, "total_tokens"))
    if made is None and sent is not None and total is not None and total >= sent:
        made = total - sent
    if sent is None or made is None:
        return None
    details = section(raw, f"{input_key}_details")
    read = _count(
        details.get("cached_tokens"),
        raw.get("prompt_cache_hit_tokens"),
        raw.get("cache_read_input_tokens"),
        raw.get("cached_tokens"),
    )
    written = _count(details.get("cache_write_tokens"), raw.get("cache_creation_input_tokens"))
    reasoning = _count(
        section(raw, f"{output_key}_details").get("reasoning_tokens"), raw.get("reasoning_tokens")
    )
    cached = (read or 0) + (written or 0)

    # Whatever the total holds beyond input and output was counted beside them, not inside.
    beside = 0 if total is None else max(total - sent - made, 0)
    if reasoning and (beside in (reasoning, reasoning + cached) or reasoning > made):
        made, beside = made + reasoning, beside - reasoning
    elif beside and not reasoning and beside != cached:
        made, reasoning, beside = made + beside, beside, 0
    fresh = sent if beside == cached or cached > sent else sent - cached
    return _known(Usage(fresh, made, read, reasoning, _cost(raw), written))


def write_openai_usage(usage: Usage, input_key: str, output_key: str) -> Json:
    return {
        input_key: usage.input_tokens,
        output_key: usage.completion_tokens,
        "total_tokens": usage.total_tokens,
        f"{input_key}_details": {
            "cached_tokens": usage.cached_input_tokens or 0,
            "cache_write_tokens": usage.cache_write_tokens or 0,
        },
        f"{output_key}_details": {"reasoning_tokens": usage.reasoning_tokens or 0},
    }


def read_anthropic_usage(raw: Json) -> Usage | None:
    fresh, made = _count(raw.get("input_tokens")), _count(raw.get("output_tokens"))
    if fresh is None or made is None:
        return None
    read, written = _count(raw.get("cache_read_input_tokens")), _count(raw.get("cache_creation_input_tokens"))
    reasoning = _count(section(raw, "output_tokens_details").get("thinking_tokens"))
    return _known(Usage(fresh, made, read, reasoning, _cost(raw), written))


def write_anthropic_usage(usage: Usage) -> Json:
    return {
        "input_tokens": usage.prompt_tokens,
        "output_tokens": usage.completion_tokens,
        "cache_read_input_tokens": usage.cached_input_tokens or 0,
        "cache_creation_input_tokens": usage.cache_write_tokens or 0,
        "output_tokens_details": {"thinking_tokens": usage.reasoning_tokens or 0},
    }


class Surcharges(NamedTuple):
    """What a call's price depends on beyond its `Usage`."""

    tier: Mapping[str, str]
    """`service_tier` and `speed`, where they are known."""
    hour_cache_write_tokens: int
    web_searches: int
    file_searches: int


def read_surcharges(raw: object, settings: Json) -> Surcharges:
    """Read the surcharges from a call's raw usage. The tier that was asked for counts only if the reply names none."""
    raw = raw if isinstance(raw, dict) else {}
    tier = {
        key: name for key in ("service_tier", "speed") if (name := string(raw.get(key) or settings.get(key)))
    }
    tools = section(raw, "server_tool_use")
    return Surcharges(
        tier,
        _count(section(raw, "cache_creation").get("ephemeral_1h_input_tokens")) or 0,
        _count(tools.get("web_search_requests")) or 0,
        _count(tools.get("file_search_requests")) or 0,
    )


def state_for(dialect: str, message: AssistantMessage, layout: list[Json]) -> Json:
    return {
        dialect: {"layout": layout, "said": _said(message), "thought": _checksum(message.reasoning_content)}
    }


def layout_of(
    dialect: str, message: AssistantMessage, reasoning_types: tuple[str, ...]
) -> tuple[list[Json], bool]:
    """The blocks of the layout that still fit the message, and whether they are the whole of it."""
    state = section(message.provider_state or {}, dialect)
    if not state or state.get("thought") != _checksum(message.reasoning_content):
        return [], False
    if state["said"] == _said(message):
        return state["layout"], True
    return [block for block in state["layout"] if block["type"] in reasoning_types], False


def _checksum(*texts: str | None) -> int:
    return zlib.crc32("\0".join(text or "" for text in texts).encode(errors="replace"))


def _said(message: AssistantMessage) -> int:
    return _checksum(message.content, *(call.name for call in calls_of(message)))


class TextJoiner:
    """Joins the pieces of one text, and gives the length of each for the layout."""

    def __init__(self, separator: str) -> None:
        self._separator = separator
        self._pieces: list[str] = []

    def add(self, piece: str) -> int:
        if piece:
            self._pieces.append(piece)
        return len(piece)

    def text(self) -> str | None:
        return self._separator.join(self._pieces) or None


class TextSplitter:
    """Cuts a joined text back into its pieces, by their lengths."""

    def __init__(self, text: str | None, separator: str) -> None:
        self._text, self._gap, self._at = text or "", len(separator), 0

    def take(self, length: int) -> str:
        piece = self._text[self._at : self._at + length]
        if length:
            self._at += length + self._gap
        return piece
