"""The legacy taskset: the rows of a v0 environment, scored by its own rubric."""

import math
from collections.abc import AsyncGenerator, Iterator
from contextlib import AsyncExitStack
from functools import cached_property
from itertools import dropwhile

from pydantic import Field, PrivateAttr

from vftui.config.plugins import TaskConfig
from vftui.core.clock import OutOfTime
from vftui.core.errors import TaskError
from vftui.core.messages import Messages, text_of
from vftui.core.task_data import State, TaskData
from vftui.core.text import Json, to_json_text
from vftui.core.traces.trace import Trace, finite
from vftui.dialects import get_dialect
from vftui.dialects.base import BadRequest
from vftui.runtimes.base import Runtime
from vftui.tasks.decorators import metric, reward
from vftui.tasks.judges.context import current_judge_context
from vftui.tasks.task import Step, Task
from vftui.tasks.taskset import Taskset
from vftui.tasksets.external import split_prompt
from vftui.tasksets.hosting.sandbox import Sandbox
from vftui.tasksets.legacy.config import LegacyConfig
from vftui.tasksets.legacy.process import LegacyRollout, Worker, list_rows

_SCORING_SECONDS = 600.0
_BRIEF_WAIT_SECONDS = 1.0
# The model's own doing, after which the environment scores what there is.
_MODELS_MISTAKES = ("EmptyModelResponseError", "ToolParseError")
_COMPLETED = "agent_completed"


class LegacyData(TaskData):
    row: Json
    """The dataset row that the environment is given. `prompt` is only for display."""

    @property
    def has_another_prompt(self) -> bool:
        """Whether the run's system prompt has replaced the row's."""
        return (self.system_prompt, self.prompt) != _prompt_of(self.row)

    def row_to_run(self) -> Json:
        if not self.has_another_prompt:
            return self.row
        prompt = self.row.get("prompt") or []
        messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
        system = [{"role": "system", "content": self.system_prompt}] if self.system_prompt else []
        rest = dropwhile(lambda message: message.get("role") == "system", messages)
        return {**self.row, "prompt": [*system, *rest]}


class LegacyState(State):
    reward: float | None = None
    metrics: dict[str, float] = Field(default_factory=dict)
    _rollout: LegacyRollout = PrivateAttr()

    def attach(self, rollout: LegacyRollout) -> None:
        self._rollout = rollout

    @property
    def rollout(self) -> LegacyRollout:
        return self._rollout


_Trace = Trace[LegacyData, LegacyState]


class LegacyTask(Task[LegacyData, LegacyState]):
    """One row of a v0 environment. The worker runs and scores it, and this records the outcome."""

    def __init__(self, data: LegacyData, config: TaskConfig, worker: Worker) -> None:
        super().__init__(data, config)
        self._worker = worker

    async def setup(self, trace: _Trace, runtime: Runtime) -> None:
        await self._worker.start(runtime.placement, Sandbox.like(runtime))

    async def iter_steps(self, trace: _Trace, runtime: Runtime) -> AsyncGenerator[Step, None]:
        async with self._worker.rollout() as rollout:
            trace.state.attach(rollout)
            yield Step(self.data.prompt, self.data.timeout.harness)
            # After a limit, the environment finds its next call refused, and then scores.
            try:
                async with current_judge_context().caller_for(trace).clock.limit(_SCORING_SECONDS):
                    outcome = await rollout.outcome()
            except OutOfTime:
                raise TaskError(
                    f"the v0 environment gave no score in the {_SCORING_SECONDS:g}s after {trace.stop_condition}"
                ) from None
            await rollout.own_calls.finish()
            if outcome.get("failed_rewards"):
                rollout.own_calls.reject_last_call(outcome["failed_rewards"][0])
        _record(outcome, trace)
        _require_the_runs_prompt(self.data, trace)

    @metric
    async def environment_metrics(self, trace: _Trace) -> dict[str, float]:
        return trace.state.metrics

    @reward
    async def reward(self, trace: _Trace) -> float | None:
        return trace.state.reward


def _record(outcome: Json, trace: _Trace) -> None:
    if crash := outcome.get("crash"):
        raise TaskError(f"the v0 environment failed: {crash.strip().splitlines()[-1]}\n\n{crash}")
    if error := outcome["error"]:
        kind = error.get("error") if isinstance(error, dict) else None
        told_to_stop = kind == "ModelError" and trace.stop_condition not in (_COMPLETED, "max_tokens")
        detail = (error.get("error_chain_repr") if isinstance(error, dict) else None) or str(error)
        if not (told_to_stop or kind in _MODELS_MISTAKES):
            raise TaskError(f"the v0 environment failed: {detail}")
        trace.log("v0 environment", detail)
    if outcome["failed_rewards"]:
        raise TaskError(f"the v0 environment's rubric failed: {outcome['failed_rewards'][0]}")
    # Its own limit counts all the time that passes, so it also runs out in a pause or an outage.
    if outcome["stop_condition"] == "timeout_reached" and _was_delayed(trace):
        raise TaskError(
            "the v0 environment's timeout_seconds ran out, and part of that time was not the model's. "
            "Resume the run, or use timeout.rollout in its place"
        )
    trace.info["v0_stop_condition"] = outcome["stop_condition"]
    trace.state.reward = finite("the v0 environment's reward", outcome["reward"])
    trace.state.metrics = {
        name: value
        for name, value in (outcome["metrics"] or {}).items()
        if isinstance(value, int | float) and math.isfinite(value)
    }


def _require_the_runs_prompt(data: LegacyData, trace: _Trace) -> None:
    if not (data.system_prompt and data.has_another_prompt and trace.nodes):
        return
    if not any(data.system_prompt.strip() in text_of(node.message.content) for node in trace.nodes):
        raise TaskError(
            "the v0 environment wrote its own prompt, so the model never saw system_prompt_file. "
            "Remove that key, and give the prompt through taskset.args"
        )


def _was_delayed(trace: _Trace) -> bool:
    failed = any(
        call.error and call.error.type != "interrupted" for call in (*trace.calls, *trace.judge_calls)
    )
    return failed or trace.timing.waiting_seconds > _BRIEF_WAIT_SECONDS


class LegacyTaskset(Taskset[LegacyTask, LegacyConfig]):
    """Loads the rows of a v0 environment, and owns the worker that runs them."""

    def load(self) -> Iterator[LegacyTask]:
        # All at once, so that the process is gone however few of them are taken.
        for idx, row in enumerate(list(list_rows(self.config))):
            system, prompt = _prompt_of(row)
            data = LegacyData(idx=idx, prompt=prompt, system_prompt=system, row=row)
            yield LegacyTask(data, self.config.task, self._worker)

    async def _vftui_open(self, cleanup: AsyncExitStack) -> None:
        self._worker.open(cleanup)

    @cached_property
    def _worker(self) -> Worker:
        return Worker(self.config)


def _prompt_of(row: Json) -> tuple[str | None, str | Messages]:
    prompt = row.get("prompt")
    if isinstance(prompt, str):
        return None, prompt
    try:
        return split_prompt(get_dialect("chat").read_request({"messages": prompt}, {}).request.messages)
    except BadRequest:  # Some environments write their prompt only as the rollout starts.
        return None, to_json_text(prompt)
