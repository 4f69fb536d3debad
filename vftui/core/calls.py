"""A call to a model: its request, its response, its stored record, and its tokens and cost."""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from typing import NamedTuple

from pydantic import Field

from vftui.core.errors import Error
from vftui.core.messages import AssistantMessage, Messages, StrictBaseModel, Tool
from vftui.core.text import Json
from vftui.core.timing import Span

# Money is added up in whole picodollars, so that a total does not depend on the order of its parts.
PICO = 10**12
# No call is larger. A bigger figure is an endpoint's bug, and would overflow the totals that it joins.
MAX_CALL_TOKENS, MAX_CALL_DOLLARS = 10**10, 10**5
TOKEN_BUCKETS = (
    "input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens", "reasoning_tokens",
)  # fmt: skip

SCAN = "scan"
"""The role of a scan's calls. They are stored apart from the run's own, and are in none of its totals."""

TOKENS_IN_A_TOTAL, COST_IN_A_TOTAL, HOLDS_A_TOTAL = "tokens in a total", "cost in a total", "holds a total"
"""The `raw_usage` of imported calls whose source gave only a total: of two that lack their own, and of one with it."""

BLOCKED = "content_filter"
"""The finish reason of a reply that the provider's filter cut off, or never let begin."""
MALFORMED = "malformed_tool_call"
"""That of a reply in which the server could not read the model's tool call."""
PAUSED = "pause_turn"
"""That of a turn which the provider broke off, for the harness to send back."""


@dataclass(slots=True)
class Usage:
    """One call's tokens. The buckets do not overlap, except that reasoning is part of completion."""

    prompt_tokens: int = 0
    """Input tokens that were neither read from nor written to a cache."""
    completion_tokens: int = 0
    cached_input_tokens: int | None = None
    reasoning_tokens: int | None = None
    cost: float | None = None
    cache_write_tokens: int | None = None

    @property
    def input_tokens(self) -> int:
        return self.prompt_tokens + (self.cached_input_tokens or 0) + (self.cache_write_tokens or 0)

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.completion_tokens

    @classmethod
    def aggregate(cls, usages: Iterable["Usage"]) -> "Usage | None":
        parts = list(usages)
        if not parts:
            return None
        total = cls()
        for name in (each.name for each in fields(cls)):
            known = [value for part in parts if (value := getattr(part, name)) is not None]
            setattr(total, name, sum(known) if known else None)
        return total


class Spend(NamedTuple):
    """The sum of some calls that were really sent."""

    calls: int = 0
    open_calls: int = 0
    """Sent and not yet answered. Once the engine is gone, they are unmetered."""
    metered_calls: int = 0
    priced_calls: int = 0
    input_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0
    reasoning_tokens: int = 0
    cost_pico: int = 0

    @classmethod
    def of_call(cls, usage: Usage | None) -> "Spend":
        """Of one call that has ended."""
        if usage is None:
            return cls(calls=1)
        return cls(
            calls=1,
            metered_calls=1,
            priced_calls=int(usage.cost is not None),
            input_tokens=usage.prompt_tokens,
            cache_read_tokens=usage.cached_input_tokens or 0,
            cache_write_tokens=usage.cache_write_tokens or 0,
            output_tokens=usage.completion_tokens,
            reasoning_tokens=usage.reasoning_tokens or 0,
            cost_pico=round((usage.cost or 0.0) * PICO),
        )

    def plus(self, other: "Spend", times: int = 1) -> "Spend":
        return Spend(*(own + times * added for own, added in zip(self, other, strict=True)))

    @property
    def all_input_tokens(self) -> int:
        return self.input_tokens + self.cache_read_tokens + self.cache_write_tokens

    @property
    def cost_usd(self) -> float | None:
        """The cost in dollars. None when a metered call has no price, or when calls ended and none was metered."""
        return self.cost_pico / PICO if self._known and self.priced_calls == self.metered_calls else None

    @property
    def _known(self) -> bool:
        return self.metered_calls > 0 or self.calls == 0

    def unmetered_calls(self, live: bool) -> int:
        return self.calls - self.metered_calls - (self.open_calls if live else 0)

    def to_json(self, live: bool) -> Json:
        return {
            "calls": self.calls,
            **{name: getattr(self, name) if self._known else None for name in TOKEN_BUCKETS},
            "cost_usd": self.cost_usd,
            "unmetered_calls": self.unmetered_calls(live),
        }


NO_SPEND = Spend()


@dataclass(slots=True)
class CallHistory:
    """What a budget needs to know of one model's calls so far."""

    priced_calls: int = 0
    cost_pico: int = 0
    dearest_pico: int = 0
    most_output_tokens: int = 0
    unpriced_calls: int = 0
    """Those that the model worked on, and whose cost is not known."""
    unmetered_reply_bytes: int = 0
    """The size of the longest reply that came with no token counts."""


def total_spend(spends: Iterable[Spend]) -> Spend:
    return Spend(*map(sum, zip(*spends, strict=True)))


@dataclass(frozen=True, slots=True, kw_only=True)
class Billed:
    """Anything that has spent on calls, by their role."""

    spends: dict[str, Spend] = field(default_factory=dict)
    inherited_spends: dict[str, Spend] = field(default_factory=dict)
    """The calls that a rescoring, a regrade or a fork has replayed from another run, which paid for them."""

    @property
    def inherited(self) -> Spend:
        return total_spend(self.inherited_spends.values())

    @property
    def agent(self) -> Spend:
        return self.spends.get("agent", NO_SPEND)

    @property
    def judge(self) -> Spend:
        return self.spends.get("judge", NO_SPEND)

    @property
    def spend(self) -> Spend:
        """What this run has paid for. A budget counts this."""
        return total_spend(self.spends.values())

    @property
    def full_spend(self) -> Spend:
        """What the results cost, whichever run paid."""
        return self.spend.plus(self.inherited)

    @property
    def model_spend(self) -> Spend:
        """The agent's part of `full_spend`. Models are compared by this."""
        return self.agent.plus(self.inherited_spends.get("agent", NO_SPEND))

    @property
    def judging_spend(self) -> Spend:
        """The rest of `full_spend`."""
        return self.full_spend.plus(self.model_spend, -1)


@dataclass(slots=True, kw_only=True)
class ModelCall:
    """One attempt upstream (a retry is another call), or one answer replayed from the store."""

    number: int = 0
    """Its place among the trace's calls, of every role."""
    role: str = "agent"
    """Whose call it is: the agent's, a judge's or another's. Each role's cost is added up apart."""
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


class Request(StrictBaseModel):
    messages: Messages
    tools: list[Tool] | None = None
    settings: Json = Field(default_factory=dict)
    """Sampling and tool settings under their Chat Completions names, with `max_tokens` for the output limit."""


class Response(StrictBaseModel):
    message: AssistantMessage
    finish_reason: str = "stop"
    """stop, length, tool_calls, or one of those above."""
    usage: Usage | None = None
    """None when the endpoint did not say. `cost` is the endpoint's own figure, if it gave one."""
    id: str = ""
    model: str = ""
    created: int = 0
    """The Unix time at which the model was asked, for a task's hooks."""
