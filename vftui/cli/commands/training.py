"""The commands for training: `serve` and `gepa`."""

from typing import Annotated, Literal

import typer

from vftui.cli.options import AsJson, Concurrent, Model, Output, Rollouts, Target, Tasks, as_overrides


def serve(
    arguments: Target = None,
    address: Annotated[
        str, typer.Option("--address", metavar="ADDRESS", help="Where to listen. Port 0 picks a free one.")
    ] = "tcp://127.0.0.1:5000",
    protocol: Annotated[
        Literal["0.2", "0.4"], typer.Option(help="The version of verifiers that the client has.")
    ] = "0.2",
    model: Model = None,
    tasks: Tasks = None,
    concurrent: Concurrent = None,
    output: Output = None,
    plugin: Annotated[
        bool, typer.Option("--plugin", help="Print the taskset plugin for a 0.4 client, and exit.")
    ] = False,
) -> None:
    """Serve a taskset to a trainer, and store its rollouts as a run.

    Any config key can be set as a flag: --KEY VALUE.

    Examples:
      vftui serve eval.toml --address tcp://127.0.0.1:5000 --protocol 0.4
      vftui serve --plugin > vftui_served.py
    """
    if plugin:
        from importlib.resources import files

        print(files("vftui.training").joinpath("plugin/vftui_served.py").read_text(encoding="utf-8"), end="")
        return
    from vftui.cli.launch.serve import serve_until_stopped

    named = as_overrides(model=model, num_tasks=tasks, max_concurrent=concurrent, output_dir=output)
    raise typer.Exit(serve_until_stopped([*(arguments or []), *named], address, protocol))


def gepa(
    arguments: Target = None,
    rollouts: Rollouts = None,
    concurrent: Concurrent = None,
    output: Output = None,
    as_json: AsJson = False,
) -> None:
    """Search for a better system prompt, with GEPA.

    The config's [gepa] table sets up the search. Any config key can be set as a flag: --KEY VALUE.

    Examples:
      vftui gepa eval.toml -o search
    """
    from vftui.cli.launch.gepa import search_for_prompt

    named = as_overrides(num_rollouts=rollouts, max_concurrent=concurrent, output_dir=output)
    raise typer.Exit(search_for_prompt([*(arguments or []), *named], as_json))
