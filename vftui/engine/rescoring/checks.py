"""Decides whether a stored trace gives scoring all that the live rollout gave it."""

import re
import shlex
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from vftui.core.errors import InputError
from vftui.core.task_data import State
from vftui.engine.plan.plan import EvalPlan
from vftui.engine.resume.code.authors_code import SCORING_MARKS, code_of
from vftui.engine.resume.code.randomness import uses_unseeded_randomness
from vftui.engine.resume.code.source_parts import Part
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
    classes = _task_types(plan)
    if plan.config.executor.type == "server" or not all(can_read_stored(plan, cls) for cls in classes):
        return True
    if plan.env and why_env_needs_play(plan):
        return True
    judges = [judge.score for judge in plan.tasks.task(0).plugged_judges()]
    for function in (*judges, *(each for cls in classes for each in _handlers(plan, cls))):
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


def scores_from_runtime(task: AnyTask) -> bool:
    """Whether a reward or a judge of the task looks at what the agent left in its runtime."""
    scoring = (*handlers(task, "reward"), *judge_handlers(task))
    return any("runtime" in parameters(each.function) for each in scoring)


def has_own_scoring(cls: type[AnyTask]) -> bool:
    """Whether a task overrides `score`, which may then use the runtime or the scores in ways that cannot be seen."""
    return not cls.score.__module__.startswith("vftui.")


def can_read_stored(
    plan: EvalPlan, cls: type[AnyTask], functions: Iterable[Callable[..., Any]] | None = None
) -> bool:
    """Whether these functions of a task, or all of its scoring, use nothing that is left out of the store."""
    return not (has_own_scoring(cls) or reads_what_is_left_behind(plan, cls, functions))


def reads_what_is_left_behind(
    plan: EvalPlan, cls: type[AnyTask], functions: Iterable[Callable[..., Any]] | None = None
) -> bool:
    """Whether scoring reads what is not stored, such as a global that a tool fills or a private attribute."""
    code = code_of(plan)
    readers = (
        code.scoring if functions is None else {part for each in functions for part in code.used_by(each)}
    )
    private = type_argument(cls, State).__private_attributes__.keys()
    return any(part.mentions & private for part in readers) or code.shares_memory(readers)


def check_rescoring(plan: EvalPlan, lossy: set[str], run: str) -> None:
    """Refuse to score stored traces with code that would miss something. `lossy` names what JSON changed."""
    code = code_of(plan)
    refuse_unseeded_env(plan, run)
    advice = (
        f"Replay the rollouts instead: in place with `vftui resume {shlex.quote(run)} --rerun-changed`, "
        f"or as a new run with `vftui regrade {shlex.quote(run)}`."
    )
    if plan.env and (why := why_env_needs_play(plan, lossy)):
        raise InputError(f"{why}, so stored traces would be scored wrongly. {advice}")
    for cls in _task_types(plan):
        for function in _handlers(plan, cls):
            if "runtime" in parameters(function):  # It keeps its stored value.
                continue
            if changed := sorted(lossy & _named(code.used_by(function))):
                why = f"'{changed[0]}' in trace.state or trace.info, which JSON does not keep as it was"
            elif reads_what_is_left_behind(plan, cls, [function]):
                why = "something that a rollout leaves outside its trace, such as a global"
            else:
                continue
            raise InputError(
                f"'{getattr(function, '__name__', function)}' reads {why}, so a stored trace would be scored "
                f"wrongly. {advice}"
            )


def refuse_unseeded_env(plan: EvalPlan, run: str) -> None:
    """Refuse to give stored replies to an env that would now play another episode than they answered."""
    if plan.env and (why := _why_not_repeatable(plan)):
        raise InputError(
            f"{why}, so the stored replies would be scored against other draws. `vftui resume {shlex.quote(run)} "
            "--rerun-changed` asks the models again where an episode differs. For later runs, have each episode "
            "make its own generator from its task, as in random.Random(task.data.idx)."
        )


def _why_not_repeatable(plan: EvalPlan) -> str | None:
    cls = type(plan.env)
    if uses_unseeded_randomness(code_of(plan).of_the_env, {base.__name__ for base in cls.__mro__}):
        return f"{cls.__name__} draws random numbers with no seed of the episode's own"
    return None


def why_env_needs_play(plan: EvalPlan, lossy: Iterable[str] = ()) -> str | None:
    """Why an env's code would not do over stored traces what it did live, if its source shows that."""
    # Here, so that only an eval with an env pays for the import.
    from vftui.envs.isolated_verifier import IsolatedVerifierEnv

    code, name = code_of(plan), type(plan.env).__name__
    parts = code.of_the_env
    mentions = {each for part in parts for each in part.mentions}
    private = {each for cls in _task_types(plan) for each in type_argument(cls, State).__private_attributes__}
    if isinstance(plan.env, IsolatedVerifierEnv) or "provision_runtime" in mentions:
        return f"{name} starts a runtime of its own"
    if why := _why_not_repeatable(plan):
        return why
    if changed := sorted(_named(parts).intersection(lossy)):
        return f"{name} reads '{changed[0]}' in trace.state or trace.info, which JSON does not keep as it was"
    if mentions & private or code.shares_memory(parts):
        return f"{name} reads something that a rollout leaves outside its trace, such as a global"
    return None


def lossy_names_read(plan: EvalPlan, lossy: Iterable[str]) -> set[str]:
    """Which of these fields, which JSON did not keep as they were, the scoring or the env may read."""
    code = code_of(plan)
    return _named(code.scoring | code.of_the_env).intersection(lossy) if lossy else set()


def is_likely_whole(plan: EvalPlan, cls: type[AnyTask]) -> bool:
    """Whether the code suggests that a trace was stored whole. The first release did not note that in the run."""
    code, state = code_of(plan), type_argument(cls, State)
    played = {name for part in code.playing for name in part.mentions}
    scored = {name for part in code.scoring for name in part.mentions}
    untyped = {name for name, field in state.model_fields.items() if _ANYTHING.search(repr(field.annotation))}
    return not (
        played & _RECORDS_SCORES or (played & {"info", "stamp"} and "info" in scored) or scored & untyped
    )


def _task_types(plan: EvalPlan) -> Sequence[type[AnyTask]]:
    """The task classes that may be scored. An env may make a task of any class."""
    return code_of(plan).task_types if plan.env else plan.task_types


def _named(parts: Iterable[Part]) -> set[str]:
    return {name for part in parts for name in (*part.mentions, *part.texts)}


def _handlers(plan: EvalPlan, cls: type[AnyTask]) -> list[Callable[..., Any]]:
    own = [getattr(cls, name) for kind in SCORING_MARKS for name, _ in marks(cls, kind)]
    return [*own, *code_of(plan).plugged]
