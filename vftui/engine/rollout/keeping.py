"""Decides when an agent's run keeps files. One that has none goes no further than this module."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from vftui.core.clock import ActiveClock
from vftui.runtimes.base import Runtime
from vftui.runtimes.results import Results
from vftui.runtimes.work_folders import WorkFolder
from vftui.store.recorder import Recorder
from vftui.store.writer import Sink

if TYPE_CHECKING:
    from vftui.engine.files.saver import FileSaver

_NO_RESULTS = Results()


class FileKeeper:
    """Keeps the files of one agent's run, off its clock. It raises nothing of its own."""

    def __init__(
        self,
        keep: bool | list[str],
        sink: Sink,
        key: tuple[int, int, int],
        recorder: Recorder,
        clock: ActiveClock,
    ) -> None:
        """`key` is the rollout's id, the attempt and the trace."""
        self.outlasts_cancelling = False
        """Set when the rollout is cancelled in order to end it, and not to run it again later."""
        self._keep, self._sink, self._key, self._recorder, self._clock = keep, sink, key, recorder, clock
        self._results = _NO_RESULTS
        self._saver: FileSaver | None = None
        self._is_at_work = False

    async def watch(self, runtime: Runtime, running: Callable[[], Awaitable[None]]) -> None:
        """Run the agent, and then keep what it has changed, also if it raises."""
        try:
            await self.agent_begins(runtime)
            await running()
        finally:
            await self.agent_has_ended(runtime)

    async def agent_begins(self, runtime: Runtime) -> None:
        if folder := self._folder_with_files(runtime):
            with self._showing(folder):
                await self._saver_for(folder).note_start(runtime, self._results)
        self._is_at_work = True

    async def agent_has_ended(self, runtime: Runtime) -> None:
        was_at_work, self._is_at_work = self._is_at_work, False
        try:
            if was_at_work and (folder := self._folder_with_files(runtime)) and not self._is_interrupted():
                with self._showing(folder):
                    await self._saver_for(folder).take_changes(runtime, self._results)
                await self.take(runtime, self._results)
        finally:
            if self._saver:
                self._saver.forget_start()

    def declare(self, results: Results) -> None:
        self._results = results

    async def take(self, runtime: Runtime, results: Results) -> None:
        folder = runtime.work_folder() if self._keep and results.paths else None
        if folder and folder.has_own_root and not self._is_interrupted():
            with self._showing(folder):
                await self._saver_for(folder).take_results(runtime, results)

    def _folder_with_files(self, runtime: Runtime) -> WorkFolder | None:
        folder = runtime.work_folder() if self._keep else None
        # One that has had files may be empty because the agent deleted them.
        return folder if folder and (self._saver or not folder.is_empty()) else None

    def _saver_for(self, folder: WorkFolder) -> "FileSaver":
        if self._saver is None:
            from vftui.engine.files.saver import FileSaver

            patterns = self._keep if isinstance(self._keep, list) else []
            self._saver = FileSaver(self._sink, self._key, folder, patterns)
        return self._saver

    def _is_interrupted(self) -> bool:
        """Whether a stop, a retry or a short disk is ending the rollout. A time limit cancels it too."""
        task = asyncio.current_task()
        return bool(task and task.cancelling()) and not (self._clock.has_run_out or self.outlasts_cancelling)

    @contextmanager
    def _showing(self, folder: WorkFolder) -> Iterator[None]:
        """Hold the clock. Only a container takes long enough for its row to say why."""
        before = self._recorder.note
        self._recorder.show(before if folder.host_root else "keeping files")
        try:
            with self._clock.held():
                yield
        finally:
            self._recorder.show(before)
