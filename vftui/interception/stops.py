"""Decides whether an agent may make another call: its limits, its task's stops, its time and the user's finish."""

import asyncio
from collections.abc import Callable

from vftui.clients.context import CallContext
from vftui.config.run import RunConfig
from vftui.core.interventions import FINISHED_BY_USER
from vftui.tasks.hooks import find_hooks
from vftui.tasks.rewrites import is_tripped
from vftui.tasks.task import AnyTask


class RolloutEnded(Exception):
    """No more calls will be made for this rollout. The harness should return."""


class Stops:
    """The ways in which one run of a harness can be told to end."""

    def __init__(self, task: AnyTask, caller: CallContext, config: RunConfig) -> None:
        self.ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        """Done at a limit, a stop or a fault. The runner then ends the harness."""
        self._clock, self._trace, self._config = caller.clock, caller.recorder.trace, config
        self._on_trace = [hook for hook in find_hooks(task, "stop") if hook.subject == "Trace"]
        self.turns_begun = self._trace.num_turns  # Those of earlier steps count too.

    def end(self) -> None:
        if not self.ended.done():
            self.ended.set_result(None)

    async def begin_turn(self) -> bool:
        """Count a turn as begun, unless a limit or a `@stop` ends the rollout."""
        trace = self._trace
        if not (self.ended.done() or trace.stop_condition or self._limit_reached()):
            for hook in self._on_trace:
                if await is_tripped(hook, trace, trace):
                    trace.stop(hook.name)
                    break
        if limit := self._limit_reached():
            trace.stop(limit)
        goes_on = not (self.ended.done() or trace.stop_condition)
        self.turns_begun += goes_on
        return goes_on

    def stop_at(self, condition: str | None) -> None:
        """If there is a stop condition, end the rollout with it and raise RolloutEnded."""
        if condition:
            self._trace.stop(condition)
            self.end()
            raise RolloutEnded(f"the rollout has ended: {condition}")

    def check_in_time(self) -> None:
        """Raise RolloutEnded past the time limit or the user's finish. A late reply is billed, but is no answer."""
        if self._clock.has_run_out:
            raise RolloutEnded("the rollout has ended: harness_timeout")
        self.check_unfinished()

    def check_unfinished(self) -> None:
        """Raise RolloutEnded if the user has finished the rollout."""
        if self._trace.stop_condition == FINISHED_BY_USER:
            raise RolloutEnded(f"the rollout has ended: {FINISHED_BY_USER}")

    def _limit_reached(self) -> str | None:
        config, trace = self._config, self._trace
        used: tuple[tuple[str, int | None, Callable[[], int]], ...] = (
            ("max_turns", config.max_turns, lambda: self.turns_begun),
            ("max_input_tokens", config.max_input_tokens, lambda: trace.num_input_tokens),
            ("max_output_tokens", config.max_output_tokens, lambda: trace.num_output_tokens),
            ("max_total_tokens", config.max_total_tokens, lambda: trace.num_total_tokens),
        )
        return next((name for name, limit, count in used if limit is not None and count() >= limit), None)
