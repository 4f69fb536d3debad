"""Arguments that several commands take."""

from typing import Annotated, Any

import typer


def positional(name: str) -> Any:
    """An argument that shows only in the usage line, since typer's list of arguments would add `<list[str]>`."""
    return typer.Argument(metavar=name, hidden=True)


RunName = Annotated[str, positional("RUN")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Where = Annotated[
    str,
    typer.Option(
        metavar="FILTER",
        show_default=False,
        help="Take only the rollouts that match, such as 'subject:math is:failed'.",
    ),
]
Role = Annotated[
    str | None, typer.Option(metavar="NAME", help="Take the rewards of this role of an env, and of no other.")
]
PairBy = Annotated[
    str | None, typer.Option(metavar="FIELD", help="Pair tasks by this field, not by their source row.")
]
NoUi = Annotated[
    bool, typer.Option("--no-ui", help="Print progress instead of opening the app, as with no terminal.")
]
Concurrent = Annotated[
    str | None, typer.Option("-c", "--max-concurrent", metavar="N", help="How many rollouts to run at once.")
]
Tasks = Annotated[str | None, typer.Option("-n", "--num-tasks", metavar="N", help="How many tasks to take.")]
Rollouts = Annotated[
    str | None,
    typer.Option("-r", "--num-rollouts", metavar="N", help="How many rollouts to run for each task."),
]
Target = Annotated[list[str] | None, positional("CONFIG|TASKSET")]
Model = Annotated[
    list[str] | None,
    typer.Option("-m", "--model", metavar="MODEL", help="The model, such as openai/gpt-5-mini."),
]
Name = Annotated[
    str | None, typer.Option(metavar="NAME", help="Name the run, so that other commands can find it by name.")
]
Tags = Annotated[
    list[str] | None, typer.Option("--tag", metavar="TAG", help="Tag the run. It may be repeated.")
]
Shuffle = Annotated[bool, typer.Option("-s", help="Shuffle the tasks, with a fixed seed.")]
Output = Annotated[
    str | None, typer.Option("-o", "--output-dir", metavar="DIR", help="Store the new run in this folder.")
]
Detach = Annotated[bool, typer.Option("--detach", help="Run in the background, and print the run's folder.")]
FailUnder = Annotated[
    str | None, typer.Option(metavar="X", help="Exit with 4 if the mean, with errors as zero, is below X.")
]


def split_run(arguments: list[str]) -> tuple[str, list[int], list[str]]:
    """The folder and the evals of the run that comes first, or of the last run, and the other arguments."""
    from vftui.store.run_folders.lookup import find_run

    first = arguments[0] if arguments else "-"
    named = not first.startswith(("-", "@")) and not first.endswith(".toml")
    folder = find_run(first if named else "last")
    return str(folder.path.absolute()), list(folder.evals), arguments[named:]


def as_overrides(**values: str | bool | list[str] | None) -> list[str]:
    """Return the options that were given, as the flags of the config keys that they stand for."""
    flags = []
    for name, given in values.items():
        listed = ["true"] if given is True else [given] if isinstance(given, str) else given or []
        flags += [f"--{name}={value}" for value in listed]
    return flags
