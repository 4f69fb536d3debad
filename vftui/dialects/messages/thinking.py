"""A Messages request's thinking, effort and output limit, which depend on each other and on the model."""

from vftui.config.families import Family
from vftui.core.text import Json
from vftui.dialects.fields import note, section, string
from vftui.dialects.settings import nest

_LEAST_BUDGET = 1024
_BUDGETS = {"minimal": 1024, "low": 4096, "medium": 10_000, "high": 16_000, "xhigh": 32_000, "max": 32_000}


def is_thinking(body: Json) -> bool:
    return section(body, "thinking").get("type") in ("enabled", "adaptive")


def set_thinking(body: Json, family: Family, effort: object, is_given: bool, dropped: list[str]) -> None:
    """Apply a reasoning effort, in place, and fit the limit. `is_given` says that the config sets `thinking`."""
    if body.get("max_tokens") is None:
        budget = _budget_in(body)
        body["max_tokens"] = family.output_limit + (budget if budget >= family.output_limit else 0)
    if effort == "none":
        if not is_given:
            _turn_off(body, family, dropped)
    elif effort is not None:
        # A model cannot be both forced to call a tool and left to think.
        is_open = not (
            is_given or is_thinking(body) or section(body, "tool_choice").get("type") in ("any", "tool")
        )
        _turn_on(body, family, effort, is_open, dropped)
    _fit_budget(body, dropped)


def _turn_off(body: Json, family: Family, dropped: list[str]) -> None:
    if family.thinking_off:
        body["thinking"] = {"type": family.thinking_off}
    else:
        nest(body, "output_config", "effort", "low")
        note(dropped, "reasoning_effort")


def _turn_on(body: Json, family: Family, effort: object, is_open: bool, dropped: list[str]) -> None:
    if family.thinking == "adaptive":
        nest(body, "output_config", "effort", "low" if effort == "minimal" else effort)
        if is_open:
            # Newer models show none of their thinking unless asked, which would leave the stream silent.
            body["thinking"] = {"type": "adaptive", "display": "summarized"}
        return
    limit, budget = body["max_tokens"], _BUDGETS.get(string(effort))
    if (
        family.thinking == "budget"
        and is_open
        and budget
        and isinstance(limit, int)
        and limit > _LEAST_BUDGET
    ):
        # Half of the limit is kept for the answer.
        body["thinking"] = {"type": "enabled", "budget_tokens": max(_LEAST_BUDGET, min(budget, limit // 2))}
    else:
        note(dropped, "reasoning_effort")


def _fit_budget(body: Json, dropped: list[str]) -> None:
    """A thinking budget must be below the output limit."""
    budget, limit = _budget_in(body), body["max_tokens"]
    if budget and isinstance(limit, int) and budget >= limit:
        if limit > _LEAST_BUDGET:
            nest(body, "thinking", "budget_tokens", limit - 1)
        else:
            del body["thinking"]
            note(dropped, "thinking")


def _budget_in(body: Json) -> int:
    budget = section(body, "thinking").get("budget_tokens")
    return budget if isinstance(budget, int) else 0
