"""`vftui run`"""

from typing import Annotated

import typer

from vftui.cli.options import (
    AsJson,
    Concurrent,
    Detach,
    FailUnder,
    Model,
    NoUi,
    Output,
    Rollouts,
    Shuffle,
    Target,
    Tasks,
    as_overrides,
)


def run(
    arguments: Target = None,
    model: Model = None,
    tasks: Tasks = None,
    rollouts: Rollouts = None,
    concurrent: Concurrent = None,
    shuffle: Shuffle = False,
    output: Output = None,
    fail_under: FailUnder = None,
    no_ui: NoUi = False,
    as_json: AsJson = False,
    detach: Detach = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check the config and tasks; call no model.")
    ] = False,
) -> None:
    """Run an eval.

    CONFIG is a TOML file, and TASKSET a taskset's name or .py file.
    Any config key can be set as a flag, such as --sampling.temperature 0.7 or --client.base-url URL.
    """
    from vftui.config.load import command_switches
    from vftui.control.spec import EngineSpec

    named = as_overrides(
        model=model,
        num_tasks=tasks,
        num_rollouts=rollouts,
        max_concurrent=concurrent,
        shuffle="true" if shuffle else None,
        output_dir=output,
        fail_under=fail_under,
    )
    spec = EngineSpec(arguments=[*(arguments or []), *named])
    dry_in_config, plain_in_config = command_switches(spec.arguments)
    if dry_run or dry_in_config:
        from vftui.cli.dry_run import show_plan

        show_plan(spec, as_json)
        return
    from vftui.cli.front_ends import drive

    raise typer.Exit(drive(spec, no_ui=no_ui or plain_in_config, as_json=as_json, detach=detach))
