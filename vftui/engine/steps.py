"""Runs the harness once for each of a task's steps, in one runtime. Each step is a new root of the trace."""

from collections.abc import Awaitable, Callable
from contextlib import aclosing
from typing import Any

from vftui.core.errors import TaskError, blame
from vftui.core.exchange import MALFORMED
from vftui.core.trace import Trace, TraceTask
from vftui.runtimes.base import Runtime
from vftui.tasks.task import AnyTask, Step

_COMPLETED = "agent_completed"
# These end one step. Any other stop, such as max_turns, ends the agent's part in all that are left.
_ENDS_ONLY_ITS_STEP = (None, _COMPLETED, "harness_timeout", "context_length", "max_tokens", MALFORMED)


async def run_steps(
    task: AnyTask, trace: Trace[Any, Any], runtime: Runtime, run: Callable[[Step], Awaitable[None]]
) -> None:
    whole, first, cut_short = trace.task, True, None
    async with aclosing(task.iter_steps(trace, runtime)) as steps:
        while True:
            with blame(TaskError, "preparing a step"):
                step = await anext(steps, None)
            if step is None:
                break
            if not first:
                # The task still goes through the steps that are left, so that giving up cannot raise a mean.
                if trace.stop_condition not in _ENDS_ONLY_ITS_STEP:
                    continue
                if trace.stop_condition != _COMPLETED:
                    cut_short = trace.stop_condition
                trace.stop_condition, trace.is_completed = None, False
            first = False
            if step.prompt is not whole.data.prompt:  # Harnesses read their prompt from the trace.
                trace.task = TraceTask(whole.type, whole.data.model_copy(update={"prompt": step.prompt}))
            try:
                await run(step)
            finally:
                trace.task = whole
    if cut_short and trace.stop_condition == _COMPLETED:
        trace.stop_condition = cut_short
