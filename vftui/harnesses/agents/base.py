"""What all the outside agents share."""

import re
import sys
from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from platform import machine
from typing import Any, ClassVar
from weakref import WeakKeyDictionary

from pydantic import field_validator
from typing_extensions import TypeVar

from vftui.config.plugins import HarnessConfig
from vftui.core.errors import HarnessError, InputError
from vftui.core.files import cache_folder
from vftui.core.messages import Messages, images_of, text_of
from vftui.core.task_data import TaskData
from vftui.core.text import well_formed
from vftui.core.traces.trace import Trace
from vftui.harnesses.agents.install import install_once
from vftui.harnesses.base import Harness
from vftui.harnesses.context import ModelContext
from vftui.harnesses.session import launch_with
from vftui.runtimes.base import ProgramResult, Runtime
from vftui.runtimes.placement import Mount
from vftui.tasks.tools.runtime_tools import McpServer

LONG_TIMEOUT_SECONDS = 7 * 24 * 3600
"""The value of an agent's own timeouts. The proxy may hold a call through a pause or an outage."""
NEUTRAL_MODEL = "vftui-model"
"""A model name that no agent knows. Agents pick their tools, and even their dialect, by the name."""
MAX_LOG_BYTES = 1 << 20

_SILENCE = "(The user said nothing.)"
"""Stands for an empty message, which the agents refuse."""
_PROCESSORS = {"x86_64": "x64", "amd64": "x64", "aarch64": "arm64", "arm64": "arm64"}
# Prints the processor, which under emulation is the image's, then a comma, then "musl" if that is the only libc.
_PLATFORM = """
printf %s, "$(uname -m)"
has() { [ -e "$1" ]; }
has /lib/ld-musl-* && ! has /lib/*-linux-gnu/libc.so.6 && ! has /lib64/libc.so.6 && printf musl
"""


class AgentHarnessConfig(HarnessConfig):
    version: str

    @field_validator("version")
    @classmethod
    def _check_version(cls, version: str) -> str:
        if not re.fullmatch(r"\d[\w.+-]{0,63}", version, re.ASCII):
            raise ValueError(f'should be one exact version, such as "{cls.model_fields["version"].default}"')
        return version


ConfigT = TypeVar("ConfigT", bound=AgentHarnessConfig)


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
        system, prompt = self.resolve_text_prompt(task)
        return well_formed(system or ""), well_formed(prompt or "")


class BinaryAgentHarness(AgentHarness[ConfigT]):
    """An agent that runs inside the runtime. Its folder in the cache holds one build for each platform."""

    APPENDS_SYSTEM_PROMPT = True
    SUPPORTS_MCP = True
    SUPPORTS_SKILLS = True
    HAS_MUSL_BUILD: ClassVar[bool] = False
    """Its usual build needs glibc, and there is another for musl."""

    def __init__(self, config: ConfigT) -> None:
        super().__init__(config)
        self._builds: WeakKeyDictionary[Runtime, Path] = WeakKeyDictionary()

    @abstractmethod
    def install(self, platform: str, folder: Path) -> None:
        """Put the build for a platform, such as linux-x64, into an empty folder."""

    async def prepare(self, report: Callable[[str], None]) -> None:
        """Install the build for this machine's processor, which is that of most images."""
        await self._build(self._platform(machine()), report)

    async def setup(self, runtime: Runtime) -> None:
        await self.build_for(runtime)

    async def build_for(self, runtime: Runtime) -> Path:
        """The folder of the build that runs in this runtime. Only a running image shows which that is."""
        if runtime not in self._builds:
            processor, _, libc = (await runtime.run(["sh", "-c", _PLATFORM])).stdout.partition(",")
            platform = self._platform(processor or machine())
            platform += "-musl" * (self.HAS_MUSL_BUILD and libc == "musl")
            place = runtime.placement
            with place.pause_timeout():  # The folder above it is mounted, so the runtime sees what is added.
                self._builds[runtime] = await self._build(platform, lambda _: place.report("install"))
        return self._builds[runtime]

    async def _build(self, platform: str, report: Callable[[str], None]) -> Path:
        await install_once(self.folder / platform, self.title, partial(self.install, platform), report)
        return self.folder / platform

    def _platform(self, processor: str) -> str:
        """The system and processor as npm's packages name them, such as linux-x64."""
        system = sys.platform if self.config.runtime.type == "subprocess" else "linux"
        if (name := _PROCESSORS.get(processor.lower())) is None:
            raise InputError(
                f"{self.title} has no build for the processor {processor!r:.40}, only for x64 and arm64."
            )
        return f"{system}-{name}"

    def mounts(self) -> list[Mount]:
        return [Mount(self.folder, f"/opt/vftui/{self.NAME}")] if self.folder.is_dir() else []

    def path_in(self, runtime: Runtime, file: Path) -> str:
        return f"{runtime.path_of(self.mounts()[0])}/{file.relative_to(self.folder)}"

    async def resume(
        self,
        ctx: ModelContext,
        trace: Trace[Any, Any],
        runtime: Runtime,
        endpoint: str,
        secret: str,
        mcp_urls: dict[str, str],
        data: TaskData,
        messages: Messages,
        tool_interception_url: None = None,
    ) -> ProgramResult | None:
        """Go on with the agent's own session. A user who speaks first gives it its prompt."""
        if ctx.continue_chat:
            return await ctx.continue_chat(messages)
        data = data.model_copy(update={"prompt": user_text(messages)})
        return await launch_with(self, ctx, trace, runtime, endpoint, secret, mcp_urls, data)

    def tool_seconds(self, server: McpServer, ctx: ModelContext) -> float:
        """The agent's own limit on a call to this server. The engine times the tools that it serves itself."""
        is_direct = server in ctx.rollout_tools.in_runtime.servers
        return (is_direct and self.config.tool_timeout) or LONG_TIMEOUT_SECONDS

    async def run_agent(
        self, runtime: Runtime, argv: list[str], env: dict[str, str], prompt: str
    ) -> ProgramResult:
        return await runtime.run(argv, env, stdin=prompt.encode(), max_output=MAX_LOG_BYTES)


def user_text(messages: Messages) -> str:
    """A user's messages as the one text that an agent's command line takes."""
    for message in messages:
        if message.role != "user" or images_of(message.content):
            what = "an image" if message.role == "user" else f"a message with the role '{message.role}'"
            raise HarnessError(f"this agent takes only a user's text, and was given {what}. Use null or bash")
    text = "\n\n".join(text_of(message.content) for message in messages)
    return well_formed(text) if text.strip() else _SILENCE


def all_servers(mcp_urls: dict[str, str], in_runtime: Sequence[McpServer]) -> dict[str, McpServer]:
    """The engine's MCP servers and the runtime's, by the names to give an agent, which refuses an empty one."""
    own = [McpServer(name=name, transport="streamable-http", url=url) for name, url in mcp_urls.items()]
    named: dict[str, McpServer] = {}
    for server in sorted([*own, *in_runtime], key=lambda server: not server.name):
        name = server.prefix or "tools"
        while name in named:
            name += "0"
        named[name] = server
    return named
