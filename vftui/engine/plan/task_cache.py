"""Holds a run's tasks until their turn, on disk, so that 100,000 of them cost no memory."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any

from vftui.config.run import RunConfig
from vftui.core.errors import InputError
from vftui.core.task_data import TaskData
from vftui.core.text import TooDeep, content_key, exact_json, is_too_deep, to_json_text
from vftui.plugins.loading import as_input_error
from vftui.store.lifecycle import TaskEntry, index_fields
from vftui.tasks.plugged import check_passed_on
from vftui.tasks.selecting import stream_tasks
from vftui.tasks.spool import PickleList, TaskSpool
from vftui.tasks.task import AnyTask, Task, with_system_prompt
from vftui.tasks.taskset import AnyTaskset

_OPTIONAL_FIELDS = {"name", "description", "system_prompt", "image", "workdir", "timeout", "resources"}
_PLAIN = {str, int, float, bool, type(None)}


def entry_of(task: AnyTask) -> TaskEntry:
    """The task as the store keeps it, with the hashes that identify it."""
    return entry_of_data(task.data, type(task).__name__, task._vftui_source)


def entry_of_data(data: TaskData, type_name: str, source: str | None) -> TaskEntry:
    fields = data.model_dump(warnings=False)
    try:
        text = to_json_text(_ordered(fields))
        content = exact_json(text)
    except (ValueError, RecursionError):
        if not is_too_deep(fields):
            raise
        raise InputError(
            f"the data of task {data.idx} is {TooDeep()}. Flatten it, or keep the deep part as text."
        ) from None
    # Standard fields left unset stay out of the key. Those not listed here are left out of the dump.
    for name in _OPTIONAL_FIELDS & content.keys():
        if isinstance(content[name], dict):
            content[name] = {key: value for key, value in content[name].items() if value is not None} or None
        if content[name] is None:
            del content[name]
    indexed = index_fields(content)
    for name in data._NOT_IN_KEY:
        content.pop(name, None)
    key = content_key(content)
    source = source or (content_key(content) if content.pop("system_prompt", None) else key)
    return TaskEntry(data.idx or 0, key, source, data.name, type_name, text, *indexed)


def _ordered(value: Any) -> Any:
    """Sort each set. It comes out in another order in each process, which would change the task's key."""
    if isinstance(value, dict):
        return {key: item if type(item) in _PLAIN else _ordered(item) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    return [_ordered(item) for item in value] if isinstance(value, list | tuple) else value


def loading(taskset: AnyTaskset) -> AbstractContextManager[None]:
    """Turn whatever a taskset's code raises into an InputError."""
    return as_input_error(f"taskset '{taskset.config.name}' failed to load")


def checked(taskset: AnyTaskset, task: object) -> AnyTask:
    """Raise InputError unless what `load()` gave is a task that can be stored."""
    if not isinstance(task, Task) or not isinstance(getattr(task, "data", None), TaskData):
        raise InputError(
            f"taskset '{taskset.config.name}': load() gave a {type(task).__name__}. "
            "It must give tasks, such as MyTask(MyData(idx=0, prompt=...), self.config.task)."
        )
    if abs(task.data.idx or 0) >= 2**63:
        raise InputError(
            f"taskset '{taskset.config.name}': idx {task.data.idx} is too large; number tasks from 0."
        )
    if getattr(task, "config", None) is not taskset.config.task:
        check_passed_on(task, taskset.config.task)
    return task


class TaskCache:
    """An eval's tasks, by their position in the order of loading."""

    def __init__(self, system_prompt: str | None = None) -> None:
        self.content = hashlib.sha256()
        """A hash of every entry, by which evals with the very same tasks are found."""
        self.system_prompt = system_prompt
        """Replaces each task's own. It stays out of the entries, so that runs pair up across prompts."""
        self._entries = PickleList()
        self._tasks = TaskSpool()

    def __len__(self) -> int:
        return len(self._tasks)

    def close(self) -> None:
        self._entries.close()
        self._tasks.close()

    def fill(self, taskset: AnyTaskset, config: RunConfig, check: Callable[[AnyTask], None]) -> None:
        with loading(taskset):
            selection = config.num_tasks, config.shuffle, config.seed, config.select
            for task in stream_tasks(taskset, *selection, needs_random_order=config.race):
                check(self._prompted(checked(taskset, task)))
                self._add(task)
        if not self:
            raise InputError(f"taskset '{taskset.config.name}' has no tasks.")

    def entries(self) -> Iterator[TaskEntry]:
        return map(self.entry, range(len(self)))

    def entry(self, position: int) -> TaskEntry:
        return TaskEntry(*self._entries[position])

    def task(self, position: int) -> AnyTask:
        return self._tasks[position]

    def size(self, position: int) -> int:
        """About how many bytes taking the task brings into memory."""
        return self._tasks.size(position)

    def _prompted(self, task: AnyTask) -> AnyTask:
        return task if self.system_prompt is None else with_system_prompt(task, self.system_prompt)

    def _add(self, task: AnyTask) -> None:
        self._entries.append(tuple(entry := entry_of(task)))
        self.content.update(f"{entry.type}{entry.source}{entry.data}".encode())
        self._tasks.append(self._prompted(task))
