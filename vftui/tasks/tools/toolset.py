"""What an author subclasses to give a model tools or someone to talk to."""

import re
from collections.abc import Collection
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Generic, cast

from typing_extensions import TypeVar

from vftui.config.base import BaseConfig
from vftui.config.plugins import ToolsetConfig, UserConfig
from vftui.core.errors import TaskError, ToolsetError
from vftui.core.messages import Messages
from vftui.core.task_data import State
from vftui.core.traces.trace import StateT, Trace
from vftui.plugins.loading import type_argument
from vftui.runtimes.base import Runtime
from vftui.tasks.tools.toolbox import ReadyTool

ConfigT = TypeVar("ConfigT", bound=BaseConfig, default=ToolsetConfig)
UserConfigT = TypeVar("UserConfigT", bound=BaseConfig, default=UserConfig)


@dataclass(frozen=True, slots=True)
class ToolContext:
    """The rollout that a tool or a user is serving."""

    trace: Trace[Any, Any]
    runtime: Runtime


calling_rollout: ContextVar[ToolContext | None] = ContextVar("calling_rollout", default=None)


class _RolloutRuntime:
    """Gives the served rollout's runtime. Unlike a property, it lets a subclass assign a `runtime` of its own."""

    def __get__(self, server: "AnyServer | None", owner: type) -> Runtime:
        if server is None:
            return cast(Runtime, self)
        if rollout := server._vftui_rollout or calling_rollout.get():
            return rollout.runtime
        raise ToolsetError(f"{owner.__name__} has a runtime only while it serves a rollout")


class Server(Generic[ConfigT, StateT]):
    """The base of toolsets and simulated users: a config, a life cycle, and access to the rollout being served."""

    EXTRAS: ClassVar[tuple[str, ...]] = ()

    runtime = _RolloutRuntime()
    """The runtime of the rollout being served."""
    _vftui_rollout: ToolContext | None = None

    def __init__(self, config: ConfigT) -> None:
        self.config = config

    def _vftui_attach(self, rollout: ToolContext) -> None:
        self._vftui_rollout = rollout

    @property
    def state(self) -> StateT:
        """`trace.state` of the rollout being served."""
        rollout = self._vftui_rollout or calling_rollout.get()
        return cast(StateT, rollout.trace.state if rollout else self._state_of_no_rollout)

    @cached_property
    def _state_of_no_rollout(self) -> State:
        return type_argument(type(self), State)()

    async def setup(self) -> None:
        """Called once, before anything else."""

    async def setup_task(self, task: Any) -> None:
        """Called with the task's data. A shared toolset is never given one."""

    async def teardown(self) -> None:
        """Called once the rollout is scored, or for a shared toolset when the run ends."""

    @classmethod
    def run(cls) -> None:
        """Do nothing. A module's main guard may call this, but the engine calls the class itself."""


class Toolset(Server[ConfigT, StateT]):
    """A class whose `@tool` methods are offered to the model.

    List it in `Task.tools` to give each rollout an instance, or in `Taskset.tools` for one that all rollouts share.
    """

    TOOL_PREFIX: ClassVar[str | None] = ""
    """The model sees `<prefix>_<tool>`. Empty means the class's name in snake case, and None no prefix."""
    _vftui_keeps_indentation: ClassVar[bool] = False

    @property
    def server_name(self) -> str:
        if self.TOOL_PREFIX is None:
            return ""
        return self.TOOL_PREFIX or re.sub("(?=[A-Z])", "_", type(self).__name__).lower().lstrip("_")


class DiscoveredToolset(Toolset[ConfigT, StateT]):
    """A toolset whose tools are not methods, and are known only once it has been set up for a rollout."""

    TOOL_PREFIX = None

    async def discover(self) -> list[ReadyTool]:
        raise NotImplementedError


class User(Server[UserConfigT, StateT]):
    """A simulated user. Name it in `Task.user`; each rollout gets an instance."""

    async def respond(self, message: str) -> Messages:
        """Answer a reply that has no tool calls. For a task without a prompt, the first `message` is empty."""
        raise NotImplementedError(f"{type(self).__name__} must define respond()")


AnyServer = Server[Any, Any]
AnyToolset = Toolset[Any, Any]
AnyUser = User[Any, Any]


def find_config(server: type[AnyServer], owner: BaseConfig, declared: Collection[type]) -> BaseConfig:
    """The field of `owner` that has the server's config type; without one, that type's defaults."""
    wanted = type_argument(server, BaseConfig)
    if wanted is BaseConfig:
        wanted = UserConfig if issubclass(server, User) else ToolsetConfig
    fields = [name for name, value in owner if type(value) is wanted]
    # With several servers, a field of a narrower type may well be meant for another.
    if not fields and len(set(declared)) == 1:
        fields = [name for name, value in owner if isinstance(value, wanted)]
    if len(fields) > 1:
        raise TaskError(
            f"{server.__name__} could take its config from any of {', '.join(fields)} in "
            f"{type(owner).__name__}. Give it a config class of its own, or override server_config"
        )
    return cast(BaseConfig, getattr(owner, fields[0])) if fields else wanted()
