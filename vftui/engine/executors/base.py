"""Where attempts run. Scheduling, the budget, control and the store stay in the engine, whatever the answer."""

from collections.abc import Callable
from contextlib import AsyncExitStack

from vftui.engine.context import Job, RunContext
from vftui.engine.plan.plan import Plan
from vftui.engine.rollout.episode import Attempt
from vftui.plugins.loading import import_object
from vftui.tasks.tools.rollout_tools import start_shared

_EXECUTORS = {
    "local": "vftui.engine.executors.base:Executor",
    "ray": "vftui.engine.executors.pool:RayExecutor",
    "server": "vftui.training.serve.executor:ServerExecutor",
}


class Executor:
    """Runs attempts in this process."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan

    async def open(self, stack: AsyncExitStack, report: Callable[[str], None]) -> None:
        """Before the run has a folder. Raise InputError to refuse it."""
        await self.plan.taskset._vftui_open(stack)
        await self.plan.harness.prepare(report)
        await start_shared(self.plan.checks.shared_tools, stack)

    def begin(self, context: RunContext, stack: AsyncExitStack) -> None:
        """Once there is a store to write to. What goes on `stack` is closed before that is."""

    def attempt(self, job: Job, context: RunContext) -> Attempt:
        return Attempt(job, context)


def executor_for(plan: Plan) -> Executor:
    executor: Executor = import_object(_EXECUTORS[plan.config.executor.type])(plan)
    return executor
