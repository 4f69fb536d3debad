"""A run's database and its engine, each reached on first use. All blocks, so call it from a thread."""

import threading
from contextlib import ExitStack
from typing import TYPE_CHECKING

from vftui.core.errors import StoreError
from vftui.store.folder import RunFolder
from vftui.store.reader import RunReader

if TYPE_CHECKING:
    from vftui.control.client import Controller


class RunSource:
    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        self._reader: RunReader | None = None
        self._controller: Controller | None = None
        self._opened = ExitStack()
        self._opening = threading.Lock()
        self._closed = False

    def reader(self) -> RunReader:
        with self._opening:
            self._refuse_if_closed()
            self._reader = self._reader or self._opened.enter_context(RunReader(self.folder))
            return self._reader

    def controller(self) -> "Controller":
        from vftui.control.client import Controller

        with self._opening:
            self._refuse_if_closed()
            self._controller = self._controller or self._opened.enter_context(Controller(self.folder))
            return self._controller

    def close(self) -> None:
        with self._opening:
            self._closed = True
            self._opened.close()

    def _refuse_if_closed(self) -> None:
        if self._closed:
            raise StoreError(f"{self.folder.path} has been closed.")
