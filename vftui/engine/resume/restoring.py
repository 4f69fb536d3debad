"""Decides whether a stored trace gives scoring all that the live rollout gave it."""

import re
import shlex
from collections.abc import Callable, Iterable
from typing import Any

from vftui.core.errors import InputError
from vftui.core.task_data import State
from vftui.engine.plan.plan import EvalPlan
from vftui.engine.resume.code.authors_code import SCORING_MARKS, code_of
from vftui.plugins.loading import type_argument
from vftui.tasks.decorators import handlers, marks, parameters
from vftui.tasks.task import AnyTask, judge_handlers

_RECORDS_SCORES = {"record_reward", "record_metric", "record_metrics", "rewards", "metrics"}
_ANYTHING = re.compile(r"\b(Any|object)\b|\b(dict|list|set|tuple|Dict|List)\b(?!\[)")


def needs_a_live_rollout(plan: EvalPlan, edited: set[str], judges_changed: bool, is_replugged: bool) -> bool:
    """Whether scoring cannot do with stored traces after these parts of the author's code were edited.

    `is_replugged` says that the config now names other functions for its rewards or metrics.
    """
    code = code_of(plan)
    if plan.config.executor.type == "server" or not all(
        can_read_stored(plan, cls) for cls in plan.task_types
    ):
        return True
    judges = [judge.score for judge in plan.tasks.task(0).plugged_judges()]
    for function in (*judges, *(each for cls in plan.task_types for each in _handlers(plan, cls))):
        if "runtime" in parameters(function):  # Its stored value stands only while it is what it was.
            used = code.used_by(function)
            reads_others = any("metrics" in part.mentions for part in used)
            if (
                reads_others
                or is_replugged
                or edited & code.keys_of(used)
                or (judges_changed and function in judges)
            ):
                return True
    return False


def takes_the_runtime(task: AnyTask) -> bool:
    """Whether a reward or a judge of its looks at what the agent left in its runtime."""
    scoring = (*handlers(task, "reward"), *judge_handlers(task))
    return any("runtime" in parameters(each.function) for each in scoring)


def has_own_scoring(cls: type[AnyTask]) -> bool:
    """An author's `score` may use the runtime, or rework what it recorded, in ways that cannot be seen."""
    return not cls.score.__module__.startswith("vftui.")


def can_read_stored(
    plan: EvalPlan, cls: type[AnyTask], functions: Iterable[Callable[..., Any]] | None = None
) -> bool:
    """Whether these functions of a task, or all of its scoring, use nothing that is left out of the store."""
    return not (has_own_scoring(cls) or reads_what_is_left_behind(plan, cls, functions))


def reads_what_is_left_behind(
    plan: EvalPlan, cls: type[AnyTask], functions: Iterable[Callable[..., Any]] | None = None
) -> bool:
    """Such as a global that a tool fills, or a private attribute of the state."""
    code = code_of(plan)
    readers = (
        code.scoring if functions is None else {part for each in functions for part in code.used_by(each)}
    )
    private = type_argument(cls, State).__private_attributes__.keys()
    return any(part.mentions & private for part in readers) or code.shares_memory(readers)


def check_rescoring(plan: EvalPlan, lossy: set[str], run: str) -> None:
    """Refuse to score stored traces with code that would miss something. `lossy` names what JSON changed."""
    code = code_of(plan)
    for cls in plan.task_types:
        for function in _handlers(plan, cls):
            if "runtime" in parameters(function):  # It keeps its stored value.
                continue
            named = {name for part in code.used_by(function) for name in (*part.mentions, *part.texts)}
            if changed := sorted(lossy & named):
                why = f"'{changed[0]}' in trace.state or trace.info, which JSON does not keep as it was"
            elif reads_what_is_left_behind(plan, cls, [function]):
                why = "something that a rollout leaves outside its trace, such as a global"
            else:
                continue
            raise InputError(
                f"'{getattr(function, '__name__', function)}' reads {why}, so a stored trace would be scored wrongly. "
                f"Replay the rollouts instead: in place with `vftui resume {shlex.quote(run)} --rerun-changed`, "
                f"or as a new run with `vftui regrade {shlex.quote(run)}`."
            )


def is_likely_whole(plan: EvalPlan, cls: type[AnyTask]) -> bool:
    """For a rollout that the first release stored, which did not note whether it kept all. The code must tell."""
    code, state = code_of(plan), type_argument(cls, State)
    played = {name for part in code.playing for name in part.mentions}
    scored = {name for part in code.scoring for name in part.mentions}
    untyped = {name for name, field in state.model_fields.items() if _ANYTHING.search(repr(field.annotation))}
    return not (
        played & _RECORDS_SCORES or (played & {"info", "stamp"} and "info" in scored) or scored & untyped
    )


def _handlers(plan: EvalPlan, cls: type[AnyTask]) -> list[Callable[..., Any]]:
    own = [getattr(cls, name) for kind in SCORING_MARKS for name, _ in marks(cls, kind)]
    return [*own, *code_of(plan).plugged]
