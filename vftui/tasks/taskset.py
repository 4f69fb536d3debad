"""A source of tasks."""

import logging
import random
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, ClassVar, Generic

from typing_extensions import TypeVar

from vftui.config.base import BaseConfig
from vftui.config.plugin_configs import TasksetConfig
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
    taskset: Taskset[TaskT, Any], num_tasks: int | None, shuffle: bool, seed: int = 0
) -> Iterator[TaskT]:
    """`select`, one task at a time, so that a large run need not hold them all."""
    name = taskset.config.name or type(taskset).__name__
    if num_tasks is not None and num_tasks < 1:
        raise InputError(f"num_tasks must be at least 1, but is {num_tasks}.")
    if taskset.INFINITE and num_tasks is None:
        raise InputError(f"taskset '{name}' is infinite. Say how many tasks to run with -n or num_tasks.")
    if shuffle and taskset.INFINITE:
        log.warning(
            "taskset '%s' is infinite and cannot be shuffled; taking its first %d tasks.", name, num_tasks
        )
    tasks = taskset.load()
    if shuffle and not taskset.INFINITE:
        tasks = list(tasks)
        random.Random(seed).shuffle(tasks)
    return islice(tasks, num_tasks)
