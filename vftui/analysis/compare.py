"""Two runs, task by task. Every difference is B minus A, so a task is won when B did better."""

import math
import re
import sys
import time
from array import array
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import lru_cache
from itertools import accumulate, chain
from typing import Any, Literal

from vftui.analysis import statistics
from vftui.analysis.results import over_tasks, summarise
from vftui.analysis.statistics import Interval
from vftui.analysis.summary import SCHEMA_VERSION, Summary
from vftui.core.errors import InputError
from vftui.core.formatting import count_of
from vftui.core.messages import as_messages, text_of
from vftui.core.text import Json, flatten, from_json, one_line, to_json_text
from vftui.core.trace import SAME_WITHIN
from vftui.store import filters
from vftui.store.aggregates import task_rewards
from vftui.store.fields import Fields
from vftui.store.filters import Filter
from vftui.store.reader import RunReader

Outcome = Literal["lost", "won", "unscored", "tied", "only_a", "only_b"]
OUTCOMES: tuple[Outcome, ...] = ("lost", "won", "unscored", "tied", "only_a", "only_b")
"""In the order that tasks are listed. `unscored` is in both runs, with no reward in one or both."""


@dataclass(frozen=True, slots=True)
class Side:
    """One run's rollouts of one task, and of any copies of it. The three lists run in step."""

    task_id: int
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


@dataclass(frozen=True, slots=True)
class TaskPair:
    key: str
    outcome: Outcome
    difference: float | None
    a: Side | None
    b: Side | None

    def to_json(self) -> Json:
        sides = {"a": self.a and self.a.to_json(), "b": self.b and self.b.to_json()}
        return {"key": self.key, "outcome": self.outcome, "difference": self.difference, **sides}


@dataclass(frozen=True, slots=True)
class ConfigChange:
    key: str
    a: Any
    b: Any


@dataclass(frozen=True, slots=True, kw_only=True)
class Comparison:
    """Two runs compared. Their readers must stay open for as long as `tasks` is read."""

    a: Summary
    b: Summary
    tasks: Sequence[TaskPair]
    """In the order of OUTCOMES, the largest differences first. Each is read when it is asked for."""
    counts: dict[Outcome, int]
    mean_a: float | None
    """Over the paired tasks, each counting once; so are `mean_b` and `difference`."""
    mean_b: float | None
    difference: float | None
    ci95: Interval | None
    config_changes: list[ConfigChange]
    warnings: list[str]

    @property
    def paired(self) -> int:
        return self.counts["won"] + self.counts["lost"] + self.counts["tied"]

    @property
    def same_tasks(self) -> bool:
        return not (self.counts["only_a"] or self.counts["only_b"])

    def to_json(self) -> Json:
        now = time.time()
        return {
            "schema_version": SCHEMA_VERSION,
            "a": {**self.a.to_json(), "seconds": self.a.run.elapsed(now)},
            "b": {**self.b.to_json(), "seconds": self.b.run.elapsed(now)},
            "reward": {
                "a": self.mean_a,
                "b": self.mean_b,
                "difference": self.difference,
                "ci95": self.ci95 and list(self.ci95),
            },
            "counts": {"paired": self.paired, **{str(name): n for name, n in self.counts.items()}},
            "same_tasks": self.same_tasks,
            "config_changes": [asdict(change) for change in self.config_changes],
            "warnings": self.warnings,
            "tasks": [pair.to_json() for pair in self.tasks],
        }


class _TaskMeans:
    """Each task of one run by its key, with its mean reward.

    Copies of a task are pooled: matching them up one to one would be arbitrary, and they are not new evidence.
    """

    def __init__(self, reader: RunReader, where: Filter | None, distinct_keys: str = "") -> None:
        """`distinct_keys` are known to hold no copy. Most runs that are compared have the very same."""
        self.reader, self.summary = reader, summarise(reader, where)
        if self.summary.evals:
            raise InputError(
                f"{self.summary.run.path} holds several evals. Choose one with --where eval=NAME."
            )
        self.chosen = chosen = filters.select(Fields(reader, self.summary.run), where)
        self.ids: array[int] = array("q")
        keys, rewards = [], list[str]()
        for some in filter(None, over_tasks(reader, lambda own, tasks: task_rewards(own, tasks, chosen))):
            self.ids.extend(from_json(f"[{some[0]}]"))
            keys.append(some[1])
            rewards += map(sys.intern, some[2].split("\t"))
        self.keys = ",".join(keys)
        self.copies: defaultdict[int, list[int]] = defaultdict(list)
        each_key = (hash(key) for some in keys for key in some.split(","))
        if self.keys != distinct_keys and len(set(each_key)) < len(self.ids):
            rewards = self._pool_copies(rewards)
        means = {text: _mean_of(text) for text in set(rewards)}
        self.means = list(map(means.__getitem__, rewards))

    def side(self, place: int) -> Side | None:
        if place < 0:
            return None
        first = self.ids[place]
        rows = self.reader.rollouts_of([first, *self.copies.get(first, ())], self.chosen)
        ids, names, rewards = ([getattr(row, name) for row in rows] for name in ("id", "name", "reward"))
        return Side(first, rows[0].task_ref, rows[0].task_title, ids, names, rewards)

    def _pool_copies(self, rewards: list[str]) -> list[str]:
        firsts, more = dict[str, int](), defaultdict[int, list[str]](list)
        for place, key in enumerate(self.keys.split(",")):
            if (first := firsts.setdefault(key, place)) != place:
                self.copies[self.ids[first]].append(self.ids[place])
                more[first].append(rewards[place])
        for first, texts in more.items():
            rewards[first] = ",".join(filter(None, [rewards[first], *texts]))
        self.keys, self.ids = ",".join(firsts), array("q", map(self.ids.__getitem__, firsts.values()))
        return list(map(rewards.__getitem__, firsts.values()))


class _Pairs(Sequence[TaskPair]):
    """The tasks of both runs. It holds only their places in each, and reads a pair when that is asked for."""

    def __init__(self, a: _TaskMeans, b: _TaskMeans) -> None:
        self._a, self._b, self._in_b = a, b, array("q", range(len(a.ids)))
        kinds = defaultdict[tuple[Outcome, float | None], "array[int]"](lambda: array("q"))
        if a.keys != b.keys:
            in_b = dict(zip(b.keys.split(","), range(len(b.ids)), strict=False))
            self._in_b = array("q", [in_b.pop(key[0], -1) for key in re.finditer("[^,]+", a.keys)])
            kinds["only_b", None].extend(in_b.values())
        by_means = defaultdict[tuple[float | None, float | None], "array[int]"](lambda: array("q"))
        for place, (before, other) in enumerate(zip(a.means, self._in_b, strict=True)):
            (kinds["only_a", None] if other < 0 else by_means[before, b.means[other]]).append(place)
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
        self._pair = lru_cache(maxsize=512)(self._read)

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, index: Any) -> Any:
        at = range(len(self))[index]
        return list(map(self._pair, at)) if isinstance(at, range) else self._pair(at)

    def _read(self, index: int) -> TaskPair:
        place, (outcome, difference) = self._places[index], self._kinds[bisect_right(self._ends, index)]
        run, in_a, in_b = (self._b, -1, place) if outcome == "only_b" else (self._a, place, self._in_b[place])
        return TaskPair(
            run.reader.task(run.ids[place]).key, outcome, difference, self._a.side(in_a), self._b.side(in_b)
        )


def compare_runs(first: RunReader, second: RunReader, where: Filter | None = None) -> Comparison:
    """Pair two runs' tasks. A filter is applied to each run first."""
    run_a = _TaskMeans(first, where)
    run_b = _TaskMeans(second, where, run_a.keys)
    a, b, pairs = run_a.summary, run_b.summary, _Pairs(run_a, run_b)
    means, paired = pairs.means.items(), pairs.means.total()
    differences: Counter[float] = Counter()
    for (before, after), count in means:
        differences[_outcome(before, after)[1] or 0.0] += count
    ours, theirs = (flatten(summary.run.config, opens_lists=True) for summary in (a, b))
    changed = (key for key in ours | theirs if ours.get(key) != theirs.get(key))
    within_unit = statistics.within_unit(chain.from_iterable(pairs.means))
    return Comparison(
        a=a,
        b=b,
        tasks=pairs,
        counts=pairs.counts,
        mean_a=statistics.mean_of(((pair[0], count) for pair, count in means), paired) if paired else None,
        mean_b=statistics.mean_of(((pair[1], count) for pair, count in means), paired) if paired else None,
        difference=statistics.mean_of(differences.items(), paired) if paired else None,
        ci95=statistics.paired_interval(differences, within_unit),
        config_changes=[ConfigChange(key, ours.get(key), theirs.get(key)) for key in changed],
        warnings=[
            *([f"only the rollouts of each run that match `{where.text}` are compared."] if where else []),
            *_pairing_warnings(pairs.counts, where),
            *_run_warnings("A", a, sum(map(len, run_a.copies.values()))),
            *_run_warnings("B", b, sum(map(len, run_b.copies.values()))),
            *_reward_warnings(a, b),
        ],
    )


def prompt_line(reader: RunReader, side: Side) -> str:
    """The start of the task's prompt, or of its last message. Read only for the tasks on show."""
    prompt = reader.task(side.task_id).data.get("prompt") or ""
    try:
        return one_line(text_of(as_messages(prompt)[-1].content))
    except (ValueError, TypeError):  # A taskset may give the field a type of its own.
        return one_line(to_json_text(prompt))


def _mean_of(rewards: str) -> float | None:
    """The mean reward of rollouts, from each one's parts as JSON."""
    totals = [math.fsum(parts.values()) for parts in from_json(f"[{rewards}]") if parts]
    return statistics.average(totals) if totals else None


def _outcome(before: float | None, after: float | None) -> tuple[Outcome, float | None]:
    """The outcome and the difference, for a task that is in both runs."""
    if before is None or after is None:
        return "unscored", None
    if abs(after - before) < SAME_WITHIN:
        return "tied", 0.0
    return "won" if after > before else "lost", after - before


def _pairing_warnings(counts: dict[Outcome, int], where: Filter | None) -> list[str]:
    only_a, only_b = counts["only_a"], counts["only_b"]
    shared = sum(counts.values()) - only_a - only_b
    if where and not shared:
        return ["no task matches the filter in both runs."]
    if not shared:
        return [
            "the task sets differ: no task is in both runs. Tasks pair by all of their data, "
            "so another prompt or system prompt makes another task."
        ]
    warnings = []
    if only_a or only_b:
        warnings.append(
            f"the task sets differ: {count_of(shared, 'task')} in both, {only_a:,} only in A, {only_b:,} only in B."
        )
    if counts["unscored"]:
        warnings.append(f"left out: {count_of(counts['unscored'], 'task')} with no reward in A or in B.")
    return warnings


def _run_warnings(label: str, summary: Summary, copies: int) -> list[str]:
    warnings = []
    if unfinished := summary.rollouts.unfinished:
        warnings.append(f"{label} has {count_of(unfinished, 'unfinished rollout')}.")
    if source := summary.run.rescored_from:
        warnings.append(
            f"{label} is a rescoring of {source}: its cost and time are those of the scoring alone."
        )
    if copies:
        warnings.append(f"{label} has {count_of(copies, 'repeated task')}. Copies count as one task here.")
    return warnings


def _reward_warnings(a: Summary, b: Summary) -> list[str]:
    if not a.rewards or not b.rewards or a.rewards.keys() == b.rewards.keys():
        return []
    return [f"the rewards differ: A has {', '.join(a.rewards)}; B has {', '.join(b.rewards)}."]
