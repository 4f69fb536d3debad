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
Role = Annotated[
    str | None, typer.Option(metavar="NAME", help="Take the rewards of this role of an env, and of no other.")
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
Model = Annotated[list[str] | None, typer.Option("-m", "--model", metavar="MODEL", help="A model's name.")]
Name = Annotated[str | None, typer.Option(metavar="NAME", help="A name, by which commands find the run.")]
Tags = Annotated[
    list[str] | None, typer.Option("--tag", metavar="TAG", help="A tag for the run. It may be repeated.")
]
Shuffle = Annotated[bool, typer.Option("-s", help="Sample the tasks, with a fixed seed.")]
Output = Annotated[
    str | None, typer.Option("-o", "--output-dir", metavar="DIR", help="The new run's folder.")
]
Detach = Annotated[bool, typer.Option("--detach", help="Run in the background, and print the run's folder.")]
FailUnder = Annotated[
    str | None, typer.Option(metavar="X", help="Exit with 4 if the mean, with errors as zero, is below X.")
]


def split_run(arguments: list[str]) -> tuple[str, list[int], list[str]]:
    """The folder and the evals of the run that comes first, or of the last run, and the other arguments."""
    from vftui.store.lookup import find_run

    first = arguments[0] if arguments else "-"
    named = not first.startswith(("-", "@")) and not first.endswith(".toml")
    folder = find_run(first if named else "last")
    return str(folder.path.absolute()), list(folder.evals), arguments[named:]


def as_overrides(**values: str | list[str] | None) -> list[str]:
    """Named options, as the dotted flags that they stand for."""
    listed = {name: [value] if isinstance(value, str) else value or [] for name, value in values.items()}
    return [f"--{name}={value}" for name, given in listed.items() for value in given]
