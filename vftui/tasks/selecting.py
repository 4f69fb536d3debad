"""Numbers a taskset's tasks as they are loaded, and picks and shuffles them one at a time."""

import logging
import random
from array import array
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

from vftui.config.select import SelectConfig, TaskMatch
from vftui.core.generation import NEW, generation_of
from vftui.core.text import one_line
from vftui.tasks.spool import TaskSpool
from vftui.tasks.task import AnyTask, Task, read_prompt_file

if TYPE_CHECKING:
    from vftui.tasks.taskset import Taskset

TaskT = TypeVar("TaskT", bound=AnyTask)

log = logging.getLogger(__name__)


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
