"""An attempt that scores a stored trace again. No agent, tool or user runs."""

import contextlib
import logging
from dataclasses import replace

from vftui.core.errors import TaskError, blame
from vftui.core.task_data import State
from vftui.core.timing import Phase, Span
from vftui.engine.attempt import Attempt
from vftui.engine.workshop import Job, Workshop
from vftui.plugins.generics import type_argument
from vftui.store.reader import RunReader
from vftui.tasks.decorators import handlers
from vftui.tasks.scoring import needs_runtime
from vftui.tasks.task import judge_handlers

log = logging.getLogger(__name__)


class Rescoring(Attempt):
    """Attempt 1 of a rescored run is the old run's trace. This one scores it again."""

    def __init__(self, reader: RunReader, job: Job, shop: Workshop) -> None:
        super().__init__(job, shop)
        self._stored = reader.attempt(job.rollout_id, 1)
        self.cancel_wanted = self._stored.row.phase is Phase.CANCELLED

    async def _pass_through_phases(self, resources: contextlib.AsyncExitStack) -> None:
        old, trace, task = self._stored.trace, self.trace, self.job.task
        trace.nodes, trace.logs, trace.info, trace.runtime_scores = (
            old.nodes,
            old.logs,
            old.info,
            old.runtime_scores,
        )
        trace.timing, trace.stop_condition = replace(old.timing, scoring=Span()), old.stop_condition
        for call in old.calls:
            self.recorder.begin_call(call)
        if old.error and old.error.phase != Phase.SCORING:
            self.recorder.phase = Phase(old.error.phase or Phase.RUNNING)
            raise type(old.error.type, (TaskError,), {})(old.error.message)
        self.recorder.phase = Phase.SCORING
        with blame(TaskError, "the stored state does not fit the task's State"):
            trace.state = type_argument(type(task), State).model_validate(self._stored.state)
        found = {
            "metric": handlers(task, "metric"),
            "reward": handlers(task, "reward"),
            "judge": judge_handlers(task),
        }
        for kind, handler in ((name, each) for name in found for each in found[name]):
            what = f"{kind} '{handler.name}'"
            if what in trace.runtime_scores:
                log.warning("%s needs a runtime, so it was not run again: its stored values were kept.", what)
            elif needs_runtime(handler):
                raise TaskError(f"{what} needs a runtime and has no stored value. Use resume --rerun-changed")
        await self._in_phase(Phase.SCORING, self._score, None)
