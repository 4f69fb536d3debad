"""Runs any program as the agent: the prompt on stdin, and the proxy in its environment."""

import shutil
from operator import not_
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from vftui.config.base import folder_for
from vftui.config.plugins import HarnessConfig
from vftui.core.errors import InputError
from vftui.core.messages import Messages, SystemMessage, UserMessage
from vftui.core.task_data import TaskData
from vftui.core.text import to_json, to_json_text, well_formed
from vftui.core.traces.trace import Trace
from vftui.dialects.chat.turns import write_message
from vftui.harnesses.base import Harness
from vftui.harnesses.context import ModelContext
from vftui.harnesses.session import launch_with
from vftui.runtimes.base import ProgramResult, Runtime
from vftui.runtimes.placement import Mount


class CommandConfig(HarnessConfig):
    command: Annotated[list[str], Field(min_length=1)]
    resume_command: Annotated[list[str], Field(min_length=1)] | None = None
    """Run for each later turn of a user, with only the new messages."""
    takes_conversation: bool = Field(default=False, exclude_if=not_)
    """`command` is run for every turn, with the whole conversation as JSON."""

    @model_validator(mode="after")
    def _one_way_to_resume(self) -> Self:
        if self.resume_command and self.takes_conversation:
            raise ValueError("set resume_command or takes_conversation, not both")
        return self

    @field_validator("command", "resume_command")
    @classmethod
    def _locate_files(cls, command: list[str] | None, info: ValidationInfo) -> list[str] | None:
        """Make the names of files beside the config absolute, since the program runs in the rollout's folder."""
        folder = folder_for(command, info)
        return command and [str(folder / word) if _names_a_file(folder, word) else word for word in command]


def _names_a_file(folder: Path, word: str) -> bool:
    try:
        return ("/" in word or "." in word) and (folder / word).is_file()
    except OSError:  # Too long for a path: an inline script.
        return False


class CommandHarness(Harness[CommandConfig]):
    """Runs the config's command in the runtime, once for each step of a task, and again for each turn of a user."""

    APPENDS_SYSTEM_PROMPT = True
    SUPPORTS_MESSAGE_PROMPT = True
    SUPPORTS_MCP = True
    OWN_TOOLS = ()
    TO_RESUME = "Say how the program goes on, with harness.resume_command or harness.takes_conversation."

    @property
    def can_resume(self) -> bool:
        return bool(self.config.resume_command or self.config.takes_conversation)

    def check(self) -> None:
        self._check_program("command", self.config.command[0])
        if self.config.resume_command:
            self._check_program("resume_command", self.config.resume_command[0])

    def _check_program(self, key: str, program: str) -> None:
        on_host = self.config.runtime.type == "subprocess"
        if not on_host or shutil.which(program, path=self.config.resolved_env.get("PATH")):
            return
        if "/" not in program:
            raise InputError(f"harness.{key}: there is no program '{program}' on the PATH.")
        if program.startswith("/") and _names_a_file(Path(), program):
            raise InputError(f"harness.{key}: {program} is not executable. Put its interpreter before it.")

    def mounts(self) -> list[Mount]:
        system = ("/usr/", "/bin/", "/sbin/")  # A runtime has its own.
        words = dict.fromkeys([*self.config.command, *(self.config.resume_command or ())])
        files = [word for word in words if word.startswith("/") and not word.startswith(system)]
        return [Mount(Path(word)) for word in files if _names_a_file(Path(), word)]

    async def launch(
        self,
        ctx: ModelContext,
        trace: Trace[Any, Any],
        runtime: Runtime,
        endpoint: str,
        secret: str,
        mcp_urls: dict[str, str],
        data: TaskData | None = None,
    ) -> ProgramResult:
        env = {
            **self.config.resolved_env,
            "OPENAI_BASE_URL": endpoint,
            "OPENAI_API_KEY": secret,
            "ANTHROPIC_BASE_URL": endpoint.removesuffix("/v1"),
            "ANTHROPIC_API_KEY": secret,
            "VFTUI_MODEL": ctx.model,
            "VFTUI_MCP_URLS": to_json_text(mcp_urls),
        }
        system, prompt = self.resolve_prompt(data or ctx.data)
        if self.config.takes_conversation and isinstance(prompt, str):
            prompt = [UserMessage(content=prompt)]
        if ctx.has_user and (again := self.config.resume_command):
            ctx.continue_chat = lambda said: runtime.run(again, env, stdin=_stdin(None, _plainly(said)))
        return await runtime.run(self.config.command, env, stdin=_stdin(system, prompt))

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
        if self.config.takes_conversation:
            return await super().resume(ctx, trace, runtime, endpoint, secret, mcp_urls, data, messages)
        if ctx.continue_chat:
            return await ctx.continue_chat(messages)
        data = data.model_copy(update={"prompt": _plainly(messages)})
        return await launch_with(self, ctx, trace, runtime, endpoint, secret, mcp_urls, data)


def _plainly(messages: Messages) -> str | Messages:
    """A user's messages as one text, if they are nothing more."""
    texts = [m.content for m in messages if m.role == "user" and isinstance(m.content, str)]
    return "\n\n".join(texts) if len(texts) == len(messages) else messages


def _stdin(system: str | None, prompt: str | Messages | None) -> bytes:
    """The program's input: a text prompt as it is, or a list of messages as Chat Completions JSON."""
    if isinstance(prompt, list):
        opening = [SystemMessage(content=system)] if system else []
        return to_json([write_message(message) for message in (*opening, *prompt)])
    text: str = well_formed("\n\n".join(filter(None, (system, prompt))))
    return text.encode()
