"""Refuses what an Inspect task may have and vftui cannot give it. Models and sandboxes have their own checks."""

import gc
from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any, NoReturn

from inspect_ai._util.registry import is_registry_object, registry_info
from inspect_ai.log import _samples
from inspect_ai.util._checkpoint.config import CheckpointDisabled

from .rollouts import Refusal

_NEEDS_A_PERSON = {
    ("approver", "human"): 'has a person approve tool calls (approval "human")',
    ("reviewer", "human"): 'has a person review the results of tools (review "human")',
    ("agent", "human_cli"): "is solved by a person (human_cli)",
    ("solver", "human_cli"): "is solved by a person (human_cli)",
    ("solver", "human_agent"): "is solved by a person (human_agent)",
    ("tool", "ask_user"): "lets the model ask a person (ask_user)",
}
_NO_PERSON = "and Inspect's prompts reach nobody under vftui"
_MOST_OBJECTS = 200_000


def check(task: Any) -> None:
    if reasons := list(dict.fromkeys(_reasons_to_refuse(task))):
        raise Refusal(f"'{task.name}' " + ". It also ".join(reasons) + ".")
    # Where a running sample asks a person all the same, Inspect would take the silence for a "no" and score it.
    _samples.awaiting_human = _refuse_to_wait


def _reasons_to_refuse(task: Any) -> Iterator[str]:
    if task.sample_source is not None:
        yield "makes up its samples as it runs (SampleSource), and vftui must list them first"
    if not task.scorer:
        yield "has no scorer, so its rollouts would have no reward"
    if task.early_stopping is not None:
        yield "skips samples by earlier scores (early_stopping), and vftui runs all that it lists. Remove that"
    if task.checkpoint is not None and not isinstance(task.checkpoint, CheckpointDisabled):
        yield "takes checkpoints (checkpoint), and vftui resumes from its stored replies instead. Remove that"
    if task.cost_limit is not None:
        yield (
            "limits the cost of a sample (cost_limit), by prices that Inspect does not have here. "
            "Use token_limit for a sample, or max_cost_usd for the run"
        )
    if task.sentinel is not None:
        yield "is watched by monitors (sentinel), whose calls vftui cannot meter"
    for part in _registered_parts([task.setup, task.solver, task.scorer, task.approval, task.review]):
        if needs := _NEEDS_A_PERSON.get((part.type, part.name.removeprefix("inspect_ai/"))):
            yield f"{needs}, {_NO_PERSON}"


def _registered_parts(pending: list[object]) -> Iterator[Any]:
    """The registry's entries for the solvers, agents, tools and approvers that these hold, at any depth.

    Inspect's parts hold one another in closures, and offer no list of their own.
    """
    seen: dict[int, object] = {}
    for item in pending:  # It grows meanwhile, so the nearest objects come first.
        if id(item) in seen or isinstance(item, (type, ModuleType)):
            continue
        seen[id(item)] = item
        if isinstance(item, FunctionType):
            if is_registry_object(item):
                yield registry_info(item)
            held = [item.__closure__, item.__defaults__, item.__kwdefaults__]  # Not its module's globals.
        else:
            held = gc.get_referents(item)
        if len(pending) < _MOST_OBJECTS:
            pending += [each for each in held if not isinstance(each, (str, int, float, type(None)))]


def _refuse_to_wait(*_: object, **__: object) -> NoReturn:
    raise Refusal(f"the task asks a person, {_NO_PERSON}.")
