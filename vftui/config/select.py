"""The `[select]` table: which of a taskset's tasks a run takes."""

import base64
import re
import sys
import zlib
from collections.abc import Callable, Collection
from operator import not_
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import ConfigDict, Field, field_validator, model_validator

from vftui.config.base import BaseConfig, Count, CountOrZero, Integer, RunAddress

_MOST_PLACES = 1 << 28


class TaskMatch(BaseConfig):
    """A task matches if any of the lists names it."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    idx: list[str] = Field(default_factory=list)
    """Places in the order of loading, from 0: numbers, and slices such as "10:20" or "::2"."""
    names: list[str] = Field(default_factory=list)
    ids: list[str] = Field(default_factory=list)
    """Values of the data's own `id` field."""
    keys: list[str] = Field(default_factory=list, exclude_if=not_)
    """Values of `Task.key`."""

    @field_validator("idx", mode="before")
    @classmethod
    def _read_places(cls, value: Any) -> list[str]:
        items = value if isinstance(value, list | tuple | range) else [value]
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
        """A test of a task's place, name and id. Its key is the caller's to test."""
        ranges, names, ids = self.ranges, set(self.names), set(self.ids)
        single = {places.start for places in ranges if len(places) == 1}
        slices = [places for places in ranges if len(places) > 1]
        return lambda place, name, id_: (
            place in single or any(place in places for places in slices) or name in names or id_ in ids
        )

    @property
    def is_empty(self) -> bool:
        return not (self.idx or self.is_by_identity)

    @property
    def is_by_identity(self) -> bool:
        return bool(self.names or self.ids or self.keys)

    @property
    def reaches_the_end(self) -> bool:
        return any(places.stop >= sys.maxsize and places.step == 1 for places in self.ranges)

    @property
    def end(self) -> int | None:
        """The place from which nothing can match, if there is one."""
        last = max((places.stop for places in self.ranges), default=sys.maxsize)
        return None if self.is_by_identity or last >= sys.maxsize else last


def _as_range(place: str) -> range:
    if ":" not in place:
        return range(int(place), int(place) + 1)
    start, stop, step, *_ = *place.split(":"), ""
    return range(int(start or 0), int(stop or sys.maxsize), int(step or 1))


def pack_places(places: Collection[int]) -> str:
    """A bit for each place, compressed: a list of a million would be too large for a config."""
    bits = bytearray(max(places) // 8 + 1)
    for place in places:
        bits[place // 8] |= 1 << place % 8
    return base64.b64encode(zlib.compress(bits)).decode()


def _unpack_places(text: str) -> list[int]:
    bits = zlib.decompressobj().decompress(base64.b64decode(text, validate=True), _MOST_PLACES // 8)
    return [8 * at + bit for at, byte in enumerate(bits) if byte for bit in range(8) if byte >> bit & 1]


class FoundTasks(BaseConfig):
    """What `from_run` and `where` gave as the run began. vftui writes it, so that it never needs that run again."""

    run: str
    where: str = ""
    tasks: CountOrZero
    missing: CountOrZero = 0
    """How many more were chosen, but are not in the taskset."""
    places: str
    """From `pack_places`."""
    sources: str = ""
    """A hash of the sources of the tasks at those places."""
    by_results_of: list[str] = Field(default_factory=list)
    """If `where` goes by how rollouts went: the ids of that run and of any that it rescores."""

    @property
    def name(self) -> str:
        """`run`, from the current folder if it is below that."""
        return self.run.removeprefix(f"{Path.cwd()}/")

    @model_validator(mode="after")
    def _check_places(self) -> Self:
        try:
            count = len(_unpack_places(self.places))
        except (ValueError, zlib.error):
            count = 0
        if not 0 < count == self.tasks:
            raise ValueError("has been edited. Undo that, or remove the table to choose the tasks again")
        return self


class Selection(BaseConfig):
    """What `Taskset.select` takes in code. Applied in this order: include, exclude, shuffle, skip, limit."""

    include: TaskMatch = Field(default_factory=TaskMatch)
    exclude: TaskMatch = Field(default_factory=TaskMatch)
    shuffle: bool = False
    seed: Integer = 0
    skip: CountOrZero = 0
    limit: Count | None = None


class SelectConfig(BaseConfig):
    """Applied in this order: include, exclude, from_run, the run's shuffle, skip, the run's num_tasks."""

    include: TaskMatch = Field(default_factory=TaskMatch)
    exclude: TaskMatch = Field(default_factory=TaskMatch)
    skip: Annotated[CountOrZero, Field(lt=2**31)] = 0
    from_run: RunAddress | None = None
    """Takes only the tasks that this run has."""
    where: str | None = None
    """A filter, which some rollout of the task must match in `from_run`."""
    found: FoundTasks | None = None

    @model_validator(mode="after")
    def _where_needs_a_run(self) -> Self:
        if self.where is not None and not self.from_run:
            raise ValueError(
                "--where picks tasks by their rollouts in another run. Name that with --from RUN"
            )
        return self

    @property
    def is_open(self) -> bool:
        """Whether the tasks of `from_run` have yet to be found."""
        asked = self.from_run, self.where or ""
        return bool(self.from_run) and not (self.found and (self.found.run, self.found.where) == asked)

    def by_place(self) -> "SelectConfig":
        """The same selection, with the tasks that were found in another run as its `include`."""
        if not (self.from_run and self.found):
            return self
        include = TaskMatch.model_construct(idx=list(map(str, _unpack_places(self.found.places))))
        return SelectConfig(include=include, exclude=self.exclude, skip=self.skip)
