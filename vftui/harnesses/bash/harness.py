"""The default harness for tasks that need a container."""

from typing import Any

from vftui.core.trace import Trace
from vftui.harnesses.base import Harness
from vftui.harnesses.bash.compaction import Compactor
from vftui.harnesses.bash.config import BashConfig
from vftui.harnesses.bash.tools import ShellTools
from vftui.harnesses.chat_loop import converse
from vftui.harnesses.context import ModelContext
from vftui.runtimes.base import Runtime

_SYSTEM = "Do the task with the tools that you are given. When it is done, reply without calling a tool."


class BashHarness(Harness[BashConfig]):
    APPENDS_SYSTEM_PROMPT = True
    SUPPORTS_MESSAGE_PROMPT = True
    SUPPORTS_MCP = True
    SUPPORTS_USER_SIM = True
    OWN_TOOLS = ("bash", "edit")
    EXECUTES_CODE = True
    IN_PROCESS = True

    async def launch(
        self, ctx: ModelContext, trace: Trace[Any, Any], runtime: Runtime, *_: Any, **__: Any
    ) -> None:
        ctx.equipment.tools.add("", ShellTools(self.config, runtime).ready())
        system, prompt = self.resolve_prompt(trace.task.data)
        compaction = self.config.compaction
        ask = Compactor(ctx, compaction.summarize_at_tokens).ask if compaction else None
        await converse(ctx, f"{_SYSTEM}\n\n{system}" if system else _SYSTEM, prompt, ask)
