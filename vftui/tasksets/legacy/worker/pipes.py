"""The worker's line to the engine. Each line of stdin and stdout is one JSON object."""

import itertools
import json
import os
import queue
import signal
import threading
from concurrent.futures import Future
from typing import Any

_TEARDOWN_SECONDS = 5.0

Json = dict[str, Any]


class Pipes:
    def __init__(self) -> None:
        # What the environment prints or reads must not get into the protocol.
        self._out, self._in = os.fdopen(os.dup(1), "w"), os.fdopen(os.dup(0))
        os.dup2(2, 1)
        nothing = os.open(os.devnull, os.O_RDWR)
        os.dup2(nothing, 0)
        # A fork that held the pipe, as a process pool's does, would hide this process's death from the engine.
        replies = self._out.fileno()
        os.register_at_fork(after_in_child=lambda: os.dup2(nothing, replies, inheritable=False))
        self.requests: queue.SimpleQueue[Json | None] = queue.SimpleQueue()
        self._writing = threading.Lock()
        self._numbers = itertools.count(1)
        self._asked: dict[int, Future[Json]] = {}
        threading.Thread(target=self._listen, daemon=True).start()

    def send(self, **message: Any) -> None:
        line = json.dumps(message) + "\n"
        with self._writing:
            self._out.write(line)
            self._out.flush()

    def ask(self, **message: Any) -> "Future[Json]":
        """The answer comes on another thread, so a caller may block the event loop while it waits."""
        number = next(self._numbers)
        answer = self._asked[number] = Future()
        answer.set_running_or_notify_cancel()
        self.send(question=number, **message)
        return answer

    def _listen(self) -> None:
        for line in self._in:
            message = json.loads(line)
            if "answer_to" in message:
                self._asked.pop(message["answer_to"]).set_result(message)
            else:
                self.requests.put(message)
        self.requests.put(None)
        for answer in list(self._asked.values()):
            answer.set_exception(ConnectionError("the run has ended"))
        # The engine is done or dead. Code that is stuck must not outlive it.
        threading.Event().wait(_TEARDOWN_SECONDS)
        os.killpg(0, signal.SIGKILL)
