"""Prints a run's summary, and the command to run next."""

import shlex

from vftui.analysis.present import summary_fields
from vftui.analysis.summary import Summary
from vftui.cli.output import print_fields, print_json, say
from vftui.core.errors import BlockedError, GroupError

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
        print_fields(f"{run.taskset} · {run.model} · {run.harness} · {run.runtime}", summary_fields(summary))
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


def _errors_to_retry(summary: Summary) -> int:
    """Count the errors that a resume may fix. A block would be replayed, and fail its group again."""
    settled = (BlockedError.__name__, GroupError.__name__) if summary.rollouts.blocked else ()
    return sum(kind.count for kind in summary.errors if kind.type not in settled)
