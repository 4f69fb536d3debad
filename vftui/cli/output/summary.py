"""A run's summary, as text."""

import shlex
import time

from vftui.analysis.summary import Summary
from vftui.cli.output import print_fields, print_json, say, shown_interval, shown_spend
from vftui.core import formatting
from vftui.core.calls import MALFORMED
from vftui.core.errors import BlockedError, GroupError
from vftui.core.trace import STOPPED_BY_A_BLOCK
from vftui.plugins.benchmarks import BENCHMARKS

_HOW_TO_CHANGE = {
    **dict.fromkeys(("bad_key", "endpoint"), "`--client.KEY VALUE` or `-m MODEL`"),
    "bad_setting": "`--sampling.KEY VALUE`, where None unsets the key. For the first judge, use "
    "`--taskset.task.judges.0.sampling.KEY VALUE --rerun-changed`",
}


def print_summary(summary: Summary, as_json: bool, with_notices: bool = True) -> None:
    run = summary.run
    for notice in run.notices if with_notices else ():
        say(f"warning: {notice}")
    if as_json:
        print_json(summary.to_json())
    else:
        print_fields(f"{run.taskset} · {run.model} · {run.harness} · {run.runtime}", _fields(summary))
    if run.status == "stopped":
        say(f"Stopped: {run.note}")
    if run.live:
        say(f"Still running. Watch it with: vftui browse {shlex.quote(run.path)}")
    elif not run.served and (summary.rollouts.unfinished or _errors_to_retry(summary)):
        doing = "Go on" if summary.rollouts.unfinished else "Run the errored rollouts again"
        flags = " --max-cost-usd DOLLARS" if run.stop_reason == "budget" else ""
        say(f"{doing} with: vftui resume {shlex.quote(run.path)}{flags}")
        if how := _HOW_TO_CHANGE.get(run.stop_reason or ""):
            say(f"Resume reads the run's own config, not yours. Change it with {how}.")


def _fields(summary: Summary) -> list[tuple[str, str]]:
    run, counts = summary.run, summary.rollouts
    others = {name: getattr(counts, name) for name in ("errored", "cancelled", "unfinished", "resampled")}
    share = summary.truncated_share
    return [
        ("reward", _reward(summary)),
        ("", _with_errors_as_zero(summary)),
        ("", _why_all_wrong(summary)),
        ("F-score", "" if summary.f_score is None else f"{summary.f_score:.3f}"),
        ("no answer", _no_answer(summary)),
        ("marking", _marking(summary)),
        (
            "rollouts",
            ", ".join(
                [
                    f"{counts.scored:,} of {counts.total:,} scored",
                    *(f"{n:,} {name}" for name, n in others.items() if n),
                ]
            ),
        ),
        ("diverged", _diverged(counts.diverged)),
        ("blocked", _blocked(summary)),
        ("pass", _pass_rates(summary)),
        ("", _why_pass_differs(summary)),
        ("rewards", _named(summary.rewards) if len(summary.rewards) > 1 else ""),
        ("metrics", _named(summary.other_metrics)),
        ("truncated", f"{share:.1%} of the scored rollouts were cut short by a limit" if share else ""),
        ("stops", "  ".join(f"{name} {count:,}" for name, count in summary.stop_conditions.items())),
        *(
            ("errors" if not index else "", f"{kind.count:,} × {kind.type} in {kind.phase}: {kind.example}")
            for index, kind in enumerate(summary.errors)
        ),
        ("phases", _phases(summary)),
        ("agent", shown_spend(summary.agent, run.live)),
        ("judge", shown_spend(summary.judge, run.live) if summary.judge.calls else ""),
        ("budget", _past_the_budget(summary)),
        ("by group", _usual_split(summary)),
        ("rescores", run.rescored_from or ""),
        ("run", f"{run.path}  ({run.status}, {formatting.duration(run.elapsed(time.time()))})"),
    ]


def _reward(summary: Summary) -> str:
    if summary.mean is None:
        return "none: the taskset has no reward" if summary.rollouts.scored else "none: nothing was scored"
    interval = f"  95% CI {shown_interval(summary.ci95)}" if summary.ci95 else ""
    return f"{summary.mean:.3f}{interval}  over {formatting.count_of(summary.tasks_scored, 'task')}"


def _no_answer(summary: Summary) -> str:
    share = summary.no_answer_share
    return f"{share:.1%} of the replies had none to be found, and count as wrong" if share else ""


def _marking(summary: Summary) -> str:
    parts = [f"protocol {summary.protocol}"] if summary.protocol else []
    if isinstance(match := summary.run.config["taskset"].get("match"), str):
        parts.append("by judges alone" if match == "none" and summary.judge.calls else f'match = "{match}"')
    return "  ".join(parts)


def _usual_split(summary: Summary) -> str:
    benchmark = BENCHMARKS.get((summary.protocol or "").partition("/")[0])
    return (
        f"`vftui report {shlex.quote(summary.run.path)} --by {benchmark.by}`"
        if benchmark and benchmark.by
        else ""
    )


def _diverged(count: int) -> str:
    if not count:
        return ""
    rollouts = formatting.count_of(count, "rollout")
    return f"{rollouts} came out differently in replay, and went on with the model from there"


def _blocked(summary: Summary) -> str:
    if not (count := summary.rollouts.blocked):
        return ""
    said = f"{formatting.count_of(count, 'rollout')}, by the provider's filter"
    if summary.run.config.get("on_block") == "score":
        return said
    return f'{said}. Blocks are never retried; on_block = "score" scores a blocked agent'


def _errors_to_retry(summary: Summary) -> int:
    """A block would only be replayed, and would fail its group again."""
    settled = (BlockedError.__name__, GroupError.__name__) if summary.rollouts.blocked else ()
    return sum(kind.count for kind in summary.errors if kind.type not in settled)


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


def _with_errors_as_zero(summary: Summary) -> str:
    failed = summary.rollouts.errored + summary.rollouts.cancelled
    if not failed or summary.mean_errors_as_zero is None:
        return ""
    return f"{summary.mean_errors_as_zero:.3f}  with errors as zero"


def _pass_rates(summary: Summary) -> str:
    most = max(summary.pass_at_k, default=1)
    if most == 1:
        return ""
    shown = [
        f"pass@{k} {rate:.3f}" for k, rate in summary.pass_at_k.items() if k == most or k.bit_count() == 1
    ]
    shown.append(f"pass^{most} {summary.pass_all_k[most]:.3f}")
    if (tasks := summary.pass_tasks[most]) < summary.tasks_scored:
        shown.append(f"(k={most} is over the {formatting.count_of(tasks, 'task')} with {most} scored)")
    return "  ".join(shown)


def _why_pass_differs(summary: Summary) -> str:
    most = max(summary.pass_at_k, default=1)
    if most == 1 or f"{summary.pass_at_k[1]:.3f}" == f"{summary.mean:.3f}":
        return ""
    passing = f"a pass is a reward of {summary.run.config['pass_threshold']:g} or more"
    if summary.pass_tasks[most] == summary.tasks_scored:
        return passing
    return f"pass@1 weighs tasks equally, the reward weighs rollouts, and not all are scored; {passing}"


def _named(values: dict[str, float]) -> str:
    return "  ".join(f"{name} {value:.3f}" for name, value in values.items())


def _phases(summary: Summary) -> str:
    shown = {name: formatting.duration(mean) for name, mean in summary.phases.items() if mean is not None}
    if "running" in shown:
        parts = [
            (name, mean or 0.0)
            for name, mean in summary.running_split.items()
            if (mean or 0) >= 0.05 or name != "waiting"
        ]
        shown["running"] += f" ({' + '.join(f'{name} {formatting.duration(mean)}' for name, mean in parts)})"
    return "  ".join(f"{name} {text}" for name, text in shown.items())
