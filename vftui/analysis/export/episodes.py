"""What every format says of one trace of an episode."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache

from vftui.core.errors import Error
from vftui.core.text import Json
from vftui.core.timing import Phase
from vftui.store.reader import RunReader
from vftui.store.rows import StoredAttempt, StoredTrace


@dataclass(frozen=True, slots=True)
class AgentTrace:
    """A stored trace, with its place in its episode and the settings of its role."""

    number: int
    stored: StoredTrace
    model: str
    harness: Json

    @property
    def reward(self) -> float | None:
        trace = self.stored.trace
        return trace.reward if self.stored.phase is Phase.SUCCESS and trace.rewards else None

    def identity(self) -> Json:
        stored = self.stored
        return {
            "trace": self.number,
            "agent": stored.agent,
            "trainable": stored.trainable,
            "model": self.model,
        }

    def outcome(self) -> Json:
        trace = self.stored.trace
        return {
            "phase": self.stored.phase,
            "reward": self.reward,
            "rewards": trace.rewards,
            "metrics": trace.metrics,
            "stop_condition": trace.stop_condition,
            "truncated": trace.is_cut_short,
            "error": error_record(trace.error),
        }


def configs(reader: RunReader) -> Callable[[int], Json]:
    """Return a function from an eval's id to its config. Each is read when first met, since a live run can gain one."""
    return cache(lambda eval_id: reader.info().only(eval_id).config)


def has_env(config: Json) -> bool:
    return bool(config.get("env"))


def agent_traces(attempt: StoredAttempt, config: Json) -> Iterator[AgentTrace]:
    for number, stored in enumerate(attempt.traces):
        role = (config.get("env") or {}).get(stored.agent) or {}
        # In a served run, only the calls know which model a request named.
        model = next((call.model for call in stored.trace.calls), role.get("model") or config["model"])
        yield AgentTrace(number, stored, model, role.get("harness") or config.get("harness") or {})


def error_record(error: Error | None) -> Json | None:
    return {"phase": error.phase, "type": error.type, "message": error.message} if error else None
