"""Numbers as people read them, the same on every screen and in the summary."""

from vftui.core.calls import Spend


def duration(seconds: float) -> str:
    if seconds < 59.95:
        return f"{seconds:.1f}s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}m{rest:02d}s" if minutes < 60 else f"{minutes // 60}h{minutes % 60:02d}m"


def tokens(count: int) -> str:
    for suffix, unit in (("B", 10**9), ("M", 10**6), ("k", 10**3)):
        if count >= unit * 0.9995:
            return f"{count / unit:.1f}{suffix}" if count < unit * 9.95 else f"{count / unit:.0f}{suffix}"
    return str(count)


def money(usd: float) -> str:
    if 0 < usd < 0.00005:
        return "<$0.0001"
    return f"${usd:.4f}" if 0 < usd < 0.1 else f"${usd:,.2f}"


def cost(spend: Spend, live: bool) -> str:
    """The cost; as a lower bound when some call was not metered, and `$?` when it is unknown."""
    if spend.cost_usd is None:
        return "$?"
    return ("≥" if spend.unmetered_calls(live) else "") + money(spend.cost_usd)


def count_of(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"
