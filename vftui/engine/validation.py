"""Checks each task against its own reference, with no model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from vftui.engine.dry_boot import Trial, try_tasks
from vftui.engine.plan import Plan
from vftui.runtimes.base import Runtime
from vftui.tasks.invoke import inject
from vftui.tasks.task import Task

Result = Literal["valid", "invalid", "error", "unchecked"]


@dataclass(frozen=True, slots=True)
class Finding:
    idx: int
    name: str | None
    result: Result
    """unchecked: it was set up, but has no `validate` of its own."""
    stage: str | None
    message: str | None
    seconds: float
    logs: list[str]
    """Of a task that did not pass."""


async def validate_tasks(plan: Plan, report: Callable[[Finding], None]) -> None:
    async def validate(trial: Trial, runtime: Runtime) -> Result:
        task, limits = trial.task, plan.config.timeout
        # The reference does the agent's work and is then scored, so it gets the time of both.
        parts = (limits.rollout or task.data.timeout.harness, limits.scoring or task.data.timeout.scoring)
        async with trial.stage("validate", sum(filter(None, parts)) if all(parts) else None):
            valid = await inject(task.validate, trial.arguments(runtime))
        if valid is None or type(task).validate is Task.validate:
            return "unchecked"
        return "valid" if valid else "invalid"

    await try_tasks(plan, validate, lambda trial: report(_finding(trial)), as_task=True)


def _finding(trial: Trial) -> Finding:
    data = trial.task.data
    result: Result = trial.outcome or "error"
    logs = [f"{entry.source}: {entry.text}" for entry in trial.trace.logs if result in ("invalid", "error")]
    return Finding(
        data.idx, data.name, result, trial.failed_stage, trial.failure, sum(trial.seconds.values()), logs
    )
