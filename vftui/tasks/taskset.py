"""A taskset, and the selecting and shuffling of its tasks."""

import logging
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import AsyncExitStack
from functools import cached_property
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import Any, ClassVar, Generic, Self, overload

from typing_extensions import TypeVar

from vftui.config.base import BaseConfig
from vftui.config.plugins import TasksetConfig
from vftui.config.run import RunConfig
from vftui.config.select import SelectConfig, Selection, TaskMatch
from vftui.core.errors import InputError
from vftui.core.formatting import count_of
from vftui.core.generation import Generation
from vftui.core.text import Json
from vftui.core.traces.task_metrics import TaskMetrics
from vftui.plugins.generation import tell_generation
from vftui.plugins.loading import type_argument
from vftui.tasks import views
from vftui.tasks.decorators import overridable
from vftui.tasks.selecting import Matching, loaded_tasks, shuffled
from vftui.tasks.task import AnyTask, Task, built_toolsets, has_toolsets_hook
from vftui.tasks.tools.toolset import AnyToolset, find_config

TaskT = TypeVar("TaskT", bound=AnyTask, default=AnyTask)
ConfigT = TypeVar("ConfigT", bound=TasksetConfig, default=TasksetConfig)

log = logging.getLogger(__name__)


class Taskset(Generic[TaskT, ConfigT]):
    """A source of tasks. Subclass it and define `load`."""

    INFINITE: ClassVar[bool] = False
    tools: ClassVar[tuple[type[AnyToolset], ...]] = ()
    """Toolsets that are set up once and shared by every rollout."""
    _vftui_view: views.View = views.View()
    _vftui_is_only_data: ClassVar[bool] = False
    """Whether its tasks hold no state, so that several evals may share them."""
    _vftui_run: RunConfig
    """The config of the eval that it is loaded for."""
    _vftui_rescorable: ClassVar[tuple[str, ...]] = ("taskset.",)
    """The beginnings of the keys whose change a rescoring of stored traces can follow."""
    _vftui_select: SelectConfig = SelectConfig()
    """What the run takes of `load()`, so that a taskset need not check the rows that are left out."""

    def __init__(self, config: ConfigT) -> None:
        self.config = config

    @cached_property
    def _vftui_generation(self) -> Generation:
        classes = type(self), type_argument(type(self), Task)
        return tell_generation(classes, self.config.verifiers_version)

    @classmethod
    def _vftui_needs_container(cls) -> bool:
        return bool(type_argument(cls, Task).NEEDS_CONTAINER)

    def load(self) -> Iterable[TaskT]:
        """Return a list of tasks, or yield them one by one."""
        raise NotImplementedError(f"{type(self).__name__} must define load()")

    def _vftui_load(self, select: SelectConfig) -> Iterable[TaskT]:
        self._vftui_select = select
        return self.load()

    def _vftui_private_paths(self) -> list[Path]:
        """Further files and folders that may hold answers, which no sandbox is to show."""
        return []

    async def _vftui_open(self, cleanup: AsyncExitStack) -> None:
        """Called once wherever rollouts are about to run. Raise InputError to refuse the run."""

    async def _vftui_open_for_setup(self, cleanup: AsyncExitStack) -> None:
        """Called instead by `validate` and `debug`, which set tasks up and run no rollout."""

    def _vftui_begin(self, rewarded: Callable[[], dict[str, int]]) -> None:
        """Called as an engine starts its rollouts. `rewarded` reads how many stored ones have each reward."""

    def _vftui_task_metrics(self) -> Callable[[Iterator[Json]], Awaitable[TaskMetrics | None]] | None:
        """What computes its own metrics from the `trace.info` of each ended rollout, if it has any."""
        return None

    @overridable
    def bounded(self) -> bool:
        """Whether iterating over it ends."""
        return self._vftui_view.is_bounded or not self.INFINITE

    def __iter__(self) -> Iterator[TaskT]:
        """Its tasks, loaded afresh, with every view applied."""
        return map(itemgetter(1), views.viewed(self))

    def include(self, **match: Any) -> Self:
        """A view of the tasks that `idx`, `ids`, `keys` or `names` name. A view loads nothing until it is iterated."""
        return views.including(self, TaskMatch(**match))

    def exclude(self, **match: Any) -> Self:
        return views.excluding(self, TaskMatch(**match))

    def shuffle(self, seed: int = 0) -> Self:
        return views.shuffling(self, seed)

    def skip(self, num_tasks: int) -> Self:
        return views.slicing(self, num_tasks, None)

    def take(self, num_tasks: int) -> Self:
        return views.slicing(self, 0, num_tasks)

    @overload
    def select(self, num_tasks: int | None = None, shuffle: bool = False) -> list[TaskT]: ...
    @overload
    def select(self, config: Selection) -> Self: ...
    def select(self, num_tasks: Any = None, shuffle: bool = False, *, config: Any = None) -> Any:  # type: ignore[misc]
        """A list of the first `num_tasks` tasks; with `shuffle`, a sample of all that is the same each time.

        Given a `Selection`, a view of the tasks that it picks.
        """
        if isinstance(wanted := config or num_tasks, Selection):
            return views.selecting(self, wanted)
        if self._vftui_view.steps:
            return list(views.selecting(self, Selection(shuffle=shuffle, limit=num_tasks)))
        return list(stream_tasks(self, num_tasks, shuffle))

    @classmethod
    def task_type(cls) -> type[AnyTask]:
        return type_argument(cls, Task)

    @classmethod
    def toolsets(cls, config: ConfigT) -> list[AnyToolset]:
        """The toolsets that every rollout shares. Override it to choose them by the config, in place of `tools`."""
        return [toolset(find_config(toolset, config, cls.tools)) for toolset in cls.tools]

    def server_config(self, server: type[AnyToolset]) -> BaseConfig:
        """The config for one of `tools`: the field of this taskset's config that has its type."""
        return find_config(server, self.config, self.tools)

    def tool_servers(self) -> list[AnyToolset]:
        if has_toolsets_hook(type(self)):
            return built_toolsets(self)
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


def numbered_tasks(taskset: Taskset[TaskT, Any], select: SelectConfig) -> Iterator[tuple[int, TaskT]]:
    """The tasks that `include` and `exclude` leave, each with its place in the order of loading."""
    tasks = loaded_tasks(taskset, select)
    if select.include.is_empty and select.exclude.is_empty:
        return enumerate(tasks)
    return _selected(tasks, select, taskset.config.name or type(taskset).__name__)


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
