"""Checks each task against its own reference, with no model."""

import asyncio
import secrets
import time
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass
from typing import Any, Literal

from vftui.clients.clock import ActiveClock, OutOfTime
from vftui.core.errors import describe
from vftui.core.task_data import State
from vftui.core.teardown import uninterrupted
from vftui.core.trace import Trace, TraceTask
from vftui.engine.plan import Plan
from vftui.plugins.generics import type_argument
from vftui.runtimes.base import Placement
from vftui.runtimes.work_folders import remove_folder, run_work_folder
from vftui.tasks.invoke import inject
from vftui.tasks.task import AnyTask, Task


@dataclass(frozen=True, slots=True)
class Finding:
    idx: int
    name: str | None
    result: Literal["valid", "invalid", "error", "unchecked"]
    """unchecked: it was set up, but has no `validate` of its own."""
    stage: str | None
    message: str | None
    seconds: float


async def validate_tasks(plan: Plan, report: Callable[[Finding], None]) -> None:
    positions, uid = iter(range(len(plan.shelf))), secrets.token_hex(5)

    async def work() -> None:
        for position in positions:
            task = plan.shelf.task(position)
            report(await _validate(plan, task, Placement(uid, uid, str(position), task.data)))

    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(min(plan.config.max_concurrent, len(plan.shelf))):
                group.create_task(work())
    finally:
        remove_folder(run_work_folder(uid))


async def _validate(plan: Plan, task: AnyTask, placement: Placement) -> Finding:
    limits, own, began = plan.config.timeout, task.data.timeout, time.monotonic()
    resources = AsyncExitStack()
    trace: Trace[Any, Any] = Trace(task=TraceTask(type(task).__name__, task.data))
    stage = "boot"
    try:
        runtime = plan.build_runtime(task, placement)
        resources.push_async_callback(runtime.stop)
        available = {"task": task.data, "trace": trace, "runtime": runtime}
        async with ActiveClock().limit(limits.boot or own.boot):
            await runtime.start()
        stage = "setup"
        async with ActiveClock().limit(limits.setup or own.setup):
            trace.state = type_argument(type(task), State)()
            await inject(task.setup, available)
        stage = "validate"
        # The reference does the agent's work and is then scored, so it gets the time of both.
        parts = (limits.rollout or own.harness, limits.scoring or own.scoring)
        async with ActiveClock().limit(sum(filter(None, parts)) or None):
            valid = await inject(task.validate, available)
    except (Exception, SystemExit) as error:
        message = str(error) if isinstance(error, OutOfTime) else describe(error)
        return Finding(task.data.idx, task.data.name, "error", stage, message, time.monotonic() - began)
    finally:
        await uninterrupted(resources.aclose)
    checked = type(task).validate is not Task.validate and valid is not None
    result: Any = ("valid" if valid else "invalid") if checked else "unchecked"
    return Finding(task.data.idx, task.data.name, result, None, None, time.monotonic() - began)
