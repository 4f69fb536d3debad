"""The parts of the dashboard's lines of scores, spending and settings, the most important first."""

from textual.strip import Strip

from vftui.analysis.present.parts import cost_so_far
from vftui.analysis.present.task_metrics import metric_text
from vftui.analysis.summary import Summary
from vftui.core import formatting
from vftui.core.calls import Spend
from vftui.core.text import flatten, one_line, to_json_text
from vftui.store.rows import RunInfo
from vftui.ui.strips import bar, joined, labelled, span
from vftui.ui.theme import Palette

_SHOWN_ELSEWHERE = {
    "model", "taskset.id", "taskset.default_match", "harness.id", "harness.runtime.type", "max_concurrent",
    "max_cost_usd",
}  # fmt: skip
# What can change a score comes first, and connection settings last.
_TABLE_ORDER = {"sampling": 0, "": 1, "client": 3}


def scores(summary: Summary, palette: Palette) -> list[Strip]:
    passes, cut_short = [], []
    if (k := max(summary.pass_at_k, default=1)) > 1:
        passes.append(labelled(f"pass@{k}", formatting.score(summary.pass_at_k[k]), palette))
    if share := summary.truncated_share:
        cut_short.append(
            span(f"{summary.truncated:,} cut short ({formatting.percent(share, 0)})", palette.warning)
        )
    if share := summary.no_answer_share:
        cut_short.append(span(f"{formatting.percent(share, 0)} unanswered", palette.warning))
    means = [(name, formatting.score(mean)) for name, mean in summary.rewards.items()]
    means += [(name, formatting.metric(mean)) for name, mean in summary.other_metrics.items()]
    named = [labelled(one_line(name, 24), mean, palette) for name, mean in means]
    return [*passes, *named[:1], *cut_short, *named[1:]] or [span(formatting.NO_VALUE, palette.muted)]


def task_metrics(summary: Summary, palette: Palette) -> list[Strip]:
    if not (metrics := summary.task_metrics):
        return []
    parts = [span(f"{len(metrics.errors)} failed", palette.warning)] if metrics.errors else []
    for name, values in metrics.values.items():
        named = [labelled(one_line(key, 24), metric_text(value), palette) for key, value in values.items()]
        if named and len(metrics.values) > 1:
            named[0] = span(f"{one_line(name, 32)}: ", palette.muted) + named[0]
        parts += named
    if metrics.rollouts is not None:
        parts.append(span(f"over {formatting.count_of(metrics.rollouts, 'rollout')}", palette.muted))
    return parts


def tokens(summary: Summary, run: RunInfo, palette: Palette) -> list[Strip]:
    parts = []
    for role, spend in ({"agent": summary.agent} | summary.spends).items():
        pieces = [span(role, palette.muted)]
        for count, way in ((spend.all_input_tokens, "in"), (spend.output_tokens, "out")):
            unknown = not spend.metered_calls and spend.unmetered_calls(run.live)
            pieces += [span("?" if unknown else formatting.tokens(count), palette.text)]
            pieces += [span(way, palette.muted)]
        parts.append(joined([*pieces, span(cost_so_far(spend, run.live), palette.text)], 1))
    return parts


def cost(summary: Summary, whole: Summary | None, palette: Palette) -> list[Strip]:
    """Draw the cost. The budget is that of the `whole` run, so it never stands beside the cost of only some evals."""
    inherited = [inherited_cost(summary.inherited, palette)] if summary.inherited.cost_pico else []
    if not summary.run.is_part:
        return [*_against_budget(summary, palette), *inherited]
    parts = [span(cost_so_far(summary.spend, summary.run.live) or formatting.money(0), palette.strong)]
    if whole:
        parts.append(span("whole run ", palette.muted) + _against_budget(whole, palette)[0])
    if (projected := summary.projected_cost_usd) and projected != summary.spend.cost_usd:
        parts[0] += span(" ", palette.text) + labelled("projected", formatting.money(projected), palette)
    return [*parts, *inherited]


def inherited_cost(spend: Spend, palette: Palette) -> Strip:
    paid = span(f"+ {formatting.cost(spend, live=False)} ", palette.text)
    return paid + span("paid earlier", palette.muted)


def _against_budget(summary: Summary, palette: Palette) -> list[Strip]:
    run = summary.run
    spent, budget = summary.spend.cost_usd, run.config.get("max_cost_usd")
    projected = summary.projected_cost_usd if summary.rollouts.unfinished else None
    over = bool(budget and max(projected or 0, spent or 0) > budget)
    total = [span(cost_so_far(summary.spend, run.live) or formatting.money(0), palette.strong)]
    if budget:
        used = min(1.0, (spent or 0) / budget)
        gauge = [(used, "━", palette.warning if over else palette.accent), (1 - used, "─", palette.faint)]
        total += [labelled("of", formatting.money(budget), palette), bar(gauge, 8)]
    parts = [joined(total, 1)]
    if projected is not None:
        text = formatting.money(projected)
        warning = span(f"projected {text}, over budget", palette.warning)
        parts.append(warning if over else labelled("projected", text, palette))
    return parts


def rate(count: int, time: float, unit: str, palette: Palette) -> list[Strip]:
    if not count or time <= 0:
        return []
    value = count / time
    return [
        span(f"{value:,.0f}" if value >= 10 else f"{value:.2g}", palette.text) + span(unit, palette.muted)
    ]


def settings(run: RunInfo) -> dict[str, str]:
    """Return the run's non-default settings as text, by their dotted names."""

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
        if name not in _SHOWN_ELSEWHERE and not name.startswith("source.")
    ]
