"""`vftui gepa`"""

import typer

from vftui.cli.options import AsJson, Concurrent, Output, Rollouts, Target, as_overrides


def gepa(
    arguments: Target = None,
    rollouts: Rollouts = None,
    concurrent: Concurrent = None,
    output: Output = None,
    as_json: AsJson = False,
) -> None:
    """Search for a better system prompt, with GEPA.

    Any config key can be set as a flag: --KEY VALUE.
    """
    from vftui.cli.optimising import search_for_prompt

    named = as_overrides(num_rollouts=rollouts, max_concurrent=concurrent, output_dir=output)
    raise typer.Exit(search_for_prompt([*(arguments or []), *named], as_json))
