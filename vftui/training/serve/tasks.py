"""A server's tasks, by index. Those of an infinite taskset are made when they are first asked for."""

import asyncio
import threading
from collections.abc import Callable
from functools import cached_property

from vftui.config.run import RunConfig
from vftui.core.errors import InputError
from vftui.engine.plan.task_cache import TaskCache, entry_of
from vftui.store.lifecycle import TaskEntry
from vftui.tasks.task import AnyTask
from vftui.tasks.taskset import AnyTaskset

MOST_GENERATED = 1_000_000
_POLL_SECONDS = 0.01


class _Closed(BaseException):
    """Ends the generating thread. Not an Exception, which would be taken for the taskset's."""


class ServedTasks(TaskCache):
    """The tasks of a server.

    An infinite taskset runs in a thread of its own, so that a far or slow task holds up no other request.
    """

    def __init__(self, system_prompt: str | None) -> None:
        super().__init__(system_prompt)
        self.is_infinite = False
        self._lock = threading.Condition()
        self._wanted: list[int] = []
        self._closed = False
        self._end: str | None = None
        """Why no further task will come."""

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._lock.notify_all()
            super().close()

    def fill(self, taskset: AnyTaskset, config: RunConfig, check: Callable[[AnyTask], None]) -> None:
        fill, self._check = super().fill, check
        has_end = config.num_tasks is not None or (config.select and config.select.include.end is not None)
        if has_end or not taskset.INFINITE:
            return fill(taskset, config, check)

        def generate() -> None:
            end = "the taskset failed."
            try:
                fill(taskset, config.model_copy(update={"num_tasks": MOST_GENERATED}), lambda task: None)
                end = f"the taskset ended after {len(self):,} tasks."
            except (InputError, _Closed) as error:
                end = str(error)
            finally:
                with self._lock:
                    self._end = end
                    self._lock.notify_all()

        self.is_infinite = True
        threading.Thread(target=generate, name="taskset", daemon=True).start()
        with self._lock:
            self._lock.wait_for(lambda: len(self) or self._end)
        if not len(self):
            raise InputError(self._end)
        check(self.task(0))

    async def fetch(self, index: int) -> AnyTask:
        """Return a task, generating it first if need be. Raises InputError if there is none, or it cannot be run."""
        limit = MOST_GENERATED if self.is_infinite else len(self)
        if not 0 <= index < limit:
            raise InputError(f"there is no task {index}: the indices go from 0 to {limit - 1}.")
        if index >= len(self):
            await self._generate(index)
        task = self.task(index)
        if self.is_infinite:
            self._check(task)
        return task

    async def find(self, idx: int, key: str, guess: int) -> int:
        """The index of a task that a client loaded for itself, where it had the index `guess`."""
        for index in (guess, idx):
            if 0 <= index < (MOST_GENERATED if self.is_infinite else len(self)):
                await self.fetch(index)
                entry = self.entry(index)
                if (entry.idx, entry.key) == (idx, key):
                    return index
        index = -1 if self.is_infinite else (await asyncio.shield(self._indices)).get((idx, key), -1)
        if index < 0:
            raise InputError(f"task {idx} is not among the server's tasks. Give both the same taskset.")
        return index

    def entry(self, position: int) -> TaskEntry:
        return entry_of(self._as_loaded(position))

    def task(self, position: int) -> AnyTask:
        return self._prompted(self._as_loaded(position))

    @cached_property
    def _indices(self) -> asyncio.Future[dict[tuple[int, str], int]]:
        def build() -> dict[tuple[int, str], int]:
            return {(entry.idx, entry.key): index for index, entry in enumerate(self.entries())}

        return asyncio.ensure_future(asyncio.to_thread(build))

    async def _generate(self, index: int) -> None:
        with self._lock:
            self._wanted.append(index)
            self._lock.notify_all()
        try:
            while index >= len(self) and self._end is None:
                await asyncio.sleep(_POLL_SECONDS)
        finally:
            with self._lock:
                self._wanted.remove(index)
        if index >= len(self):
            raise InputError(f"there is no task {index}: {self._end}")

    def _add(self, task: AnyTask) -> None:
        """Store a task. The thread of an infinite taskset then waits until a later one is wanted.

        Only the data is kept: most tasks on the way to a far one are never asked for.
        """
        with self._lock:
            if self._closed:
                raise _Closed
            self._tasks.append(task)
            if len(self) == 1:
                self._lock.notify_all()
            if self.is_infinite:
                self._lock.wait_for(lambda: self._closed or any(index >= len(self) for index in self._wanted))

    def _as_loaded(self, position: int) -> AnyTask:
        with self._lock:
            return super().task(position)
