"""Gives the engine what a task's scorers returned."""

from typing import Any

from vftui.core.child.channel import Json


def describe(task: Any) -> Json:
    return {}


def of_sample(sample: Any) -> Json:
    """The scores of a finished `EvalSample`."""
    return {name: score.model_dump(mode="json") for name, score in (sample.scores or {}).items()}
