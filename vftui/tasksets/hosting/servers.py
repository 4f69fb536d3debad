"""The servers that vftui starts for an installed environment. Rollouts start them as needed, and all share them."""

import asyncio
import logging
import secrets
import sys
from collections import Counter
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from vftui.config.base import Seconds
from vftui.config.plugins import TaskConfig
from vftui.core.aio import in_thread
from vftui.core.errors import InputError, RolloutError, TaskError
from vftui.core.text import Json
from vftui.harnesses.agents.install import python_in, query_python
from vftui.runtimes.base import Runtime
from vftui.tasksets.hosting.process import HostedProcess, check_forwarded
from vftui.tasksets.hosting.sandbox import HOW_TO_SHOW_MORE, Program, Sandbox

log = logging.getLogger(__name__)

Target = Annotated[str, Field(pattern=r"^[\w.]+:[\w.]+$")]
"""`module:name`."""

_SCRIPT = Path(__file__).with_name("child") / "server.py"
_FIND = (
    "import importlib.util as u, json, sys; sys.path[:0] = sys.argv[2:]; "
    "print(json.dumps([name for name in sys.argv[1].split() if not u.find_spec(name)]))"
)


class ServerTaskConfig(TaskConfig):
    """The keys for a server that vftui starts."""

    venv: Path | None = None
    """The virtual environment that holds it. Unset, vftui's own."""
    forward_env: list[str] = Field(default_factory=list)
    start_timeout: Seconds = 300.0

    @property
    def python(self) -> Path:
        return python_in(self.venv) if self.venv else Path(sys.executable)


@dataclass(frozen=True, slots=True)
class ServerLaunch:
    """How to start one server."""

    system: Literal["openenv", "nemo_gym"]
    target: str
    python: Path
    timeout: float
    forward_env: list[str]
    variables: dict[str, str] = field(default_factory=dict)
    project: Path | None = None

    def missing_modules(self) -> list[str]:
        """The modules that the server needs and its Python lacks. No code of the environment's runs for this."""
        check_forwarded(self.forward_env, "taskset.task.forward_env")
        wanted = f"{self.target.partition(':')[0].partition('.')[0]} uvicorn"
        folders = [str(self.project)] if self.project else []
        try:
            return list(query_python(self.python, _FIND, wanted, *folders))
        except InputError:
            raise InputError(
                f"{self.python} does not run. Set taskset.task.venv to a virtual environment."
            ) from None


class Servers:
    """The running servers of one `ServerLaunch`."""

    def __init__(self, launch: ServerLaunch) -> None:
        self.lock = asyncio.Lock()
        """Hold it around `add`."""
        self.launch = launch
        self._running: dict[str, HostedProcess] = {}
        self._cleanup = AsyncExitStack()
        self._can_add = True

    @property
    def urls(self) -> list[str]:
        return [url for url, process in self._running.items() if process.is_connected]

    async def add(self, runtime: Runtime, limit: int) -> bool:
        """Start one more, unless `limit` are running. If not even one will start, the run is stopped."""
        if self.urls and (len(self.urls) >= limit or not self._can_add):
            return False
        runtime.placement.report("starting the server")
        try:
            await self._start(runtime)
        except (InputError, RolloutError, OSError) as error:
            if not self.urls:
                runtime.placement.halt(str(error))
                raise TaskError(str(error)) from None
            log.warning("the run goes on with the servers that it has: %s", error)
            self._can_add = False
        runtime.placement.report(None)
        return self._can_add

    async def close(self) -> None:
        await self._cleanup.aclose()

    async def _start(self, runtime: Runtime) -> None:
        launch, sandbox = self.launch, Sandbox.like(runtime)
        program = Program(
            name=launch.system,
            python=launch.python,
            script=_SCRIPT,
            forward_env=launch.forward_env,
            variables=launch.variables,
            project=launch.project,
        )
        label = f"{runtime.placement.owner}/{launch.system}-{secrets.token_hex(4)}/"
        async with AsyncExitStack() as starting:
            process = await in_thread(lambda: HostedProcess(program, label, sandbox))
            await starting.enter_async_context(process.serving(_ignore))
            project = launch.project and str(launch.project)
            try:
                async with asyncio.timeout(launch.timeout):
                    reply = await process.request(system=launch.system, target=launch.target, project=project)
            except TimeoutError:
                raise TaskError(
                    f"the server {launch.target} did not start in {launch.timeout:g}s. "
                    "taskset.task.start_timeout sets the limit"
                ) from None
            if reply is None:
                advice = f"\n{HOW_TO_SHOW_MORE}" if sandbox else ""
                raise TaskError(f"the server {launch.target} {process.describe_exit(20)}{advice}")
            self._running[f"http://127.0.0.1:{reply['port']}"] = process
            self._cleanup.push_async_exit(starting.pop_all())


async def _ignore(message: Json) -> None:
    """A server only ever replies."""


# Tasks wait on disk and authors make their own, so a task finds its servers by how they are started.
_servers: dict[tuple[asyncio.AbstractEventLoop, str], Servers] = {}
_users: Counter[asyncio.AbstractEventLoop] = Counter()


def servers_for(launch: ServerLaunch) -> Servers:
    key = asyncio.get_running_loop(), repr(launch)
    return _servers.get(key) or _servers.setdefault(key, Servers(launch))


def close_servers_with(cleanup: AsyncExitStack) -> None:
    """End the servers that rollouts start, once the last taskset that may use them is closed."""
    loop = asyncio.get_running_loop()

    async def close() -> None:
        _users[loop] -= 1
        if not _users[loop]:
            del _users[loop]
            await asyncio.gather(*(_servers.pop(key).close() for key in list(_servers) if key[0] is loop))

    _users[loop] += 1
    cleanup.push_async_callback(close)
