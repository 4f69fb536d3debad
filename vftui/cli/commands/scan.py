"""The `scan` command."""

from typing import TYPE_CHECKING, Annotated

import typer

from vftui.cli.options import AsJson, Model, Where, as_overrides, positional
from vftui.core.errors import InputError

if TYPE_CHECKING:
    from vftui.engine.scans.question import Question

_USAGE = 'vftui scan RUN "Did the agent edit the tests?" -m MODEL --name cheated'


def scan(
    arguments: Annotated[list[str] | None, positional("RUN QUESTION")] = None,
    model: Model = None,
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="The field that will hold the answers.")
    ] = None,
    where: Where = "",
    failures: Annotated[
        bool,
        typer.Option("--failures", help="Instead of asking a question, sort the failed rollouts into kinds."),
    ] = False,
    number: Annotated[bool, typer.Option("--number", help="The answer is a number, not yes or no.")] = False,
    choices: Annotated[str | None, typer.Option(metavar="A,B,C", help="The answer is one of these.")] = None,
    show_score: Annotated[
        bool, typer.Option("--show-score", help="Let the model see the score and the expected answer.")
    ] = False,
    replace: Annotated[
        bool,
        typer.Option(
            "--replace", help="Replace the answers that another question or model gave under this name."
        ),
    ] = False,
    max_cost_usd: Annotated[
        str | None,
        typer.Option(metavar="DOLLARS", help="The scan's budget, which counts its earlier tries too."),
    ] = None,
    concurrent: Annotated[
        str | None,
        typer.Option("-c", "--max-concurrent", metavar="N", help="How many transcripts to read at once."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Have a model answer a question about each transcript.

    The answers become a field for --where and --by. After a stop, give the same command again to go on.
    --client.KEY VALUE and --sampling.KEY VALUE set up the model, as they would a judge.

    Examples:
      vftui scan last "Did it edit the tests?" -m openai/gpt-5-mini --name cheated
      vftui scan last --failures -m openai/gpt-5-mini --max-cost-usd 2
    """
    from vftui.cli.launch.scan import run_scan
    from vftui.config.reading.flags import parse_arguments
    from vftui.engine.scans.config import load_scan_config
    from vftui.engine.scans.failures import FAILURES
    from vftui.engine.scans.scan import ScanSpec
    from vftui.store.run_folders.lookup import find_run

    named = as_overrides(model=model, max_cost_usd=max_cost_usd, max_concurrent=concurrent)
    parsed = parse_arguments([*(arguments or []), *named])
    if failures and (parsed.words[1:] or number or choices is not None):
        raise InputError("--failures asks its own question. Give it no question, --number or --choices.")
    if not failures and (len(parsed.words) != 2 or not parsed.words[1].strip()):
        raise InputError(f"scan takes a run, and a question in quotes or --failures. For example: {_USAGE}")
    if not failures and name is None:
        raise InputError(
            f"give the scan a --name, by which filters will find its answers. For example: {_USAGE}"
        )
    question = FAILURES if failures else _question(parsed.words[1], number, choices, show_score)
    folder, config = find_run(*parsed.words[:1]), load_scan_config(parsed.overrides)
    spec = ScanSpec(folder, "failure" if name is None else name, question, config, where, replace)
    raise typer.Exit(run_scan(spec, as_json))


def _question(text: str, number: bool, choices: str | None, shows_score: bool) -> "Question":
    from vftui.core.text import well_formed
    from vftui.engine.scans.question import Question, parse_choices

    text = well_formed(text.strip())
    if choices is None:
        return Question(text, "number" if number else "boolean", shows_score=shows_score)
    if number:
        raise InputError("an answer is a --number or one of some --choices, not both.")
    return Question(text, "choice", parse_choices(well_formed(choices)), shows_score)
