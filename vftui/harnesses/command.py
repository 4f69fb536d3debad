"""Runs any program as the agent: the prompt on stdin, and the proxy in its environment."""

import shutil
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, ValidationInfo, field_validator

from vftui.config.base import folder_for
from vftui.config.plugins import HarnessConfig
from vftui.core.errors import InputError
from vftui.core.messages import SystemMessage
from vftui.core.text import to_json, to_json_text, well_formed
from vftui.core.trace import Trace
from vftui.dialects.chat.turns import write_message
from vftui.harnesses.base import Harness
from vftui.harnesses.context import ModelContext
from vftui.runtimes.base import ProgramResult, Runtime
from vftui.runtimes.placement import Mount


class CommandConfig(HarnessConfig):
    command: Annotated[list[str], Field(min_length=1)]

    @field_validator("command")
    @classmethod
    def _locate_files(cls, command: list[str], info: ValidationInfo) -> list[str]:
        """Make the names of files beside the config absolute, since the program runs in the rollout's folder."""
        folder = folder_for(command, info)
        return [str(folder / word) if _names_a_file(folder, word) else word for word in command]


def _names_a_file(folder: Path, word: str) -> bool:
    try:
        return ("/" in word or "." in word) and (folder / word).is_file()
    except OSError:  # Too long for a path: an inline script.
        return False


class CommandHarness(Harness[CommandConfig]):
    """Runs the config's command in the runtime, once for each step of a task."""

    APPENDS_SYSTEM_PROMPT = True
    SUPPORTS_MESSAGE_PROMPT = True
    SUPPORTS_MCP = True
    OWN_TOOLS = ()

    def check(self) -> None:
        program = self.config.command[0]
        on_host = self.config.runtime.type == "subprocess"
        if not on_host or shutil.which(program, path=self.config.resolved_env.get("PATH")):
            return
        if "/" not in program:
            raise InputError(f"harness.command: there is no program '{program}' on the PATH.")
        if program.startswith("/") and _names_a_file(Path(), program):
            raise InputError(f"harness.command: {program} is not executable. Put its interpreter before it.")

    def mounts(self) -> list[Mount]:
        system = ("/usr/", "/bin/", "/sbin/")  # A runtime has its own.
        files = [word for word in self.config.command if word.startswith("/") and not word.startswith(system)]
        return [Mount(Path(word)) for word in files if _names_a_file(Path(), word)]

    async def launch(
        self,
        ctx: ModelContext,
        trace: Trace[Any, Any],
        runtime: Runtime,
        endpoint: str,
        secret: str,
        mcp_urls: dict[str, str],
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
        return await runtime.run(self.config.command, env, stdin=self._stdin(trace))

    def _stdin(self, trace: Trace[Any, Any]) -> bytes:
        """The program's input: a text prompt as it is, or a list of messages as Chat Completions JSON."""
        system, prompt = self.resolve_prompt(trace.task.data)
        if isinstance(prompt, list):
            opening = [SystemMessage(content=system)] if system else []
            return to_json([write_message(message) for message in (*opening, *prompt)])
        text: str = well_formed("\n\n".join(filter(None, (system, prompt))))
        return text.encode()
