"""Turns the results of an env's roles into plain text, and says what a mean over several of them is."""

from collections.abc import Iterator

from vftui.analysis.figures import Role
from vftui.analysis.present.parts import (
    Cells,
    error_line,
    mean_text,
    named,
    phases_text,
    spend_text,
    stops_text,
)
from vftui.analysis.summary import Summary
from vftui.core import formatting
from vftui.core.formatting import count_of, duration, interval, score
from vftui.core.text import one_line

COLUMNS = ("role", "model", "trainable", "reward", "95% CI", "tasks", "scored", "errors", "turns", "cost")
"""The keys of `role_cells` for a table that fits a terminal."""
ALL_COLUMNS = (*COLUMNS, "tokens", "scores", "stops", "phases")
NUMERIC = ("reward", "tasks", "scored", "errors", "turns", "cost")
ONE_MODEL = (
    "Let one model's roles count: in the env's `setup`, set `agents.ROLE.trainable = False` for the others."
)


def over_roles(count: int) -> str:
    """Return " (2 roles)", to follow a mean wherever it stands alone, if it is over several."""
    return f" ({count} roles)" if count > 1 else ""


def whose_mean(summary: Summary) -> str:
    """Return whose rewards make the mean of an eval with an env, unless that goes without saying."""
    counted = summary.counted_roles
    if summary.mean is None or not counted or not (summary.roles[1:] or summary.run.role):
        return ""
    if not counted[1:]:
        return f"that of the role {one_line(counted[0].name)} ({one_line(counted[0].model)})"
    *others, last = (
        f"{one_line(role.name)} {score(role.reward.mean)} ({one_line(role.model)})" for role in counted
    )
    whose = "model" if summary.scored_models[1:] else "role"
    return f"a mean over {', '.join(others)} and {last}, and so no one {whose}'s score"


def left_out(summary: Summary) -> str:
    """Return how many traces the mean lacks because they did not end well, and their env accepted that."""
    lacking = [
        f"{count_of(each.left_out, 'trace')} of {each.name}"
        for each in summary.counted_roles
        if each.left_out
    ]
    return f"without {' and '.join(lacking)}, which failed in episodes that were scored" if lacking else ""


def pooled_warning(name: str, summary: Summary) -> str:
    """Return a sentence which says that an eval's mean is over several roles, if it is."""
    if summary.mean is None or not summary.counted_roles[1:]:
        return ""
    return f"the reward of {name} is {whose_mean(summary)}. `--role NAME` takes one role's."


def no_verdict(summary: Summary) -> str:
    """Return why `--fail-under` fails the run whatever its mean, if it does."""
    if not any(each.cannot_be_gated for each in summary.each_eval):
        return ""
    return f"none: --fail-under cannot go by a mean over several models, and so fails. {ONE_MODEL}"


def role_cells(role: Role, live: bool) -> Cells:
    """Return a role's cells for a table. `turns` is the mean of a trace, and `cost` the total."""
    traces = role.traces
    return {
        "role": one_line(role.name),
        "model": one_line(role.model, 1000),
        "trainable": {True: "yes", False: "no", None: ""}[role.trainable],
        "reward": score(role.reward.mean),
        "95% CI": interval(role.reward.ci95),
        "tasks": f"{role.reward.tasks:,}" if role.reward.tasks else "",
        "scored": f"{traces.scored:,}/{traces.total:,}",
        "errors": f"{traces.errored:,}" if traces.errored else "",
        "turns": f"{role.turns / traces.total:,.1f}" if traces.total else "",
        "tokens": formatting.tokens_used(role.agent),
        "cost": formatting.cost(role.model_spend, live) if role.model_spend.calls else "",
        "scores": one_line(f"{named(role.rewards, score)}  {named(role.metrics, formatting.metric)}", 400),
        "stops": one_line(stops_text(role.stop_conditions), 400),
        "phases": "  ".join(
            f"{name} {duration(mean)}" for name, mean in role.phases.items() if mean is not None
        ),
    }


def role_fields(role: Role, live: bool, is_imported: bool = False) -> Iterator[tuple[str, str]]:
    """Yield all that is known of a role, as names and values that are not cleaned."""
    traces = role.traces
    others = {"errored": traces.errored, "unscored": traces.cancelled, "unfinished": traces.unfinished}
    counts = [
        f"{traces.scored:,} of {traces.total:,} scored",
        *(f"{n:,} {name}" for name, n in others.items() if n),
    ]
    turns = f"  {role.turns / traces.total:,.1f} turns each" if traces.total else ""
    lines = [
        ("reward", mean_text(role.reward.mean, role.reward.ci95, role.reward.tasks)),
        ("traces", ", ".join(counts) + turns if traces.total else "none"),
        ("rewards", named(role.rewards, score)),
        ("metrics", named(role.metrics, formatting.metric)),
        ("stops", stops_text(role.stop_conditions)),
        *(("errors", error_line(kind)) for kind in role.errors),
        ("phases", phases_text(role.phases, role.running_split)),
        *((whose, spend_text(spend, live, is_imported)) for whose, spend in role.spends.items()),
    ]
    return ((name, value) for name, value in lines if value)


def role_title(role: Role) -> str:
    return (
        f"{role.name} · {role.model}"
        + {True: " · trainable", False: " · not trainable", None: ""}[role.trainable]
    )
