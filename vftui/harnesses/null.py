"""The default harness: a chat loop with the task's own tools, and no shell."""

from typing import Any

from vftui.core.messages import Messages, SystemMessage, as_messages
from vftui.core.trace import Trace
from vftui.harnesses.base import Harness
from vftui.harnesses.context import ModelContext


class NullHarness(Harness):
    APPENDS_SYSTEM_PROMPT = True
    SUPPORTS_MESSAGE_PROMPT = True
    IN_PROCESS = True

    async def launch(self, ctx: ModelContext, trace: Trace[Any, Any], *_: Any, **__: Any) -> None:
        system, prompt = self.resolve_prompt(trace.task.data)
        messages: Messages = [SystemMessage(content=system)] if system else []
        messages += as_messages([] if prompt is None else prompt)
        await ctx.chat(messages)
