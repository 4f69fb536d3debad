"""Arguments that several commands take."""

from typing import Annotated

import typer

RunName = Annotated[
    str, typer.Argument(metavar="[RUN]", help="A run's folder, the start of its id, or 'last'.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
NoUi = Annotated[
    bool, typer.Option("--no-ui", help="Show progress instead of the app. Implied with no terminal.")
]
Concurrent = Annotated[
    str | None, typer.Option("-c", "--max-concurrent", metavar="N", help="Rollouts at once.")
]
Tasks = Annotated[str | None, typer.Option("-n", "--num-tasks", metavar="N", help="How many tasks to take.")]
Rollouts = Annotated[
    str | None, typer.Option("-r", "--num-rollouts", metavar="N", help="Rollouts of each task.")
]
FailUnder = Annotated[
    str | None, typer.Option(metavar="X", help="Exit with 4 if the mean, with errors as zero, is below X.")
]


def as_overrides(**values: str | None) -> list[str]:
    """Named options, as the dotted flags that they stand for."""
    return [f"--{name}={value}" for name, value in values.items() if value is not None]
