"""What `auto` gives a task whose harness needs no isolation: a sandbox for the task's own commands.

The harness's program runs on the host, and both work in one folder. The sandbox starts at the first command,
so a task that runs none needs none.
"""

import asyncio
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from vftui.config.plugin_configs import ImageConfig
from vftui.core.errors import InputError, SandboxError, blame
from vftui.core.threads import in_thread
from vftui.runtimes.base import MAX_OUTPUT_BYTES, ProgramResult, Runtime
from vftui.runtimes.choice import RuntimeChoice, choose_isolation
from vftui.runtimes.hidden import check_failure
from vftui.runtimes.mounts import check_mounts
from vftui.runtimes.placement import Placement
from vftui.runtimes.subprocess import SubprocessConfig, SubprocessRuntime


class AutoRuntime(Runtime[ImageConfig]):
    def __init__(self, config: ImageConfig, placement: Placement) -> None:
        super().__init__(config, placement)
        self._isolated: Runtime[Any] | None = None
        self._starting: asyncio.Task[Runtime[Any]] | None = None
        self._is_stopped = False

    @classmethod
    def check(cls, config: ImageConfig) -> None:
        check_mounts(config)

    @cached_property
    def host(self) -> SubprocessRuntime:
        return SubprocessRuntime(SubprocessConfig(), self.placement)

    @property
    def workdir(self) -> os.PathLike[str]:
        return self.host.workdir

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
            if "host" in vars(self):
                await self.host.stop()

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

    async def read(self, path: str) -> bytes:
        return await (await self._holder_of(path)).read(path)

    async def write(self, path: str, data: bytes) -> None:
        await (await self._holder_of(path)).write(path, data)

    async def prepare_uv_script(self, script: str | bytes, env: Mapping[str, str] | None = None) -> list[str]:
        return await (await self._sandbox()).prepare_uv_script(script, env)

    async def run_in_terminal(self, argv: Sequence[str], env: Mapping[str, str], terminal: int) -> int:
        return await (await self._sandbox()).run_in_terminal(argv, env, terminal)

    async def let_through(self, port: int) -> None:
        await (await self._sandbox()).let_through(port)

    async def _holder_of(self, path: str) -> Runtime[Any]:
        """The host only for a path in the folder, and only until a command could swap a link into that path."""
        folder = self.host.workdir
        if self._starting is None and os.path.realpath(folder / path).startswith(f"{folder.resolve()}/"):
            return self.host
        return await self._sandbox()

    async def _sandbox(self) -> Runtime[Any]:
        if self._is_stopped:
            raise SandboxError("the runtime has stopped")
        self._starting = self._starting or asyncio.create_task(self._start_sandbox())
        return await asyncio.shield(self._starting)

    async def _start_sandbox(self) -> Runtime[Any]:
        place = self.placement
        try:
            cls, config = place.isolation or await self._find_isolation()
            with blame(SandboxError, "starting the runtime"):
                own = replace(place, rollout=f"{place.rollout}-task", shared=self.host.workdir, packages=True)
                self._isolated = cls(config, own)
                await self._isolated.start()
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
