"""Reads and writes a call's token counts and cost, as OpenAI, Anthropic and the servers that copy them give them."""

from collections.abc import Mapping
from typing import NamedTuple

from vftui.core.calls import MAX_CALL_DOLLARS, MAX_CALL_TOKENS, Usage
from vftui.core.text import Json
from vftui.dialects.fields import section, string


def _count(*candidates: object) -> int | None:
    for value in candidates:
        if isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value <= MAX_CALL_TOKENS:
            return int(value)
    return None


def _dollars(value: object) -> float | None:
    if isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value <= MAX_CALL_DOLLARS:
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
    """The usage, or None if it is all zeros. Servers that do not count send zeros, and no real call has none."""

    return usage if usage.total_tokens or usage.cost else None


def read_openai_usage(raw: Json, input_key: str, output_key: str) -> Usage | None:
    """Read usage in OpenAI's form. Servers differ on whether cached and reasoning tokens are inside the counts."""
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
