"""Finds mistakes in a task's methods before the run, rather than once in every paid rollout."""

from collections.abc import Callable
from typing import Any

from vftui.core.errors import InputError
from vftui.tasks.decorators import handlers
from vftui.tasks.invoke import parameters, unmet
from vftui.tasks.judges.base import Judge
from vftui.tasks.rewrites import SUBJECTS, subject_of
from vftui.tasks.scoring import GROUP_ARGUMENTS, SCORING_ARGUMENTS
from vftui.tasks.task import AnyTask


def check_handlers(task: AnyTask) -> None:
    owner = type(task).__name__
    by_name: list[tuple[str, Callable[..., Any], tuple[str, ...]]] = [
        (h.name, h.function, SCORING_ARGUMENTS) for kind in ("reward", "metric") for h in handlers(task, kind)
    ]
    by_name += [(name, getattr(task, name), SCORING_ARGUMENTS) for name in ("setup", "finalize")]
    by_name += [(h.name, h.function, GROUP_ARGUMENTS) for h in handlers(task, "group_reward")]
    for judge in task.plugged_judges():
        if type(judge).score is Judge.score:
            raise InputError(
                f"{type(judge).__name__} must define score(task, trace) to be plugged in as a judge."
            )
        by_name.append((f"{judge.reward_name}.score", judge.score, SCORING_ARGUMENTS))
    for name, function, offered in by_name:
        if wanted := unmet(function, offered):
            raise InputError(
                f"{owner}.{name} asks for '{wanted[0]}', which it cannot be given. It may take: {', '.join(offered)}."
            )
    for handler in handlers(task, "stop"):
        if len(unmet(handler.function, ())) > 1 or not parameters(handler.function):
            raise InputError(f"{owner}.{handler.name} is a @stop, so it must take one argument: the trace.")
    for handler in handlers(task, "intercept"):
        first = list(parameters(handler.function))[:1]
        if subject_of(handler) is None or unmet(handler.function, (*first, "task", "trace")):
            raise InputError(
                f"{owner}.{handler.name} is an @intercept, so its first parameter must be annotated as one of "
                f"{', '.join(SUBJECTS)}. After that it may take task and trace."
            )
