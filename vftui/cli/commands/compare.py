"""The `compare` command."""

import math
import sys
from typing import Annotated

import typer

from vftui.cli.options import AsJson, PairBy, Where, positional
from vftui.core.errors import Exit, InputError, did_you_mean

_FORMATS = ("text", "json", "md", "junit")


def compare(
    first: Annotated[str, positional("RUN_A")],
    second: Annotated[str, positional("RUN_B")],
    where: Where = "",
    roles: Annotated[
        list[str] | None,
        typer.Option(
            "--role", metavar="NAME", help="Compare this role's rewards. A second one names B's role."
        ),
    ] = None,
    by: Annotated[
        str | None,
        typer.Option(metavar="FIELD", help="Also compare each group of tasks by a field of theirs."),
    ] = None,
    pair_by: PairBy = None,
    fail_if_worse: Annotated[
        bool,
        typer.Option(
            "--fail-if-worse", help="Exit with 4 if B is clearly worse, or too much is missing to tell."
        ),
    ] = False,
    margin: Annotated[
        str | None, typer.Option(metavar="X", help="Let a drop in the mean reward of at most X pass.")
    ] = None,
    form: Annotated[
        str | None,
        typer.Option("--format", metavar="FORMAT", help="Print text, json, junit, or md for a pull request."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Compare two runs on the tasks that they share.

    Differences are B minus A, so A is the baseline. RUN:EVAL names one eval of a run.

    Examples:
      vftui compare before after --by subject
      vftui compare pick:small pick:large
      vftui compare baseline last --fail-if-worse --margin 0.02 --format md
    """
    from vftui.analysis.comparing.comparison import compare_runs
    from vftui.analysis.comparing.gate import check
    from vftui.cli.output import discard_stdout
    from vftui.cli.output.comparison import print_comparison
    from vftui.store.filtering.filters import parse
    from vftui.store.reader import RunReader
    from vftui.store.run_folders.lookup import find_run, with_role

    form = _format(form, as_json)
    is_gated = fail_if_worse or form == "junit"
    allowed = _margin(margin, is_gated)
    if roles and roles[2:]:
        raise InputError("give --role once for both runs, or twice: for A and then for B.")
    in_a, in_b = (roles[0], roles[-1]) if roles else (None, None)
    with RunReader(with_role(find_run(first), in_a)) as a, RunReader(with_role(find_run(second), in_b)) as b:
        comparison = compare_runs(a, b, parse(where), pair_by, by)
        if not comparison.shared:
            raise InputError(comparison.why_nothing_pairs())
        gate = check(comparison, allowed) if is_gated else None
        try:
            print_comparison(comparison, gate, form)
            sys.stdout.flush()
        except BrokenPipeError:
            discard_stdout()  # A closed pipe must not turn a failed gate into a pass.
    if fail_if_worse and gate and not gate.passed:
        raise typer.Exit(Exit.BELOW_THRESHOLD)


def _format(named: str | None, as_json: bool) -> str:
    if named is not None and named not in _FORMATS:
        raise InputError(
            f"there is no format '{named}'.{did_you_mean(named, _FORMATS)} Use: {', '.join(_FORMATS)}."
        )
    if as_json and named not in (None, "json"):
        raise InputError(f"--json and --format {named} ask for different output. Give one of them.")
    return named or ("json" if as_json else "text")


def _margin(text: str | None, is_gated: bool) -> float:
    if text is None:
        return 0.0
    if not is_gated:
        raise InputError("--margin is the drop that --fail-if-worse lets pass. Give that flag too.")
    try:
        margin = float(text)
    except ValueError:
        margin = math.nan
    if not 0 <= margin < math.inf:
        raise InputError(
            f"--margin is a drop in the mean reward, such as 0.02 for two points, and not '{text}'."
        )
    return margin
