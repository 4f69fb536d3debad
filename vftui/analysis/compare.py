"""Two runs, task by task. Every difference is B minus A, so a task is won when B did better."""

import time
from collections import Counter
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from vftui.analysis import statistics
from vftui.analysis.fields import flatten
from vftui.analysis.statistics import Interval
from vftui.analysis.summary import SCHEMA_VERSION, Summary
from vftui.analysis.tally import Tally
from vftui.core.formatting import count_of
from vftui.core.messages import as_messages, text_of
from vftui.core.text import Json, one_line, to_json_text
from vftui.core.timing import Phase
from vftui.store.aggregates import task_keys
from vftui.store.reader import RunReader
from vftui.store.rows import RolloutRow

Outcome = Literal["lost", "won", "unscored", "tied", "only_a", "only_b"]
OUTCOMES: tuple[Outcome, ...] = ("lost", "won", "unscored", "tied", "only_a", "only_b")
"""In the order that tasks are listed. `unscored` is in both runs, with no reward in one or both."""


@dataclass(slots=True)
class Side:
    """One run's rollouts of one task, and of any copies of it. The three lists run in step."""

    task_id: int
    task_ref: str
    title: str | None
    rollout_ids: list[int] = field(default_factory=list)
    """For `RunReader.attempt`."""
    rollout_names: list[str] = field(default_factory=list)
    rewards: list[float | None] = field(default_factory=list)

    def add(self, row: RolloutRow) -> None:
        self.rollout_ids.append(row.id)
        self.rollout_names.append(row.name)
        self.rewards.append(row.reward if row.phase is Phase.SUCCESS else None)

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
    a: Summary
    b: Summary
    tasks: list[TaskPair]
    """The worst regressions first."""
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


def compare_runs(first: RunReader, second: RunReader) -> Comparison:
    (a, sides_a, copies_a), (b, sides_b, copies_b) = _read(first), _read(second)
    tasks = [_pair(key, sides_a.get(key), sides_b.get(key)) for key in sides_a | sides_b]
    tasks.sort(key=lambda pair: (OUTCOMES.index(pair.outcome), -abs(pair.difference or 0)))
    found = Counter(pair.outcome for pair in tasks)
    counts = {outcome: found[outcome] for outcome in OUTCOMES}
    paired = [pair for pair in tasks if pair.difference is not None]
    differences = [pair.difference or 0.0 for pair in paired]
    means_a, means_b = ([getattr(pair, side).mean for pair in paired] for side in "ab")
    return Comparison(
        a=a,
        b=b,
        tasks=tasks,
        counts=counts,
        mean_a=statistics.average(means_a) if paired else None,
        mean_b=statistics.average(means_b) if paired else None,
        difference=statistics.average(differences) if paired else None,
        ci95=statistics.paired_interval(differences, statistics.within_unit(means_a + means_b)),
        config_changes=_config_changes(a.run.config, b.run.config),
        warnings=[
            *_pairing_warnings(counts),
            *_run_warnings("A", a, copies_a),
            *_run_warnings("B", b, copies_b),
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


def _read(reader: RunReader) -> tuple[Summary, dict[str, Side], int]:
    """The summary, the rollouts by task key, and how many tasks are copies of another.

    Copies are pooled: matching them up one to one would be arbitrary, and they are not new evidence.
    """
    run, keys = reader.info(), task_keys(reader)
    tally = Tally.of(run)
    sides: dict[str, Side] = {}
    task_ids: set[int] = set()
    for row in reader.rollouts():
        tally.add(row)
        if row.counted and (key := keys.get(row.task_id)):
            if key not in sides:
                sides[key] = Side(row.task_id, row.task_ref, row.task_title)
            sides[key].add(row)
            task_ids.add(row.task_id)
    return tally.summary(run), sides, len(task_ids) - len(sides)


def _pair(key: str, a: Side | None, b: Side | None) -> TaskPair:
    if a is None or b is None:
        return TaskPair(key, "only_a" if a else "only_b", None, a, b)
    before, after = a.mean, b.mean
    if before is None or after is None:
        return TaskPair(key, "unscored", None, a, b)
    if abs(after - before) < statistics.SAME_WITHIN:
        return TaskPair(key, "tied", 0.0, a, b)
    return TaskPair(key, "won" if after > before else "lost", after - before, a, b)


def _config_changes(first: Json, second: Json) -> list[ConfigChange]:
    a, b = flatten(_lists_opened(first)), flatten(_lists_opened(second))
    return [ConfigChange(key, a.get(key), b.get(key)) for key in a | b if a.get(key) != b.get(key)]


def _lists_opened(value: Any) -> Any:
    """A list of tables, such as the judges, by position: so a change names the one key that differs."""
    if isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
        value = dict(enumerate(value))
    return {key: _lists_opened(item) for key, item in value.items()} if isinstance(value, dict) else value


def _pairing_warnings(counts: dict[Outcome, int]) -> list[str]:
    only_a, only_b = counts["only_a"], counts["only_b"]
    shared = sum(counts.values()) - only_a - only_b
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
