"""A list of tasks that is kept in a temporary file, so that their number and size cost no memory."""

import pickle
import tempfile
import weakref
from array import array
from collections.abc import Callable
from functools import cache
from typing import Any

from vftui.tasks.task import AnyTask, Task

_IMMUTABLE = {str, bytes, int, float, bool, type(None)}


class PickleList:
    """A list that only grows, of values that are pickled to a temporary file."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - lives as long as the list
        self._ends = array("q", [0])

    def __len__(self) -> int:
        return len(self._ends) - 1

    def __getitem__(self, position: int) -> Any:
        self._file.seek(self._ends[position])
        return pickle.load(self._file)

    def size(self, position: int) -> int:
        return self._ends[position + 1] - self._ends[position]

    def append(self, value: object) -> None:
        data = pickle.dumps(value)
        if self._file.tell() != self._ends[-1]:  # A seek would flush the buffer.
            self._file.seek(self._ends[-1])
        self._ends.append(self._ends[-1] + self._file.write(data))

    def close(self) -> None:
        self._file.close()


class TaskSpool:
    """A list of tasks, with their data and immutable attributes on disk. Others may be shared, so stay in memory."""

    def __init__(self) -> None:
        self._records = PickleList()
        self._shared: list[tuple[type[AnyTask], dict[str, Any]]] = []
        """The class and the attributes in memory. Most tasksets need one entry for all their tasks."""
        self._can_rebuild: Callable[[type], bool] = cache(_can_be_rebuilt)
        self._previous: dict[str, Any] = {}
        self._whole: dict[int, AnyTask] = {}
        # A task that the taskset or its own attributes still refer to must not be rebuilt as a second object.
        self._alive: weakref.WeakValueDictionary[int, AnyTask] = weakref.WeakValueDictionary()

    def __len__(self) -> int:
        return len(self._records)

    def __getitem__(self, position: int) -> AnyTask:
        if position in self._whole:
            return self._whole[position]
        if (task := self._alive.get(position)) is not None:
            return task
        number, stored = self._records[position]
        cls, shared = self._shared[number]
        rebuilt: AnyTask = object.__new__(cls)
        vars(rebuilt).update(shared, **stored)
        return rebuilt

    def size(self, position: int) -> int:
        """The bytes of the part that is on disk."""
        return self._records.size(position)

    def append(self, task: AnyTask) -> None:
        position = len(self)
        if not (self._can_rebuild(type(task)) and self._write(task)):
            self._whole[position] = task
            self._records.append(None)
        elif type(task).__init__ is not Task.__init__ or len(vars(task)) > 2:
            self._alive[position] = task

    def close(self) -> None:
        self._records.close()

    def _write(self, task: AnyTask) -> bool:
        attributes = vars(task)
        stored = {
            name: value
            for name, value in attributes.items()
            if name == "data" or (_is_immutable(value) and not self._is_repeated_text(name, value))
        }
        shared = {name: value for name, value in attributes.items() if name not in stored}
        if not self._fits_the_last(type(task), shared):
            self._shared.append((type(task), shared))
        self._previous = dict(attributes)
        try:
            self._records.append((len(self._shared) - 1, stored))
        except OSError:
            raise
        except Exception:  # Whatever the data's own types raise when they cannot be pickled.
            return False
        return True

    def _is_repeated_text(self, name: str, value: object) -> bool:
        """Whether a long value is the previous task's too. A corpus that all tasks share is not written for each."""
        return (
            isinstance(value, str | bytes | tuple) and len(value) > 1000 and value is self._previous.get(name)
        )

    def _fits_the_last(self, cls: type[AnyTask], shared: dict[str, Any]) -> bool:
        if not self._shared:
            return False
        last_class, last = self._shared[-1]
        # A task that is given no config makes its own, equal to the others'.
        return (last_class, last.keys()) == (cls, shared.keys()) and all(
            value is last[name] or (name == "config" and value == last[name])
            for name, value in shared.items()
        )


def _is_immutable(value: object) -> bool:
    return type(value) in _IMMUTABLE or (type(value) is tuple and all(map(_is_immutable, value)))


def _can_be_rebuilt(cls: Any) -> bool:
    """Whether an instance is no more than its `__dict__`, and may be let go."""
    has_slots = any(vars(base).get("__slots__") for base in cls.__mro__)
    is_ordinary = cls.__new__ is object.__new__ and not has_slots and not hasattr(cls, "__del__")
    return issubclass(cls, Task) and is_ordinary
