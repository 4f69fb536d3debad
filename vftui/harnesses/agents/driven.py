"""Runs an agent that is a Python library on the host, and its commands in the runtime. An image needs no Python.

The driver, a script in drivers/, is sent its orders as a line of JSON. Each line that it sends back is a
command, and is answered with the result.
"""

import asyncio
import contextlib
import os
import signal
from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from vftui.core.text import Json, from_json, to_json
from vftui.core.trace import Trace
from vftui.harnesses.agents.base import (
    MAX_LOG_BYTES,
    NEUTRAL_MODEL,
    NO_HURRY_SECONDS,
    AgentHarness,
    ConfigT,
    agent_home,
    host_folder,
)
from vftui.harnesses.agents.install import create, install_once, python_in, run_step
from vftui.harnesses.context import ModelContext
from vftui.harnesses.shell import run_shell
from vftui.runtimes.base import ProgramResult, Runtime
from vftui.runtimes.processes import LABEL_VARIABLE
from vftui.runtimes.programs import CappedOutput

_DRIVERS = Path(__file__).with_name("drivers")
_MAX_LINE_BYTES = 256 << 20
_MAX_OUTPUT_BYTES = 8 << 20
_DRIVER_ENV = {
    "PATH": os.defpath,
    "PYTHONUTF8": "1",
    # Else litellm fetches these tables as it is imported.
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_MODE": "PRODUCTION",  # Else it reads any .env file in the folders above it.
    "HARBOR_TELEMETRY": "0",
    "MSWEA_SILENT_STARTUP": "1",
    "MSWEA_MODEL_RETRY_STOP_AFTER_ATTEMPT": "2",
}


class DrivenHarness(AgentHarness[ConfigT]):
    PACKAGE: ClassVar[str]
    OLDEST_PYTHON_MINOR: ClassVar[int]
    DRIVER: ClassVar[str]
    OWN_TOOLS = ()

    @abstractmethod
    def options(self) -> Json:
        """What the driver needs beyond the prompt and the model."""

    def command_env(self, runtime: Runtime, home: str) -> dict[str, str]:
        return self.config.resolved_env

    async def prepare(self, report: Callable[[str], None]) -> None:
        await install_once(self.folder, self.title, self._install, report)

    def _install(self, folder: Path) -> None:
        create(folder, f"{self.PACKAGE}=={self.config.version}", self.OLDEST_PYTHON_MINOR)
        # With no orders the driver only imports the agent, which proves the install and compiles what is used.
        run_step(self._argv(folder), folder, _DRIVER_ENV | {"HOME": str(folder)})

    def _argv(self, folder: Path) -> list[str]:
        return [str(python_in(folder)), str(_DRIVERS / self.DRIVER)]

    @cached_property
    def _starts(self) -> asyncio.Semaphore:
        """Each start is seconds of processor time. More at once would only stall the rollouts that run."""
        return asyncio.Semaphore(os.cpu_count() or 1)

    async def launch(
        self, ctx: ModelContext, trace: Trace[Any, Any], runtime: Runtime, *_: Any, **__: Any
    ) -> ProgramResult:
        url, token = ctx.host_address()
        place = runtime.placement
        async with agent_home(runtime) as home, host_folder(runtime, "driver") as folder:
            model = {
                "model": f"openai/{NEUTRAL_MODEL}",
                "url": url,
                "key": token,
                "timeout": NO_HURRY_SECONDS,
            }
            orders = {"prompt": self.texts(trace.task.data)[1], "home": home, **model, **self.options()}
            env = _DRIVER_ENV | {
                "HOME": str(folder),
                LABEL_VARIABLE: f"{place.owner}/{place.rollout}-driver/",
            }
            driver = _Driver()
            try:
                with place.off_the_clock():
                    async with self._starts:
                        await driver.start(self._argv(self.folder), env, folder)
                exit_code = await driver.serve(orders, runtime, self.command_env(runtime, home))
            except BaseException:
                trace.log("stderr", await driver.end())
                raise
            return ProgramResult(exit_code, stderr=await driver.end())


class _Driver:
    def __init__(self) -> None:
        self._process: asyncio.subprocess.Process | None = None
        self._stderr = CappedOutput(MAX_LOG_BYTES)

    async def start(self, argv: list[str], env: dict[str, str], folder: Path) -> None:
        """Returns once the agent has been imported, or has failed to be."""
        pipe = asyncio.subprocess.PIPE
        self._process = process = await asyncio.create_subprocess_exec(
            *argv,
            env=env,
            cwd=folder,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            limit=_MAX_LINE_BYTES,
            start_new_session=True,
        )
        assert process.stdin and process.stdout and process.stderr
        self._to, self._from = process.stdin, process.stdout
        self._logging = asyncio.create_task(self._keep_log(process.stderr))
        await self._from.readline()

    async def serve(self, orders: Json, runtime: Runtime, env: dict[str, str]) -> int:
        assert self._process is not None
        self._send(orders)
        while (line := await self._from.readline()).endswith(b"\n"):
            asked = from_json(line)
            result = await run_shell(
                runtime,
                asked["command"],
                (asked["env"] or {}) | env,
                timeout=asked["timeout"],
                max_output=_MAX_OUTPUT_BYTES,
                user=asked["user"],
                cwd=asked["cwd"],
            )
            self._send(
                {"output": result.stdout, "exit_code": result.exit_code, "timed_out": result.timed_out}
            )
        return await self._process.wait()

    async def end(self) -> str:
        """Gives what it printed."""
        if self._process is None:
            return ""
        if self._process.returncode is None:
            with contextlib.suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._to.close()
        await self._process.wait()
        await self._logging
        return self._stderr.value().decode(errors="replace")

    def _send(self, value: Json) -> None:
        self._to.write(to_json(value) + b"\n")

    async def _keep_log(self, stream: asyncio.StreamReader) -> None:
        while data := await stream.read(1 << 16):
            self._stderr.add(data)
