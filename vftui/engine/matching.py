"""Pairs the tasks that a taskset gives now with those that a run stored, by content."""

from collections import defaultdict
from dataclasses import dataclass, field

from vftui.core.formatting import count_of
from vftui.engine.shelf import TaskShelf
from vftui.store.reader import RunReader

_TASKS = """SELECT t.id, t.idx, t.key, max(r.counted) FROM tasks t JOIN rollouts r ON r.task_id = t.id
            GROUP BY t.id ORDER BY max(r.counted), t.id DESC"""


@dataclass
class TaskMatch:
    positions: dict[int, int] = field(default_factory=dict)
    """Each task's place on the shelf, by its id in the store. New tasks have their ids here already."""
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
    shown = [*map(str, indexes[:8]), *(["…"] if len(indexes) > 8 else [])]
    return f"{count_of(len(indexes), 'task')} {what} (idx {', '.join(shown)})"


def match_tasks(reader: RunReader, shelf: TaskShelf) -> TaskMatch:
    # Equal tasks are paired in order, counted ones first: each list is popped from its end.
    stored: defaultdict[str, list[tuple[int, int, int]]] = defaultdict(list)
    next_id = 0
    for task_id, idx, key, counted in reader.query(_TASKS):
        stored[key].append((task_id, idx, counted))
        next_id = max(next_id, task_id + 1)
    match = TaskMatch()
    for position, entry in enumerate(shelf.entries()):
        if stored.get(entry.key):
            task_id, _, counted = stored[entry.key].pop()
        else:
            task_id, counted = next_id + len(match.new), 0
            match.new.append(task_id)
        match.positions[task_id] = position
        if not counted:
            match.added.append(entry.idx)
    match.removed = [idx for left in stored.values() for _, idx, counted in left if counted]
    return match
