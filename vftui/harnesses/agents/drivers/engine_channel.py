"""A driver's line to the engine. The scripts in this folder run in an agent's environment, without vftui."""

import json
import os
import queue
import sys
import threading
from typing import Any


class Engine:
    def __init__(self) -> None:
        """Make it before the agent is imported: from here on, all that is printed goes to stderr."""
        self._out = os.fdopen(os.dup(1), "w")
        os.dup2(2, 1)
        self._answers: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._in = os.fdopen(os.dup(0), "rb")

    def orders(self) -> dict[str, Any]:
        """Says that the agent is ready. Exits if there are no orders."""
        print(file=self._out, flush=True)
        if not (line := self._in.readline()):
            sys.exit(0)
        threading.Thread(target=self._listen, daemon=True).start()
        return dict(json.loads(line))

    def run(
        self,
        command: str,
        env: dict[str, str] | None = None,
        timeout: float | None = None,
        user: str | None = None,
        cwd: str | None = None,
    ) -> dict[str, Any]:
        asked = {"command": command, "env": env, "timeout": timeout, "user": user, "cwd": cwd}
        print(json.dumps(asked), file=self._out, flush=True)
        return dict(json.loads(self._answers.get()))

    def _listen(self) -> None:
        for line in self._in:
            self._answers.put(line)
        os._exit(1)  # The engine has died.
