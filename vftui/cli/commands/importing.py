"""The command that reads another tool's results: `import`."""

from pathlib import Path
from typing import Annotated

import typer

from vftui.cli.options import AsJson, Name, Output, Tags, positional


def import_results(
    path: Annotated[str, positional("PATH")],
    output: Output = None,
    rewards: Annotated[
        list[str] | None,
        typer.Option(
            "--reward",
            metavar="SCORE",
            help="The score of an Inspect log or a Harbor job that is the reward. Repeat it for several tasks.",
        ),
    ] = None,
    name: Name = None,
    tags: Tags = None,
    as_json: AsJson = False,
) -> None:
    """Make a run from the results of Inspect, verifiers or Harbor.

    PATH is an Inspect log or a folder of them, a verifiers traces.jsonl or its folder, or a Harbor job's folder. None
    of the source's code is run, and no model is called. It prints the new run's summary.

    Examples:
      vftui import logs/gsm8k.eval --name baseline
      vftui import jobs/nightly -o runs/theirs
    """
    from vftui.analysis.results import summarise
    from vftui.cli.output.results import print_summary
    from vftui.engine.importing.run import import_run
    from vftui.store.reader import RunReader
    from vftui.store.run_folders.folder import RunFolder

    made = import_run(Path(path), Path(output) if output else None, name, tags or (), rewards or ())
    with RunReader(RunFolder(made)) as reader:
        print_summary(summarise(reader), as_json)
