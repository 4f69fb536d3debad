"""Arguments that several commands take."""

from typing import Annotated, Any

import typer


def positional(name: str) -> Any:
    """It shows in the usage line, and the command's docstring explains it. typer's list would add `<list[str]>`."""
    return typer.Argument(metavar=name, hidden=True)


RunName = Annotated[str, positional("RUN")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Where = Annotated[
    str,
    typer.Option(
        metavar="FILTER",
        show_default=False,
        help="Only the rollouts that match, such as 'subject:math is:failed'.",
    ),
]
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
Target = Annotated[list[str] | None, positional("CONFIG|TASKSET")]
Model = Annotated[str | None, typer.Option("-m", "--model", metavar="MODEL", help="The model's name.")]
Shuffle = Annotated[bool, typer.Option("-s", help="Sample the tasks, with a fixed seed.")]
Output = Annotated[
    str | None, typer.Option("-o", "--output-dir", metavar="DIR", help="The new run's folder.")
]
Detach = Annotated[bool, typer.Option("--detach", help="Run in the background, and print the run's folder.")]
FailUnder = Annotated[
    str | None, typer.Option(metavar="X", help="Exit with 4 if the mean, with errors as zero, is below X.")
]


def split_run(arguments: list[str]) -> tuple[str, list[str]]:
    """The folder of the run that comes first, or of the last run, and the other arguments."""
    from vftui.store.lookup import find_run

    first = arguments[0] if arguments else "-"
    named = not first.startswith(("-", "@")) and not first.endswith(".toml")
    return str(find_run(first if named else "last").path.absolute()), arguments[named:]


def as_overrides(**values: str | None) -> list[str]:
    """Named options, as the dotted flags that they stand for."""
    return [f"--{name}={value}" for name, value in values.items() if value is not None]
