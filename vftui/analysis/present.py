"""Turns results into labelled cells of plain text, which each front end picks from and lays out.

An empty cell has nothing to report. Cells are cleaned; the values of `summary_fields` are not.
"""

import re
import shlex
import sys
import time
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from vftui.analysis import present_parts
from vftui.analysis.causes import Cause
from vftui.analysis.figures import Counts
from vftui.analysis.listing import ListedRun
from vftui.analysis.origins import origin_fields, what_diverged
from vftui.analysis.other_runs import selection_text, win_rate_fields
from vftui.analysis.present_parts import error_line, mean_text, named, phases_text, spend_text, stops_text
from vftui.analysis.present_roles import left_out, no_verdict, over_roles, whose_mean
from vftui.analysis.present_task_metrics import task_metric_fields
from vftui.analysis.summary import Summary
from vftui.core import formatting
from vftui.core.calls import MALFORMED, Spend
from vftui.core.formatting import count_of, duration, interval, percent, score
from vftui.core.text import clean, one_line, to_json_text
from vftui.core.traces.trace import STOPPED_BY_A_BLOCK
from vftui.plugins.benchmarks import BENCHMARKS
from vftui.store.rows import BEATEN, WON

Cells = present_parts.Cells

_UNANSWERED = "of the replies had none to be found, and count as wrong"
_TRUNCATED = "of the scored rollouts were cut short by a limit"


def summary_rows(summaries: Sequence[Summary], now: float) -> list[Cells]:
    """Return a row for each summary, whether of a run or of one group of its rollouts."""
    with_cost = any_cost_known(summary.spend for summary in summaries)
    return [summary_row(summary, now, with_cost) for summary in summaries]


def summary_row(summary: Summary, now: float, with_cost: bool) -> Cells:
    run, counts, running = summary.run, summary.rollouts, summary.phases["running"]
    return {
        "run": one_line(run.id),
        "model": one_line(summary.model_name if summary.roles else run.model, 1000),
        "reward": score(summary.mean),
        "95% CI": interval(summary.ci95),
        "errors as zero": errors_as_zero(summary),
        "unsteered": without_steered(summary),
        "tasks": f"{summary.tasks_scored:,}",
        "scored": f"{counts.scored:,}/{counts.total:,}",
        "errors": f"{counts.errored:,}",
        "steered": f"{counts.steered:,}" if counts.steered else "",
        "truncated": percent(share) if (share := summary.truncated_share) else "",
        "tokens": formatting.tokens_used(summary.spend),
        "cost": cost_cell(summary.spend, run.live) if with_cost else "",
        "cost a rollout": "" if summary.mean_cost_usd is None else formatting.money(summary.mean_cost_usd),
        "time": duration(run.elapsed(now)) if run.has_times else "",
        "time a rollout": "" if running is None else f"{duration(running)} running",
    }


def run_rows(runs: Sequence[ListedRun], now: float) -> list[Cells]:
    """Return a row for each run of a list. One that cannot be read has only `run` and `status`."""
    with_cost = any_cost_known(run.spend for run in runs if run.spend)
    rows = [
        {"run": name, "status": run.shown_status} for run, name in zip(runs, _short_names(runs), strict=True)
    ]
    for run, row in zip(runs, rows, strict=True):
        if run.rollouts and run.spend:
            row |= {
                "name": one_line(run.name or "", 40),
                "tags": one_line(",".join(run.tags), 40),
                "age": formatting.age(now - (run.created or now)),
                "from": run.imported_from.name if run.imported_from else "",
                "taskset": one_line(run.taskset or "", 40),
                "model": one_line(run.model or "", 1000),
                "done": f"{run.rollouts.done:,}/{run.rollouts.total:,}",
                "errors": f"{run.rollouts.errored:,}" if run.rollouts.errored else "",
                "reward": count_of(run.evals, "eval") if run.evals > 1 else _listed_mean(run),
                "cost": cost_cell(run.spend, run.live) if with_cost else "",
            }
    return rows


def _listed_mean(run: ListedRun) -> str:
    return score(run.mean) + ("" if run.mean is None else over_roles(len(run.counted_roles)))


def _short_names(runs: Sequence[ListedRun]) -> Iterator[str]:
    """Yield the shortest name by which a command finds each run: without its date, if that is unique."""
    names = sorted(run.folder.path.name for run in runs)
    copies = Counter(names)
    endings = Counter(name[dash.end() :] for name in names for dash in re.finditer("-", name))
    for run in runs:
        full = run.folder.path.name
        short = without_date(full)
        beginnings = bisect_left(names, short + chr(sys.maxunicode)) - bisect_left(names, short)
        yield clean(short if beginnings + endings[short] == 1 else full if copies[full] == 1 else run.path)


def without_date(run_id: str) -> str:
    return re.sub(r"^\d{8}-\d{6}-(?=.)", "", run_id)


def filled(labels: Iterable[str], rows: Sequence[Cells]) -> list[str]:
    """Return the labels that have text in at least one row."""
    return [label for label in labels if any(row.get(label) for row in rows)]


def any_cost_known(spends: Iterable[Spend]) -> bool:
    """Return whether a column of these costs is worth showing: one of only `$?` says nothing."""
    return any(spend.calls and spend.cost_usd is not None for spend in spends)


def cost_cell(spend: Spend, live: bool) -> str:
    return formatting.NO_VALUE if live and spend.calls == spend.open_calls else formatting.cost(spend, live)


def value_cell(value: object, limit: int = 40) -> str:
    """Return a setting's or a group's value on one line."""
    if value is None:
        return "(none)"
    return one_line(value if isinstance(value, str) and value.strip() else to_json_text(value), limit)


def count_cells(counts: Counts) -> Cells:
    """Return "6 of 8 scored", "2 errored" and so on, leaving out the other counts that are zero."""
    names = ("errored", "cancelled", "unfinished", "resampled", "steered")
    others = {name: getattr(counts, name) for name in names}
    cells = {"scored": f"{counts.scored:,} of {counts.total:,} scored"}
    return cells | {name: f"{count:,} {name}" for name, count in others.items() if count}


def errors_as_zero(summary: Summary) -> str:
    """Return the mean with errored and cancelled rollouts as zero, if there are any."""
    failed = summary.rollouts.errored + summary.rollouts.cancelled
    return score(summary.mean_errors_as_zero) if failed and summary.mean_errors_as_zero is not None else ""


def without_steered(summary: Summary) -> str:
    """Return the mean and the interval of the rollouts that no one steered, if a steered one is in the mean."""
    rest = summary.without_steered
    return f"{score(rest.mean)} {interval(rest.ci95)}".rstrip() if rest else ""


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
        parts += [(answer.count, gave(answer.given)) for answer in each.answers]
        rest = each.count - sum(answer.count for answer in each.answers)
        word = "errored" if each.cause == "error" else "hit a limit" if each.cause == "limit" else each.cause
        parts.append((rest, "otherwise wrong" if each.answers else cause_name(word)))
    ordered = sorted([*parts, *others], key=lambda part: -part[0])
    return ", ".join(f"{count:,} {words}" for count, words in ordered if count > 0)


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
    ci95 = f"  95% CI {interval(rest.ci95)}" if rest.ci95 else ""
    return f"{score(rest.mean)}{ci95}  over the {count_of(rest.rollouts, 'rollout')} not steered"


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
    benchmark = BENCHMARKS.get((summary.protocol or "").partition("/")[0])
    by = benchmark and benchmark.by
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
