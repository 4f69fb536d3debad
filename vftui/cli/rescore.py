"""`vftui rescore`"""

from typing import Annotated

import typer

from vftui.cli.options import AsJson, Concurrent, FailUnder, NoUi, Output, as_overrides, positional, split_run


def rescore(
    arguments: Annotated[list[str] | None, positional("RUN CONFIG")] = None,
    concurrent: Concurrent = None,
    output: Output = None,
    fail_under: FailUnder = None,
    no_ui: NoUi = False,
    as_json: AsJson = False,
) -> None:
    """Score a run's stored traces again, as a new run.

    The agent is not called. Without RUN, it is the last run.
    It uses the taskset's code as it is now, and the run's own config unless CONFIG is given.
    Any config key can be set as a flag: --KEY VALUE.
    """
    from vftui.cli.front_ends import drive
    from vftui.control.spec import EngineSpec

    folder, rest = split_run(arguments or [])
    named = as_overrides(max_concurrent=concurrent, output_dir=output, fail_under=fail_under)
    raise typer.Exit(
        drive(EngineSpec(arguments=[*rest, *named], rescore=folder), no_ui=no_ui, as_json=as_json)
    )
