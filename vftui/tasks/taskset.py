"""A source of tasks."""

import logging
import random
from collections.abc import Callable, Iterable, Iterator
from contextlib import AsyncExitStack
from itertools import islice
from typing import Any, ClassVar, Generic

from typing_extensions import TypeVar

from vftui.config.base import BaseConfig
from vftui.config.plugin_configs import TasksetConfig
from vftui.config.select import SelectConfig, TaskMatch
from vftui.core.errors import InputError
from vftui.tasks.servers import AnyToolset, find_config
from vftui.tasks.task import AnyTask

TaskT = TypeVar("TaskT", bound=AnyTask, default=AnyTask)
ConfigT = TypeVar("ConfigT", bound=TasksetConfig, default=TasksetConfig)

log = logging.getLogger(__name__)


class Taskset(Generic[TaskT, ConfigT]):
    INFINITE: ClassVar[bool] = False
    tools: ClassVar[tuple[type[AnyToolset], ...]] = ()
    """Toolsets that are set up once and shared by every rollout."""

    def __init__(self, config: ConfigT) -> None:
        self.config = config

    def load(self) -> Iterable[TaskT]:
        """Return a list of tasks, or yield them one by one."""
        raise NotImplementedError(f"{type(self).__name__} must define load()")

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
) -> Iterator[TaskT]:
    """`select`, one task at a time, so that a large run need not hold them all."""
    name = taskset.config.name or type(taskset).__name__
    if num_tasks is not None and num_tasks < 1:
        raise InputError(f"num_tasks must be at least 1, but is {num_tasks}.")
    select = select or SelectConfig()
    endless = taskset.INFINITE and select.include.end is None
    if endless and (select.include.names or select.include.ids or select.exclude.reaches_the_end):
        raise InputError(
            f"taskset '{name}' is infinite, so this selection might never end. "
            'Bound it with select.include.idx alone, such as "0:1000".'
        )
    if endless and num_tasks is None:
        raise InputError(f"taskset '{name}' is infinite. Say how many tasks to run with -n or num_tasks.")
    if shuffle and endless:
        log.warning(
            "taskset '%s' is infinite and cannot be shuffled; taking its first %d tasks.", name, num_tasks
        )
    tasks = taskset.load()
    if not (select.include.is_empty and select.exclude.is_empty):
        tasks = _selected(tasks, select)
    if shuffle and not endless:
        tasks = list(tasks)
        random.Random(seed).shuffle(tasks)
    return islice(islice(tasks, select.skip, None), num_tasks)


def _selected(tasks: Iterable[TaskT], select: SelectConfig) -> Iterator[TaskT]:
    included, excluded = _matcher(select.include), _matcher(select.exclude)
    for place, task in enumerate(islice(tasks, select.include.end)):
        if (select.include.is_empty or included(place, task)) and not excluded(place, task):
            yield task


def _matcher(match: TaskMatch) -> Callable[[int, AnyTask], bool]:
    ranges, names, ids = match.ranges, set(match.names), set(match.ids)
    return lambda place, task: (
        any(place in places for places in ranges)
        or task.data.name in names
        or str(getattr(task.data, "id", None)) in ids
    )
