"""The engine's side of a colocated server. The rollout's state goes with each call, and comes back with it."""

import json
import secrets
import sys
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path
from typing import Any, cast

from vftui.core.child.process import ChildProcess
from vftui.core.errors import RolloutError
from vftui.core.text import Json
from vftui.runtimes.auto import AutoRuntime, host_side
from vftui.runtimes.execution.processes import LABEL_VARIABLE, end_labelled
from vftui.runtimes.subprocess import SubprocessRuntime
from vftui.tasks.colocated import pack, unpack
from vftui.tasks.tools.methods import specs_of
from vftui.tasks.tools.toolbox import ReadyTool
from vftui.tasks.tools.toolset import AnyServer, AnyToolset, ToolContext

_PRINT_ENVIRONMENT = "import json, os; print(json.dumps(dict(os.environ)))"
_MAX_MESSAGE_BYTES = 1 << 30  # Room for the largest file that a runtime reads.


class ColocatedServer:
    """Stands in for a toolset or user that runs in a child process, and serves that process's runtime calls."""

    def __init__(self, server: AnyServer, rollout: ToolContext, blamed: type[RolloutError]) -> None:
        self._server = server
        self._rollout = rollout
        self._blamed = blamed
        self._is_idle = False

    async def start(self, cleanup: AsyncExitStack) -> None:
        trace, runtime = self._rollout.trace, self._rollout.runtime
        host, place = cast(SubprocessRuntime, host_side(runtime)), runtime.placement
        # It gets the variables of one of the runtime's commands, with the label by which the runtime ends them.
        env = json.loads((await host.run([sys.executable, "-I", "-S", "-c", _PRINT_ENVIRONMENT])).stdout)
        argv = [sys.executable, "-P", "-u", "-m", "vftui.tasks.colocated.worker"]
        self._child = ChildProcess(argv, env, host.workdir)
        cleanup.callback(lambda: place.log("stderr", self._child.stderr))
        await cleanup.enter_async_context(self._child.serving(self._call_runtime, _MAX_MESSAGE_BYTES))
        cleanup.callback(end_labelled, env[LABEL_VARIABLE])
        modules = _root_modules(self._server, self._server.config, trace.task.data, trace.state)
        self._child.send(imports=pack(([str(Path(entry).absolute()) for entry in sys.path], modules)))
        names = {"owner": place.owner, "run": place.run, "rollout": f"{place.rollout}/{secrets.token_hex(4)}"}
        is_remote = isinstance(runtime, AutoRuntime)
        await self._call(
            "start", type(self._server), self._server.config, trace.task, names, is_remote, runtime.env
        )

    def tools(self, toolset: AnyToolset) -> list[ReadyTool]:
        return [ReadyTool(spec, partial(self._call, "tool", spec.name)) for spec in specs_of(toolset)]

    async def respond(self, message: str) -> Any:
        return await self._call("respond", message)

    async def teardown(self) -> None:
        if self._is_idle:  # Else a call was cut off, and the process is only fit to be ended.
            await self._call("teardown")

    async def _call(self, method: str, *arguments: object) -> Any:
        trace, self._is_idle = self._rollout.trace, False
        if not (reply := await self._child.request(call=pack((method, arguments, trace.state)))):
            raise self._blamed(f"the process of {type(self._server).__name__} {self._child.describe_exit()}")
        self._is_idle = True
        result, failure, state, logs = unpack(reply["outcome"])
        vars(trace.state).update(vars(state))
        trace.logs += logs
        if failure:
            kind, message = failure
            raise kind(message) if kind else self._blamed(f"{type(self._server).__name__}: {message}")
        return result

    async def _call_runtime(self, request: Json) -> Json:
        method, arguments, keywords = unpack(request["call"])
        try:
            outcome = await getattr(self._rollout.runtime, method)(*arguments, **keywords)
        except Exception as error:
            outcome = error
        return {"outcome": pack(outcome)}


def _root_modules(*values: object) -> dict[str, str]:
    """The file of each top-level module that the values' classes come from."""
    roots = {type(value).__module__.partition(".")[0] for value in values}
    return {
        name: file for name in sorted(roots) if (file := getattr(sys.modules.get(name), "__file__", None))
    }
