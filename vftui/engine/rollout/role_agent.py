"""The agent that an env's code is given for a role, and the limit on how many work at once."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from vftui.config.env import AgentConfig
from vftui.core.task_data import TaskData
from vftui.core.traces.trace import Trace
from vftui.engine.plan.plan import AgentPlan
from vftui.engine.rollout.interaction import RunInteraction
from vftui.envs.agents import Agent, Interaction, OnTrace
from vftui.harnesses.base import AnyHarness
from vftui.runtimes.base import Runtime
from vftui.tasks.task import AnyTask, Task
from vftui.tasks.tools.toolset import AnyToolset

if TYPE_CHECKING:
    from vftui.engine.rollout.env_run import EnvRun

is_inside_a_run = ContextVar("is inside an agent's run", default=False)


class AgentLimit:
    """Limits how many agents of an episode work at once. One that a reward or a tool runs counts as its caller."""

    def __init__(self, limit: int | None) -> None:
        self.is_closed = False
        self._free = asyncio.Semaphore(limit) if limit else None

    async def __aenter__(self) -> None:
        if self._free and not is_inside_a_run.get():
            await self._free.acquire()
        if self.is_closed:
            await self.__aexit__()
            # No Exception, since code that is left behind or has been cancelled must end.
            raise asyncio.CancelledError("started an agent after its `run` had returned")

    async def __aexit__(self, *_: object) -> None:
        if self._free and not is_inside_a_run.get():
            self._free.release()


class RoleAgent(Agent):
    """One role, in one episode."""

    def __init__(self, episode: "EnvRun", plan: AgentPlan) -> None:
        self.plan = plan
        self._episode = episode

    @property
    def config(self) -> AgentConfig:
        return self.plan.role

    @property
    def harness(self) -> AnyHarness:
        return self.plan.harness

    async def run(
        self,
        task: AnyTask,
        *,
        runtime: Runtime | None = None,
        tools: Mapping[str, AnyToolset] | None = None,
        on_trace: OnTrace | None = None,
        collect_artifacts: bool = False,
    ) -> Trace[Any, Any]:
        async with self._episode.agent_limit:
            run = self._episode.new_run(self, task, runtime, tools, on_trace)
            run.collects_artifacts = collect_artifacts
            return await self._episode.complete_run(run)

    @asynccontextmanager
    async def interaction(
        self,
        task: AnyTask,
        *,
        runtime: Runtime | None = None,
        tools: Mapping[str, AnyToolset] | None = None,
        on_trace: OnTrace | None = None,
    ) -> AsyncIterator[Interaction]:
        episode, held = self._episode, None
        try:
            async with episode.agent_limit:
                run = episode.new_run(self, task, runtime, tools, on_trace, has_user=True)
                held = RunInteraction(run, episode.complete_run, episode.agent_limit)
                await held.open()
            yield held
            await held.close()
        except BaseException as error:
            if held:
                await held.abort(error)
            raise

    def provision(self, task: AnyTask | None = None) -> AbstractAsyncContextManager[Runtime]:
        return self._episode.provision(self.plan, task or Task(TaskData()))
