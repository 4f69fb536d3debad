"""The colocated process: builds one server, and answers the engine until the channel closes."""

import asyncio
import sys
from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, cast

from vftui.config.plugins import RuntimeConfig
from vftui.core.aio import in_thread
from vftui.core.child.channel import Channel
from vftui.core.errors import RolloutError, describe
from vftui.core.text import Json
from vftui.core.traces.trace import Trace, TraceTask
from vftui.plugins import registry
from vftui.plugins.loading import import_path
from vftui.runtimes.base import ProgramResult, Runtime
from vftui.runtimes.placement import Placement
from vftui.runtimes.subprocess import SubprocessConfig, SubprocessRuntime
from vftui.tasks.colocated import pack, unpack
from vftui.tasks.decorators import call
from vftui.tasks.tools.methods import tools_of
from vftui.tasks.tools.toolset import ToolContext


class _LocalRuntime(SubprocessRuntime):
    """Runs commands in this process's folder. The engine's runtime removes the folder and ends the commands."""

    def __init__(self, placement: Placement) -> None:
        super().__init__(SubprocessConfig(), placement)
        self._folder = Path.cwd()


class _RemoteRuntime(Runtime[RuntimeConfig]):
    """Passes each call to the engine's runtime, which may lead to a sandbox."""

    SUPPORTS_ENV = True

    def __init__(self, placement: Placement, channel: Channel) -> None:
        super().__init__(RuntimeConfig(), placement)
        self.workdir = Path.cwd()
        self._channel = channel

    async def start(self) -> None:
        """Do nothing: the engine starts and stops its runtime."""

    async def stop(self) -> None:
        pass

    async def run(
        self, argv: Sequence[str], env: Mapping[str, str] | None = None, **options: Any
    ) -> ProgramResult:
        return cast(ProgramResult, await self._call("run", argv, self.process_env(env), **options))

    async def read(self, path: str, max_bytes: int | None = None) -> bytes:
        return cast(bytes, await self._call("read", path, max_bytes))

    async def write(self, path: str, data: bytes) -> None:
        await self._call("write", path, data)

    async def prepare_uv_script(
        self, script: str | bytes, env: Mapping[str, str] | None = None, *, activate: bool = True
    ) -> list[str]:
        return cast(
            list[str], await self._call("prepare_uv_script", script, dict(env or {}), activate=activate)
        )

    async def _call(self, method: str, *arguments: object, **keywords: object) -> object:
        reply = await asyncio.wrap_future(self._channel.request(call=pack((method, arguments, keywords))))
        if isinstance(outcome := unpack(reply["outcome"]), BaseException):
            raise outcome
        return outcome


class _Host:
    """Holds the server and a copy of the rollout's trace, and makes the calls that the engine requests."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self.trace: Trace[Any, Any] = Trace(task=None)  # type: ignore[arg-type]  # `start` gives it.

    async def serve(self) -> None:
        while request := await in_thread(self._channel.receive):
            if "call" not in request:  # A cancelled call runs to its end.
                continue
            method, arguments, self.trace.state = unpack(request["call"])
            result = None
            failure: tuple[type[RolloutError] | None, str] | None = None
            try:
                result = await getattr(self, method)(*arguments)
            except RolloutError as error:
                failure = (type(error), str(error))
            except (Exception, SystemExit) as error:
                failure = (None, describe(error))
            logs, self.trace.logs = self.trace.logs, []
            self._channel.reply(request, outcome=pack((result, failure, self.trace.state, logs)))

    async def start(
        self,
        cls: type,
        config: object,
        task: TraceTask[Any],
        names: Json,
        is_remote: bool,
        env: dict[str, str],
    ) -> None:
        self.trace.task = task
        place = Placement(**names, task=task.data)
        runtime = _RemoteRuntime(place, self._channel) if is_remote else _LocalRuntime(place)
        runtime.env = env
        rollout = ToolContext(self.trace, runtime)
        self.server = cls(config)
        self.server._vftui_attach(rollout)
        await call(self.server.setup)
        await call(self.server.setup_task, task.data)
        self.tools = {tool.spec.name: tool for tool in tools_of(self.server, rollout)}

    async def tool(self, name: str, arguments: Json) -> object:
        return await self.tools[name].run(arguments)

    async def respond(self, message: str) -> object:
        return await call(self.server.respond, message)

    async def teardown(self) -> None:
        await call(self.server.teardown)


def main() -> None:
    channel = Channel()
    if not (setup := channel.receive()):
        return
    sys.path[:], roots = unpack(setup["imports"])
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
    asyncio.run(_Host(channel).serve())


if __name__ == "__main__":
    main()
