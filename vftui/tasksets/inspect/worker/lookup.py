"""Finds the one task that a name stands for, and creates it with the user's arguments."""

import ast
import difflib
import inspect
from pathlib import Path
from typing import Any

from inspect_ai._eval.loader import create_file_tasks, load_file_tasks, load_tasks
from inspect_ai._util.decorator import parse_decorators
from inspect_ai._util.entrypoints import ensure_entry_points, entry_point_load_errors
from inspect_ai._util.registry import registry_find, registry_info, registry_lookup

from vftui.core.child.channel import Json

from .rollouts import Refusal

_MOST_SUGGESTIONS = 5


def create_task(name: str, args: Json) -> Any:
    """Create the task that `name` stands for.

    The name and the arguments are checked first, since creating a task may download its dataset.
    """
    file, _, wanted = (name, "", "") if name.endswith(".py") else name.rpartition("@")
    if file.endswith(".py"):
        wanted = _find_in_file(Path(file), wanted)
        _check_arguments(name, registry_lookup("task", wanted), args)
        return create_file_tasks(Path(file), [wanted], args)[0]
    if factory := registry_lookup("task", name):
        _check_arguments(name, factory, args)
    elif not name.startswith(
        "hf/"
    ):  # A hub dataset may declare tasks, which Inspect makes from its eval.yaml.
        raise _unknown(name)
    tasks = load_tasks([name], args)
    if len(tasks) != 1:
        raise _not_one(name, [task.name for task in tasks])
    return tasks[0]


def _find_in_file(file: Path, wanted: str) -> str:
    ast.parse(file.read_bytes(), str(file))  # Inspect takes a file with a syntax error for one with no tasks.
    names = [name for name, _ in parse_decorators(file, "task")]
    sources = [name for name, _ in parse_decorators(file, "task_source")]
    if wanted in sources or (sources and not names):
        raise _makes_tasks(wanted or sources[0])
    if not names:
        raise Refusal(f"{file} has no task. Mark a function at its top level with @task.")
    if not wanted and len(names) > 1:
        raise _not_one(str(file), [f"{file.name}@{name}" for name in names])
    load_file_tasks(file.absolute())
    if wanted and not registry_lookup("task", wanted):
        raise Refusal(f"{file} has no task '{wanted}'. Its tasks are: {', '.join(names)}.")
    return wanted or names[0]


def _check_arguments(name: str, factory: Any, args: Json) -> None:
    """Refuse an argument that the task does not take, or the lack of one that it needs.

    Inspect would only log an argument that the task does not take, and run without it.
    """
    parameters = inspect.signature(factory).parameters.values()
    named = [each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters)
    shown = [
        each.name if each.default is each.empty else f"{each.name}={each.default!r:.40}" for each in named
    ]
    listed = f"Its parameters are: {', '.join(shown)}." if shown else "It has no parameters."
    if not takes_any and (unknown := sorted(args.keys() - {each.name for each in named})):
        raise Refusal(f"taskset.args: '{name}' has no parameter '{unknown[0]}'. {listed}")
    if missing := [each.name for each in named if each.default is each.empty and each.name not in args]:
        raise Refusal(f"taskset.args: '{name}' needs a value for '{missing[0]}'. {listed}")


def _unknown(name: str) -> BaseException:
    """Why no installed package has the task: the package's own error if it did not import, else the near names."""
    if registry_lookup("task_source", name):
        return _makes_tasks(name)
    package, _, last = name.rpartition("/")
    for point, error in entry_point_load_errors().items():
        if point.name == package:
            return error  # type: ignore[no-any-return]
    ensure_entry_points()
    known = sorted(registry_info(each).name for each in registry_find(lambda info: info.type == "task"))
    by_last = {each.rpartition("/")[2].lower(): each for each in known}
    last = last.lower().replace("-", "_")
    near = [each for each in by_last if each.startswith(last)] + difflib.get_close_matches(
        last, by_last, cutoff=0.7
    )
    names = [by_last[each] for each in dict.fromkeys(near)][:_MOST_SUGGESTIONS]
    return Refusal(
        f"there is no Inspect task '{name}'."
        + (f" The closest: {', '.join(names)}." if names else "")
        + " `vftui tasksets inspect` lists those of inspect-evals. Name one of your own as FILE.py@TASK."
    )


def _not_one(name: str, names: list[str]) -> Refusal:
    return Refusal(f"{name} has {len(names)} tasks, and an eval runs one. Name one of: {', '.join(names)}.")


def _makes_tasks(name: str) -> Refusal:
    return Refusal(
        f"'{name}' is a @task_source, which makes up tasks as it runs, and vftui must list them first. "
        "Name a function that is marked with @task."
    )
