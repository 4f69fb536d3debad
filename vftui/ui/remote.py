"""The engine's control API, called off the UI thread."""

import asyncio
import threading
from typing import TYPE_CHECKING

from vftui.core.errors import InputError
from vftui.store.folder import RunFolder

if TYPE_CHECKING:
    from vftui.control.client import Command, Controller


class Remote:
    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self._controller: Controller | None = None
        self._opening = threading.Lock()
        self.turn = asyncio.Lock()
        """Held by whoever is giving an order."""

    async def send(self, command: "Command", value: int | str | None = None) -> str:
        return await asyncio.to_thread(lambda: self._open().send(command, value))

    async def live_text(self, rollout_id: int) -> str:
        """Empty also when the engine does not answer: the reply shows once it is stored."""
        try:
            return await asyncio.to_thread(lambda: self._open().live_text(rollout_id))
        except InputError:
            return ""

    def close(self) -> None:
        if self._controller:
            self._controller.close()

    def _open(self) -> "Controller":
        from vftui.control.client import Controller

        with self._opening:
            self._controller = self._controller or Controller(self._folder)
            return self._controller
