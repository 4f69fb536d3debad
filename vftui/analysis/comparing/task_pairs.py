"""The tasks of two evals side by side, regressions first. A task is won when B did better."""

from array import array
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, chain
from typing import Any, Literal

from vftui.analysis.comparing.pairing import Side, TaskMeans, difference_of
from vftui.analysis.comparing.pairing_by_data import last_message
from vftui.core.text import Json, one_line
from vftui.store.reader import PAGE, RunReader

Outcome = Literal["lost", "won", "unscored", "tied", "only_a", "only_b"]
OUTCOMES: tuple[Outcome, ...] = ("lost", "won", "unscored", "tied", "only_a", "only_b")
"""In the order that tasks are listed. `unscored` is in both runs, with no reward in one or both."""


@dataclass(frozen=True, slots=True)
class TaskPair:
    outcome: Outcome
    difference: float | None
    a: Side | None
    b: Side | None

    def to_json(self) -> Json:
        side = self.a or self.b
        sides = {"a": self.a and self.a.to_json(), "b": self.b and self.b.to_json()}
        return {
            "key": side and side.task_key,
            "outcome": self.outcome,
            "difference": self.difference,
            **sides,
        }


class TaskPairs(Sequence[TaskPair]):
    """The tasks of two evals in the order of OUTCOMES, the largest differences first. Each is read when asked for."""

    def __init__(self, a: TaskMeans, b: TaskMeans) -> None:
        self.a, self.b, self.places_in_b = a, b, a.places_in(b)
        kinds = defaultdict[tuple[Outcome, float | None], "array[int]"](lambda: array("q"))
        if a.keys != b.keys:
            kinds["only_b", None].extend(set(range(len(b.ids))).difference(self.places_in_b))
        by_means = defaultdict[tuple[float | None, float | None], "array[int]"](lambda: array("q"))
        means_b = b.means
        for place, (before, other) in enumerate(zip(a.means, self.places_in_b, strict=True)):
            (kinds["only_a", None] if other < 0 else by_means[before, means_b[other]]).append(place)
        self.means: Counter[tuple[float, float]] = Counter()
        """How many paired tasks have each two means."""
        for (before, after), places in by_means.items():
            kinds[_outcome(before, after)].extend(places)
            if before is not None and after is not None:
                self.means[before, after] = len(places)
        self._kinds = sorted(kinds, key=lambda kind: (OUTCOMES.index(kind[0]), -abs(kind[1] or 0)))
        self._ends = list(accumulate(len(kinds[kind]) for kind in self._kinds))
        self._places = array("q", chain.from_iterable(sorted(kinds[kind]) for kind in self._kinds))
        self.counts = {
            name: sum(len(own) for kind, own in kinds.items() if kind[0] == name) for name in OUTCOMES
        }
        self._pair = lru_cache(maxsize=512)(lambda index: self._read([index])[0])

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, index: Any) -> Any:
        at = range(len(self))[index]
        return self._read(at) if isinstance(at, range) else self._pair(at)

    def __iter__(self) -> Iterator[TaskPair]:
        return chain.from_iterable(self.pages())

    def pages(self) -> Iterator[list[TaskPair]]:
        return (self[start : start + PAGE] for start in range(0, len(self), PAGE))

    def first(self, outcome: Outcome, most: int) -> list[TaskPair]:
        return self._read(self._indices(outcome)[:most])

    def lost_in_b(self) -> Iterator[list[int]]:
        """B's id of each task that it lost, with those of its copies."""
        for index in self._indices("lost"):
            task_id = self.b.ids[self.places_in_b[self._places[index]]]
            yield [task_id, *self.b.copies.get(task_id, ())]

    def _indices(self, outcome: Outcome) -> range:
        start = sum(self.counts[name] for name in OUTCOMES[: OUTCOMES.index(outcome)])
        return range(start, start + self.counts[outcome])

    def _read(self, indices: Sequence[int]) -> list[TaskPair]:
        kinds = [self._kinds[bisect_right(self._ends, index)] for index in indices]
        places = [
            (self._places[index], kind[0] == "only_b") for index, kind in zip(indices, kinds, strict=True)
        ]
        in_a = self.a.sides([-1 if only_b else place for place, only_b in places])
        in_b = self.b.sides([place if only_b else self.places_in_b[place] for place, only_b in places])
        return [TaskPair(*kind, a, b) for kind, a, b in zip(kinds, in_a, in_b, strict=True)]


def prompt_line(reader: RunReader, side: Side) -> str:
    """The start of the task's prompt, or of its last message. Read only for the tasks on show."""
    return one_line(last_message(reader.task(side.task_id).data))


def _outcome(before: float | None, after: float | None) -> tuple[Outcome, float | None]:
    """The outcome and the difference, for a task that is in both runs."""
    if before is None or after is None:
        return "unscored", None
    difference = difference_of(before, after)
    return "won" if difference > 0 else "lost" if difference else "tied", difference
