"""Runs the metrics and rewards of a task or harness, and records what they return."""

import asyncio
from collections.abc import Coroutine, Mapping
from typing import Any, TypeVar

from vftui.core.errors import TaskError, blame
from vftui.core.trace import Trace
from vftui.runtimes.base import Runtime
from vftui.tasks.decorators import Handler, handlers
from vftui.tasks.invoke import inject, unmet

T = TypeVar("T")

SCORING_ARGUMENTS = ("task", "trace", "runtime")


async def score_trace(owner: object, trace: Trace[Any, Any], runtime: Runtime | None) -> None:
    for name, value, _ in await _evaluate("metric", handlers(owner, "metric"), trace, runtime):
        trace.record_metric(name, value)
    for name, value, weight in await _evaluate("reward", handlers(owner, "reward"), trace, runtime):
        trace.record_reward(name, value, weight)


async def _evaluate(
    kind: str, found: list[Handler], trace: Trace[Any, Any], runtime: Runtime | None
) -> list[tuple[str, Any, float]]:
    available: dict[str, Any] = {"task": trace.task.data, "trace": trace}
    if runtime is None:
        found = [handler for handler in found if "runtime" not in unmet(handler.function, available)]
    else:
        available["runtime"] = runtime

    async def run(handler: Handler) -> Any:
        with blame(TaskError, f"{kind} '{handler.name}'"):
            return await inject(handler.function, available)

    scores: dict[str, tuple[str, Any, float]] = {}
    for handler, result in zip(found, await all_of([run(handler) for handler in found]), strict=True):
        for name, value in result.items() if isinstance(result, Mapping) else [(handler.name, result)]:
            if name in scores:
                raise TaskError(f"two {kind}s are named '{name}', so one would be lost. Rename one")
            scores[name] = (name, value, handler.weight)
    return list(scores.values())


async def all_of(work: list[Coroutine[Any, Any, T]]) -> list[T]:
    """Run all at once. A failure is raised only when the rest have ended, so that nothing paid for is cut off."""
    if len(work) <= 1:
        return [await item for item in work]
    results: list[T] = []
    for result in await asyncio.gather(*work, return_exceptions=True):
        if isinstance(result, BaseException):
            raise result
        results.append(result)
    return results
