"""Finds the tasks that every eval failed, which often have a wrong expected answer or are marked wrongly."""

from collections.abc import Sequence
from itertools import compress, islice
from typing import NamedTuple

from vftui.analysis.comparing.pairing import TaskMeans
from vftui.core.traces.trace import SAME_WITHIN

_MOST_NAMED = 10


class CommonFailures(NamedTuple):
    tasks: int
    examples: list[str]
    """The names of the first few."""


def common_failures(evals: Sequence[TaskMeans]) -> CommonFailures | None:
    """Count the largest eval's tasks that no rollout passed and that two evals or more scored, as the grid does."""
    largest, columns = max(evals, key=lambda tasks: len(tasks.ids)), []
    for tasks in evals:
        own = tasks.verdicts(tasks.reader.info().config["pass_threshold"] - SAME_WITHIN)
        is_in_step = tasks.keys == largest.keys
        columns.append(own if is_in_step else list(map([*own, None].__getitem__, largest.places_in(tasks))))
    has_failed = [True not in row and row.count(False) > 1 for row in zip(*columns, strict=True)]
    first = list(islice(compress(range(len(has_failed)), has_failed), _MOST_NAMED))
    names = [side.task_ref for side in largest.sides(first) if side]
    return CommonFailures(sum(has_failed), names) if first else None
