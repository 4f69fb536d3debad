"""The metrics that a task's own code, or the tool that ran it, computed over all of an eval's scores."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Self

from vftui.core.text import Json


@dataclass(frozen=True, slots=True, kw_only=True)
class TaskMetrics:
    """A task's own metrics for one eval. Unlike means, they cannot be computed from the rows, so they are stored."""

    values: dict[str, dict[str, float | None]] = field(default_factory=dict)
    """For each score, its metrics by name. None stands for one that is no finite number."""
    rollouts: int | None = None
    """How many they were computed over, if that is known."""
    unscored: dict[str, int] = field(default_factory=dict)
    """For each score, the samples that its metrics left out because they had no value."""
    errors: list[str] = field(default_factory=list)
    """Why some could not be computed."""
    reported_by: str | None = None
    """The tool that computed them, for an imported run."""

    @classmethod
    def of_inspect(cls, scores: Iterable[Json], **rest: Any) -> Self:
        """Read them from `results.scores` of an Inspect log."""
        values: dict[str, dict[str, float | None]] = {}
        unscored = {}
        for score in scores:
            scorer, key, reducer = score.get("scorer") or score["name"], score["name"], score.get("reducer")
            name = (key if key == scorer else f"{scorer}/{key}") + (f" ({reducer})" if reducer else "")
            for metric, result in (score.get("metrics") or {}).items():
                values.setdefault(name, {})[metric] = _finite(result.get("value"))
            if name in values and score.get("unscored_samples"):
                unscored[name] = score["unscored_samples"]
        return cls(values=values, unscored=unscored, **rest)


def _finite(value: object) -> float | None:
    return float(value) if isinstance(value, int | float) and abs(value) < math.inf else None
