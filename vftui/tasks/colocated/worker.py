"""The colocated process: builds one server, and answers the engine until it hangs up."""

import asyncio
import os
import pickle
import sys
import threading
from importlib import import_module
from pathlib import Path
from typing import Any

from vftui.config.plugins import RuntimeConfig
from vftui.core.errors import RolloutError, describe
from vftui.core.text import Json
from vftui.core.trace import Trace, TraceTask
from vftui.plugins import registry
from vftui.plugins.loading import import_path
from vftui.runtimes.placement import Placement
from vftui.runtimes.subprocess import SubprocessConfig, SubprocessRuntime
from vftui.tasks.colocated.channel import Channel, RemoteRuntime
from vftui.tasks.decorators import call
from vftui.tasks.tools.methods import tools_of
from vftui.tasks.tools.toolset import ToolContext


class _ThisFolder(SubprocessRuntime):
    """The engine's runtime owns the folder and every process, and removes them."""

    def __init__(self, placement: Placement) -> None:
        super().__init__(SubprocessConfig(), placement)
        self._folder = Path.cwd()


class _Host:
    def __init__(self) -> None:
        self.trace: Trace[Any, Any] = Trace(task=None)  # type: ignore[arg-type]  # `start` gives it.

    async def start(
        self,
        cls: type,
        config: object,
        task: TraceTask[Any],
        names: Json,
        runtime_address: tuple[int, bytes] | None,
    ) -> None:
        self.trace.task = task
        place = Placement(**names, task=task.data)
        runtime = (
            RemoteRuntime(RuntimeConfig(), place, runtime_address) if runtime_address else _ThisFolder(place)
        )
        rollout = ToolContext(self.trace, runtime)
        self.server = cls(config)
        self.server._vftui_rollout = rollout
        await call(self.server.setup)
        await call(self.server.setup_task, task.data)
        self.tools = {tool.spec.name: tool for tool in tools_of(self.server, rollout)}

    async def tool(self, name: str, arguments: Json) -> object:
        return await self.tools[name].run(arguments)

    async def respond(self, message: str) -> object:
        return await call(self.server.respond, message)

    async def teardown(self) -> None:
        await call(self.server.teardown)


async def _serve(port: int, token: bytes) -> None:
    channel, host = Channel(*await asyncio.open_connection("127.0.0.1", port)), _Host()
    channel.writer.write(token)
    while True:
        try:
            method, arguments, host.trace.state = await channel.receive()
        except (EOFError, ConnectionError):
            return
        result = None
        failure: tuple[type[RolloutError] | None, str] | None = None
        try:
            result = await getattr(host, method)(*arguments)
        except RolloutError as error:
            failure = (type(error), str(error))
        except (Exception, SystemExit) as error:
            failure = (None, describe(error))
        logs, host.trace.logs = host.trace.logs, []
        await channel.send((result, failure, host.trace.state, logs))


def _end_with(engine: int) -> None:
    """A tool that never returns must not outlive an engine that was killed."""
    while os.getppid() == engine:
        threading.Event().wait(1)
    os._exit(1)


def main() -> None:
    port, token, sys.path[:], roots = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_end_with, args=(os.getppid(),), daemon=True).start()
    registry.alias_verifiers()
    for name, file in roots.items():
        try:
            found = getattr(import_module(name), "__file__", None)
        except ModuleNotFoundError as error:
            if error.name != name:
                raise
            found = None
        if found != file:  # The engine loaded it by path, under a name of its own.
            path = Path(file)
            sys.modules[name] = import_path(path.parent if path.name == "__init__.py" else path)
    asyncio.run(_serve(port, token))


if __name__ == "__main__":
    main()
