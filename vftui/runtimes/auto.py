"""The `auto` runtime of a task whose harness needs no isolation: a sandbox for the task's own commands.

A command that fails because the sandbox hides something would fail for every model. That is the rollout's error, and
must not score 0.
"""

import asyncio
import os
import re
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import psutil

from vftui.config.plugins import ImageConfig
from vftui.core.aio import in_thread
from vftui.core.errors import InputError, SandboxError, blame
from vftui.runtimes.base import MAX_OUTPUT_BYTES, ProgramResult, Runtime
from vftui.runtimes.choice import RuntimeChoice, choose_isolation
from vftui.runtimes.execution.live import RuntimeProcess
from vftui.runtimes.network import NO_NETWORK, Network, network_of
from vftui.runtimes.placement import Placement, check_mounts
from vftui.runtimes.subprocess import SubprocessConfig, SubprocessRuntime
from vftui.runtimes.work_folders import WorkFolder

_NOT_FOUND = 127
_MISSING = re.compile(r"No such file|not found|does not exist|[Cc]an(?:not|'t) (?:open|find|access)")
_PATH = re.compile(r"(?<![\w.~/])/[^\s'\"`:;,()<>|&]+")
_HOST = re.compile(r"https?://([\w.-]+)")
_LOCAL_PORT = re.compile(r"(?:localhost|127\.0\.0\.1)\W{1,4}(\d{2,5})\b")
_LAST_CHARS = 8000
_MOST_PATHS = 10


class AutoRuntime(Runtime[ImageConfig]):
    """Keeps a rollout's files on the host, and starts a sandbox over them when its task runs a command."""

    SUPPORTS_ENV = RESTRICTS_NETWORK = True

    def __init__(self, config: ImageConfig, placement: Placement) -> None:
        super().__init__(config, placement)
        self._host: SubprocessRuntime | None = None
        self._isolated: Runtime[Any] | None = None
        self._starting: asyncio.Task[Runtime[Any]] | None = None
        self._is_stopped = False

    @classmethod
    def check(cls, config: ImageConfig) -> None:
        check_mounts(config)

    @property
    def host(self) -> SubprocessRuntime:
        self._host = self._host or SubprocessRuntime(SubprocessConfig(), self.placement)
        return self._host.with_env(self.env)

    @property
    def workdir(self) -> os.PathLike[str]:
        return self.host.workdir

    def work_folder(self) -> WorkFolder | None:
        return self._host.work_folder() if self._host else None

    async def start(self) -> None:
        if self.placement.isolation:  # Then a failure comes before any model call is paid for.
            await self._sandbox()

    async def stop(self) -> None:
        self._is_stopped = True
        try:
            if self._starting and self._starting.cancel():
                await asyncio.wait([self._starting])
            if self._isolated:
                await self._isolated.stop()
        finally:
            if self._host:
                await self._host.stop()

    async def run(
        self,
        argv: Sequence[str],
        env: Mapping[str, str] | None = None,
        *,
        stdin: bytes | None = None,
        timeout: float | None = None,
        max_output: int = MAX_OUTPUT_BYTES,
        user: str | None = None,
        cwd: str | None = None,
    ) -> ProgramResult:
        sandbox = await self._sandbox()
        result = await sandbox.run(
            argv, env, stdin=stdin, timeout=timeout, max_output=max_output, user=user, cwd=cwd
        )
        if result.exit_code and not result.timed_out:
            await check_failure(sandbox, [str(word) for word in argv], env or {}, result)
        return result

    async def alive(self) -> bool:
        return not self._is_stopped and (self._isolated is None or await self._isolated.alive())

    async def open_process(self, argv: Sequence[str], env: Mapping[str, str] | None = None) -> RuntimeProcess:
        return await (await self._sandbox()).open_process(argv, env)

    async def switch_network(self, is_on: bool) -> None:
        if self._starting:
            sandbox = await self._sandbox()
            await (sandbox.prepare_setup() if is_on else sandbox.prepare_execution())

    async def read(self, path: str, max_bytes: int | None = None) -> bytes:
        return await (await self._holder_of(path)).read(path, max_bytes)

    async def write(self, path: str, data: bytes) -> None:
        await (await self._holder_of(path)).write(path, data)

    async def prepare_uv_script(
        self, script: str | bytes, env: Mapping[str, str] | None = None, *, activate: bool = True
    ) -> list[str]:
        return await (await self._sandbox()).prepare_uv_script(script, env, activate=activate)

    async def run_in_terminal(self, argv: Sequence[str], env: Mapping[str, str], terminal: int) -> int:
        return await (await self._sandbox()).run_in_terminal(argv, env, terminal)

    async def let_through(self, port: int) -> None:
        await (await self._sandbox()).let_through(port)

    async def _holder_of(self, path: str) -> Runtime[Any]:
        """The runtime for a path: the host only inside the folder, and only until a command could swap in a link."""
        folder = self.host.workdir
        if self._starting is None and os.path.realpath(folder / path).startswith(f"{folder.resolve()}/"):
            return self.host
        return await self._sandbox()

    async def _sandbox(self) -> Runtime[Any]:
        if self._is_stopped:
            raise SandboxError("the runtime has stopped")
        self._starting = self._starting or asyncio.create_task(self._start_sandbox())
        return (await asyncio.shield(self._starting)).with_env(self.env)

    async def _start_sandbox(self) -> Runtime[Any]:
        place = self.placement
        try:
            cls, config = place.isolation or await self._find_isolation()
            with blame(SandboxError, "starting the runtime"):
                own = replace(place, rollout=f"{place.rollout}-task", shared=self.host.workdir, packages=True)
                self._isolated = cls(config, own)
                await self._isolated.start()
                if not self.is_setting_up:
                    await self._isolated.prepare_execution()
        except SandboxError as error:
            if not place.isolation:  # The task's own code is the caller, and could score the failure.
                place.fail(error)
            raise
        return self._isolated

    async def _find_isolation(self) -> RuntimeChoice:
        try:
            return await in_thread(lambda: choose_isolation(self.config, " for its tasks' commands"))
        except InputError as error:
            self.placement.halt(str(error))  # Every other rollout would be paid for and end the same way.
            raise SandboxError(str(error)) from None


def host_side(runtime: Runtime) -> Runtime:
    """Where a trusted program runs: under `auto` the host, and else the one runtime that there is."""
    return runtime.host if isinstance(runtime, AutoRuntime) else runtime


async def check_failure(
    sandbox: Runtime[Any], argv: list[str], env: Mapping[str, str], result: ProgramResult
) -> None:
    """Raise SandboxError if the command failed for want of one of the host's files, or of the network."""
    said = f"{result.stdout[-_LAST_CHARS:]}\n{result.stderr[-_LAST_CHARS:]}"
    # Variables that are only passed on, such as HOME, are not what the command is about.
    given = [value.replace(os.environ.get(name, "\0"), "") for name, value in env.items()]
    command, replies = "\n".join([*argv, *given]), sandbox.placement.model_text()
    named = "\n".join([command, *filter(_MISSING.search, said.splitlines())])
    paths = [
        path for path in dict.fromkeys(_PATH.findall(named)) if path not in replies and _is_the_hosts(path)
    ]
    # A folder may be there and empty, as the parent of one that is shown.
    searched = [path for path in paths if path in env.get("PYTHONPATH", "").split(":")]
    paths += [str(file) for path in searched for file in islice(Path(path).glob("*.py"), 1)]
    wanted = [(path, '[ -e "$1" ]') for path in paths[:_MOST_PATHS]]
    if result.exit_code == _NOT_FOUND and "/" not in argv[0] and shutil.which(argv[0]):
        wanted.append((argv[0], 'command -v "$1"'))
    for name, test in wanted:
        if (await sandbox.run(["sh", "-c", test, "sh", name])).exit_code:
            raise _failing(
                sandbox,
                f"the task uses {shutil.which(name) or name}, which is on this machine but not in its "
                f"{sandbox.type}. Add its folder to harness.runtime.mounts, or copy it in with runtime.write",
            )
    network = network_of(sandbox.config, sandbox.placement, default=False)
    has_network = network is Network.ALWAYS or (network is Network.SETUP and sandbox.is_setting_up)
    if not has_network and _needed_the_network(command, said, replies):
        advice = "Set harness.runtime.network = true"
        if network is Network.SETUP and sandbox.network_restricted:
            advice = "Only the set-up may have it, so fetch what is needed in the task's `setup`"
        raise _failing(
            sandbox,
            f"the task's command `{argv[0]}` needs the network, and its {sandbox.type} has none. {advice}",
        )


def _is_the_hosts(path: str) -> bool:
    return not path.startswith("/proc/") and os.path.exists(path)  # noqa: PTH110 - any text may be here


def _needed_the_network(command: str, said: str, replies: str) -> bool:
    """Whether the task's own command failed for want of the network, and not a program that the model wrote."""
    if NO_NETWORK.search(said):
        return not replies or any(host not in replies for host in _HOST.findall(command))
    ports = {int(port) for port in _LOCAL_PORT.findall(command) if port not in replies}
    if not ports:
        return False
    with suppress(psutil.Error):
        return any(
            c.status == psutil.CONN_LISTEN and c.laddr and c.laddr.port in ports
            for c in psutil.net_connections("tcp")
        )
    return False


def _failing(sandbox: Runtime[Any], message: str) -> SandboxError:
    """Fail the rollout and return the error. If it were only raised, the task could catch it and give a score."""
    error = SandboxError(message)
    sandbox.placement.fail(error)
    return error
