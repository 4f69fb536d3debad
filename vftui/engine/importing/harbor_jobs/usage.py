"""Harbor's token counts in vftui's buckets, which do not overlap."""

from collections.abc import Sequence

from vftui.core.calls import ModelCall, Usage
from vftui.core.text import Json
from vftui.engine.importing.harbor_jobs.atif import Metrics
from vftui.engine.importing.harbor_jobs.documents import TrialResult

# ATIF has no key for either, so each agent puts them in `extra` under a name of its own.
_CACHE_WRITES = ("cache_creation_input_tokens", "cache_write_input_tokens", "cache_write_tokens")
_REASONING = ("reasoning_output_tokens", "reasoning_tokens")


def usage_of_step(metrics: Metrics | None) -> Usage | None:
    # No reply takes no tokens at all. Agents write 0 where the endpoint gave no counts.
    if metrics is None or not (metrics.prompt_tokens or metrics.completion_tokens):
        return None
    written, reasoning = (_count(metrics.extra or {}, names) for names in (_CACHE_WRITES, _REASONING))
    return _usage(
        metrics.prompt_tokens, metrics.cached_tokens, metrics.completion_tokens, metrics.cost_usd,
        written, reasoning,
    )  # fmt: skip


def usage_of_trial(result: TrialResult, calls: Sequence[ModelCall]) -> Usage | None:
    """The trial's part of the job's totals. Only its calls tell how much was reasoning, or written to a cache."""
    stages = [result] if result.agent_result else result.stages
    known = Usage.aggregate(call.usage for call in calls if call.usage) or Usage()
    parts = [
        _usage(own.n_input_tokens, own.n_cache_tokens, own.n_output_tokens, own.cost_usd)
        for stage in stages
        if (own := stage.agent_result) and (own.n_input_tokens, own.n_output_tokens) != (None, None)
    ]
    if (total := Usage.aggregate(parts)) is None or not total.total_tokens:
        return None
    return _usage(
        total.input_tokens, total.cached_input_tokens, total.completion_tokens, total.cost,
        known.cache_write_tokens, known.reasoning_tokens,
    )  # fmt: skip


def _usage(
    all_input: int | None,
    cached: int | None,
    output: int | None,
    cost: float | None,
    written: int | None = None,
    reasoning: int | None = None,
) -> Usage:
    fresh, output = all_input or 0, output or 0
    if (cached or 0) <= fresh:  # Otherwise the agent has left them out already.
        fresh -= cached or 0
    if (written or 0) > fresh:
        written = None
    return Usage(
        prompt_tokens=fresh - (written or 0),
        completion_tokens=output,
        cached_input_tokens=cached,
        cache_write_tokens=written,
        reasoning_tokens=reasoning if (reasoning or 0) <= output else None,
        cost=cost,
    )


def _count(extra: Json, names: Sequence[str]) -> int | None:
    return next((value for name in names if type(value := extra.get(name)) is int and value >= 0), None)
