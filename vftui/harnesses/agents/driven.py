"""Runs an agent that is a Python library on the host, and its commands in the runtime. An image needs no Python.

The driver, a script in drivers/, is sent its task and replies once it has imported the agent. It then requests
one command at a time, and each reply holds the result.
"""

import asyncio
import os
from abc import abstractmethod
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from vftui.core.child.process import SCRIPT_RUNNER, ChildProcess
from vftui.core.task_data import TaskData
from vftui.core.text import Json
from vftui.core.traces.trace import Trace
from vftui.harnesses.agents.base import (
    LONG_TIMEOUT_SECONDS,
    NEUTRAL_MODEL,
    AgentHarness,
    ConfigT,
)
from vftui.harnesses.agents.install import create_venv, install_once, python_in, run_step
from vftui.harnesses.context import ModelContext
from vftui.harnesses.home import host_folder
from vftui.harnesses.shell import run_shell
from vftui.runtimes.base import ProgramResult, Runtime
from vftui.runtimes.execution.processes import LABEL_VARIABLE
from vftui.tasks.tools.runtime_tools import McpServer, RuntimeTools

_DRIVERS = Path(__file__).with_name("drivers")
_MAX_OUTPUT_BYTES = 8 << 20
_DRIVER_ENV = {
    "PATH": os.defpath,
    # Else litellm fetches these tables as it is imported.
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_MODE": "PRODUCTION",  # Else it reads any .env file in the folders above it.
    "HARBOR_TELEMETRY": "0",
    "MSWEA_SILENT_STARTUP": "1",
    "MSWEA_MODEL_RETRY_STOP_AFTER_ATTEMPT": "2",
}


class DrivenHarness(AgentHarness[ConfigT]):
    """An agent that is a Python package, run by a driver script in a virtual environment of its own."""

    PACKAGE: ClassVar[str]
    OLDEST_PYTHON_MINOR: ClassVar[int]
    DRIVER: ClassVar[str]
    OWN_TOOLS = ()

    def __init__(self, config: ConfigT) -> None:
        super().__init__(config)
        self._starts = asyncio.Semaphore(os.cpu_count() or 1)
        """Limits how many drivers start at once. Each takes seconds of processor time from the running rollouts."""

    @abstractmethod
    def options(self, tools: RuntimeTools) -> Json:
        """What the driver needs beyond the prompt and the model."""

    def reaches(self, server: McpServer) -> bool:
        """Whether the model can call the server from its shell, which it can if no header is needed.

        As in Harbor, the prompt says where a server is, and the model uses it from the shell.
        """
        return not server.headers

    def command_env(self, runtime: Runtime, home: str) -> dict[str, str]:
        return self.config.resolved_env

    async def prepare(self, report: Callable[[str], None]) -> None:
        await install_once(self.folder, self.title, self._install, report)

    def _install(self, folder: Path) -> None:
        create_venv(folder, [f"{self.PACKAGE}=={self.config.version}"], self.OLDEST_PYTHON_MINOR)
        # With no task the driver only imports the agent, which proves the install and compiles what is used.
        run_step(self._argv(folder), folder, _DRIVER_ENV | {"HOME": str(folder)})

    def _argv(self, folder: Path) -> list[str]:
        return [str(python_in(folder)), "-I", "-X", "utf8", str(SCRIPT_RUNNER), str(_DRIVERS / self.DRIVER)]

    async def launch(
        self,
        ctx: ModelContext,
        trace: Trace[Any, Any],
        runtime: Runtime,
        endpoint: str = "",
        secret: str = "",
        mcp_urls: dict[str, str] | None = None,
        data: TaskData | None = None,
    ) -> ProgramResult:
        url, token = ctx.host_address()
        place = runtime.placement
        home, skills = await ctx.home(trace, runtime), await self.skills_folder(ctx, trace, runtime)
        async with host_folder(runtime, trace.id, "driver") as folder:
            model = {"model": f"openai/{NEUTRAL_MODEL}", "url": url, "key": token}
            task: Json = {
                "prompt": self.texts(data or ctx.data)[1],
                "home": home,
                **model,
            }
            task |= self.options(replace(ctx.rollout_tools.in_runtime, skills_dir=skills))
            env = _DRIVER_ENV | {
                "HOME": str(folder),
                LABEL_VARIABLE: f"{place.owner}/{folder.name}/",
            }
            run_command = partial(_run_command, runtime, self.command_env(runtime, home))
            driver = None
            try:
                async with AsyncExitStack() as running:
                    with place.pause_timeout():
                        async with self._starts:
                            driver = ChildProcess(self._argv(self.folder), env, folder)
                            await running.enter_async_context(driver.serving(run_command))
                            await driver.request(timeout=LONG_TIMEOUT_SECONDS, **task)
                    await driver.wait()
            except BaseException:
                trace.log("stderr", driver.stderr if driver else "")
                raise
            return ProgramResult(driver.exit_code, stderr=driver.stderr)


async def _run_command(runtime: Runtime, env: dict[str, str], request: Json) -> Json:
    options = {key: request.get(key) for key in ("timeout", "user", "cwd")}
    env = (request.get("env") or {}) | env
    result = await run_shell(runtime, request["command"], env, max_output=_MAX_OUTPUT_BYTES, **options)
    return {"output": result.stdout, "exit_code": result.exit_code, "timed_out": result.timed_out}
