"""The parts of a line of traces.jsonl that are imported. One set of models reads both generations."""

from typing import Annotated, Any, Literal, Self

from pydantic import AliasChoices, AliasPath, Field, model_validator

from vftui.core import messages
from vftui.core.calls import Usage
from vftui.core.errors import Error
from vftui.core.text import Json
from vftui.engine.importing.parsing import Count, Shape


def _of_agent(*path: str) -> Any:
    """A field that 0.2 has on the agent, and later versions in its config."""
    places = AliasPath("agent", "config", *path), AliasPath("agent", *path), AliasPath(*path)
    return Field(None, validation_alias=AliasChoices(*places))


class UsagePart(Shape):
    prompt_tokens: Count
    completion_tokens: Count
    cached_input_tokens: Count | None = None
    reasoning_tokens: Count | None = None
    cost: float | None = None

    def as_usage(self) -> Usage:
        return Usage(**dict(self))


class ErrorPart(Shape):
    type: str
    message: str
    status_code: Annotated[int, Field(ge=0, lt=1000)] | None = None
    traceback: str | None = None

    def as_error(self) -> Error:
        return Error(**dict(self))


class SpanPart(Shape):
    """The start and end of a phase. A time that was never reached is 0."""

    start: float = 0.0
    end: float = 0.0
    model_seconds: float = Field(0.0, validation_alias=AliasPath("model", "duration"))


class TimingPart(Shape):
    boot: SpanPart = SpanPart()
    setup: SpanPart = SpanPart()
    running: SpanPart = Field(SpanPart(), validation_alias=AliasChoices("agent", "generation"))
    finalize: SpanPart = SpanPart()
    scoring: SpanPart = SpanPart()


class ToolCallPart(Shape):
    id: str
    name: str
    namespace: str | None = None
    arguments: str


class ToolPart(Shape):
    name: str
    description: str = ""
    parameters: Json = Field(default_factory=dict)
    strict: bool | None = None


class MessagePart(Shape):
    role: Literal["system", "user", "assistant", "tool"]
    content: messages.MessageContent | None = None
    reasoning_content: str | None = None
    tool_calls: list[ToolCallPart] | None = None
    tool_call_id: str = ""
    name: str | None = None

    def as_message(self) -> messages.Message:
        if self.role != "assistant":
            source = {"tool_call_id": self.tool_call_id} if self.role == "tool" else {}
            own = {"role": self.role, "content": self.content or "", "name": self.name}
            return messages.parse_message(own | source)
        calls = [
            messages.ToolCall(
                id=each.id, name=".".join(filter(None, [each.namespace, each.name])), arguments=each.arguments
            )
            for each in self.tool_calls or ()
        ]
        text = None if self.content is None else messages.text_of(self.content)
        return messages.AssistantMessage(
            content=text, reasoning_content=self.reasoning_content, tool_calls=calls or None
        )


class NodePart(Shape):
    parent: int | None = None
    message: MessagePart
    sampled: bool = False
    timestamp: Annotated[float, Field(ge=0, lt=1e11)] = 0.0
    tools: list[ToolPart] = Field(default_factory=list)
    token_ids: list[int] = Field(default_factory=list)
    mask: list[bool] = Field(default_factory=list)
    logprobs: list[float | None] = Field(default_factory=list)


class CallPart(Shape):
    node: int | None = None
    model: str | None = None
    sampling: Json | None = None
    endpoint: str | None = None
    finish_reason: str | None = None
    usage: UsagePart | None = None
    time: SpanPart = SpanPart()
    error: ErrorPart | None = None


class JudgeCallPart(Shape):
    """An entry of `info["judge_calls"]`, or of `info["judge"]` in 0.2, which has only the text and the usage."""

    name: str | None = None
    model: str | None = Field(None, validation_alias=AliasPath("request", "model"))
    messages: list[MessagePart] | None = Field(None, validation_alias=AliasPath("request", "messages"))
    text: str | None = Field(
        validation_alias=AliasChoices("text", AliasPath("response", "message", "content"))
    )
    usage: UsagePart | None = Field(
        None, validation_alias=AliasChoices("usage", AliasPath("response", "usage"))
    )


class RewardPart(Shape):
    """A score and its weight. verifiers writes a number that is not finite as null."""

    score: float | None = None
    weight: float | None = 1.0


class TaskPart(Shape):
    type: str
    data: Json


class TracePart(Shape):
    id: str | None = None
    version: str | None = Field(None, validation_alias=AliasPath("verifiers", "version"))
    task: TaskPart
    role: str = Field("agent", validation_alias=AliasPath("agent", "name"))
    trainable: bool = Field(True, validation_alias=AliasPath("agent", "trainable"))
    model: str | None = _of_agent("model")
    sampling: Json | None = _of_agent("sampling")
    harness: str | None = _of_agent("harness", "id")
    runtime: str | None = _of_agent("runtime", "type")
    tools: list[ToolPart] | None = None
    nodes: list[NodePart]
    calls: list[CallPart] | None = None
    rewards: dict[str, RewardPart | float | None]
    metrics: dict[str, float | None] = Field(default_factory=dict)
    info: Json = Field(default_factory=dict)
    root_reply: str | None = None
    extra_usage: list[UsagePart] = Field(default_factory=list)
    ok: bool | None = None
    """0.2 has none: there, any error is the trace's last word."""
    is_timeout: bool = False
    stop_condition: str | None = None
    errors: list[ErrorPart] = Field(default_factory=list)
    timing: TimingPart = TimingPart()

    @model_validator(mode="after")
    def _links_lead_to_nodes(self) -> Self:
        for at, node in enumerate(self.nodes):
            if node.parent is not None and not 0 <= node.parent < at:
                raise ValueError(f"the parent of node {at} is not an earlier node")
        for at, call in enumerate(self.calls or ()):
            if call.node is not None and not 0 <= call.node < len(self.nodes):
                raise ValueError(f"the node of call {at} does not exist")
        return self

    @property
    def has_failed(self) -> bool:
        return bool(self.errors) if self.ok is None else not self.ok

    @property
    def timed_out_outside_the_agent(self) -> bool:
        """Whether a limit ended it that is not the agent's own. verifiers takes that for no failure."""
        return self.is_timeout and self.stop_condition in (
            "setup_timeout",
            "finalize_timeout",
            "scoring_timeout",
        )


class EpisodePart(Shape):
    id: str | None = None
    env: str = Field("", validation_alias=AliasPath("env", "id"))
    task: TaskPart | None = None
    ok: bool
    errors: list[ErrorPart] = Field(default_factory=list)
    traces: list[TracePart]
