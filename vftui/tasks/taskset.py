"""A taskset, and the selecting and shuffling of its tasks."""

import logging
import random
from array import array
from collections.abc import Iterable, Iterator
from contextlib import AsyncExitStack, closing
from itertools import islice
from operator import itemgetter
from typing import Any, ClassVar, Generic, cast

from typing_extensions import TypeVar

from vftui.config.base import BaseConfig
from vftui.config.plugins import TasksetConfig
from vftui.config.select import SelectConfig
from vftui.core.errors import InputError
from vftui.core.formatting import count_of
from vftui.core.generation import OLD, Generation
from vftui.core.text import one_line
from vftui.plugins.loading import type_argument
from vftui.tasks.spool import TaskSpool
from vftui.tasks.task import AnyTask, Task
from vftui.tasks.tools.toolset import AnyToolset, find_config

TaskT = TypeVar("TaskT", bound=AnyTask, default=AnyTask)
ConfigT = TypeVar("ConfigT", bound=TasksetConfig, default=TasksetConfig)

log = logging.getLogger(__name__)


class Taskset(Generic[TaskT, ConfigT]):
    """A source of tasks. Subclass it and define `load`."""

    INFINITE: ClassVar[bool] = False
    tools: ClassVar[tuple[type[AnyToolset], ...]] = ()
    """Toolsets that are set up once and shared by every rollout."""
    _vftui_generation: Generation = OLD
    _vftui_is_only_data: ClassVar[bool] = False
    """Whether its tasks hold no state, so that several evals may share them."""
    _vftui_select: SelectConfig = SelectConfig()
    """What the run takes of `load()`, so that a taskset need not check the rows that are left out."""

    def __init__(self, config: ConfigT) -> None:
        self.config = config

    @classmethod
    def _vftui_needs_container(cls) -> bool:
        return bool(type_argument(cls, Task).NEEDS_CONTAINER)

    def load(self) -> Iterable[TaskT]:
        """Return a list of tasks, or yield them one by one."""
        raise NotImplementedError(f"{type(self).__name__} must define load()")

    def _vftui_load(self, select: SelectConfig) -> Iterable[TaskT]:
        self._vftui_select = select
        return self.load()

    async def _vftui_open(self, cleanup: AsyncExitStack) -> None:
        """Called once wherever rollouts are about to run. Raise InputError to refuse the run."""

    def select(self, num_tasks: int | None = None, shuffle: bool = False) -> list[TaskT]:
        """The first `num_tasks` tasks; with `shuffle`, a sample of the whole set that is the same each time."""
        return list(stream_tasks(self, num_tasks, shuffle))

    def server_config(self, server: type[AnyToolset]) -> BaseConfig:
        """The config for one of `tools`: the field of this taskset's config that has its type."""
        return find_config(server, self.config, self.tools)

    def tool_servers(self) -> list[AnyToolset]:
        return [toolset(self.server_config(toolset)) for toolset in self.tools]


AnyTaskset = Taskset[Any, Any]


def stream_tasks(
    taskset: Taskset[TaskT, Any],
    num_tasks: int | None,
    shuffle: bool,
    seed: int = 0,
    select: SelectConfig | None = None,
    needs_random_order: bool = False,
) -> Iterator[TaskT]:
    """Yield the selected tasks one at a time, so that a large run need not hold them all."""
    name = taskset.config.name or type(taskset).__name__
    if num_tasks is not None and num_tasks < 1:
        raise InputError(f"num_tasks must be at least 1, but is {num_tasks}.")
    if select and select.is_open:
        raise InputError(
            "--from and --where choose the tasks of a new run, so only `vftui run`, `validate` and `debug` take them."
        )
    select = select.by_place() if select else SelectConfig()
    endless = taskset.INFINITE and select.include.end is None
    if endless and (select.include.names or select.include.ids or select.exclude.reaches_the_end):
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
        tasks = _shuffled(tasks, seed)
    taken = islice(_skipping(tasks, select.skip, name), num_tasks)
    return _shuffled(taken, seed) if endless and needs_random_order else taken


def numbered_tasks(taskset: Taskset[TaskT, Any], select: SelectConfig) -> Iterator[tuple[int, TaskT]]:
    """The tasks that `include` and `exclude` leave, each with its place in the order of loading."""
    tasks = _placed(taskset._vftui_load(select))
    if select.include.is_empty and select.exclude.is_empty:
        return enumerate(tasks)
    return _selected(tasks, select, taskset.config.name or type(taskset).__name__)


def _placed(tasks: Iterable[TaskT]) -> Iterator[TaskT]:
    """Give each task that has no `idx` its place."""
    for place, task in enumerate(tasks):
        is_unplaced = getattr(getattr(task, "data", None), "idx", 0) is None
        yield task.with_data(idx=place) if is_unplaced else task


def _shuffled(tasks: Iterable[TaskT], seed: int) -> Iterator[TaskT]:
    """The tasks in the order that `random.Random(seed).shuffle` gives a list of them. Stored runs depend on that."""
    with closing(TaskSpool()) as spool:
        for task in tasks:
            spool.append(task)
        order = array("q", range(len(spool)))
        random.Random(seed).shuffle(order)
        yield from (cast(TaskT, spool[position]) for position in order)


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
    included, excluded = select.include.matcher(), select.exclude.matcher()
    unseen: dict[str, set[str]] = {"names": set(select.include.names), "ids": set(select.include.ids)}
    loaded = matched = taken = 0
    for loaded, task in enumerate(islice(tasks, select.include.end), 1):
        if select.include.is_empty or included(loaded - 1, task.data.name, _id_of(task)):
            matched += 1
            unseen["names"].discard(task.data.name or "")
            unseen["ids"].discard(_id_of(task))
            if not excluded(loaded - 1, task.data.name, _id_of(task)):
                taken += 1
                yield loaded - 1, task
    if loaded and not matched:
        raise InputError(
            f"select.include matches none of the {count_of(loaded, 'task')} of '{name}'. Its idx are places "
            "from 0, its names are the tasks' `name`, and its ids their `id`."
        )
    if matched and not taken:
        raise InputError(f"select.exclude removes every task of '{name}' that the run would take. Narrow it.")
    for key, missing in unseen.items():
        if missing:
            log.warning("select.include.%s: '%s' has no %s.", key, name, one_line(", ".join(sorted(missing))))


def _id_of(task: AnyTask) -> str:
    return str(getattr(task.data, "id", None))
