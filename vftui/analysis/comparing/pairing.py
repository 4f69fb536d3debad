"""Reads each task's mean reward in several evals, under keys by which the same task is found in each."""

import math
import re
import sys
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, compress, islice
from typing import Any, Literal, Self

from vftui.analysis import statistics
from vftui.analysis.comparing.pairing_by_data import keys_from_data
from vftui.analysis.results import over_tasks
from vftui.core.errors import InputError
from vftui.core.text import Json, content_key, from_json, to_json_text
from vftui.core.traces.rewards import total_reward
from vftui.core.traces.trace import SAME_WITHIN
from vftui.store.filtering import filters
from vftui.store.filtering.field import Field
from vftui.store.filtering.fields import Fields
from vftui.store.filtering.filters import Filter
from vftui.store.queries import aggregates
from vftui.store.reader import RunReader
from vftui.store.rows import RunInfo

Rule = Literal["source", "key", "name", "prompt", "data", "position", "field"]
"""What tasks were paired by. pairing_by_data.py explains `name`, `prompt`, `data` and `position`."""


@dataclass(frozen=True, slots=True)
class Side:
    """One eval's rollouts of one task, and of any copies of it. The three lists run in step."""

    task_id: int
    task_key: str
    task_ref: str
    title: str | None
    rollout_ids: list[int]
    rollout_names: list[str]
    rewards: list[float | None]

    @property
    def mean(self) -> float | None:
        scored = [reward for reward in self.rewards if reward is not None]
        return statistics.average(scored) if scored else None

    def to_json(self) -> Json:
        return {"mean": self.mean, "rollouts": self.rollout_names, "rewards": self.rewards}


class TaskMeans:
    """The tasks of one eval. `ids`, `means` and `each_key()` run in step, and no key comes twice.

    Tasks with one key are pooled: matching them up one to one would be arbitrary, and they are not new evidence.
    """

    def __init__(self, reader: RunReader, chosen: bytes | None, rule: Literal["source", "key"]) -> None:
        self.reader, self.chosen = reader, chosen
        self.rule: Rule = rule
        self.ids: array[int] = array("q")
        self.copies: dict[int, list[int]] = {}
        """The ids of the tasks that were pooled with each."""
        self.without_value = 0
        """How many tasks lack the field to pair by."""
        keys, self._rewards = [], list[str]()
        for some in over_tasks(reader, lambda own, tasks: aggregates.task_rewards(own, tasks, chosen, rule)):
            if some:
                self.ids.extend(from_json(f"[{some[0]}]"))
                keys.append(some[1])
                self._rewards += map(sys.intern, some[2].split("\t"))
        self.keys = ",".join(keys)
        """The keys as one text, which takes a third of the memory of a list and is compared with another at once."""

    @cached_property
    def means(self) -> list[float | None]:
        """The mean of each task's scored rollouts, or None if it has none."""
        return self.means_with(None)

    def means_with(self, unscored: float | None) -> list[float | None]:
        """The means if each rollout that has no reward is given this one."""
        means = {text: _mean_of(text, unscored) for text in set(self._rewards)}
        return list(map(means.__getitem__, self._rewards))

    def verdicts(self, pass_from: float) -> list[bool | None]:
        """Whether any of each task's rollouts passed, or None if it has no scored one."""
        best = {text: max(_totals(text), default=None) for text in set(self._rewards)}
        passed = {text: None if reward is None else reward >= pass_from for text, reward in best.items()}
        return list(map(passed.__getitem__, self._rewards))

    def each_key(self) -> Iterator[str]:
        for piece in re.finditer(r".{1,100000}[^,]*,?", self.keys):
            yield from piece[0].removesuffix(",").split(",")

    def places_in(self, other: "TaskMeans") -> "array[int]":
        """The place of each task among the other's, or -1."""
        if self.keys == other.keys:
            return array("q", range(len(self.ids)))
        places = dict(zip(other.each_key(), range(len(other.ids)), strict=True))
        return array("q", [places.get(key, -1) for key in self.each_key()])

    def side(self, place: int) -> Side | None:
        """The rollouts of the task at a place. None for a place of -1."""
        return self.sides([place])[0]

    def sides(self, places: Sequence[int]) -> list[Side | None]:
        """Return the rollouts of the task at each place, as `side` does, with one query for them all."""
        firsts = [self.ids[place] for place in places if place >= 0]
        first_of = {each: first for first in firsts for each in (first, *self.copies.get(first, ()))}
        sides: dict[int, Side] = {}
        for row in aggregates.rollout_rewards(self.reader, first_of, self.chosen):
            if (side := sides.get(first := first_of[row.task_id])) is None:
                side = sides[first] = Side(first, row.key, row.ref, row.title, [], [], [])
            side.rollout_ids.append(row.id)
            side.rollout_names.append(row.name)
            side.rewards.append(row.reward)
        return [sides.get(self.ids[place]) if place >= 0 else None for place in places]

    def values_of(self, field: Field) -> Iterator[Any]:
        """Each task's value in one of its fields."""
        return aggregates.task_values(self.reader, self.ids, field)

    def _under(self, rule: Rule, keys: Iterable[str]) -> Self:
        """The same tasks, which must not be pooled yet, with other keys."""
        other = copy(self)
        other.rule, other.keys = rule, ",".join(keys)
        return other

    def _find_copies(self) -> list[list[int]]:
        """The places of the tasks that have each key that repeats."""
        if len(set(map(hash, self.each_key()))) == len(self.ids):
            return []
        repeated = {key for key, count in Counter(map(hash, self.each_key())).items() if count > 1}
        places = defaultdict[str, list[int]](list)
        is_repeated = map(repeated.__contains__, map(hash, self.each_key()))
        for place, key in compress(enumerate(self.each_key()), is_repeated):
            places[key].append(place)
        return list(places.values())

    def _pool(self, copies: list[list[int]]) -> None:
        rewards, kept = list(self._rewards), bytearray(b"\1" * len(self.ids))
        for first, *others in copies:
            rewards[first] = ",".join(rewards[place] for place in (first, *others))
            for place in others:
                kept[place] = 0
        self.copies = {self.ids[first]: [self.ids[place] for place in others] for first, *others in copies}
        self.keys, self.ids = ",".join(compress(self.each_key(), kept)), array("q", compress(self.ids, kept))
        self._rewards = list(compress(rewards, kept))

    def _pools_unlike_tasks(self) -> bool:
        """Whether tasks that were pooled differ in their data."""
        pooled = [[first, *others] for first, others in self.copies.items()]
        field = Fields(self.reader, self.reader.info()).own["task.key"]
        keys = aggregates.task_values(self.reader, list(chain.from_iterable(pooled)), field)
        return any(len(set(islice(keys, len(ids)))) > 1 for ids in pooled)


def read_tasks(
    readers: Sequence[RunReader], where: Filter | None = None, pair_by: str | None = None
) -> list[TaskMeans]:
    """Read the tasks of each reader, which must see one eval, under one rule of pairing for them all."""
    chosen = [filters.select(Fields(reader, reader.info()), where) for reader in readers]

    def read(rule: Literal["source", "key"], chosen: Sequence[bytes | None] = chosen) -> list[TaskMeans]:
        return [TaskMeans(reader, own, rule) for reader, own in zip(readers, chosen, strict=True)]

    if pair_by is not None:
        return _pooled([_by_field(tasks, pair_by, number) for number, tasks in enumerate(read("key"))])
    tried = []
    if not any(reader.is_format_1 for reader in readers):
        by_source = read("source")
        if not any(aggregates.NO_SOURCE in tasks.keys for tasks in by_source):
            tried.append(_pooled(by_source))
            # Rows that ask the same may differ in a column that a tool reads. Their keys tell them apart.
            if _pairs_well(by_source) and not any(tasks._pools_unlike_tasks() for tasks in by_source):
                return by_source
    by_key = read("key")
    tried.append(_pooled(list(map(copy, by_key))))
    best = max(tried, key=_count_shared)
    if not _pairs_well(best) or any(tasks._pools_unlike_tasks() for tasks in best):
        # A filter is applied afterwards, so that it has no say in what counts as the same task.
        whole = read("key", [None] * len(readers)) if where else by_key
        for rule, keys in keys_from_data([(each.reader, each.ids, each.each_key()) for each in whole]):
            under = (
                tasks._under(rule, map(own.__getitem__, tasks.ids))
                for tasks, own in zip(by_key, keys, strict=True)
            )
            tried.append(_pooled(list(under)))
            if _pairs_well(tried[-1]):
                break
    return max(tried, key=_count_shared)


def differences(a: TaskMeans, b: TaskMeans) -> Counter[float]:
    """How many of the tasks that are scored in both have each difference, B minus A."""
    return differences_of(paired_means(a.means, b.means, a.places_in(b)))


def paired_means(
    a: Sequence[float | None], b: Sequence[float | None], places_in_b: Sequence[int]
) -> Counter[tuple[float, float]]:
    """How many of the tasks that are scored in both have each two means."""
    counted = Counter(zip(a, map([*b, None].__getitem__, places_in_b), strict=True))
    return Counter({(x, y): count for (x, y), count in counted.items() if x is not None and y is not None})


def differences_of(means: Counter[tuple[float, float]]) -> Counter[float]:
    counted: Counter[float] = Counter()
    for (before, after), count in means.items():
        counted[difference_of(before, after)] += count
    return counted


def difference_of(before: float, after: float) -> float:
    """Return `after - before`. It is finite, and zero if the two differ only by rounding."""
    difference = after - before
    if abs(difference) < SAME_WITHIN:
        return 0.0
    return difference if math.isfinite(difference) else math.copysign(sys.float_info.max, difference)


def task_field(reader: RunReader, name: str, flag: str) -> Field:
    """The field of the tasks that a flag names. Raises InputError for any other name."""
    run = reader.info()
    try:
        field = Fields(reader, run).to_group_by(name)
    except InputError as error:
        of_tasks = str(error).partition("\n  Its rollouts have")[0]
        raise InputError(f"{flag}, in {run.path}: {of_tasks}") from None
    if field.name.partition(".")[0] not in ("task", "name"):
        raise InputError(f"{flag} takes a field of the tasks, and '{name}' is one of a rollout.")
    return field


def value_text(value: Any) -> str:
    """A field's value, such that the 7 of a JSON file is the "7" of a CSV file. Empty for a missing one."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None else value.strip() if isinstance(value, str) else to_json_text(value)


def _by_field(tasks: TaskMeans, name: str, number: int) -> TaskMeans:
    """Key the tasks by a field's value. A task with no value gets a key that no other has, in any eval."""
    texts = map(value_text, tasks.values_of(task_field(tasks.reader, name, "--pair-by")))
    keys = (content_key(text) if text else f"-{number}-{place}" for place, text in enumerate(texts))
    tasks = tasks._under("field", keys)
    tasks.without_value = tasks.keys.count(f"-{number}-")
    return tasks


def _pooled(evals: list[TaskMeans]) -> list[TaskMeans]:
    keys, copies = "", list[list[int]]()
    for tasks in evals:
        if tasks.keys != keys:  # Most evals that are compared have the very same.
            keys, copies = tasks.keys, tasks._find_copies()
        if copies:
            tasks._pool(copies)
    return evals


def _count_shared(evals: list[TaskMeans]) -> int:
    """How many tasks of the other evals are also in the largest."""
    largest = max(evals, key=lambda tasks: len(tasks.ids))
    return sum(_shared_with(largest, evals))


def _pairs_well(evals: list[TaskMeans]) -> bool:
    """Whether over half of the tasks of each eval are also in the largest."""
    largest = max(evals, key=lambda tasks: len(tasks.ids))
    others = [tasks for tasks in evals if tasks is not largest and tasks.ids]
    shared = _shared_with(largest, others)
    return all(2 * count > len(tasks.ids) for count, tasks in zip(shared, others, strict=True))


def _shared_with(largest: TaskMeans, evals: list[TaskMeans]) -> Iterator[int]:
    known: set[int] = set()
    for tasks in evals:
        if tasks.keys == largest.keys:
            yield 0 if tasks is largest else len(tasks.ids)
        else:
            known = known or set(map(hash, largest.each_key()))
            yield sum(map(known.__contains__, map(hash, tasks.each_key())))


def _mean_of(rewards: str, unscored: float | None) -> float | None:
    known = _totals(rewards, unscored)
    return statistics.average(known) if known else None


def _totals(rewards: str, unscored: float | None = None) -> list[float]:
    """The reward of each rollout that has one, from its parts as JSON."""
    totals = [total_reward(parts) if parts else unscored for parts in from_json(f"[{rewards}]")]
    return [total for total in totals if total is not None]


def chose_the_tasks(a: RunInfo, b: RunInfo) -> bool:
    """Whether the results of one eval chose the tasks of the other.

    No test between the two is then fair: the tasks that a model failed go better on any second try.
    """

    def chose(first: RunInfo, second: RunInfo) -> bool:
        found = (second.config.get("select") or {}).get("found") or {}
        return not set(first.with_the_same_replies).isdisjoint(found.get("by_results_of", ()))

    return chose(a, b) or chose(b, a)
