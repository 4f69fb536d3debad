"""Pairs the tasks that an eval loads now with those that its run stored."""

import sqlite3
from collections import defaultdict
from dataclasses import dataclass, field

from vftui.core.formatting import count_of, some_of
from vftui.core.text import Json, content_key, from_json
from vftui.engine.plan.task_cache import TaskCache
from vftui.store.reader import RunReader


@dataclass
class TaskPairing:
    """The tasks that an eval has now, paired by content with those that the run stored."""

    positions: dict[int, int] = field(default_factory=dict)
    """Each task's place in the plan, by its id in the store. New tasks have their ids here already."""
    new: list[int] = field(default_factory=list)
    added: list[int] = field(default_factory=list)
    """The idx of each task that the run does not count yet."""
    removed: list[int] = field(default_factory=list)

    def describe(self) -> list[str]:
        edited = set(self.added) & set(self.removed)
        groups = (
            (sorted(edited), "changed"),
            ([idx for idx in self.added if idx not in edited], "new"),
            (sorted(idx for idx in self.removed if idx not in edited), "gone"),
        )
        return [f"data: {_listed(found, what)}" for found, what in groups if found]


def _listed(indexes: list[int], what: str) -> str:
    return f"{count_of(len(indexes), 'task')} {what} (idx {some_of([*map(str, indexes)])})"


def pair_with_stored(
    stored_tasks: list[sqlite3.Row], tasks: TaskCache, next_id: int, reader: RunReader
) -> TaskPairing:
    """Pair an eval's tasks with the stored ones from `resuming.tasks_of`. New ones get ids from `next_id` on.

    A task also pairs if it differs only in what the settings have put in its data.
    """
    # Equal tasks are paired in order, counted ones first: each list is popped from its end.
    stored: defaultdict[str, list[tuple[int, int, int]]] = defaultdict(list)
    for row in stored_tasks:
        stored[row["key"]].append((row["id"], row["idx"], row["counted"]))
    pairing, other_keys = TaskPairing(), _keys_under_other_settings(stored_tasks, tasks, reader)
    for position, entry in enumerate(tasks.entries()):
        if same := stored.get(other_keys.get(entry.key, entry.key)):
            task_id, _, counted = same.pop()
        else:
            task_id, counted = next_id + len(pairing.new), 0
            pairing.new.append(task_id)
        pairing.positions[task_id] = position
        if not counted:
            pairing.added.append(entry.idx)
    pairing.removed = [idx for left in stored.values() for _, idx, counted in left if counted]
    return pairing


def _keys_under_other_settings(
    stored_tasks: list[sqlite3.Row], tasks: TaskCache, reader: RunReader
) -> dict[str, str]:
    """By a task's key, that of the stored task that is the same apart from `TaskData._FROM_SETTINGS`."""
    if not (stored_tasks and (first := tasks.task(0).data)._FROM_SETTINGS):
        return {}
    left_out = {*first._NOT_IN_KEY, *first._FROM_SETTINGS}

    def rest(data: Json) -> str:
        return content_key({name: value for name, value in data.items() if name not in left_out})

    # Those that the run counts come last, and so win.
    stored = {rest(reader.task(row["id"]).data): row["key"] for row in stored_tasks}
    return {entry.key: stored.get(rest(from_json(entry.data)), entry.key) for entry in tasks.entries()}
