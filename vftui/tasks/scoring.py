"""Runs the metrics, rewards and judges of a task, and records what they return."""

import asyncio
import inspect
import logging
import re
from collections.abc import Coroutine, Mapping, Sequence
from typing import Any, TypeVar

from vftui.core.errors import TaskError, blame
from vftui.core.generation import NEW, generation_of
from vftui.core.traces.rewards import finite
from vftui.core.traces.trace import Trace
from vftui.runtimes.base import Runtime
from vftui.tasks.decorators import Handler, handlers, inject, parameters, unmet

log = logging.getLogger(__name__)

T = TypeVar("T")

SCORING_ARGUMENTS = ("task", "trace", "runtime")
GROUP_ARGUMENTS = ("task", "traces")


async def score_trace(
    owner: object, trace: Trace[Any, Any], runtime: Runtime | None, judges: Sequence[Handler] = ()
) -> None:
    metrics = handlers(owner, "metric")
    measured = {handler.name for handler in metrics} & trace.metrics.keys()
    named: set[str] = set()
    rewards = handlers(owner, "reward")
    unscored = _mark_unscored(trace, metrics, [*rewards, *judges]) if generation_of(trace) == NEW else ()
    for name, value, _ in await _evaluate("metric", metrics, trace, runtime):
        trace.record_metric(name, value)
        measured.add(name)
    for kind, found in (("reward", rewards), ("judge", judges)):
        for name, value, weight in await _evaluate(kind, found, trace, runtime):
            if name in named:
                raise TaskError(f"two rewards are named '{name}', so one would be lost. Rename one")
            named.add(name)
            if weight == 0 and name in measured:
                # A stored 0 that is being marked again would make that metric pass for this reward's own.
                trace.rewards.pop(name, None)
            trace.record_reward(name, value, weight)
    for scores, name in unscored:  # A handler that gives a table has no score under its own name.
        if scores.get(name) is None and name not in named | measured:
            scores.pop(name, None)
    is_weightless = named and trace.rewards.keys() == named and not any(h.weight for h in (*rewards, *judges))
    if is_weightless and not any(h.weight for h in handlers(owner, "group_reward")):
        log.warning("every reward has weight 0, so the reward is always 0. Their scores are the metrics.")


def _mark_unscored(
    trace: Trace[Any, Any], metrics: Sequence[Handler], rewards: Sequence[Handler]
) -> list[tuple[dict[str, Any], str]]:
    """Put None under each handler's name, which verifiers 0.4's code may read before that handler has run."""
    tables = (trace.metrics, metrics), (trace.rewards, rewards)
    places = [(scores, handler.name) for scores, found in tables for handler in found]
    for scores, name in places:
        scores.setdefault(name, None)
    return places


async def score_together(owner: object, traces: list[Trace[Any, Any]]) -> None:
    available = {"task": traces[0].task.data, "traces": traces}

    async def run(handler: Handler) -> list[Any]:
        with blame(TaskError, f"group reward '{handler.name}'"):
            values = list(await inject(handler.function, available))
            if len(values) != len(traces):
                raise ValueError(
                    f"it gave {len(values)} scores for {len(traces)} rollouts; give one for each"
                )
            return values

    found = handlers(owner, "group_reward")
    for handler, values in zip(found, await all_of([run(handler) for handler in found]), strict=True):
        for trace, value in zip(traces, values, strict=True):
            score = _score(f"reward '{handler.name}'", value, "reward", handler)
            trace.record_reward(handler.name, score, handler.weight)


def needs_runtime(handler: Handler) -> bool:
    return "runtime" in unmet(handler.function, ())


async def _evaluate(
    kind: str, found: Sequence[Handler], trace: Trace[Any, Any], runtime: Runtime | None
) -> list[tuple[str, Any, float]]:
    if not found:
        return []
    available = {"task": trace.task.data, "trace": trace, **({"runtime": runtime} if runtime else {})}

    async def run(handler: Handler) -> dict[str, float | None]:
        what = f"{kind} '{handler.name}'"
        if runtime is None and (what in trace.runtime_scores or needs_runtime(handler)):
            return trace.runtime_scores.get(what, {})
        with blame(TaskError, what):
            result = await inject(handler.function, available)
        values = result if isinstance(result, Mapping) else {handler.name: result}
        scores = {
            str(name): _score(f"{kind} '{name}'", value, kind, handler) for name, value in values.items()
        }
        if runtime is not None and "runtime" in parameters(handler.function):
            trace.runtime_scores[what] = scores
        return scores

    results = await all_of([run(handler) for handler in found])
    return [
        (name, value, handler.weight)
        for handler, scores in zip(found, results, strict=True)
        for name, value in scores.items()
    ]


def _score(what: str, value: Any, kind: str, handler: Handler) -> float | None:
    """A handler's value as a finite number, or None where it may give none. Raises TaskError otherwise."""
    if value is not None:
        return finite(what, value)
    if kind == "metric" or _says_it_may_give_none(handler):
        return None
    # A reward that lacks a `return` on one path must not drop those rollouts from the mean unnoticed.
    raise TaskError(
        f"{what} is None; it must be a finite number. If None means that it does not apply, "
        "annotate the function with `-> float | None`"
    )


def _says_it_may_give_none(handler: Handler) -> bool:
    returns = str(inspect.signature(handler.function).return_annotation)
    return bool(re.search(r"\|\s*None|None\s*\||Optional\[|Union\[.*None", returns))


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
