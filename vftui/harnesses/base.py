"""The interface of a harness."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Generic, Self

from typing_extensions import TypeVar

from vftui.config.plugins import HarnessConfig
from vftui.core.errors import HarnessError, TaskError
from vftui.core.messages import Messages
from vftui.core.task_data import TaskData
from vftui.core.traces.trace import Trace
from vftui.harnesses.context import ModelContext
from vftui.harnesses.session import HarnessSession, launch_with
from vftui.harnesses.skills import copy_skills, skills_of
from vftui.runtimes.base import ProgramResult, Runtime
from vftui.runtimes.placement import Mount
from vftui.tasks.task import AnyTask
from vftui.tasks.tools.runtime_tools import McpServer, RuntimeTools

ConfigT = TypeVar("ConfigT", bound=HarnessConfig, default=HarnessConfig)


class Harness(ABC, Generic[ConfigT]):
    """The way that a model attempts a task. Subclass it and define `launch`; one instance serves a whole run."""

    APPENDS_SYSTEM_PROMPT: ClassVar[bool] = False
    """It can pass on a system prompt as such. Otherwise that is put before the user's prompt."""
    SUPPORTS_MESSAGE_PROMPT: ClassVar[bool] = False
    SUPPORTS_MCP: ClassVar[bool] = False
    """It offers the task's tools to the model. A program gets them from `mcp_urls`."""
    SUPPORTS_SKILLS: ClassVar[bool] = False
    """It calls `install_skills`, and tells the model of them."""
    SUPPORTS_RESUME: ClassVar[bool] = False
    """It can talk with a user by being launched again, with the conversation so far as `data.prompt`."""
    TO_RESUME: ClassVar[str] = (
        "Set harness.id to null, bash, codex or claude-code. A harness of your own needs SUPPORTS_RESUME, or a resume."
    )
    """What to tell someone who wants it to talk with a user, if it cannot."""
    OWN_TOOLS: ClassVar[tuple[str, ...] | None] = None
    """The names of the tools that it adds, if they are known, so that `disabled_tools` can be checked."""
    HOSTED_TOOLS: ClassVar[Mapping[str, str]] = {}
    """Those of its tools that the provider runs, each with the only dialect that can carry it."""
    CALLS_TOOLS: ClassVar[bool] = True
    """False if it runs commands that it finds in a reply's text, where `approve` cannot hold them."""
    EXECUTES_CODE: ClassVar[bool] = False
    """It runs commands that the model wrote, so the `auto` runtime isolates it."""
    NEEDS_CONTAINER: ClassVar[bool] = False
    """It must run in a container, such as because it installs programs there."""
    IN_PROCESS: ClassVar[bool] = False
    """It calls only `ctx.chat`, so it needs no socket."""
    _skills_dir: str | None = None

    def __init__(self, config: ConfigT) -> None:
        self.config = config

    def check(self) -> None:
        """Raise InputError if the harness cannot run here. Called once, before the run."""

    def reaches(self, server: McpServer) -> bool:
        """Whether it gives the model this server by itself. Else the server's tools come with the task's own."""
        return False

    def cannot_use(self, tools: RuntimeTools) -> str | None:
        """Why it cannot give the model all that a task's runtime holds, if it cannot."""
        if tools.skills_dir and not self.SUPPORTS_SKILLS:
            return f"it needs skills (skills_dir), which harness '{self.config.name}' cannot use"
        if not (self.SUPPORTS_MCP or all(map(self.reaches, tools.servers))):
            what = "MCP servers" + " with headers" * any(server.headers for server in tools.servers)
            return f"it needs {what} (mcp_servers), which harness '{self.config.name}' cannot use"
        return None

    def admit(self, task: AnyTask) -> None:
        """Raise TaskError for a task that the model would have to attempt without all that the task gives it."""
        if reason := self.cannot_use(task.runtime_tools()):
            raise TaskError(f"task {task.data.name or task.data.idx} is refused: {reason}")

    def for_task(self, task: AnyTask) -> Self:
        """The harness, or for a task with skills a copy whose `config.skills` begins with them."""
        skills, folder = skills_of(task), task.runtime_tools().skills_dir
        if not (skills or folder):
            return self
        own = copy.copy(self)
        if skills:
            own.config = self.config.model_copy(update={"skills": [*skills, *self.config.skills]})
        own._skills_dir = folder
        return own

    async def install_skills(self, runtime: Runtime, dest: str) -> None:
        """Copy the task's skills and then its own into a folder of the runtime. Later files win."""
        await copy_skills(runtime, self._skills_dir, self.config.skills, dest)

    async def skills_folder(self, ctx: ModelContext, trace: Trace[Any, Any], runtime: Runtime) -> str | None:
        """A folder of the runtime with all the skills, for an agent that can read them anywhere."""
        if not self.config.skills:
            return self._skills_dir
        folder = f"{await ctx.home(trace, runtime)}/skills"
        await self.install_skills(runtime, folder)
        return folder

    async def prepare(self, report: Callable[[str], None]) -> None:
        """Install what every rollout will share. Called once, before the run; raise InputError if that fails."""

    def mounts(self) -> Sequence[Mount]:
        """The host's paths that its runtimes must be able to read. Called after `prepare`."""
        return ()

    async def setup(self, runtime: Runtime) -> None:
        """Prepare a rollout's runtime, after the task has."""

    @abstractmethod
    async def launch(
        self,
        ctx: ModelContext,
        trace: Trace[Any, Any],
        runtime: Runtime,
        endpoint: str,
        secret: str,
        mcp_urls: dict[str, str],
        data: TaskData,
    ) -> ProgramResult | None:
        """Attempt the task. `endpoint` and `secret` are the base URL and key for a program in the runtime.

        Parameters that are not needed may be left out. An exception is an error. A result with a non-zero exit
        code is the agent's crash, which is scored if the model has replied.
        """

    @property
    def can_resume(self) -> bool:
        """Whether it can go on with a conversation, and so talk with a user."""
        cls = type(self)
        return self.SUPPORTS_RESUME or cls.resume is not Harness.resume or cls.session is not Harness.session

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
        """Answer a user's next messages, which for a task without a prompt are the first.

        By default it is launched again on the whole conversation.
        """
        said = trace.branches[-1].messages if trace.nodes else []
        if data.system_prompt is not None:  # It is added again.
            said = [message for message in said if message.role != "system"]
        data = data.model_copy(update={"prompt": [*said, *messages]})
        return await launch_with(self, ctx, trace, runtime, endpoint, secret, mcp_urls, data)

    async def session(
        self,
        ctx: ModelContext,
        trace: Trace[Any, Any],
        runtime: Runtime,
        endpoint: str,
        secret: str,
        mcp_urls: dict[str, str],
        data: TaskData,
        tool_interception_url: None = None,
    ) -> HarnessSession:
        """The object that takes each of one rollout's turns."""
        return HarnessSession(self, ctx, trace, runtime, endpoint, secret, mcp_urls, data)

    async def cleanup(self, trace: Trace[Any, Any], runtime: Runtime) -> None:
        """Remove what it made for one rollout. Called after scoring, before the runtime stops."""

    def resolve_prompt(self, task: TaskData) -> tuple[str | None, str | Messages | None]:
        """The system prompt and the prompt, in a form that this harness can take."""
        system, prompt = task.system_prompt, task.prompt
        if isinstance(prompt, list) and not (self.SUPPORTS_MESSAGE_PROMPT or self.SUPPORTS_RESUME):
            raise HarnessError(f"harness '{self.config.name}' takes a text prompt, not a list of messages")
        if not system or self.APPENDS_SYSTEM_PROMPT:
            return system, prompt
        if not isinstance(prompt, str):
            raise HarnessError(f"harness '{self.config.name}' can add a system prompt only to a text prompt")
        return None, f"{system}\n\n{prompt}"

    def resolve_text_prompt(self, task: TaskData) -> tuple[str | None, str | None]:
        """The same, for a harness that takes only text."""
        system, prompt = self.resolve_prompt(task)
        if isinstance(prompt, list):
            raise HarnessError(f"harness '{self.config.name}' takes a text prompt, not a list of messages")
        return system, prompt


AnyHarness = Harness[Any]
