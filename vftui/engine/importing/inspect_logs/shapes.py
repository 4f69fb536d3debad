"""The parts of an Inspect log that are read, with the older spellings of each. Other keys are passed over."""

from datetime import datetime
from typing import Annotated, Any

from pydantic import AliasChoices, BeforeValidator, Field, TypeAdapter, model_validator

from vftui.core.calls import Usage
from vftui.core.text import Json
from vftui.engine.importing import parsing
from vftui.engine.importing.parsing import Count, Dollars, Shape

LONE_SCORE = "score"
"""The name of a sample's score in the first version of the format, where it has none."""

_TIME: TypeAdapter[datetime] = TypeAdapter(parsing.Time)


def _seconds(value: Any) -> float | None:
    return _TIME.validate_python(value).timestamp() if value else None


Time = Annotated[float | None, BeforeValidator(_seconds)]


class _Part(Shape):
    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, data: Any) -> Any:
        return (
            {key: each for key, each in data.items() if each is not None} if isinstance(data, dict) else data
        )


class Tokens(_Part):
    input_tokens: Count = 0
    output_tokens: Count = 0
    total_tokens: Count = 0
    input_tokens_cache_read: Count | None = None
    input_tokens_cache_write: Count | None = None
    reasoning_tokens: Count | None = None
    total_cost: Dollars | None = None

    def plus(self, other: "Tokens", times: int = 1) -> "Tokens":
        """These counts with `times` the other's added. No count falls below 0."""
        sums = {name: (own or 0) + times * added for name, own in self if (added := getattr(other, name))}
        return self.model_copy(update={name: max(0, each) for name, each in sums.items()})

    def to_usage(self) -> Usage:
        """The counts in vftui's buckets, which do not overlap.

        Older versions counted cached tokens as input too, or reasoning apart from output. The total shows which.
        """
        read, written = self.input_tokens_cache_read or 0, self.input_tokens_cache_write or 0
        surplus = self.input_tokens + read + written + self.output_tokens - self.total_tokens
        overlaps = (0, read) if not written and read <= self.input_tokens else (0,)
        readings = ((twice, apart) for twice in overlaps for apart in (0, self.reasoning_tokens or 0))
        twice, apart = next((each for each in readings if each[0] - each[1] == surplus), (0, 0))
        return Usage(
            prompt_tokens=self.input_tokens - twice,
            completion_tokens=self.output_tokens + apart,
            cached_input_tokens=self.input_tokens_cache_read,
            cache_write_tokens=self.input_tokens_cache_write,
            reasoning_tokens=self.reasoning_tokens,
            cost=self.total_cost,
        )


class Problem(_Part):
    message: str = ""
    traceback: str | None = None


class ToolUse(_Part):
    id: str
    function: str
    arguments: Json = {}


class ChatMessage(_Part):
    role: str
    content: str | list[Json] = ""
    reasoning: str | None = None
    tool_calls: list[ToolUse] = []
    tool_call_id: str | list[str] = ""
    function: str | None = None
    error: Problem | str | None = Field(None, validation_alias=AliasChoices("error", "tool_error"))


class Choice(_Part):
    message: Json
    stop_reason: str = "unknown"


class Output(_Part):
    choices: list[Choice] = []
    completion: str = ""
    usage: Tokens | None = None
    time: Annotated[float, Field(ge=0, le=1e9)] | None = None


class Event(_Part):
    """What spans, steps and the events that hold other events have."""

    event: str
    timestamp: Time = None
    span_id: str | None = None
    id: str | None = None
    parent_id: str | None = None
    type: str | None = None
    name: str | None = None
    action: str | None = None
    events: list[Json] = []


class ModelEvent(_Part):
    model: str
    timestamp: Time = None
    completed: Time = None
    span_id: str | None = None
    role: str | None = None
    origin: str | None = None
    utility: bool = False
    input: list[Json] = []
    input_refs: list[tuple[Count, Count]] | None = None
    tools: list[Json] = []
    config: Json = {}
    output: Output = Field(default_factory=Output)
    error: str | None = None
    cache: str | None = None
    metadata: Json = {}


class Limit(_Part):
    type: str
    reason: str | None = None


class Pools(_Part):
    messages: list[Json] = []


class Sample(_Part):
    id: int | str
    epoch: Annotated[int, Field(ge=1, le=1_000_000)] = 1
    input: str | list[Json]
    target: str | list[str] = ""
    choices: list[str] | None = None
    metadata: Json = {}
    messages: list[Json] = []
    output: Output = Field(default_factory=Output)
    scores: dict[str, Json] = {}
    events: list[Json] = []
    events_data: Pools = Field(default_factory=Pools)
    attachments: dict[str, str] = {}
    model_usage: dict[str, Tokens] = {}
    role_usage: dict[str, Tokens] = {}
    started_at: Time = None
    completed_at: Time = None
    error: Problem | None = None
    error_retries: list[Problem] = []
    limit: Limit | None = None
    invalidation: Json | None = None

    @model_validator(mode="before")
    @classmethod
    def _as_today(cls, data: Any) -> Any:
        if isinstance(data, dict) and isinstance(old := data.get("transcript"), dict):
            data = {"events": old.get("events") or [], "attachments": old.get("content") or {}} | data
        if isinstance(data, dict) and data.get("score"):
            data = data | {"scores": {LONE_SCORE: data["score"]}}
        return data


class Dataset(_Part):
    sample_ids: list[int | str] = []


class Spec(_Part):
    task: str
    model: str
    task_id: str = ""
    created: Time = None
    task_args: Json = {}
    dataset: Dataset = Field(default_factory=Dataset)
    model_generate_config: Json = {}
    config: Json = {}
    metadata: Json = {}
    packages: dict[str, str] = {}
    sandbox: Json | list[Any] | str | None = None


class Step(_Part):
    solver: str


class Plan(_Part):
    steps: list[Step] = []
    config: Json = {}


class Result(_Part):
    name: str
    scorer: str | None = None
    reducer: str | None = None
    unscored_samples: Count | None = None
    metrics: dict[str, Json] = {}


class Headline(_Part):
    scorer: str | None = None
    score: str | None = None


class Results(_Part):
    total_samples: Count | None = None
    completed_samples: Count | None = None
    scores: list[Result] = []
    headline: Headline = Field(default_factory=Headline)

    @model_validator(mode="before")
    @classmethod
    def _as_today(cls, data: Any) -> Any:
        if isinstance(data, dict) and isinstance(lone := data.get("scorer"), dict):
            return data | {"scores": [lone | {"metrics": data.get("metrics") or lone.get("metrics")}]}
        return data


class Stats(_Part):
    model_usage: dict[str, Tokens] = {}
    role_usage: dict[str, Tokens] = {}


class Header(_Part):
    version: int = 2
    status: str = "started"
    eval: Spec
    plan: Plan = Field(default_factory=Plan)
    results: Results = Field(default_factory=Results)
    stats: Stats = Field(default_factory=Stats)
    error: Problem | None = None
