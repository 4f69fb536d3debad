"""The record of one call to a model."""

from dataclasses import dataclass, field
from typing import Literal

from vftui.core.errors import Error
from vftui.core.messages import AssistantMessage, Messages, Tool
from vftui.core.text import Json
from vftui.core.timing import Span
from vftui.core.usage import Usage

Role = Literal["agent", "judge"]


@dataclass(slots=True, kw_only=True)
class ModelCall:
    """One attempt upstream (a retry is another call), or one answer given from the record."""

    number: int = 0
    """Its place among the attempt's calls, of both roles."""
    role: Role = "agent"
    label: str | None = None
    """The judge's name, or what an agent said that the call is for: subagent or compaction."""
    model: str = ""
    requested_model: str | None = None
    """The name that an outside agent asked for, which the proxy replaced."""
    dialect: str = "chat"
    sampling: Json = field(default_factory=dict)
    """The settings that were really sent."""
    dropped: list[str] = field(default_factory=list)
    """What translation left out."""
    tools: list[Tool] | None = None
    prompt_node: int | None = None
    """An agent's request is the path from a root to this node."""
    node: int | None = None
    """The node that holds an agent's reply."""
    prompt: Messages | None = None
    """A judge's request, which stays out of the graph."""
    reply: AssistantMessage | None = None
    """The reply as sampled, before any rewrite."""
    time: Span = field(default_factory=Span)
    finish_reason: str | None = None
    usage: Usage | None = None
    raw_usage: object = None
    """As the endpoint gave it."""
    error: Error | None = None
    replay_of: str | None = None
    """`attempt.number` of the paid call that this one repeats for free."""
    active_seconds: float = 0.0
    """How much of the rollout's time limit was used when the call ended."""

    @property
    def replayed(self) -> bool:
        return self.replay_of is not None

    def to_json(self) -> Json:
        usage = self.usage
        return {
            "role": self.role,
            "node": self.node,
            "model": self.model,
            "start": self.time.start,
            "end": self.time.end,
            "finish_reason": self.finish_reason,
            "usage": usage
            and {
                "input_tokens": usage.prompt_tokens,
                "cache_read_tokens": usage.cached_input_tokens or 0,
                "cache_write_tokens": usage.cache_write_tokens or 0,
                "output_tokens": usage.completion_tokens,
                "reasoning_tokens": usage.reasoning_tokens or 0,
                "cost_usd": usage.cost,
            },
            "error": self.error
            and {"type": self.error.type, "message": self.error.message, "status": self.error.status_code},
            "replayed": self.replayed,
            "label": self.label,
            "sampling": self.sampling,
            "dropped": self.dropped,
        }
