"""Formats of numbers and of short lists, shared by the command line and the app."""

from collections.abc import Callable, Sequence

from vftui.core.calls import Spend

NO_VALUE = "–"


def score(value: float | None, digits: int = 3) -> str:
    """Format a reward or a mean. A tiny one gets significant digits, so that it never reads as zero."""
    if value is None:
        return NO_VALUE
    return f"{value:z.{digits}f}" if value == 0 or 10**-digits <= abs(value) < 1e6 else f"{value:.{digits}g}"


def signed(value: float, digits: int = 3) -> str:
    return "+" * (value > 0) + score(value, digits)


def interval(ends: tuple[float, float] | None, form: Callable[[float], str] = score) -> str:
    return f"[{form(ends[0])}, {form(ends[1])}]" if ends else ""


def p_number(p_value: float) -> str:
    """Format a p-value. One just over 0.05 is rounded up, so that it never reads as clear."""
    if p_value < 0.001:
        return "<0.001"
    return f"{max(p_value, 0.051) if p_value > 0.05 else p_value:.3f}"


def p_text(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_number(p_value)}"


def metric(value: float) -> str:
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e9 else f"{value:.4g}"


def percent(share: float, digits: int = 1) -> str:
    least = 10 ** -(digits + 2)
    return f"<{least:.{digits}%}" if 0 < share < least else f"{share:.{digits}%}"


def duration(seconds: float) -> str:
    if 0 <= seconds < 0.9995:
        return "<1ms" if 0 < seconds < 0.001 else f"{seconds * 1000:.0f}ms"
    if seconds < 59.95:
        return f"{seconds:.1f}s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}m{rest:02d}s" if minutes < 60 else f"{minutes // 60}h{minutes % 60:02d}m"


def age(seconds: float) -> str:
    for unit, size in (("y", 365 * 86400), ("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= size:
            return f"{int(seconds // size)}{unit}"
    return "now"


def tokens(count: int) -> str:
    for suffix, unit in (("B", 10**9), ("M", 10**6), ("k", 10**3)):
        if count >= unit * 0.9995:
            return f"{count / unit:.1f}{suffix}" if count < unit * 9.95 else f"{count / unit:.0f}{suffix}"
    return str(count)


def tokens_used(spend: Spend) -> str:
    return (
        f"{tokens(spend.all_input_tokens)} in, {tokens(spend.output_tokens)} out"
        if spend.metered_calls
        else ""
    )


def money(usd: float) -> str:
    if 0 < usd < 0.00005:
        return "<$0.0001"
    return f"${usd:.4f}" if 0 < usd < 0.1 else f"${usd:,.2f}"


def cost(spend: Spend, live: bool, per: int = 1) -> str:
    """Format a cost: with `≥` if some call was not metered, and as `$?` if it is unknown."""
    if spend.cost_usd is None:
        return "$?"
    return ("≥" if spend.unmetered_calls(live) else "") + money(spend.cost_usd / per)


def count_of(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def some_of(names: Sequence[str], most: int = 8, total: int = 0) -> str:
    """List the first few names, and say how many more there are. With a `total`, only the first need be given."""
    more = max(total, len(names)) - len(shown := names[:most])
    return ", ".join(shown) + (f" and {more:,} more" if more else "")
