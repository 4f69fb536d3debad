"""The full summary of a run as labelled lines, and sentences about its results. The lines are not cleaned."""

import shlex
import time
from collections.abc import Iterable, Sequence

from vftui.analysis.causes import Cause
from vftui.analysis.present.cells import count_cells, errors_as_zero, without_steered
from vftui.analysis.present.origins import origin_fields, selection_text, what_diverged, win_rate_fields
from vftui.analysis.present.parts import (
    error_line,
    mean_text,
    named,
    phases_text,
    score_with_interval,
    spend_text,
    stops_text,
)
from vftui.analysis.present.roles import left_out, no_verdict, whose_mean
from vftui.analysis.present.task_metrics import task_metric_fields
from vftui.analysis.summary import Summary
from vftui.core import formatting
from vftui.core.calls import MALFORMED
from vftui.core.formatting import count_of, duration, percent, score
from vftui.core.text import one_line
from vftui.core.traces.trace import STOPPED_BY_A_BLOCK
from vftui.store.rows import BEATEN, WON

_UNANSWERED = "of the replies had none to be found, and count as wrong"
_TRUNCATED = "of the scored rollouts were cut short by a limit"


def steered_warning(name: str, summary: Summary) -> str:
    """Return a sentence which says that an eval's mean holds steered rollouts, if it does."""
    if not (rest := summary.without_steered):
        return ""
    if rest.mean is None:
        return f"every rollout in the mean of {name} was steered by a user."
    return (
        f"the mean of {name} includes rollouts that a user steered. Without them it is {without_steered(summary)}, "
        f"over {count_of(rest.rollouts, 'rollout')}. `--where '!is:steered'` leaves them out."
    )


def cause_name(cause: str) -> str:
    return cause.replace("_", " ")


def gave(answer: str) -> str:
    return f"gave `{one_line(answer, 30)}`"


def causes_text(causes: Sequence[Cause], others: Iterable[tuple[int, str]] = ()) -> str:
    """Return "98 gave `95`, 41 no answer, 36 truncated". Each rollout is in one part, and the largest come first."""
    parts = []
    for each in causes:
        rest = each.count - sum(answer.count for answer in each.answers)
        # The answers are placed as if as large as the rest, so that they come before "otherwise wrong".
        parts += [(max(answer.count, rest), answer.count, gave(answer.given)) for answer in each.answers]
        word = "errored" if each.cause == "error" else "hit a limit" if each.cause == "limit" else each.cause
        parts.append((rest, rest, "otherwise wrong" if each.answers else cause_name(word)))
    parts += [(count, count, words) for count, words in others]
    ordered = sorted(parts, key=lambda part: -part[0])
    return ", ".join(f"{count:,} {words}" for _, count, words in ordered if count > 0)


def summary_fields(summary: Summary) -> list[tuple[str, str]]:
    """Return the full summary as labels and values. A value with no label continues the one above."""
    run, counts, diverged = summary.run, summary.rollouts, summary.rollouts.diverged
    as_zero, unanswered, truncated = errors_as_zero(summary), summary.no_answer_share, summary.truncated_share
    is_imported, took = bool(run.imported_from), f", {duration(run.elapsed(time.time()))}" * run.has_times
    return [
        ("filter", summary.where or ""),
        ("selection", selection_text(run)),
        ("reward", _reward(summary)),
        ("", whose_mean(summary)),
        ("", left_out(summary)),
        ("", as_zero and f"{as_zero}  with errors as zero"),
        ("", _reward_without_steered(summary)),
        ("", _why_all_wrong(summary)),
        ("", _which_reward(summary)),
        *task_metric_fields(summary),
        *win_rate_fields(summary.win_rates),
        *(
            field
            for each in summary.evals
            for field in win_rate_fields(each.win_rates, each.run.evals[0].name)
        ),
        ("F-score", "" if summary.f_score is None else score(summary.f_score)),
        ("no answer", f"{percent(unanswered)} {_UNANSWERED}" if unanswered else ""),
        ("marking", _marking(summary)),
        *(("" if index else "models", each.text) for index, each in enumerate(summary.task_models)),
        ("rollouts", ", ".join(count_cells(counts).values())),
        ("failures", _failures(summary)),
        ("race", race_result(summary)),
        ("verdict", no_verdict(summary)),
        ("diverged", f"{count_of(diverged, 'rollout')} {what_diverged(run)}" if diverged else ""),
        ("blocked", _blocked(summary)),
        ("pass", _pass_rates(summary)),
        ("", _why_pass_differs(summary)),
        ("rewards", named(summary.rewards, score) if len(summary.rewards) > 1 else ""),
        ("metrics", named(summary.other_metrics, formatting.metric)),
        ("truncated", f"{percent(truncated)} {_TRUNCATED}" if truncated else ""),
        ("stops", stops_text(summary.stop_conditions)),
        *(("errors" if not index else "", error_line(kind)) for index, kind in enumerate(summary.errors)),
        ("phases", "" if summary.run.roles else phases_text(summary.phases, summary.running_split)),
        ("time", _episode_time(summary) if summary.run.roles else ""),
        ("agent", spend_text(summary.agent, run.live, is_imported)),
        *(
            (role, spend_text(spend, run.live, is_imported))
            for role, spend in summary.spends.items()
            if role != "agent"
        ),
        ("inherited", _inherited(summary)),
        ("scan", spend_text(summary.scan, live=True) if summary.scan.calls else ""),
        ("budget", _past_the_budget(summary)),
        ("by group", _usual_split(summary)),
        ("rescores", run.rescored_from or ""),
        *origin_fields(run),
        ("run", f"{run.address}  ({summary.status}{took})"),
    ]


def _reward(summary: Summary) -> str:
    if summary.evals:
        return ""
    if summary.mean is None:
        return "none: the taskset has no reward" if summary.rollouts.scored else "none: nothing was scored"
    return mean_text(summary.mean, summary.ci95, summary.tasks_scored)


def _which_reward(summary: Summary) -> str:
    """Name the score that is the reward, where a task's own scorers may have given others."""
    is_chosen = any(each.task_metrics for each in summary.run.evals) and not summary.evals
    return f"is the score `{next(iter(summary.rewards))}`" if is_chosen and len(summary.rewards) == 1 else ""


def _episode_time(summary: Summary) -> str:
    seconds = summary.phases["running"]
    return "" if seconds is None else f"{duration(seconds)} running an episode"


def _reward_without_steered(summary: Summary) -> str:
    if not (rest := summary.without_steered):
        return ""
    if rest.mean is None:
        return "every rollout in this mean was steered"
    return f"{score_with_interval(rest.mean, rest.ci95)}  over the {count_of(rest.rollouts, 'rollout')} not steered"


def _failures(summary: Summary) -> str:
    causes = summary.causes
    return f"{sum(each.count for each in causes):,}: {causes_text(causes)}" if causes else ""


def race_result(summary: Summary) -> str:
    """Return what a race has decided and what that saved."""
    stopped = [each for each in summary.run.evals if each.stop_reason in (BEATEN, WON)]
    if not stopped:
        is_undecided = summary.evals and summary.run.config.get("race") and summary.status == "finished"
        return "no eval was clearly beaten, so all ran to the end" if is_undecided else ""
    winners = [one_line(each.name) for each in stopped if each.stop_reason == WON]
    said = f"{' and '.join(winners)} won" if winners else f"{count_of(len(stopped), 'eval')} beaten"
    if not (skipped := summary.rollouts.skipped):
        return said
    planned, saved = skipped + summary.rollouts.total, summary.saved_usd
    money = f", about {formatting.money(saved)}" if saved else ""
    return f"{said}, which saved {skipped:,} of {planned:,} rollouts ({percent(skipped / planned, 0)}){money}"


def _marking(summary: Summary) -> str:
    parts = [f"protocol {summary.protocol}"] if summary.protocol else []
    if isinstance(match := summary.match, str):
        parts.append("by judges alone" if match == "none" and summary.judge.calls else f'match = "{match}"')
    return "  ".join(parts)


def _usual_split(summary: Summary) -> str:
    by = summary.usual_group
    return f"`vftui report {shlex.quote(summary.run.address)} --by {by}`" if by else ""


def _blocked(summary: Summary) -> str:
    if not (count := summary.rollouts.blocked):
        return ""
    said = f"{count_of(count, 'rollout')}, by the provider's filter"
    if summary.run.config.get("on_block") == "score" or summary.run.imported_from:
        return said
    return f'{said}. Blocks are never retried; on_block = "score" scores a blocked agent'


def _why_all_wrong(summary: Summary) -> str:
    if summary.stop_conditions.keys() <= {STOPPED_BY_A_BLOCK, MALFORMED, "error"}:
        return ""
    if summary.mean != 0 or summary.run.config["taskset"].get("match") != "exact":
        return ""
    return 'no reply was exactly its answer; taskset.match = "auto" finds the answer in a sentence'


def _inherited(summary: Summary) -> str:
    spend = summary.inherited
    return f"{spend_text(spend, live=False)}  paid by an earlier run" if spend.calls else ""


def _past_the_budget(summary: Summary) -> str:
    budget, spent = summary.run.config.get("max_cost_usd"), summary.spend.cost_usd
    if budget is None or spent is None or spent <= budget:
        return ""
    limit, over = formatting.money(budget), formatting.money(spent - budget)
    return f"{over} over {limit}. The last calls cost more than was reserved for them"


def _pass_rates(summary: Summary) -> str:
    most = max(summary.pass_at_k, default=1)
    if most == 1:
        return ""
    shown = [
        f"pass@{k} {score(rate)}" for k, rate in summary.pass_at_k.items() if k == most or k.bit_count() == 1
    ]
    shown.append(f"pass^{most} {score(summary.pass_all_k[most])}")
    if (tasks := summary.pass_tasks[most]) < summary.tasks_scored:
        shown.append(f"(k={most} is over the {count_of(tasks, 'task')} with {most} scored)")
    return "  ".join(shown)


def _why_pass_differs(summary: Summary) -> str:
    most = max(summary.pass_at_k, default=1)
    if most == 1 or score(summary.pass_at_k[1]) == score(summary.mean):
        return ""
    passing = f"a pass is a reward of {summary.run.config['pass_threshold']:g} or more"
    if summary.pass_tasks[most] == summary.tasks_scored:
        return passing
    return f"pass@1 weighs tasks equally, the reward weighs rollouts, and not all are scored; {passing}"
