"""Records what an Inspect task's scorers gave."""

from typing import Any

from vftui.core.text import Json
from vftui.core.traces import scorers
from vftui.core.traces.trace import Trace
from vftui.tasksets.inspect.config import InspectConfig


def record_scores(trace: Trace[Any, Any], scores: Json, config: InspectConfig) -> None:
    reward = config.reward or scorers.first_value(scores, None) or ""
    scorers.record(trace, scores, reward, target=trace.task.data.target)
