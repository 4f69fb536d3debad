"""Finds the run, and the evals in it, that a user names with `RUN` or `RUN:EVAL`."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from vftui.core.errors import InputError
from vftui.core.formatting import count_of
from vftui.store.reader import RunReader
from vftui.store.rows import EvalInfo
from vftui.store.run_folders.catalog import RUNS, known_runs, shown_path
from vftui.store.run_folders.folder import RunFolder

_MOST_LISTED = 20


def find_run(name: str | os.PathLike[str] = "last") -> RunFolder:
    """Find a run by its folder, its name, the start or end of its id, or `last`. `:EVAL` may follow."""
    text = os.fspath(name)
    # Both a folder's name and a model's may hold a colon.
    for end in (len(text), *(colon.start() for colon in re.finditer(":", text) if colon.start())):
        if folder := _one_of(text[:end]):
            return folder if end == len(text) else _narrowed(folder, text[end + 1 :])
    if text.partition(":")[0] == "last":
        raise InputError("there are no runs yet. Start one with: vftui run config.toml")
    raise InputError(f"there is no run '{text}': no such folder holds a run.db. `vftui ls` lists the runs.")


def with_role(folder: RunFolder, role: str | None) -> RunFolder:
    """The evals of a run that have a role, scored by that role alone. With None, it is the run as it is."""
    if role is None:
        return folder
    with RunReader(folder) as reader:
        run = reader.info()
    if not (found := [each.id for each in run.evals if role in each.roles]):
        known = (
            f"Its roles are: {', '.join(run.roles)}." if run.roles else "It has no env, so leave out --role."
        )
        raise InputError(f"{run.address} has no role '{role}'. {known}")
    return (folder if len(found) == len(run.evals) else folder.only(found)).scored_by(role)


def _one_of(name: str) -> RunFolder | None:
    matches = next(filter(None, _candidates(name)), [])
    if len(matches) > 1:
        listed = "\n".join(f"  {_described(run)}" for run in matches[:10])
        raise InputError(f"'{name}' fits {len(matches)} runs. Give its folder, or more of its id:\n{listed}")
    return matches[0] if matches else None


def _described(folder: RunFolder) -> str:
    """A run's path, with what tells it from others of its name: its size and its state."""
    with suppress(InputError), RunReader(folder) as reader:
        [(rollouts,)] = reader.query("SELECT count(*) FROM rollouts")
        return f"{shown_path(folder)}  {count_of(rollouts, 'rollout')}, {reader.info().status}"
    return shown_path(folder)


def _candidates(name: str) -> Iterator[list[RunFolder]]:
    """The runs that fit each reading of the name, the surest reading first."""
    path = Path(os.path.expanduser(name))  # noqa: PTH111 - pathlib's raises on an unknown user
    for candidate in (path, path.parent if path.name in ("run.db", "config.toml") else RUNS / path):
        if os.path.isfile(candidate / "run.db"):  # noqa: PTH113 - Path.is_file raises on a name too long
            yield [RunFolder(candidate)]
    runs = known_runs()
    # A run started from another project's folder should not take the place of this one's.
    here = [run for run in runs if run.path.is_relative_to(Path.cwd())]
    if name == "last":
        yield (here or runs)[:1]
    yield [run for run in runs if run.path.name == name]
    if ":" not in name:
        named = [run for run in runs if _name_of(run) == name]
        yield [run for run in named if run in here] or named
    yield [run for run in runs if run.path.name.startswith(name)]
    # The app shows a run without the date that its id starts with.
    yield [run for run in runs if run.path.name.endswith(f"-{name}")]


def _name_of(folder: RunFolder) -> str | None:
    with suppress(InputError), RunReader(folder) as reader:
        return next((name for (name,) in reader.query("SELECT name FROM run")), None)
    return None


def _narrowed(folder: RunFolder, wanted: str) -> RunFolder:
    with RunReader(folder) as reader:
        evals = reader.info().evals
    found = [each for each in evals if each.name == wanted] or _matching(evals, wanted.split(","))
    if not found:
        listed = [f"  e{each.id}  {each.name}" for each in evals[:_MOST_LISTED]]
        more = [f"  and {len(evals) - _MOST_LISTED} more"] if evals[_MOST_LISTED:] else []
        raise InputError("\n".join([f"{shown_path(folder)} has no eval '{wanted}'. It has:", *listed, *more]))
    return folder if len(found) == len(evals) else folder.only(each.id for each in found)


def _matching(evals: tuple[EvalInfo, ...], parts: list[str]) -> list[EvalInfo]:
    """The evals that have every part of a name, or else those with these numbers."""
    found = [each for each in evals if set(parts) <= {*each.name.split(","), each.model, each.taskset}]
    by_number = {key: each for each in evals for key in (f"e{each.id}", str(each.id))}
    if found or not set(parts) <= by_number.keys():
        return found
    return [each for each in evals if {f"e{each.id}", str(each.id)} & set(parts)]
