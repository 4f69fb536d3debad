"""The default harness: a chat loop with the task's own tools, and no shell."""

from typing import Any

from vftui.core.trace import Trace
from vftui.harnesses.base import Harness
from vftui.harnesses.chat_loop import converse
from vftui.harnesses.context import ModelContext


class NullHarness(Harness):
    APPENDS_SYSTEM_PROMPT = True
    SUPPORTS_MESSAGE_PROMPT = True
    SUPPORTS_MCP = True
    SUPPORTS_USER_SIM = True
    OWN_TOOLS = ()
    IN_PROCESS = True

    async def launch(self, ctx: ModelContext, trace: Trace[Any, Any], *_: Any, **__: Any) -> None:
        await converse(ctx, *self.resolve_prompt(trace.task.data))
