"""Loads the tasks that a run takes of a taskset: numbers, picks and shuffles them, one at a time."""

import logging
import random
from array import array
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

from vftui.config.select import SelectConfig, TaskMatch
from vftui.core.errors import InputError
from vftui.core.formatting import count_of
from vftui.core.generation import NEW, generation_of
from vftui.core.text import one_line
from vftui.tasks.spool import TaskSpool
from vftui.tasks.task import AnyTask, Task, read_prompt_file

if TYPE_CHECKING:
    from vftui.tasks.taskset import Taskset

TaskT = TypeVar("TaskT", bound=AnyTask)

log = logging.getLogger(__name__)


def stream_tasks(
    taskset: "Taskset[TaskT, Any]",
    num_tasks: int | None,
    shuffle: bool,
    seed: int = 0,
    select: SelectConfig | None = None,
    needs_random_order: bool = False,
) -> Iterator[TaskT]:
    """Yield the selected tasks one at a time, so that a large run need not hold them all."""
    name = name_of(taskset)
    if num_tasks is not None and num_tasks < 1:
        raise InputError(f"num_tasks must be at least 1, but is {num_tasks}.")
    if select and select.is_open:
        raise InputError(
            "--from and --where choose the tasks of a new run, so only `vftui run`, `validate` and `debug` take them."
        )
    select = select.by_place() if select else SelectConfig()
    endless = taskset.INFINITE and select.include.end is None
    if endless and (select.include.is_by_identity or select.exclude.reaches_the_end):
        raise InputError(
            f"taskset '{name}' is infinite, so this selection might never end. "
            'Bound it with select.include.idx alone, such as "0:1000".'
        )
    if endless and num_tasks is None:
        raise InputError(f"taskset '{name}' is infinite. Say how many tasks to run with -n or num_tasks.")
    if shuffle and endless and not needs_random_order:
        log.warning(
            "taskset '%s' is infinite and cannot be shuffled; taking its first %d tasks.", name, num_tasks
        )
    tasks: Iterable[TaskT] = map(itemgetter(1), numbered_tasks(taskset, select))
    if shuffle and not endless:
        tasks = shuffled(tasks, seed)
    taken = islice(_skipping(tasks, select.skip, name), num_tasks)
    return shuffled(taken, seed) if endless and needs_random_order else taken


def numbered_tasks(taskset: "Taskset[TaskT, Any]", select: SelectConfig) -> Iterator[tuple[int, TaskT]]:
    """The tasks that `include` and `exclude` leave, each with its place in the order of loading."""
    tasks = loaded_tasks(taskset, select)
    if select.include.is_empty and select.exclude.is_empty:
        return enumerate(tasks)
    return _selected(tasks, select, name_of(taskset))


def _skipping(tasks: Iterable[TaskT], skip: int, name: str) -> Iterator[TaskT]:
    count = 0
    for count, task in enumerate(tasks, 1):
        if count > skip:
            yield task
    if 0 < count <= skip:
        raise InputError(
            f"select.skip is {skip:,}, which leaves none of the {count_of(count, 'task')} of '{name}'. Lower it."
        )


def _selected(tasks: Iterable[TaskT], select: SelectConfig, name: str) -> Iterator[tuple[int, TaskT]]:
    included, excluded = Matching(select.include), Matching(select.exclude)
    loaded = matched = taken = 0
    for loaded, task in enumerate(islice(tasks, select.include.end), 1):
        is_excluded = excluded(loaded - 1, task)
        if select.include.is_empty or included(loaded - 1, task):
            matched += 1
            if not is_excluded:
                taken += 1
                yield loaded - 1, task
    if loaded and not matched:
        raise InputError(
            f"select.include matches none of the {count_of(loaded, 'task')} of '{name}'. Its idx are places "
            "from 0, its names are the tasks' `name`, its ids their `id`, and its keys their `key`."
        )
    if matched and not taken:
        raise InputError(f"select.exclude removes every task of '{name}' that the run would take. Narrow it.")
    included.warn_of_unseen("select.include", name)
    if select.include.end is None:
        excluded.warn_of_unseen("select.exclude", name)


def name_of(taskset: "Taskset[Any, Any]") -> str:
    return str(taskset.config.name or type(taskset).__name__)


def loaded_tasks(taskset: "Taskset[TaskT, Any]", select: SelectConfig) -> Iterator[TaskT]:
    """What `load` gives, each with an `idx`, the taskset's generation and the config's system prompt."""
    is_new = generation_of(taskset) == NEW
    # A config may have a `system_prompt` of its own, which is then the taskset's to use.
    path = None if taskset.config.redeclares("system_prompt") else taskset.config.system_prompt
    changes = {} if path is None else {"system_prompt": read_prompt_file(Path(path), "taskset.system_prompt")}

    def placed(place: int, task: TaskT) -> TaskT:
        if not isinstance(task, Task) or not hasattr(getattr(task, "data", None), "idx"):
            return task  # It is refused by whoever runs it.
        if is_new:
            task = task.with_data(idx=place, **changes)
        elif task.data.idx is None:
            task = Task.with_data(task, idx=place, **changes)
        elif changes:
            task = Task.with_data(task, **changes)
        if is_new:
            task._vftui_generation = NEW
        return task

    return (placed(place, task) for place, task in enumerate(taskset._vftui_load(select)))


class Matching:
    """Tests tasks against an `include` or an `exclude`, and notes which of its names have been seen."""

    def __init__(self, match: TaskMatch) -> None:
        self._matches, self._keys = match.matcher(), set(match.keys)
        self._unseen = {"names": set(match.names), "ids": set(match.ids), "keys": set(match.keys)}

    def __call__(self, place: int, task: AnyTask) -> bool:
        name, id_ = task.data.name, str(getattr(task.data, "id", None))
        key = str(task.key) if self._keys else ""
        if not (self._matches(place, name, id_) or key in self._keys):
            return False
        for unseen, value in zip(self._unseen.values(), (name or "", id_, key), strict=True):
            unseen.discard(value)
        return True

    def warn_of_unseen(self, table: str, taskset: str) -> None:
        for key, missing in self._unseen.items():
            if missing:
                log.warning(
                    "%s.%s: '%s' has no %s.", table, key, taskset, one_line(", ".join(sorted(missing)))
                )


def shuffled(tasks: Iterable[TaskT], seed: int) -> Iterator[TaskT]:
    """The tasks in the order that `random.Random(seed).shuffle` gives a list of them. Stored runs depend on that."""
    with closing(TaskSpool()) as spool:
        for task in tasks:
            spool.append(task)
        order = array("q", range(len(spool)))
        random.Random(seed).shuffle(order)
        yield from (cast(TaskT, spool[position]) for position in order)
