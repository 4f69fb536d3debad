"""What all the outside agents share."""

import re
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import ClassVar

from pydantic import field_validator
from typing_extensions import TypeVar

from vftui.config.plugins import HarnessConfig
from vftui.core.aio import in_thread
from vftui.core.errors import HarnessError
from vftui.core.files import cache_folder
from vftui.core.task_data import TaskData
from vftui.core.text import well_formed
from vftui.harnesses.agents import npm
from vftui.harnesses.base import Harness
from vftui.runtimes.base import ProgramResult, Runtime
from vftui.runtimes.placement import Mount
from vftui.runtimes.work_folders import fresh_work_folder, remove_folder

LONG_TIMEOUT_SECONDS = 7 * 24 * 3600
"""The value of an agent's own timeouts. The proxy may hold a call through a pause or an outage."""
NEUTRAL_MODEL = "vftui-model"
"""A model name that no agent knows. Agents pick their tools, and even their dialect, by the name."""
MAX_LOG_BYTES = 1 << 20

# Not /tmp by choice: Codex will not put its helper programs there, and tasks do clear it.
_MAKE_HOME = """
for parent in /var/tmp /tmp; do
  home=$parent/vftui-agent
  [ ! -e "$home" ] || [ -O "$home" ] || home=$home-$(id -u)  # An earlier step ran as another user.
  mkdir -p "$home" && printf %s "$home" && exit
done
"""


class AgentConfig(HarnessConfig):
    version: str

    @field_validator("version")
    @classmethod
    def _check_version(cls, version: str) -> str:
        if not re.fullmatch(r"\d[\w.+-]{0,63}", version, re.ASCII):
            raise ValueError(f'should be one exact version, such as "{cls.model_fields["version"].default}"')
        return version


ConfigT = TypeVar("ConfigT", bound=AgentConfig)


class AgentHarness(Harness[ConfigT]):
    """A harness that runs an outside agent, of which one exact version is installed in the cache."""

    NAME: ClassVar[str]
    EXECUTES_CODE = True

    @property
    def folder(self) -> Path:
        return cache_folder() / "agents" / self.NAME / self.config.version

    @property
    def title(self) -> str:
        return f"{self.NAME} {self.config.version}"

    def texts(self, task: TaskData) -> tuple[str, str]:
        """The system prompt, which may be empty, and the prompt."""
        system, prompt = self.resolve_prompt(task)
        return well_formed(system or ""), well_formed(prompt or "")


class BinaryAgentHarness(AgentHarness[ConfigT]):
    """An agent that runs inside the runtime. Its folder in the cache holds one build for each platform."""

    APPENDS_SYSTEM_PROMPT = True
    SUPPORTS_MCP = True

    @property
    def platform(self) -> str:
        on_host = self.config.runtime.type == "subprocess"
        return f"{sys.platform if on_host else 'linux'}-{npm.processor()}"

    def mounts(self) -> list[Mount]:
        return [Mount(self.folder, f"/opt/vftui/{self.NAME}")] if self.folder.is_dir() else []

    def path_in(self, runtime: Runtime, file: Path) -> str:
        return f"{runtime.path_of(self.mounts()[0])}/{file.relative_to(self.folder)}"

    async def run_agent(
        self, runtime: Runtime, argv: list[str], env: dict[str, str], prompt: str
    ) -> ProgramResult:
        return await runtime.run(argv, env, stdin=prompt.encode(), max_output=MAX_LOG_BYTES)


@asynccontextmanager
async def agent_home(runtime: Runtime) -> AsyncIterator[str]:
    """A folder for the agent's own files, outside the task's. Its path is the same in a replay."""
    if runtime.ISOLATED:
        made = await runtime.run(["sh", "-c", _MAKE_HOME])
        if made.exit_code:
            raise HarnessError(f"the agent needs a writable /var/tmp or /tmp: {made.stderr.strip()}")
        yield made.stdout
        return
    async with host_folder(runtime, "agent") as folder:
        yield str(folder)


@asynccontextmanager
async def host_folder(runtime: Runtime, name: str) -> AsyncIterator[Path]:
    folder = fresh_work_folder(runtime.placement.run, f"{runtime.placement.rollout}-{name}")
    try:
        yield folder
    finally:
        await in_thread(partial(remove_folder, folder))


def server_names(mcp_urls: dict[str, str]) -> dict[str, str]:
    """Give a name to the MCP server of the tools without a prefix. Agents refuse its empty one."""
    spare = "tools"
    while spare in mcp_urls:
        spare += "0"
    return {name or spare: url for name, url in mcp_urls.items()}
