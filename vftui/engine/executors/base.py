"""The executor that runs episodes in this process, and is the base of the others.

An executor decides only where episodes run. Scheduling, the budget, control and the store stay in the engine.
"""

from collections.abc import Callable
from contextlib import AsyncExitStack

from vftui.engine.context import Job, RunContext
from vftui.engine.plan.plan import EvalPlan
from vftui.engine.rollout.episode_run import EpisodeRun
from vftui.envs.base import start_env
from vftui.plugins.loading import import_object
from vftui.plugins.registry import EXECUTORS
from vftui.tasks.tools.rollout_tools import start_shared


class Executor:
    """Runs episodes in this process."""

    def __init__(self, plans: list[EvalPlan]) -> None:
        self.plans = plans

    async def open(self, stack: AsyncExitStack, report: Callable[[str], None]) -> None:
        """Get ready, before the run has a folder. Raise InputError to refuse it."""
        for plan in self.plans:
            await plan.taskset._vftui_open(stack)
            for agent in plan.agents.values():
                await agent.harness.prepare(report)
            await start_shared(plan.shared_tools, stack)
            if plan.env:
                await start_env(plan.env, stack)

    def begin(self, context: RunContext, stack: AsyncExitStack) -> None:
        """Start work, now that there is a store to write to. What goes on `stack` is closed before the store is."""

    def episode(self, job: Job, context: RunContext) -> EpisodeRun:
        return EpisodeRun(job, context)


def executor_for(plans: list[EvalPlan]) -> Executor:
    executor: Executor = import_object(EXECUTORS[plans[0].config.executor.type])(plans)
    return executor
