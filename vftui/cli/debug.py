"""`vftui debug`"""

from typing import Annotated

import typer

from vftui.cli.options import AsJson, Concurrent, Shuffle, Target, as_overrides


def debug(
    arguments: Target = None,
    tasks: Annotated[
        str, typer.Option("-n", "--num-tasks", metavar="N", help="How many tasks to take.")
    ] = "1",
    shuffle: Shuffle = False,
    command: Annotated[
        str | None, typer.Option("--command", "-x", metavar="COMMAND", help="A shell command to run in each.")
    ] = None,
    shell: Annotated[bool, typer.Option("--shell", help="Open a shell in each, one after another.")] = False,
    concurrent: Concurrent = None,
    as_json: AsJson = False,
) -> None:
    """Boot and set up tasks, with no model.

    Says how each stage went, and exits with 1 if any fails. Any config key can be set as a flag: --KEY VALUE.
    """
    from vftui.cli.debugging import debug_tasks
    from vftui.cli.front_ends import require_terminal
    from vftui.core.errors import InputError

    if shell and command is not None:
        raise InputError("give --command or --shell, not both.")
    if shell:
        require_terminal("--command runs one without.", needing="--shell")
    named = as_overrides(
        num_tasks=tasks, max_concurrent="1" if shell else concurrent, shuffle="true" if shuffle else None
    )
    raise typer.Exit(debug_tasks([*(arguments or []), *named], command, shell, as_json))
