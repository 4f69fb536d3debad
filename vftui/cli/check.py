"""`vftui check`"""

import typer

from vftui.cli.options import AsJson, Model, Target, as_overrides


def check(arguments: Target = None, model: Model = None, as_json: AsJson = False) -> None:
    """Try the endpoints with a few tiny, paid calls. Exits with 1 if anything fails.

    It checks the key, the sampling settings, streaming, tools, usage and the price, for the agent and each judge.
    Give a config, or only -m MODEL. Any config key can be set as a flag, such as --client.base-url URL.
    """
    from vftui.cli.checking import check_endpoints

    raise typer.Exit(check_endpoints([*(arguments or []), *as_overrides(model=model)], as_json))
