"""Two evals, task by task. Every difference is B minus A."""

import shlex
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from vftui.analysis.causes import Cause
from vftui.analysis.comparing.pairing import (
    Rule,
    TaskMeans,
    chose_the_tasks,
    read_tasks,
    task_field,
    value_text,
)
from vftui.analysis.comparing.task_pairs import Outcome, TaskPairs
from vftui.analysis.comparing.verdict import Difference, PairedMeans, group_differences, paired_difference
from vftui.analysis.present.origins import origin_warnings
from vftui.analysis.present.roles import left_out, pooled_warning
from vftui.analysis.present.summary import steered_warning
from vftui.analysis.results import MOST_GROUPS, find_failures, summarise, value_order
from vftui.analysis.summary import SCHEMA_VERSION, Summary
from vftui.core.errors import InputError
from vftui.core.formatting import count_of
from vftui.core.text import Json, flatten, one_line
from vftui.store.filtering.fields import Fields
from vftui.store.filtering.filters import Filter
from vftui.store.queries.aggregates import task_data
from vftui.store.queries.failures import lowest_scoring
from vftui.store.reader import RunReader
from vftui.store.rows import BEATEN, WON

NOT_A_FAIR_TEST = (
    "one run's results chose the other's tasks, which would move on any second try. For a test, run the old "
    "settings with the same --from and --where, and compare with that."
)
_MOST_ANSWERS_READ = 500
_PAIRED_BY: dict[Rule, str] = {
    "key": "all of their data",
    "name": "their names, which do not show an edit to a task's files",
    "prompt": "the last message of their prompts and the fields that both runs have",
    "data": "the fields that both runs have, without their prompts",
    "position": "their position, since the rest of their data agrees",
}


@dataclass(frozen=True, slots=True)
class ConfigChange:
    key: str
    a: Any
    b: Any


@dataclass(frozen=True, slots=True)
class Group:
    """The tasks of both runs that have one value in a field."""

    value: Any
    difference: Difference

    def to_json(self) -> Json:
        found = self.difference
        counts = {name: getattr(found, name) for name in ("paired", "lost", "won", "tied")}
        adjusted = {"adjusted_p_value": found.adjusted_p_value}
        return {"value": self.value, **found.to_json(), **adjusted, "counts": counts}


@dataclass(frozen=True, slots=True, kw_only=True)
class Comparison:
    """Two evals compared. Their readers must stay open for as long as `tasks` is read."""

    a: Summary
    b: Summary
    tasks: TaskPairs
    difference: Difference
    pair_by: str | None
    by: str | None
    groups: list[Group]
    config_changes: list[ConfigChange]
    changed_answers: int
    """How many of the tasks that differ most have another expected answer in each run."""
    lost_causes: list[Cause]
    """Why B's lowest-scoring rollout of each lost task failed. A pass or partial credit may have no cause."""

    @property
    def counts(self) -> dict[Outcome, int]:
        return self.tasks.counts

    @property
    def paired(self) -> int:
        return self.difference.paired

    @property
    def shared(self) -> int:
        """How many tasks are in both runs, scored or not."""
        return self.paired + self.counts["unscored"]

    @property
    def same_tasks(self) -> bool:
        return self.shared == len(self.tasks)

    @property
    def warnings(self) -> list[str]:
        where = self.a.where
        return [
            *([f"only the rollouts of each run that match `{where}` are compared."] if where else []),
            *([NOT_A_FAIR_TEST] if chose_the_tasks(self.a.run, self.b.run) else []),
            *(self._pairing_warnings() if self.shared else [self.why_nothing_pairs()]),
            *self._run_warnings("A", self.a, self.tasks.a),
            *self._run_warnings("B", self.b, self.tasks.b),
            *self._reward_warnings(),
        ]

    def why_nothing_pairs(self) -> str:
        if self.a.where:
            return (
                "no task matches the filter in both runs. Widen it or, if the runs word their tasks "
                "differently, name a field that identifies a task with --pair-by FIELD."
            )
        if self.pair_by:
            return f"no task is in both runs: they share no value of '{self.pair_by}'. Give --pair-by another field."
        tasksets = [one_line(summary.run.taskset) for summary in (self.a, self.b)]
        keys = [change.key for change in self.config_changes if change.key.startswith("taskset.")]
        cause = f"they differ in {', '.join(keys[:5])}" if keys else "their tasks' data differs"
        if tasksets[0] != tasksets[1]:
            cause = f"A ran {tasksets[0]} and B ran {tasksets[1]}"
        return (
            f"no task is in both runs: {cause}. If they do hold the same tasks, "
            "name a field that identifies a task with --pair-by FIELD, such as an id, or idx for its position."
        )

    def to_json(self) -> Json:
        """All but the tasks, which may be too many to hold."""
        now = time.time()
        groups = {"by": self.by, "groups": [group.to_json() for group in self.groups]} if self.by else {}
        return {
            "schema_version": SCHEMA_VERSION,
            "a": {**self.a.to_json(), "seconds": self.a.run.elapsed(now) if self.a.run.has_times else None},
            "b": {**self.b.to_json(), "seconds": self.b.run.elapsed(now) if self.b.run.has_times else None},
            **self.difference.to_json(),
            "counts": {"paired": self.paired, **{str(name): n for name, n in self.counts.items()}},
            "lost_causes": [each.to_json() for each in self.lost_causes],
            "same_tasks": self.same_tasks,
            "pairing": {"rule": self.tasks.a.rule, "field": self.pair_by},
            **groups,
            "config_changes": [asdict(change) for change in self.config_changes],
            "warnings": self.warnings,
        }

    def _pairing_warnings(self) -> Iterator[str]:
        counts, rule = self.counts, self.tasks.a.rule
        if not self.same_tasks:
            yield (
                f"the task sets differ: {count_of(self.shared, 'task')} in both, "
                f"{counts['only_a']:,} only in A, {counts['only_b']:,} only in B."
            )
        # Tasks that are all the very same leave nothing to doubt.
        if rule in _PAIRED_BY and not (rule == "key" and self.same_tasks):
            yield f"tasks are paired by {_PAIRED_BY[rule]}, and not by their source. --pair-by FIELD overrides that."
        if self.changed_answers:
            yield (
                f"the expected answer has changed for at least {count_of(self.changed_answers, 'task')} won or "
                "lost. `vftui rescore A CONFIG` marks A by the new answers."
            )
        if counts["unscored"]:
            yield f"left out: {count_of(counts['unscored'], 'task')} with no reward in A or in B."

    def _run_warnings(self, label: str, summary: Summary, tasks: TaskMeans) -> Iterator[str]:
        if unfinished := summary.rollouts.unfinished:
            yield f"{label} has {count_of(unfinished, 'unfinished rollout')}."
        if steered := steered_warning(label, summary):
            yield steered
        if pooled := pooled_warning(label, summary):
            yield pooled
        if lacks := left_out(summary):
            yield f"the mean of {label} is {one_line(lacks, 400)}."
        if summary.run.evals[0].stop_reason in (BEATEN, WON):
            yield (
                f"a race stopped {label} because of its results, so this test, "
                "which is for a fixed number of tasks, is only approximate."
            )
        if self.a.run.path != self.b.run.path:
            yield from origin_warnings(label, summary.run)
        elif label == "A":
            yield from origin_warnings("the run", summary.run)
        if lacking := tasks.without_value:
            yield f"{label} has {count_of(lacking, 'task')} with no '{self.pair_by}' to pair by."
        copies = sum(map(len, tasks.copies.values()))
        if copies and self.pair_by:
            yield f"{label} has {count_of(copies, 'repeat')} of '{self.pair_by}'. Tasks that share one count as one."
        elif copies:
            yield f"{label} has {count_of(copies, 'repeated task')}. Copies count as one task here."

    def _reward_warnings(self) -> Iterator[str]:
        a, b = self.a.rewards, self.b.rewards
        if a and b and a.keys() != b.keys():
            yield f"the rewards differ: A has {', '.join(a)}; B has {', '.join(b)}."


def compare_runs(
    first: RunReader,
    second: RunReader,
    where: Filter | None = None,
    pair_by: str | None = None,
    by: str | None = None,
) -> Comparison:
    """Pair the tasks of two evals. A filter is applied to each first, and `by` names a field to group by."""
    a, b = (_one_eval(summarise(reader, where)) for reader in (first, second))
    pairs = TaskPairs(*read_tasks([first, second], where, pair_by))
    field, groups = (None, []) if by is None else _groups(pairs, by)
    difference = paired_difference(pairs.means)
    if chose_the_tasks(a.run, b.run):
        difference = difference.untested()
        groups = [Group(each.value, each.difference.untested()) for each in groups]
    ours, theirs = (flatten(summary.run.config, opens_lists=True) for summary in (a, b))
    if len({source and source.tool for source in (a.run.imported_from, b.run.imported_from)}) > 1:
        # What one tool's run does not say is unknown, and so is no change.
        known = [key for key in ours if ours[key] != "" != theirs.get(key, "")]
        if a.run.roles or b.run.roles:  # Each role has a harness of its own.
            known = [key for key in known if not key.startswith("harness.")]
        ours, theirs = ({key: own[key] for key in known} for own in (ours, theirs))
    changed = (key for key in ours | theirs if _is_a_change(key, ours.get(key), theirs.get(key)))
    return Comparison(
        a=a,
        b=b,
        tasks=pairs,
        difference=difference,
        pair_by=pair_by,
        by=field,
        groups=groups,
        config_changes=[ConfigChange(key, ours.get(key), theirs.get(key)) for key in changed],
        changed_answers=_count_changed_answers(pairs, a, b),
        lost_causes=_lost_causes(pairs, b),
    )


def _is_a_change(key: str, a: object, b: object) -> bool:
    """Whether a setting differs. An empty key of `[select]` counts as unset, and `select.found` is no setting."""
    is_idle = key.startswith("select.") and not (a or b)
    return a != b and not is_idle and not key.startswith("select.found.")


def _lost_causes(pairs: TaskPairs, b: Summary) -> list[Cause]:
    if not pairs.counts["lost"]:
        return []
    chosen = lowest_scoring(pairs.b.reader, pairs.lost_in_b(), pairs.b.chosen)
    return find_failures(Fields(pairs.b.reader, b.run), chosen).causes([b.run.evals[0].id])


def _count_changed_answers(pairs: TaskPairs, a: Summary, b: Summary) -> int:
    """Count the tasks won or lost whose expected answer differs, as it does after a row's answer is corrected."""
    if any(each.run.config["taskset"].get("shuffle_choices") for each in (a, b)):
        return 0  # The answer is a letter, which moves with the choices.
    differing = [*pairs.first("lost", _MOST_ANSWERS_READ), *pairs.first("won", _MOST_ANSWERS_READ)]
    edited = [
        (each.a, each.b) for each in differing if each.a and each.b and each.a.task_key != each.b.task_key
    ]
    ours, theirs = (
        task_data(tasks.reader, [sides[at].task_id for sides in edited])
        for at, tasks in enumerate((pairs.a, pairs.b))
    )
    return sum(
        value_text(x.get("answer")) != value_text(y.get("answer")) for x, y in zip(ours, theirs, strict=True)
    )


def _one_eval(summary: Summary) -> Summary:
    if not summary.evals:
        return summary
    addresses = "".join(f"\n  {shlex.quote(each.run.address)}" for each in summary.evals)
    raise InputError(
        f"{summary.run.path} holds several evals. `vftui table` ranks them all. To compare one, name it:{addresses}"
    )


def _groups(pairs: TaskPairs, name: str) -> tuple[str, list[Group]]:
    """Split the paired tasks by a field, and return its full name and the groups.

    A task has its value in A, or in B if only that run has the field.
    """
    places: Sequence[int] = range(len(pairs.a.ids))
    try:
        field = task_field(pairs.a.reader, name, "--by")
        values = list(pairs.a.values_of(field))
    except InputError:
        field, places = task_field(pairs.b.reader, name, "--by"), pairs.places_in_b
        values = list(pairs.b.values_of(field))
    found: dict[str, tuple[Any, PairedMeans]] = {}
    means_b = pairs.b.means
    for place, before, other in zip(places, pairs.a.means, pairs.places_in_b, strict=True):
        if other < 0:
            continue
        if (text := value_text(values[place])) not in found:
            if len(found) == MOST_GROUPS:
                raise InputError(f"'{name}' has over {MOST_GROUPS:,} values. --json lists every task.")
            found[text] = values[place], Counter()
        if before is not None and (after := means_b[other]) is not None:
            found[text][1][before, after] += 1
    ordered = sorted(found.values(), key=lambda group: value_order(group[0]))
    differences = group_differences([means for _, means in ordered])
    return field.name, [Group(value, each) for (value, _), each in zip(ordered, differences, strict=True)]
