"""The dashboard's lines for the roles of an env."""

from textual.strip import Strip

from vftui.analysis.figures import Role
from vftui.analysis.present.parts import cost_so_far
from vftui.analysis.summary import Summary
from vftui.core import formatting
from vftui.core.text import one_line
from vftui.core.timing import TIMED_PHASES, Phase
from vftui.ui import wording
from vftui.ui.strips import NOTHING, cell, ending, joined, shortened, span
from vftui.ui.theme import Palette

_GAP = 2
_NAME_WIDTH, _MODEL_WIDTH = 12, 20
_DROPPED_FIRST = ("scores", "tokens", "turns", "phases", "running", "model", "errors")


def role_lines(summary: Summary, most: int, gutter: int, width: int, palette: Palette) -> list[Strip]:
    """Draw a line for each role, the counted ones first, with as many aligned columns as fit."""
    roles = sorted(summary.roles, key=lambda role: role not in summary.counted_roles)
    shown = roles[: most - 1] if roles[most:] else roles
    names = [one_line(role.name, _NAME_WIDTH) for role in shown]
    means = [formatting.score(role.reward.mean) for role in shown]
    gutter, digits = max(gutter, *(len(name) + 1 for name in names)), max(map(len, means))
    rows = [
        {"reward": _reward(role, cell(name, gutter), mean.rjust(digits), palette)}
        | _cells(role, summary.run.live, palette)
        for role, name, mean in zip(shown, names, means, strict=True)
    ]
    widths = {key: size for key in rows[0] if (size := max(row[key].cell_length for row in rows))}

    def taken() -> dict[str, int]:
        """Running is among the phases, and has a column of its own only without them."""
        return {key: size for key, size in widths.items() if key != "running" or "phases" not in widths}

    for key in _DROPPED_FIRST:
        if sum(size + _GAP for size in taken().values()) - _GAP > width:
            widths.pop(key, None)
    lines = [
        joined((row[key].adjust_cell_length(size, palette.text) for key, size in taken().items()), _GAP)
        for row in rows
    ]
    if left := len(roles) - len(shown):
        lines.append(span("i", palette.heading) + span(f" shows {left:,} more roles", palette.muted))
    return [shortened(line, width) for line in lines]


def _reward(role: Role, name: str, mean: str, palette: Palette) -> Strip:
    about = formatting.interval(role.reward.ci95) or "not trainable" * (role.trainable is False)
    return (
        span(name, palette.heading if role.trainable else palette.muted)
        + span(f"{mean} ", palette.strong if role.trainable else palette.muted)
        + span(about, palette.text if role.trainable else palette.muted)
    )


def _cells(role: Role, live: bool, palette: Palette) -> dict[str, Strip]:
    traces = role.traces
    phases = {
        phase: span(f"{phase} {formatting.duration(mean)}", palette.phases[phase])
        for phase in TIMED_PHASES
        if (mean := role.phases[phase]) is not None
    }
    means = [(name, formatting.score(mean)) for name, mean in role.rewards.items() if len(role.rewards) > 1]
    means += [(name, formatting.metric(mean)) for name, mean in role.metrics.items()]
    return {
        "model": span(ending(one_line(role.model, 1000), _MODEL_WIDTH), palette.text),
        "cost": span(cost_so_far(role.spend, live), palette.text),
        "errors": span(formatting.count_of(traces.errored, "error") * bool(traces.errored), palette.error),
        "turns": span(f"{role.turns / traces.total:,.1f} turns" if traces.total else "", palette.muted),
        "tokens": span(wording.in_out(role.agent), palette.muted),
        "running": phases.get(Phase.RUNNING, NOTHING),
        "phases": joined(phases.values(), _GAP),
        "scores": span(one_line("  ".join(f"{name} {mean}" for name, mean in means[:3]), 60), palette.muted),
    }
