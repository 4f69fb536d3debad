"""`Taskset`, the source of tasks that an author subclasses."""

from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import AsyncExitStack
from functools import cached_property
from operator import itemgetter
from pathlib import Path
from typing import Any, ClassVar, Generic, Self, overload

from typing_extensions import TypeVar

from vftui.config.base import BaseConfig
from vftui.config.plugins import JudgeConfig, TasksetConfig
from vftui.config.run import RunConfig
from vftui.config.select import SelectConfig, Selection, TaskMatch
from vftui.core.generation import Generation
from vftui.core.text import Json
from vftui.core.traces.task_metrics import TaskMetrics
from vftui.plugins.generation import tell_generation
from vftui.plugins.loading import type_argument
from vftui.tasks import views
from vftui.tasks.decorators import overridable
from vftui.tasks.selecting import stream_tasks
from vftui.tasks.task import AnyTask, Task, built_toolsets, has_toolsets_hook
from vftui.tasks.tools.toolset import AnyToolset, find_config

TaskT = TypeVar("TaskT", bound=AnyTask, default=AnyTask)
ConfigT = TypeVar("ConfigT", bound=TasksetConfig, default=TasksetConfig)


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
    _vftui_is_aliased: ClassVar[bool] = False
    """Whether its base class was imported from `verifiers`."""
    _vftui_harness_notice: ClassVar[str | None] = None
    """A warning for a config that names no harness."""
    _vftui_validate_advice: ClassVar[str]
    """What `vftui validate` advises for tasks that have no check. Unset, it gives its usual advice."""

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

    def _vftui_found_judges(self) -> Sequence[JudgeConfig]:
        """The judges that its tasks call although no config names them. Called after `load`."""
        return ()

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
