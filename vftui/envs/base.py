"""The interface of an env, and the env of every taskset that has none of its own."""

import logging
from abc import ABC, abstractmethod
from contextlib import AsyncExitStack
from typing import Any, ClassVar, Generic

from typing_extensions import TypeVar

from vftui.config.env import EnvConfig, SingleAgentEnvConfig
from vftui.core.errors import InputError, describe
from vftui.core.generation import Generation
from vftui.core.traces.episode import Episode
from vftui.envs.agents import Agents
from vftui.plugins.loading import explain
from vftui.tasks.decorators import call
from vftui.tasks.task import AnyTask
from vftui.tasks.taskset import AnyTaskset

log = logging.getLogger(__name__)

ConfigT = TypeVar("ConfigT", bound=EnvConfig, default=EnvConfig)


class Env(ABC, Generic[ConfigT]):
    """The way that agents play a task. Subclass it and define `run`; one instance serves all of an eval's episodes."""

    SCORES_GROUPS: ClassVar[bool] = False
    """Its `finalize` calls `task.score_group`. Any other env is refused a task with a `@group_reward`."""

    INTERACTS_WITH: ClassVar[tuple[str, ...]] = ()
    """The roles whose `interaction` it uses, so that a harness that cannot resume is refused before the run."""
    RUN_ON_THE_TASK: ClassVar[tuple[str, ...]] = ()
    """The roles that this class's `run` runs on the taskset's own task. One that does not fit it refuses the run."""

    taskset: AnyTaskset
    """It is there before a subclass's `__init__` runs."""

    _vftui_generation: Generation | None = None
    """None for that of its taskset."""

    def __init__(self, config: ConfigT) -> None:
        self.config = config

    def check(self, task: AnyTask) -> None:
        """Raise InputError for a task that it cannot play. Called for each task, before the run."""

    def task_for(self, role: str, task: AnyTask) -> AnyTask:
        """What a role in RUN_ON_THE_TASK is checked against before the run: the task, or one made from it."""
        return task

    async def start(self) -> None:
        """Start what all episodes share. Called once, after the shared toolsets are set up."""

    async def stop(self) -> None:
        """Stop what `start` began. Called once, also if `start` failed."""

    async def setup(self, agents: Agents) -> None:
        """Prepare one episode's agents, as with `agents.judge.trainable = False`."""

    @abstractmethod
    async def run(self, task: AnyTask, agents: Agents) -> None:
        """Play one episode. Each run of an agent adds a trace to it."""

    async def finalize(self, task: AnyTask, episode: Episode[Any, Any]) -> None:
        """Record the rewards and metrics that depend on several traces. Each has been scored by its own task."""

    def complete(self, episode: Episode[Any, Any]) -> bool:
        """Whether the episode is scored. Otherwise it is an error, which a resume runs again."""
        return episode.ok


AnyEnv = Env[Any]


async def start_env(env: AnyEnv, cleanup: AsyncExitStack) -> None:
    """No episode could do without what an env starts, so a failure refuses the run."""

    async def stop() -> None:
        try:
            await call(env.stop)
        except (Exception, SystemExit) as error:
            log.warning("%s.stop failed: %s", type(env).__name__, describe(error))

    cleanup.push_async_callback(stop)
    try:
        await call(env.start)
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(f"{type(env).__name__}.start failed: {explain(error)}") from error


class SingleAgentEnv(Env[SingleAgentEnvConfig]):
    """One agent runs once on the task."""

    RUN_ON_THE_TASK = ("agent",)

    async def run(self, task: AnyTask, agents: Agents) -> None:
        await agents.agent.run(task)
