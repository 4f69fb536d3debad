"""A run's results, split by a field of its tasks or of its rollouts."""

import json
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from vftui.analysis.fields import set_fields
from vftui.analysis.summary import Summary
from vftui.analysis.tally import Tally
from vftui.core.errors import InputError, did_you_mean
from vftui.core.text import Json, one_line
from vftui.store.aggregates import counted_tasks, score_names
from vftui.store.reader import RunReader
from vftui.store.rows import RolloutRow

MOST_GROUPS = 20_000

_MOST_LISTED = 60
_ROLLOUT_FIELDS: dict[str, Callable[[RolloutRow], Any]] = {
    "stop_condition": lambda row: row.stop_condition,
    "phase": lambda row: str(row.phase),
    "error.type": lambda row: row.error and row.error.type,
    "error.phase": lambda row: row.error and row.error.phase,
    "truncated": lambda row: row.truncated,
    "num_turns": lambda row: row.turns,
    "rollout": lambda row: row.number,
    "attempt": lambda row: row.attempt,
}


@dataclass(frozen=True, slots=True)
class Group:
    value: Any
    """None for the rollouts that lack the field."""
    summary: Summary

    def to_json(self) -> Json:
        return {"value": self.value, **self.summary.results_json()}


@dataclass(frozen=True, slots=True)
class Breakdown:
    field: str
    """Its full name."""
    whole: Summary
    groups: list[Group]

    def to_json(self) -> Json:
        return {
            **self.whole.to_json(),
            "by": self.field,
            "groups": [group.to_json() for group in self.groups],
        }


def break_down(reader: RunReader, name: str) -> Breakdown:
    run, of_tasks = reader.info(), _task_fields(reader, name)
    field = _full_name(name, list(of_tasks), [*_ROLLOUT_FIELDS, *score_names(reader)])
    value_of = _getter(field, of_tasks)
    whole = Tally.of(run)
    groups: dict[object, tuple[Any, Tally]] = {}
    for row in reader.rollouts():
        whole.add(row)
        if not row.counted:
            continue
        value = value_of(row)
        # With its type, since Python takes 1 and True for the same key.
        key = type(value), json.dumps(value, sort_keys=True) if isinstance(value, list | dict) else value
        if key not in groups:
            if len(groups) == MOST_GROUPS:
                raise InputError(f"'{name}' has over {MOST_GROUPS:,} values. Use `vftui export` to see each.")
            groups[key] = value, Tally.of(run)
        groups[key][1].add(row)
    ordered = sorted(groups.values(), key=lambda group: _order(group[0]))
    return Breakdown(
        field, whole.summary(run), [Group(value, tally.summary(run)) for value, tally in ordered]
    )


def _task_fields(reader: RunReader, name: str) -> dict[str, dict[int, Any]]:
    """Every field of the tasks. Those that `name` may mean come with their values, by task."""
    fields: defaultdict[str, dict[int, Any]] = defaultdict(dict)
    ending = name.rpartition(".")[2]
    for task in counted_tasks(reader):
        for field, value in set_fields(task.data).items():
            values = fields[field]
            if field.endswith(ending):
                values[task.id] = value
    return fields


def _full_name(name: str, of_tasks: list[str], of_rollouts: list[str]) -> str:
    """A task's field goes by `task.` and its path. The end of a name will do, where it fits only one."""
    known = [*of_rollouts, *(f"task.{field}" for field in of_tasks)]
    for exact in (name, f"task.{name}"):
        if exact in known:
            return exact
    fitting = [field for field in known if field.endswith(f".{name}")]
    # `type` is far more often a dataset's column than short for `error.type`.
    fitting = [field for field in fitting if field.startswith("task.")] or fitting
    if len(fitting) == 1:
        return fitting[0]
    if fitting:
        raise InputError(f"'{name}' fits several fields. Name one of: {_listed(fitting)}.")
    raise InputError(
        f"this run has no field '{name}'.{did_you_mean(name, [*of_tasks[:1000], *of_rollouts])}\n"
        f"  Its tasks have: {_listed(of_tasks)}\n  Its rollouts have: {_listed(of_rollouts)}"
    )


def _getter(field: str, of_tasks: dict[str, dict[int, Any]]) -> Callable[[RolloutRow], Any]:
    if field in _ROLLOUT_FIELDS:
        return _ROLLOUT_FIELDS[field]
    kind, _, name = field.partition(".")
    if kind != "task":
        return lambda row: getattr(row, kind).get(name)
    return lambda row: of_tasks[name].get(row.task_id)


def _order(value: Any) -> tuple[bool, bool, float, str]:
    """Numbers by size, also those that a CSV file gave as text; then the rest; then the missing."""
    if isinstance(value, str) and len(value) < 20 and value.isdecimal():
        return False, False, int(value), value
    number = isinstance(value, int | float)
    return value is None, not number, value if number else 0, str(value)


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_LISTED:,} more" if len(names) > _MOST_LISTED else ""
    return ", ".join(one_line(name, 80) for name in names[:_MOST_LISTED]) + more
