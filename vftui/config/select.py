"""The `[select]` table: which of a taskset's tasks a run takes."""

import re
import sys
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import ConfigDict, Field, field_validator

from vftui.config.base import BaseConfig, CountOrZero


class TaskMatch(BaseConfig):
    """A task matches if any of the lists names it."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    idx: list[str] = Field(default_factory=list)
    """Places in the order of loading, from 0: numbers, and slices such as "10:20" or "::2"."""
    names: list[str] = Field(default_factory=list)
    ids: list[str] = Field(default_factory=list)
    """Values of the data's own `id` field."""

    @field_validator("idx", mode="before")
    @classmethod
    def _read_places(cls, value: Any) -> list[str]:
        items = value if isinstance(value, list) else [value]
        places = [part.strip() for item in items for part in str(item).split(",")]
        for place in places:
            if not re.fullmatch(r"[0-9]+|[0-9]*:[0-9]*(:([1-9][0-9]*)?)?", place) or not _as_range(place):
                raise ValueError(
                    f'should hold numbers and slices, such as [3, "10:20"], but has {place!r:.40}'
                )
        return places

    @property
    def ranges(self) -> list[range]:
        return [_as_range(place) for place in self.idx]

    def matcher(self) -> Callable[[int, str | None, str], bool]:
        """A test of a task's place, name and id."""
        ranges, names, ids = self.ranges, set(self.names), set(self.ids)
        return lambda place, name, id_: (
            any(place in places for places in ranges) or name in names or id_ in ids
        )

    @property
    def is_empty(self) -> bool:
        return not (self.idx or self.names or self.ids)

    @property
    def reaches_the_end(self) -> bool:
        return any(places.stop >= sys.maxsize and places.step == 1 for places in self.ranges)

    @property
    def end(self) -> int | None:
        """The place from which nothing can match, if there is one."""
        last = max((places.stop for places in self.ranges), default=sys.maxsize)
        return None if self.names or self.ids or last >= sys.maxsize else last


def _as_range(place: str) -> range:
    if ":" not in place:
        return range(int(place), int(place) + 1)
    start, stop, step, *_ = *place.split(":"), ""
    return range(int(start or 0), int(stop or sys.maxsize), int(step or 1))


class SelectConfig(BaseConfig):
    """Applied in this order: include, exclude, the run's shuffle, skip, the run's num_tasks."""

    include: TaskMatch = Field(default_factory=TaskMatch)
    exclude: TaskMatch = Field(default_factory=TaskMatch)
    skip: Annotated[CountOrZero, Field(lt=2**31)] = 0
