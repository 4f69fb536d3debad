"""The parts of an ATIF trajectory that are read. Each version from 1.0 to 1.8 only added keys."""

from typing import Annotated, Any, Literal

from pydantic import Field

from vftui.core.text import Json
from vftui.engine.importing.parsing import Count, Dollars, Shape, Time


class Media(Shape):
    media_type: str = ""
    path: str


class Part(Shape):
    type: str
    text: str | None = None
    source: Media | None = None


Content = str | list[Part] | None


class Reference(Shape):
    trajectory_id: str | None = None
    trajectory_path: str | None = None


class Result(Shape):
    source_call_id: str | None = None
    content: Content = None
    subagent_trajectory_ref: list[Reference] | None = None


class Observation(Shape):
    results: list[Result] = Field(default_factory=list)


class Call(Shape):
    tool_call_id: str
    function_name: str
    arguments: Any = None
    extra: Json | None = None


class Metrics(Shape):
    prompt_tokens: Count | None = None
    """With those that were read from or written to a cache."""
    completion_tokens: Count | None = None
    cached_tokens: Count | None = None
    cost_usd: Dollars | None = None
    extra: Json | None = None


class Step(Shape):
    source: Literal["system", "user", "agent"]
    timestamp: Time | None = None
    message: Content = None
    model_name: str | None = None
    reasoning_content: str | None = None
    tool_calls: list[Call] | None = None
    observation: Observation | None = None
    metrics: Metrics | None = None
    is_copied_context: bool | None = None
    llm_call_count: int | None = None
    extra: Json | None = None


class Agent(Shape):
    model_name: str | None = None
    tool_definitions: list[Json] | None = None


class Trajectory(Shape):
    schema_version: Annotated[str, Field(pattern=r"^ATIF-v1\.\d+$")] = "ATIF-v1.8"
    trajectory_id: str | None = None
    agent: Agent = Field(default_factory=Agent)
    steps: list[Step]
    continued_trajectory_ref: str | None = None
    subagent_trajectories: list["Trajectory"] | None = None
    extra: Json | None = None
