"""One sample of an Inspect task. The worker solves and scores it, and this records the outcome."""

from typing import Any

from pydantic import Field, PrivateAttr

from vftui.config.plugins import TaskConfig
from vftui.core.task_data import State, TaskData
from vftui.core.text import Json
from vftui.core.traces.trace import Trace
from vftui.runtimes.base import Runtime
from vftui.store.rows import rollout_number
from vftui.tasks.task import Task
from vftui.tasksets.inspect.model_calls import ModelCalls
from vftui.tasksets.inspect.pairing import source_of
from vftui.tasksets.inspect.process import Worker
from vftui.tasksets.inspect.rollout import InspectRollout
from vftui.tasksets.inspect.sandboxes import SandboxCalls
from vftui.tasksets.inspect.scores import Scores


class InspectData(TaskData):
    """`prompt` only shows the sample's input. The solver writes what the model is sent."""

    target: str | list[str] = ""
    choices: list[str] | None = None
    metadata: Json = Field(default_factory=dict)
    """The sample's own, without its large values."""
    sandbox: Json | None = None
    digest: str
    """A hash of the whole sample, by which a change in any part of it is noticed."""


class InspectState(State):
    _rollout: InspectRollout = PrivateAttr()

    @property
    def rollout(self) -> InspectRollout:
        return self._rollout


_Trace = Trace[InspectData, InspectState]


class InspectTask(Task[InspectData, InspectState]):
    def __init__(self, data: InspectData, config: TaskConfig, worker: Worker, scores: Scores) -> None:
        super().__init__(data, config)
        self._worker, self._scores = worker, scores
        self._vftui_source = source_of(data.prompt_text, data.target, data.choices)

    async def setup(self, trace: _Trace, runtime: Runtime) -> None:
        worker, placement = self._worker, runtime.placement
        if not worker.is_open:  # `validate` and `debug` run no rollout.
            return
        with placement.pause_timeout():
            await worker.ready()
        models = ModelCalls(worker.run, worker.described, trace)
        rollout = InspectRollout(worker, models, SandboxCalls(self.data.sandbox, runtime))
        trace.state._rollout = rollout
        epoch = rollout_number(placement.rollout) + 1
        await rollout.set_up(position=self.data.idx, digest=self.data.digest, epoch=epoch)

    async def finalize(self, trace: _Trace, runtime: Runtime) -> None:
        await trace.state.rollout.finalize()

    async def score(self, trace: Trace[Any, Any], runtime: Runtime | None = None) -> None:
        self._scores.record(trace, await trace.state.rollout.score() if runtime else None)
        await super().score(trace, runtime)
