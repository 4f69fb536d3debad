"""Loads a data file, and marks a reply as a rollout's scoring does."""

from vftui.core.messages import AssistantMessage
from vftui.core.traces.graph import MessageNode
from vftui.core.traces.trace import Trace, TraceTask
from vftui.tasks.scoring import score_trace
from vftui.tasksets.dataset.config import DatasetConfig
from vftui.tasksets.dataset.taskset import DatasetTaskset


def select(path, num_tasks=None, shuffle=False, **keys):
    return DatasetTaskset(DatasetConfig(path=str(path), **keys)).select(num_tasks, shuffle)


async def mark(task, reply):
    """The scored trace of a rollout that gave `reply`."""
    node = MessageNode(parent=None, message=AssistantMessage(content=reply), sampled=True)
    trace = Trace(task=TraceTask(type(task).__name__, task.data), nodes=[node])
    await score_trace(task, trace, None)
    return trace
