"""One sample of an Inspect task. The worker solves and scores it, and this records the outcome."""

from typing import Any

from pydantic import Field, PrivateAttr

from vftui.config.plugins import TaskConfig
from vftui.core.errors import InputError, TaskError
from vftui.core.task_data import State, TaskData
from vftui.core.text import Json
from vftui.core.traces.trace import Trace
from vftui.runtimes.base import Runtime
from vftui.runtimes.placement import RuntimeNeeds
from vftui.store.rows import rollout_number
from vftui.tasks.task import Task
from vftui.tasksets.inspect.models.calls import ModelCalls
from vftui.tasksets.inspect.pairing import source_of
from vftui.tasksets.inspect.process import Worker
from vftui.tasksets.inspect.rollout import InspectRollout
from vftui.tasksets.inspect.sandbox.calls import SandboxCalls
from vftui.tasksets.inspect.sandbox.needs import SampleSandbox, needs_of
from vftui.tasksets.inspect.scores import Scores


class InspectData(TaskData):
    """One sample. Its `prompt` only shows the input, since the solver writes what the model is sent."""

    target: str | list[str] = ""
    choices: list[str] | None = None
    metadata: Json = Field(default_factory=dict)
    """The sample's own, without its large values."""
    sandbox: SampleSandbox | None = None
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
        if data.sandbox:  # Any other sample starts no runtime.
            vars(self).update(EXECUTES_CODE=True, NEEDS_CONTAINER=data.sandbox.has_image)

    def needs_compose(self) -> bool:
        return self.runtime_needs().compose is not None

    def runtime_needs(self) -> RuntimeNeeds:
        if not (sandbox := self.data.sandbox):
            return RuntimeNeeds()
        try:
            return needs_of(sandbox, self._worker.config, self._worker.writable)
        except InputError as error:
            raise InputError(f"the sandbox of the sample {self.data.name} cannot run: {error}.") from None

    async def setup(self, trace: _Trace, runtime: Runtime) -> None:
        worker, placement = self._worker, runtime.placement
        try:
            with placement.pause_timeout():
                await worker.ready()
        except TaskError as error:
            placement.halt(str(error))  # Every other rollout would wait for a start, and end the same way.
            raise
        models = ModelCalls(worker.run, trace)
        rollout = InspectRollout(
            worker, models, SandboxCalls(self.data.sandbox, runtime), placement.pause_timeout
        )
        trace.state._rollout = rollout
        epoch = 1 if worker.only_sets_up else rollout_number(placement.rollout) + 1
        await rollout.set_up(position=self.data.idx, digest=self.data.digest, epoch=epoch)
        if worker.only_sets_up:
            await rollout.close()

    async def finalize(self, trace: _Trace, runtime: Runtime) -> None:
        await trace.state.rollout.finalize()

    async def score(self, trace: Trace[Any, Any], runtime: Runtime | None = None) -> None:
        self._scores.record(trace, await trace.state.rollout.score() if runtime else None)
        await super().score(trace, runtime)
