"""Gives an imported trace the calls that make its stored usage what the source reports, or unknown."""

from dataclasses import replace

from vftui.core.bad_values import is_time
from vftui.core.calls import (
    COST_IN_A_TOTAL,
    HOLDS_A_TOTAL,
    MAX_CALL_DOLLARS,
    TOKENS_IN_A_TOTAL,
    ModelCall,
    Usage,
)
from vftui.core.messages import AssistantMessage
from vftui.core.timing import Phase, Span
from vftui.engine.importing.keys import without_keys
from vftui.engine.importing.parsing import MOST_TOKENS
from vftui.engine.importing.records import ImportedTrace, UsageTotal

_BUCKETS = (
    "prompt_tokens", "completion_tokens", "cached_input_tokens", "cache_write_tokens", "reasoning_tokens",
)  # fmt: skip
_ROUNDING_DOLLARS = 1e-9


def is_timed(span: Span) -> bool:
    start, end = span.start, span.end
    return start is not None and end is not None and 0 < start <= end and is_time(end)


def calls_to_store(trace: ImportedTrace, model: str | None) -> list[ModelCall]:
    """A trace's calls, with implausible figures removed and its totals spread over them. `model` is the eval's."""
    calls = [replace(call, usage=_credible(call.usage)) for call in trace.calls]
    if not any(call.role == "agent" for call in calls):
        calls = [*_unrecorded_calls(trace), *calls]
    totals = [replace(total, usage=usage) for total in trace.totals if (usage := _credible(total.usage))]
    for total in totals:
        # A total may name its model in another way than the calls do. That matters only if the role has several.
        is_alone = sum(each.role == total.role for each in totals) == 1
        of_role = [call for call in calls if call.role == total.role]
        calls += _add_up_to(
            total, [call for call in of_role if is_alone or call.model == (total.model or "")]
        )
    for call in calls:
        if call.role == "agent":
            call.model = call.model or model or ""
        call.time = call.time if is_timed(call.time) else Span(0.0, 0.0)
        call.sampling = without_keys(call.sampling)
        if call.reply is None and call.node is not None:
            reply = trace.nodes[call.node].message
            call.reply = reply if isinstance(reply, AssistantMessage) else None
    return calls


def _credible(usage: Usage | None) -> Usage | None:
    """The usage, or None if it is empty or has a figure that no call can have."""
    if usage is None or not all(0 <= (getattr(usage, name) or 0) <= MOST_TOKENS for name in _BUCKETS):
        return None
    if not usage.total_tokens and usage.cost is None:  # Tools write zeros where the endpoint gave no counts.
        return None
    return replace(usage, cost=usage.cost if 0 <= (usage.cost or 0) <= MAX_CALL_DOLLARS else None)


def _unrecorded_calls(trace: ImportedTrace) -> list[ModelCall]:
    """Make up a call for each reply, or else one in all: with no call, a trace would read as having cost nothing."""
    totals = [total for total in trace.totals if total.role == "agent"]
    model = (totals[0].model if totals else trace.model) or ""
    calls = [
        ModelCall(model=model, node=at, prompt_node=node.parent, label=node.label)
        for at, node in enumerate(trace.nodes)
        if node.sampled
    ]
    never_ran = trace.made_no_call or (trace.error and trace.error.phase in (Phase.BOOT, Phase.SETUP))
    return calls or ([ModelCall(model=model)] if totals or not never_ran else [])


def _add_up_to(total: UsageTotal, calls: list[ModelCall]) -> list[ModelCall]:
    """Make the usage of some calls add up to a total. Returns the call that had to be added for that, if any."""
    rest = _minus(total.usage, calls)
    if any((getattr(rest, name) or 0) < 0 for name in _BUCKETS) or (rest.cost or 0) < -_ROUNDING_DOLLARS:
        for call in calls:  # They contradict the total, which is what the source reports.
            call.usage = None
        rest = total.usage
    is_priced = rest.cost is not None
    lacking = [call for call in calls if call.usage is None]
    unpriced = [call for call in calls if is_priced and call.usage and call.usage.cost is None]
    for call in lacking:
        call.usage, call.raw_usage = Usage(cost=0.0 if is_priced else None), TOKENS_IN_A_TOTAL
    for call in unpriced:
        call.usage, call.raw_usage = replace(call.usage or Usage(), cost=0.0), COST_IN_A_TOTAL
    if not (rest.total_tokens or rest.reasoning_tokens or (rest.cost or 0) > _ROUNDING_DOLLARS):
        return []
    added = [] if lacking or (calls and not rest.total_tokens) else [ModelCall(role=total.role)]
    holder = max(reversed(lacking or added or unpriced or calls), key=lambda call: call.error is None)
    is_its_own = len(lacking) == 1 and not unpriced and (holder.node is not None or holder.prompt is not None)
    holder.model = holder.model or total.model or ""
    holder.usage = Usage.aggregate(filter(None, [holder.usage, rest]))
    holder.raw_usage = None if is_its_own else HOLDS_A_TOTAL
    return added


def _minus(total: Usage, calls: list[ModelCall]) -> Usage:
    """What the calls leave of a total. A part that the total lacks stays None."""
    known, rest = Usage.aggregate(call.usage for call in calls if call.usage) or Usage(), replace(total)
    for name in (*_BUCKETS, "cost"):
        if (whole := getattr(total, name)) is not None:
            setattr(rest, name, whole - (getattr(known, name) or 0))
    return rest
