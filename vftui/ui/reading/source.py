"""Reads a run's traces, and the reply that is streaming. Every method blocks, so call it from a thread."""

import threading
from contextlib import ExitStack
from typing import TYPE_CHECKING

from vftui.core.errors import InputError, StoreError
from vftui.store.folder import RunFolder
from vftui.store.reader import RunReader
from vftui.ui.reading.sections import Reading

if TYPE_CHECKING:
    from vftui.control.client import Controller


class TraceSource:
    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self._reader: RunReader | None = None
        self._controller: Controller | None = None
        self._opened = ExitStack()
        self._opening = threading.Lock()
        self._closed = False

    def reader(self) -> RunReader:
        with self._opening:
            if self._closed:
                raise StoreError(f"{self._folder.path} has been closed.")
            self._reader = self._reader or self._opened.enter_context(RunReader(self._folder))
            return self._reader

    def read(self, rollout_id: int, attempt: int | None = None) -> Reading:
        reader = self.reader()
        stored = reader.attempt(rollout_id, attempt)
        current = stored.row if attempt is None else reader.rollout(rollout_id)
        earlier = [row for row in reader.earlier_attempts(rollout_id) if row.attempt < current.attempt]
        return Reading(reader.info(), stored, [*earlier, current])

    def live_text(self, rollout_id: int) -> str:
        """Empty when the engine does not answer: the stored messages are still worth showing."""
        from vftui.control.client import Controller

        with self._opening:
            if self._closed:
                return ""
            self._controller = self._controller or self._opened.enter_context(Controller(self._folder))
        try:
            return self._controller.live_text(rollout_id)
        except InputError:
            return ""

    def close(self) -> None:
        with self._opening:
            self._closed = True
            self._opened.close()
