"""The dashboard's lines of scores, spending and settings. Each is a list of parts, the most wanted first."""

from textual.strip import Strip

from vftui.analysis.fields import flatten
from vftui.analysis.summary import Summary
from vftui.core import formatting
from vftui.core.text import one_line, to_json_text
from vftui.store.rows import RunInfo
from vftui.ui import labels
from vftui.ui.strips import bar, joined, span
from vftui.ui.theme import Palette
from vftui.ui.watched_run import Results

_SHOWN_ELSEWHERE = {
    "model",
    "taskset.id",
    "taskset.default_match",
    "harness.id",
    "harness.runtime.type",
    "max_concurrent",
    "max_cost_usd",
}
# What can change a score comes first, and plumbing last.
_TABLE_ORDER = {"sampling": 0, "": 1, "client": 3}


def labelled(label: str, value: str, palette: Palette) -> Strip:
    return span(f"{label} ", palette.muted) + span(value, palette.text)


def scores(summary: Summary, palette: Palette) -> list[Strip]:
    passes, cut_short = [], []
    if (k := max(summary.pass_at_k, default=1)) > 1:
        passes.append(labelled(f"pass@{k}", labels.score(summary.pass_at_k[k], 3), palette))
    if share := summary.truncated_share:
        cut_short.append(span(f"{summary.truncated:,} truncated ({_percent(share)})", palette.warning))
    if share := summary.no_answer_share:
        cut_short.append(span(f"{_percent(share)} no answer", palette.warning))
    means = [(name, labels.score(mean, 3)) for name, mean in summary.rewards.items()]
    means += [
        (name, f"{mean:,.0f}" if 1e3 <= abs(mean) < 1e9 else f"{mean:.3g}")
        for name, mean in summary.other_metrics.items()
    ]
    named = [labelled(one_line(name, 24), mean, palette) for name, mean in means]
    return [*passes, *named[:1], *cut_short, *named[1:]] or [span("–", palette.muted)]


def _percent(share: float) -> str:
    return "<1%" if share < 0.01 else f"{share:.0%}"


def tokens(summary: Summary, run: RunInfo, palette: Palette) -> list[Strip]:
    parts = []
    for role, spend in (("agent", summary.agent), ("judge", summary.judge)):
        if role == "judge" and not spend.calls:
            continue
        pieces = [span(role, palette.muted)]
        for count, way in ((spend.all_input_tokens, "in"), (spend.output_tokens, "out")):
            unknown = not spend.metered_calls and spend.unmetered_calls(run.live)
            pieces += [span("?" if unknown else formatting.tokens(count), palette.text)]
            pieces += [span(way, palette.muted)]
        parts.append(joined([*pieces, span(labels.cost(spend, run.live), palette.text)], 1))
    return parts


def cost(summary: Summary, run: RunInfo, palette: Palette) -> list[Strip]:
    spent, budget = summary.spend.cost_usd, run.config.get("max_cost_usd")
    projected = summary.projected_cost_usd if summary.rollouts.unfinished else None
    over = bool(budget and max(projected or 0, spent or 0) > budget)
    total = [span(labels.cost(summary.spend, run.live) or formatting.money(0), palette.strong)]
    if budget:
        used = min(1.0, (spent or 0) / budget)
        gauge = [(used, "━", palette.warning if over else palette.accent), (1 - used, "─", palette.faint)]
        total += [labelled("of", formatting.money(budget), palette), bar(gauge, 8)]
    parts = [joined(total, 1)]
    if projected is not None:
        text = formatting.money(projected)
        parts.append(
            span(f"projected {text}, over budget", palette.warning)
            if over
            else labelled("projected", text, palette)
        )
    return parts


def rollout_rate(results: Results, run: RunInfo, now: float, palette: Palette) -> list[Strip]:
    return _rate(results.done_by_this_engine, (run.clock(now) - run.started) / 60, "/min", palette)


def token_rate(summary: Summary, run: RunInfo, now: float, palette: Palette) -> list[Strip]:
    return _rate(summary.agent.output_tokens, run.elapsed(now), " out/s", palette)


def _rate(count: int, time: float, unit: str, palette: Palette) -> list[Strip]:
    if not count or time <= 0:
        return []
    rate = count / time
    return [span(f"{rate:,.0f}" if rate >= 10 else f"{rate:.2g}", palette.text) + span(unit, palette.muted)]


def settings(run: RunInfo) -> dict[str, str]:
    """By their dotted names."""

    def place(pair: tuple[str, str]) -> int:
        table, dot, _ = pair[0].partition(".")
        return _TABLE_ORDER.get(table if dot else "", 2)

    flat = flatten(run.settings).items()
    texts = ((name, value if isinstance(value, str) else to_json_text(value)) for name, value in flat)
    return dict(sorted(texts, key=place))


def setting_parts(run: RunInfo, palette: Palette) -> list[Strip]:
    return [
        labelled(one_line(name.removeprefix("sampling."), 32), one_line(value, 32), palette)
        for name, value in settings(run).items()
        if name not in _SHOWN_ELSEWHERE
    ]
