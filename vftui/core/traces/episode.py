"""An episode, as an env's `finalize` is given it."""

from dataclasses import dataclass, field
from typing import Any, Generic

from vftui.core.calls import Usage
from vftui.core.errors import Error
from vftui.core.text import Json
from vftui.core.traces.trace import DataT, StateT, Trace, TraceTask


@dataclass(frozen=True, slots=True)
class EnvInfo:
    id: str
    name: str | None = None


@dataclass(kw_only=True, eq=False)
class Episode(Generic[DataT, StateT]):
    """The traces of the agents that played one task. It has no reward of its own."""

    id: str
    env: EnvInfo
    task: TraceTask[DataT]
    traces: list[Trace[Any, Any]] = field(default_factory=list)
    """In the order that they ended."""
    errors: list[Error] = field(default_factory=list)
    """Those of the env's own code. An agent's are on its trace."""
    ok: bool = False
    """Set after `finalize`, if neither the env nor any agent has failed."""
    is_timeout: bool = False

    @property
    def by_agent(self) -> dict[str, list[Trace[Any, Any]]]:
        found: dict[str, list[Trace[Any, Any]]] = {}
        for trace in self.traces:
            found.setdefault(trace.agent.name, []).append(trace)
        return found

    @property
    def last_error(self) -> Error | None:
        return self.errors[-1] if self.errors else None

    @property
    def usage(self) -> Usage | None:
        return Usage.aggregate(usage for trace in self.traces if (usage := trace.usage))

    @property
    def num_turns(self) -> int:
        return sum(trace.num_turns for trace in self.traces)

    @property
    def num_input_tokens(self) -> int:
        return sum(trace.num_input_tokens for trace in self.traces)

    @property
    def num_output_tokens(self) -> int:
        return sum(trace.num_output_tokens for trace in self.traces)

    @property
    def num_total_tokens(self) -> int:
        return sum(trace.num_total_tokens for trace in self.traces)

    def to_record(self, float_decimals: int | None = None) -> Json:
        return {
            "id": self.id,
            "env": {"id": self.env.id},
            "task": {"type": self.task.type, "data": self.task.data.model_dump(mode="json")},
            "ok": self.ok,
            "traces": [trace.to_record(float_decimals) for trace in self.traces],
        }
