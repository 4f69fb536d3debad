"""The child's side of the channel. It needs only the standard library, as a child may run where vftui is absent."""

from __future__ import annotations

import importlib
import itertools
import json
import os
import sys
import threading
from collections import deque
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from concurrent.futures import Future

Json = dict[str, Any]


class Channel:
    """Exchanges messages with the parent, from any thread.

    It takes over stdin and stdout: from then on, the rest of the program reads nothing and prints to stderr.
    """

    def __init__(self) -> None:
        # Never closed, so that when the parent sees the pipe end, the exit code is already settled.
        self._out = os.fdopen(os.dup(1), "w", closefd=False)
        self._in = os.fdopen(os.dup(0), "rb")
        nothing, out = os.open(os.devnull, os.O_RDWR), self._out.fileno()
        os.dup2(nothing, 0)
        os.dup2(2, 1)
        # A fork that held the pipe, as a process pool's does, would hide this process's death from the parent.
        os.register_at_fork(after_in_child=lambda: os.dup2(nothing, out, inheritable=False))
        self._lock = threading.Lock()
        self._ids = itertools.count()
        self._pending: dict[int, Future[Json]] = {}
        self._received: deque[Json] = deque()
        self._available = threading.Semaphore(0)
        threading.Thread(target=self._read, daemon=True).start()

    def send(self, **message: Any) -> None:
        """Send one message to the parent. Raises BrokenPipeError if the parent no longer reads."""
        line = json.dumps(message) + "\n"
        with self._lock:
            self._out.write(line)
            self._out.flush()

    def receive(self) -> Json | None:
        """Wait for the next message that is not a reply. None means that the parent has closed the channel."""
        self._available.acquire()
        return self._received.popleft() if self._received else None

    def reply(self, request: Json, **message: Any) -> None:
        self.send(reply_to=request["id"], **message)

    def request(self, **message: Any) -> Future[Json]:
        """Send a request. Another thread delivers the reply, so the caller may block an event loop to wait."""
        from concurrent.futures import Future  # Here, since most children make no request.

        number = next(self._ids)
        reply = self._pending[number] = Future()
        reply.add_done_callback(lambda _: self.send(cancel=number) if reply.cancelled() else None)
        self.send(id=number, **message)
        return reply

    def _read(self) -> None:
        for line in self._in:
            message = json.loads(line)
            if "reply_to" not in message:
                self._received.append(message)
                self._available.release()
            elif (reply := self._pending.pop(message["reply_to"])).set_running_or_notify_cancel():
                reply.set_result(message)
        self._available.release()
        for reply in list(self._pending.values()):
            if reply.set_running_or_notify_cancel():
                reply.set_exception(ConnectionError("the run has ended"))


def _run_script(path: str) -> None:
    """Call a script's `main(channel)`. The script may import this package's modules, even without vftui."""
    channel = Channel()
    sys.path[:] = [entry for entry in sys.path if entry != os.path.split(__file__)[0]]
    shared = sys.modules["vftui.core.child"] = ModuleType("vftui.core.child")
    shared.__path__ = [os.path.split(__file__)[0]]
    sys.modules["vftui.core.child.channel"] = sys.modules[__name__]
    # Its folder becomes a package and stays off sys.path, so that no file there hides an installed module.
    folder, name = os.path.split(path)
    package = sys.modules["vftui_child"] = ModuleType("vftui_child")
    package.__path__ = [folder]
    importlib.import_module(f"vftui_child.{name.removesuffix('.py')}").main(channel)


if __name__ == "__main__":
    _run_script(sys.argv.pop())
