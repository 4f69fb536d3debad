"""An Inspect sandbox whose commands and files are those of the rollout's runtime."""

from typing import Any

from vftui.core.child.channel import Json


def describe(task: Any, sample: Any) -> Json:
    """The fields of the engine's task data that say which runtime the sample needs."""
    return {}


def prepare_task(task: Any) -> None:
    """Called once, before any sample runs and after all have been listed."""


def prepare_sample(task: Any, sample: Any) -> Any:
    """The sample as it is to run. It must leave the given one unchanged."""
    return sample
