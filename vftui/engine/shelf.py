"""Holds a run's tasks until their turn, on disk, so that 100,000 of them cost no memory."""

import pickle
import tempfile
from array import array
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from vftui.config.select import SelectConfig
from vftui.core.errors import InputError
from vftui.core.task_data import TaskData
from vftui.core.text import content_key, from_json, to_json_text
from vftui.plugins.modules import explain
from vftui.tasks.system_prompts import with_system_prompt
from vftui.tasks.task import AnyTask, Task
from vftui.tasks.taskset import AnyTaskset, stream_tasks

_OPTIONAL_FIELDS = {name for name, field in TaskData.model_fields.items() if not field.is_required()}
_PLAIN = {str, int, float, bool, type(None)}


class TaskEntry(NamedTuple):
    """A task as the store keeps it."""

    idx: int
    key: str
    title: str | None
    type: str
    data: str


def entry_of(task: AnyTask) -> TaskEntry:
    data = to_json_text(_ordered(task.data.model_dump(warnings=False)))
    content = from_json(data)
    # Standard fields left unset stay out of the key, so that it survives a release that adds one.
    for name in _OPTIONAL_FIELDS & content.keys():
        if isinstance(content[name], dict):
            content[name] = {key: value for key, value in content[name].items() if value is not None} or None
        if content[name] is None:
            del content[name]
    for name in task.data._NOT_IN_KEY:
        content.pop(name, None)
    return TaskEntry(task.data.idx, content_key(content), task.data.name, type(task).__name__, data)


def _ordered(value: Any) -> Any:
    """A set comes out in another order in each process, which would change the task's key."""
    if isinstance(value, dict):
        return {key: item if type(item) in _PLAIN else _ordered(item) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    return [_ordered(item) for item in value] if isinstance(value, list | tuple) else value


class TaskShelf:
    def __init__(self) -> None:
        self.system_prompt: str | None = None
        """Replaces each task's own. It stays out of the entries, so that runs pair up across prompts."""
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - lives as long as the shelf
        self._offsets = array("q")
        self._kept: dict[int, AnyTask] = {}
        self._first: AnyTask | None = None

    def __len__(self) -> int:
        return len(self._offsets)

    def close(self) -> None:
        self._file.close()

    def fill(
        self,
        taskset: AnyTaskset,
        num_tasks: int | None,
        shuffle: bool,
        seed: int,
        check: Callable[[AnyTask], None],
        select: SelectConfig | None = None,
    ) -> None:
        name = taskset.config.name
        try:
            for task in stream_tasks(taskset, num_tasks, shuffle, seed, select):
                if not isinstance(task, Task) or not isinstance(getattr(task, "data", None), TaskData):
                    raise InputError(
                        f"taskset '{name}': load() gave a {type(task).__name__}. "
                        "It must give tasks, such as MyTask(MyData(idx=0, prompt=...), self.config.task)."
                    )
                if abs(task.data.idx) >= 2**63:
                    raise InputError(
                        f"taskset '{name}': idx {task.data.idx} is too large; number tasks from 0."
                    )
                check(self._prompted(task))
                self._add(task)
        except InputError:
            raise
        except (Exception, SystemExit) as error:
            raise InputError(f"taskset '{name}' failed to load: {explain(error)}") from error
        if not self:
            raise InputError(f"taskset '{name}' has no tasks.")

    def entries(self) -> Iterator[TaskEntry]:
        return map(self.entry, range(len(self)))

    def entry(self, position: int) -> TaskEntry:
        return self._read(position)[0]

    def task(self, position: int) -> AnyTask:
        if position in self._kept:
            return self._kept[position]
        assert self._first is not None
        return type(self._first)(pickle.loads(self._read(position)[1]), self._first.config)

    def _prompted(self, task: AnyTask) -> AnyTask:
        return task if self.system_prompt is None else with_system_prompt(task, self.system_prompt)

    def _add(self, task: AnyTask) -> None:
        entry, task = entry_of(task), self._prompted(task)
        self._first = self._first or task
        data = self._pickled(task)
        if not data:
            self._kept[len(self)] = task
        self._offsets.append(self._file.seek(0, 2))
        pickle.dump((entry, data), self._file)

    def _pickled(self, task: AnyTask) -> bytes:
        """Its data, if that alone is enough to build the task again."""
        first = self._first
        assert first is not None
        plain = type(task).__init__ is Task.__init__ and vars(task).keys() == {"data", "config"}
        if task is first or not plain or type(task) is not type(first) or task.config != first.config:
            return b""
        try:
            return pickle.dumps(task.data)
        except Exception:
            return b""

    def _read(self, position: int) -> tuple[TaskEntry, bytes]:
        self._file.seek(self._offsets[position])
        stored: tuple[TaskEntry, bytes] = pickle.load(self._file)
        return stored
