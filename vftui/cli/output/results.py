"""Prints a run's summary with the command to run next, and the tables of `ls` and `report --by`."""

import shlex
import sys
import time
from pathlib import Path

from vftui.analysis.listing import ListedRun
from vftui.analysis.present.cells import filled, run_rows, summary_rows, value_cell
from vftui.analysis.present.roles import role_fields, role_title
from vftui.analysis.present.summary import summary_fields
from vftui.analysis.summary import Breakdown, Summary
from vftui.cli.output import columns, print_fields, print_json, print_table, say
from vftui.cli.output.origins import print_beside_source, resume_may_regrade
from vftui.core.errors import BlockedError, GroupError, StoreError
from vftui.core.formatting import score
from vftui.core.text import one_line
from vftui.store.filtering.filters import parse
from vftui.store.queries.regrades import NOT_REBUILT
from vftui.store.run_folders.folder import RunFolder

_HOW_TO_CHANGE = {
    **dict.fromkeys(("bad_key", "endpoint"), "`--client.KEY VALUE` or `-m MODEL`"),
    "bad_model": "that flag and `--rerun-changed`, which replays the stored replies",
    "bad_reward": "`--taskset.reward NAME --rerun-changed`, which replays the stored replies",
    "bad_setting": "`--sampling.KEY VALUE`, where None unsets the key. For the first judge, use "
    "`--taskset.task.judges.0.sampling.KEY VALUE --rerun-changed`",
}

_NARROWEST_MODEL = 10
_RUN_COLUMNS = (
    "run",
    "name",
    "tags",
    "age",
    "status",
    "from",
    "taskset",
    "model",
    "done",
    "errors",
    "reward",
    "cost",
)
_GROUP_COLUMNS = ("reward", "95% CI", "tasks", "scored", "errors", "steered", "cost", "judges")
_NUMERIC = ("age", "done", "tasks", "scored", "errors", "steered", "reward", "cost", "judges")


def print_summary(summary: Summary, as_json: bool, with_notices: bool = True) -> None:
    run = summary.run
    for notice in run.notices if with_notices else ():
        say(f"warning: {notice}")
    if as_json:
        print_json(summary.to_json())
    else:
        variant = "" if summary.evals else run.evals[0].variant
        setup = [run.harness and f"harness {run.harness}", run.runtime and f"runtime {run.runtime}"]
        title = " · ".join(filter(None, [run.name, run.taskset, run.model, variant, *setup]))
        print_fields(title, summary_fields(summary))
        for role in summary.roles:
            print()
            print_fields(
                f"role {role_title(role)}",
                list(role_fields(role, run.live, bool(run.imported_from))),
            )
        if summary.evals:
            _print_ranking_of(summary)
        if (run.regraded_from or run.forked_from) and not summary.where:
            print_beside_source(run)
    if summary.status == "stopped" and not run.live:
        say(f"Stopped: {run.note}")
    if run.live:
        say(f"Still running. Watch it with: vftui browse {shlex.quote(run.address)}")
    elif not (run.served or run.imported_from) and (summary.rollouts.unfinished or _errors_to_retry(summary)):
        doing = "Go on" if summary.rollouts.unfinished else "Run the errored rollouts again"
        flags = " --max-cost-usd DOLLARS" if run.stop_reason == "budget" else ""
        say(f"{doing} with: vftui resume {shlex.quote(run.address)}{flags}")
        if how := _HOW_TO_CHANGE.get(run.stop_reason or ""):
            which = f" For one model alone, resume `{run.path}:MODEL`." if summary.evals else ""
            say(f"Resume reads the run's own config, not yours. Change it with {how}.{which}")


def _print_ranking_of(summary: Summary) -> None:
    from vftui.analysis.ranking.table import rank_summaries
    from vftui.cli.output.ranking import print_ranking

    print()
    try:
        print_ranking(
            rank_summaries(
                [(RunFolder(Path(summary.run.path)).scored_by(summary.run.role), summary)],
                parse(summary.where or ""),
            )
        )
    except StoreError as error:  # The run may have stopped for this very reason.
        say(f"warning: {error}")


def _errors_to_retry(summary: Summary) -> int:
    """Count the errors that a resume may fix. A block would be replayed, and fail its group again."""
    if summary.errors and summary.run.regraded_from and not resume_may_regrade(summary.run):
        return 0
    settled = (BlockedError.__name__, GroupError.__name__) if summary.rollouts.blocked else ()
    return sum(kind.count for kind in summary.errors if kind.type not in (*settled, NOT_REBUILT))


def print_runs(runs: list[ListedRun]) -> None:
    rows = run_rows(runs, time.time())
    shown = filled(_RUN_COLUMNS, rows)
    widths = {key: max(len(key), *(len(row.get(key, "")) for row in rows)) + 2 for key in shown}
    over = sum(widths.values()) - 2 - columns(sys.stdout)
    if over > 0 and "model" in widths:
        shown.remove("taskset")  # Most runs are named after it.
        room = max(widths["model"] - 2 + widths["taskset"] - over, _NARROWEST_MODEL)
        for row in rows:
            if len(row.get("model", "")) > room:
                row["model"] = one_line(row["model"].rstrip("/").rpartition("/")[2], room)
    numeric = [at for at, key in enumerate(shown) if key in _NUMERIC]
    print_table([shown, *([row.get(key, "") for key in shown] for row in rows)], numeric)
    for run in runs:
        if run.problem:
            say(f"warning: {run.problem}")


def print_groups(breakdown: Breakdown) -> None:
    """Print the table of `report --by`. With several evals, each has its own line in each group."""
    parts = [(group.value, each) for group in breakdown.groups for each in group.summary.each_eval]
    rows = summary_rows([summary for _, summary in parts], time.time())
    for row, (_, summary) in zip(rows, parts, strict=True):
        row["eval"] = summary.run.evals[0].name if breakdown.whole.evals and breakdown.field != "eval" else ""
        row["steered"] = "" if breakdown.field == "steered" else row["steered"]
        rewarded = (role for role in summary.roles if summary.roles[1:] and role.reward.rollouts)
        row |= {f"{role.name}.reward": score(role.reward.mean) for role in rewarded}
    of_roles = [f"{name}.reward" for name in breakdown.whole.run.roles]
    shown = filled(("eval", *_GROUP_COLUMNS[:2], *of_roles, *_GROUP_COLUMNS[2:]), rows)
    table = [[breakdown.field.removeprefix("task."), *shown]]
    for (value, _), row in zip(parts, rows, strict=True):
        table.append([value_cell(value), *(row.get(key, "") for key in shown)])
    print_table(table, numeric=[at for at, key in enumerate(shown, 1) if key in (*_NUMERIC, *of_roles)])
