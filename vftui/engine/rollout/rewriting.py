"""Passes the user's words through a task's interceptors before an outside agent has them, as verifiers 0.4 does.

The proxy would rewrite them for the model in any case, but the agent would keep the original for a model to find.
"""

from typing import Any

from vftui.core.messages import Messages, SystemMessage, as_messages
from vftui.core.task_data import TaskData
from vftui.core.traces.trace import Trace
from vftui.harnesses.base import AnyHarness
from vftui.tasks.rewrites import Rewriter


async def rewritten_opening(rewriter: Rewriter, harness: AnyHarness, data: TaskData) -> TaskData:
    if harness.IN_PROCESS or not rewriter.rewrites_early or data.prompt is None:
        return data
    system, prompt = harness.resolve_prompt(data)
    assert prompt is not None
    history: Messages = [SystemMessage(content=system)] if system else []
    said = await rewriter.before_harness(history, as_messages(prompt))
    is_text = isinstance(prompt, str) and isinstance(said[0].content, str)
    return data.model_copy(update={"system_prompt": system, "prompt": said[0].content if is_text else said})


async def rewritten_turn(
    rewriter: Rewriter, harness: AnyHarness, trace: Trace[Any, Any], said: Messages
) -> Messages:
    if harness.IN_PROCESS or not rewriter.rewrites_early:
        return said
    return await rewriter.before_harness(trace.branches[-1].messages if trace.nodes else [], said)
