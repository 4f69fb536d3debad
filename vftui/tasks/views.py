"""Views of a taskset: copies that give only some of its tasks, and load none until they are iterated.

Unlike a run's selection in `selecting.py`, views apply in any order, may be empty, and shuffle in memory.
"""

import copy
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeVar

from vftui.config.select import SelectConfig, Selection, TaskMatch
from vftui.core.errors import InputError
from vftui.tasks.selecting import Matching, loaded_tasks, name_of

if TYPE_CHECKING:
    from vftui.tasks.taskset import AnyTaskset

Placed = Iterator[tuple[int, Any]]
"""Tasks, each with its place in the order of loading."""
TasksetT = TypeVar("TasksetT", bound="AnyTaskset")


@dataclass(frozen=True)
class View:
    steps: tuple[Callable[[Placed], Placed], ...] = ()
    is_bounded: bool = False
    is_shuffled: bool = False


def viewed(taskset: "AnyTaskset") -> Placed:
    tasks: Placed = enumerate(loaded_tasks(taskset, SelectConfig()))
    for step in taskset._vftui_view.steps:
        tasks = step(tasks)
    return tasks


def _with_step(taskset: TasksetT, step: Callable[[Placed], Placed], **changes: bool) -> TasksetT:
    view, old = copy.copy(taskset), taskset._vftui_view
    view._vftui_view = replace(old, steps=(*old.steps, step), **changes)
    return view


def _is_endless(taskset: "AnyTaskset") -> bool:
    return taskset.INFINITE and not taskset._vftui_view.is_bounded


def _kept(tasks: Placed, match: TaskMatch, table: str, name: str) -> Placed:
    matching = Matching(match)
    yield from (pair for pair in tasks if matching(*pair) == (table == "include"))
    matching.warn_of_unseen(table, name)


def _before(tasks: Placed, end: int) -> Placed:
    """Loads no task past the last that is wanted."""
    for pair in tasks:
        yield pair
        if pair[0] + 1 >= end:
            return


def including(taskset: TasksetT, match: TaskMatch) -> TasksetT:
    name, end, view = name_of(taskset), match.end, taskset._vftui_view
    if _is_endless(taskset) and match.is_by_identity:
        raise _endless(name, "a search by ids, keys or names")

    def step(tasks: Placed) -> Placed:
        return _kept(
            tasks if end is None or view.is_shuffled else _before(tasks, end), match, "include", name
        )

    return _with_step(taskset, step, is_bounded=view.is_bounded or end is not None)


def excluding(taskset: TasksetT, match: TaskMatch) -> TasksetT:
    name = name_of(taskset)
    if _is_endless(taskset) and match.reaches_the_end:
        raise _endless(name, "leaving out a range with no end")
    return _with_step(taskset, lambda tasks: _kept(tasks, match, "exclude", name))


def shuffling(taskset: TasksetT, seed: int) -> TasksetT:
    if _is_endless(taskset):
        raise _endless(name_of(taskset), "a shuffle")

    def step(tasks: Placed) -> Placed:
        pairs = list(tasks)
        random.Random(seed).shuffle(pairs)
        return iter(pairs)

    return _with_step(taskset, step, is_shuffled=True)


def slicing(taskset: TasksetT, start: int, stop: int | None) -> TasksetT:
    if min(start, stop or 0) < 0:
        raise InputError(f"a number of tasks cannot be negative, but is {min(start, stop or 0)}.")
    is_bounded = taskset._vftui_view.is_bounded or stop is not None
    return _with_step(taskset, lambda tasks: islice(tasks, start, stop), is_bounded=is_bounded)


def selecting(taskset: TasksetT, wanted: Selection) -> TasksetT:
    """A view of the tasks that `wanted` picks."""
    # No method is called, since a taskset may have attributes of its own named `shuffle` or `skip`.
    view = taskset if wanted.include.is_empty else including(taskset, wanted.include)
    view = view if wanted.exclude.is_empty else excluding(view, wanted.exclude)
    view = shuffling(view, wanted.seed) if wanted.shuffle else view
    return slicing(view, wanted.skip, None if wanted.limit is None else wanted.skip + wanted.limit)


def _endless(name: str, doing: str) -> InputError:
    return InputError(
        f"taskset '{name}' is infinite, so {doing} might never end. "
        'Bound it first, with take(n) or with include(idx="0:1000").'
    )
