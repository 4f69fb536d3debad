"""The small pieces of text that summaries, tables and traces have in common."""

from collections.abc import Callable, Mapping

from vftui.analysis.figures import ErrorKind
from vftui.analysis.statistics import Interval
from vftui.core import formatting
from vftui.core.calls import Spend
from vftui.core.formatting import count_of, duration, interval, score
from vftui.core.text import to_json_text

Cells = dict[str, str]
Means = Mapping[str, float | None]

ANSWERS = ("expected", "given")
"""The keys of a trace's info under which a matcher leaves the two answers."""
COST_UNKNOWN = "unknown (set client.price)"


def cost_unknown(is_imported: bool) -> str:
    return "unknown" if is_imported else COST_UNKNOWN


def score_with_interval(mean: float, ci95: Interval | None) -> str:
    return score(mean) + (f"  95% CI {interval(ci95)}" if ci95 else "")


def mean_text(mean: float | None, ci95: Interval | None, tasks: int) -> str:
    return "" if mean is None else f"{score_with_interval(mean, ci95)}  over {count_of(tasks, 'task')}"


def named(values: Mapping[str, float], form: Callable[[float], str]) -> str:
    return "  ".join(f"{name} {form(value)}" for name, value in values.items())


def stops_text(stops: Mapping[str, int]) -> str:
    return "  ".join(f"{name} {count:,}" for name, count in stops.items())


def error_line(kind: ErrorKind) -> str:
    return f"{kind.count:,} × {kind.type} in {kind.phase}: {kind.example}"


def split_text(split: Means) -> str:
    """Return " (model 2.0s + harness 0.1s)", to follow the mean time of the running phase."""
    parts = [
        f"{name} {duration(seconds)}"
        for name, seconds in split.items()
        if seconds is not None and (name != "waiting" or seconds >= 0.05)
    ]
    return f" ({' + '.join(parts)})" if parts else ""


def phases_text(phases: Means, split: Means) -> str:
    return "  ".join(
        f"{name} {duration(mean)}{split_text(split) if name == 'running' else ''}"
        for name, mean in phases.items()
        if mean is not None
    )


def spend_text(spend: Spend, live: bool, is_imported: bool = False) -> str:
    """Return the calls, tokens and cost on one line."""
    unmetered = spend.unmetered_calls(live)
    calls = count_of(spend.calls, "call") + (f" ({unmetered:,} unmetered)" if unmetered else "")
    if not spend.metered_calls:
        return calls
    cached = f" ({formatting.tokens(spend.cache_read_tokens)} cached)" if spend.cache_read_tokens else ""
    tokens = f"{formatting.tokens(spend.all_input_tokens)} in{cached}  {formatting.tokens(spend.output_tokens)} out"
    cost = f"cost {cost_unknown(is_imported)}" if spend.cost_usd is None else formatting.cost(spend, live)
    return f"{calls}  {tokens}  {cost}"


def shown(value: object, none: str = "(nothing)") -> str:
    """Return a string as it is, and any other value as JSON."""
    if value is None:
        return none
    return value if isinstance(value, str) else to_json_text(value)


def cost_so_far(spend: Spend, live: bool) -> str:
    """Return the cost, or nothing until a call has ended."""
    return formatting.cost(spend, live) if spend.metered_calls or spend.unmetered_calls(live) else ""
