"""The engine's side of a colocated server. The rollout's state goes with each call, and comes back with it."""

import asyncio
import pickle
import secrets
import sys
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path
from typing import Any

from vftui.core.errors import RolloutError
from vftui.runtimes.auto import AutoRuntime, host_side
from vftui.tasks.colocated.channel import Channel, serve_runtime
from vftui.tasks.tools.methods import specs_of
from vftui.tasks.tools.toolbox import ReadyTool
from vftui.tasks.tools.toolset import AnyServer, AnyToolset, ToolContext


class ColocatedServer:
    def __init__(self, server: AnyServer, rollout: ToolContext, blamed: type[RolloutError]) -> None:
        self._server = server
        self._rollout = rollout
        self._blamed = blamed
        self._in_step = False

    async def start(self, cleanup: AsyncExitStack) -> None:
        trace, runtime = self._rollout.trace, self._rollout.runtime
        token = secrets.token_bytes(32)
        connected: asyncio.Future[Channel] = asyncio.get_running_loop().create_future()

        async def admit(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            # Nothing is unpickled from a caller that lacks the token.
            if secrets.compare_digest(await reader.read(len(token)), token) and not connected.done():
                cleanup.callback(writer.close)
                connected.set_result(Channel(reader, writer))
            else:
                writer.close()

        listener = await asyncio.start_server(admit, "127.0.0.1", 0)
        try:
            modules = _root_modules(self._server, self._server.config, trace.task.data, trace.state)
            greeting = pickle.dumps((listener.sockets[0].getsockname()[1], token, _search_path(), modules))
            argv = [sys.executable, "-P", "-u", "-m", "vftui.tasks.colocated.worker"]
            self._process = asyncio.create_task(host_side(runtime).run(argv, stdin=greeting))
            cleanup.push_async_callback(self._end)
            either: list[asyncio.Future[Any]] = [connected, self._process]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        finally:
            listener.close()
        if not connected.done():
            raise await self._lost()
        self._channel = connected.result()
        place = runtime.placement
        names = {"owner": place.owner, "run": place.run, "rollout": f"{place.rollout}/{secrets.token_hex(4)}"}
        address = await serve_runtime(runtime, cleanup) if isinstance(runtime, AutoRuntime) else None
        await self._ask("start", type(self._server), self._server.config, trace.task, names, address)

    def tools(self, toolset: AnyToolset) -> list[ReadyTool]:
        return [ReadyTool(spec, partial(self._ask, "tool", spec.name)) for spec in specs_of(toolset)]

    async def respond(self, message: str) -> Any:
        return await self._ask("respond", message)

    async def teardown(self) -> None:
        if self._in_step:  # Else a call was cut off, and the process is only fit to be ended.
            await self._ask("teardown")

    async def _ask(self, method: str, *arguments: object) -> Any:
        trace, self._in_step = self._rollout.trace, False
        try:
            await self._channel.send((method, arguments, trace.state))
            result, failure, state, logs = await self._channel.receive()
        except (EOFError, ConnectionError):
            raise await self._lost() from None
        self._in_step = True
        vars(trace.state).update(vars(state))
        trace.logs += logs
        if failure:
            kind, message = failure
            raise kind(message) if kind else self._blamed(f"{type(self._server).__name__}: {message}")
        return result

    async def _lost(self) -> RolloutError:
        await asyncio.wait([self._process], timeout=10)
        stop_note = self._process.result().stderr.strip()[-2000:] if self._process.done() else ""
        return self._blamed(f"the process of {type(self._server).__name__} ended. {stop_note}".strip())

    async def _end(self) -> None:
        self._process.cancel()
        await asyncio.gather(self._process, return_exceptions=True)


def _root_modules(*values: object) -> dict[str, str]:
    """The file of each top-level module that the values' classes come from."""
    roots = {type(value).__module__.partition(".")[0] for value in values}
    return {
        name: file for name in sorted(roots) if (file := getattr(sys.modules.get(name), "__file__", None))
    }


def _search_path() -> list[str]:
    return [str(Path(entry).absolute()) for entry in sys.path]
