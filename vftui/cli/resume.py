"""`vftui resume`"""

from typing import Annotated, Literal

import typer

from vftui.cli.options import (
    AsJson,
    Concurrent,
    Detach,
    FailUnder,
    NoUi,
    Rollouts,
    Tasks,
    as_overrides,
    positional,
    split_run,
)


def resume(
    arguments: Annotated[list[str] | None, positional("RUN")] = None,
    tasks: Tasks = None,
    rollouts: Rollouts = None,
    concurrent: Concurrent = None,
    fail_under: FailUnder = None,
    replay: Annotated[
        Literal["lenient", "strict", "off"],
        typer.Option(help="lenient lets noise such as clock times pass; strict does not; off starts over."),
    ] = "lenient",
    rerun_changed: Annotated[
        bool,
        typer.Option(
            "--rerun-changed", help="Accept changed data, settings or code, and rerun what they touch."
        ),
    ] = False,
    reprice: Annotated[
        bool, typer.Option("--reprice", help="Apply the config's prices to calls that already have a cost.")
    ] = False,
    retry: Annotated[list[str] | None, typer.Option(metavar="ID", help="Sample this rollout afresh.")] = None,
    no_ui: NoUi = False,
    as_json: AsJson = False,
    detach: Detach = False,
) -> None:
    """Go on with a run. Stored replies are replayed, not paid for again.

    RUN is a folder, the start or end of an id, or 'last', the default.
    Settings that cannot change a score may be given, such as --max-cost-usd 10. A larger -n or -r grows the run.
    """
    from vftui.cli.front_ends import drive
    from vftui.control.spec import EngineSpec

    folder, overrides = split_run(arguments or [])
    named = as_overrides(
        num_tasks=tasks, num_rollouts=rollouts, max_concurrent=concurrent, fail_under=fail_under
    )
    spec = EngineSpec(
        arguments=[*overrides, *named],
        resume=folder,
        replay=replay,
        rerun_changed=rerun_changed,
        reprice=reprice,
        retry=retry or [],
    )
    raise typer.Exit(drive(spec, no_ui=no_ui, as_json=as_json, detach=detach))
