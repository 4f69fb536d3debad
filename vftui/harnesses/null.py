"""The default harness: a chat loop with the task's own tools, and no shell."""

from collections.abc import Awaitable, Callable
from typing import Any

from vftui.core.calls import Response
from vftui.core.messages import Messages, SystemMessage, as_messages
from vftui.core.task_data import TaskData
from vftui.core.traces.trace import Trace
from vftui.harnesses.base import ConfigT, Harness
from vftui.harnesses.context import ModelContext
from vftui.runtimes.base import ProgramResult, Runtime

Ask = Callable[[Messages], Awaitable[Response]]


async def converse(
    ctx: ModelContext, system: str | None, prompt: str | Messages | None, ask: Ask | None = None
) -> None:
    """Chat until a reply has no tool calls, or a stop or a limit ends the rollout.

    A harness adds its own tools to `ctx.rollout_tools.tools` beforehand. `ask` takes the place of the plain model
    call, and may change the list that it is given, as compaction does.
    """
    tools = ctx.rollout_tools.tools
    messages: Messages = [SystemMessage(content=system)] if system else []

    async def answer(said: Messages) -> None:
        messages.extend(said)
        while True:
            reply = (await (ask(messages) if ask else ctx.chat(messages, tools.specs))).message
            messages.append(reply)
            if reply.tool_calls:
                messages.extend([await tools.answer(call) for call in reply.tool_calls])
            elif ctx.has_user or not ctx.has_user_message:
                return

    if ctx.has_user:
        ctx.continue_chat = answer
    await answer([] if prompt is None else as_messages(prompt))


class ChatHarness(Harness[ConfigT]):
    """A harness whose `launch` calls `converse`. A user's later messages go on in that same loop."""

    APPENDS_SYSTEM_PROMPT = True
    SUPPORTS_MESSAGE_PROMPT = True
    SUPPORTS_MCP = True
    SUPPORTS_RESUME = True
    IN_PROCESS = True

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
        if ctx.continue_chat is None:
            return await super().resume(ctx, trace, runtime, endpoint, secret, mcp_urls, data, messages)
        return await ctx.continue_chat(messages)


class NullHarness(ChatHarness):
    """A chat loop in the engine's process, with only the task's own tools."""

    OWN_TOOLS = ()

    async def launch(
        self,
        ctx: ModelContext,
        trace: Trace[Any, Any],
        runtime: Runtime | None = None,
        endpoint: str = "",
        secret: str = "",
        mcp_urls: dict[str, str] | None = None,
        data: TaskData | None = None,
        tool_interception_url: None = None,
    ) -> None:
        await converse(ctx, *self.resolve_prompt(data or ctx.data))
