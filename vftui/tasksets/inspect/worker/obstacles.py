"""Refuses what an Inspect task may have and vftui cannot give it."""

from typing import Any

from .rollouts import Refusal


def check(task: Any) -> None:
    if task.sample_source is not None:
        raise Refusal(f"'{task.name}' makes up its samples as it runs, and vftui must list them first.")
