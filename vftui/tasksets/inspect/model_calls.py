"""Makes the model calls of one rollout that are not its agent's."""

from typing import Any

from vftui.config.run import RunConfig
from vftui.core.errors import TaskError
from vftui.core.text import Json
from vftui.core.traces.trace import Trace


def settings_for_worker(run: RunConfig) -> Json:
    """What `worker/models.py` is told before the task is loaded."""
    return {"model": run.model}


class ModelCalls:
    def __init__(self, run: RunConfig, described: Json, trace: Trace[Any, Any]) -> None:
        self._trace = trace

    async def answer(self, request: Json) -> Json:
        raise TaskError("the task calls a model besides the agent")

    async def finish(self, outcome: Json) -> None:
        """Called once the sample has ended, before its error is raised or its scores are recorded."""

    async def close(self) -> None:
        """Called as the rollout ends, however that is."""
