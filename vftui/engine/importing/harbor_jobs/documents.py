"""The parts of Harbor's result.json, config.json and lock.json that are read."""

from datetime import datetime
from pathlib import PureWindowsPath
from typing import Any, Literal

from pydantic import AliasChoices, Field

from vftui.core.text import Json
from vftui.engine.importing.parsing import Count, Dollars, Shape, Time

Place = tuple[str | None, str | None]
"""A task's repository, and its path or the name of its package."""


class TaskConfig(Shape):
    path: str | None = None
    name: str | None = None
    git_url: str | None = None
    source: str | None = None
    """The name of its dataset."""

    @property
    def place(self) -> Place:
        return self.git_url, self.path or self.name

    @property
    def listed_as(self) -> str:
        # This kind of path takes both kinds of slash.
        return self.name or PureWindowsPath(self.path or "").name or "task"


class PartConfig(Shape):
    """The config of an environment, a verifier or an agent."""

    type: str | None = None
    import_path: str | None = None
    arguments: Json = Field(default_factory=dict, validation_alias=AliasChoices("kwargs"))
    env: Json = Field(default_factory=dict)


class AgentConfig(PartConfig):
    name: str | None = None
    model_name: str | None = None

    @property
    def identity(self) -> tuple[str, str | None]:
        return self.import_path or self.name or "oracle", self.model_name

    @property
    def calls_no_model(self) -> bool:
        """Whether it runs a task's own solution, or nothing. Those agents ignore a model's name."""
        return self.identity[0] in ("oracle", "nop")


class TrialConfig(Shape):
    """A trial's config.json, or its entry in a job's lock.json."""

    task: TaskConfig
    agent: AgentConfig = Field(default_factory=AgentConfig)
    user_agent: AgentConfig | None = None
    environment: PartConfig = Field(default_factory=PartConfig)
    verifier: PartConfig = Field(default_factory=PartConfig)
    timeout_multiplier: float | None = None
    agent_timeout_multiplier: float | None = None
    verifier_timeout_multiplier: float | None = None


class Interval(Shape):
    started_at: Time | None = None
    finished_at: Time | None = None


class ExceptionInfo(Shape):
    exception_type: str
    exception_message: str = ""
    exception_traceback: str | None = None
    occurred_at: datetime | None = None
    """Older releases give a local time with no zone."""


class AgentResult(Shape):
    n_input_tokens: Count | None = None
    """With those that were read from or written to a cache."""
    n_cache_tokens: Count | None = None
    n_output_tokens: Count | None = None
    cost_usd: Dollars | None = None


class VerifierResult(Shape):
    rewards: Json | None = None


class Stage(Shape):
    """A step of a trial, or a trial that has no steps."""

    step_name: str | None = None
    agent_result: AgentResult | None = None
    verifier_result: VerifierResult | None = None
    exception_info: ExceptionInfo | None = None
    agent_execution: Interval | None = None
    verifier: Interval | None = None

    @property
    def rewards(self) -> Json:
        return (self.verifier_result and self.verifier_result.rewards) or {}


class ModelInfo(Shape):
    name: str


class AgentInfo(Shape):
    name: str
    version: str | None = None
    model_info: ModelInfo | None = None


class TrialResult(Stage):
    schema_version: Literal[1] = 1
    id: str | None = None
    task_name: str
    task_checksum: str | None = None
    source: str | None = None
    config: TrialConfig
    agent_info: AgentInfo
    started_at: Time | None = None
    environment_setup: Interval | None = None
    agent_setup: Interval | None = None
    step_results: list[Stage] | None = None
    reward_valid: bool | None = None
    """Whether Harbor's mean counts it. Releases that lack this count every trial, as 0 if it has no reward."""

    @property
    def stages(self) -> list[Stage]:
        """Its steps, if it has any, and then itself."""
        return [*(self.step_results or ()), self]

    @property
    def stats_key(self) -> str:
        """The name of its group in the job's result."""
        model = self.agent_info.model_info
        return "__".join(
            filter(None, (self.agent_info.name, model.name if model else None, self.source or "adhoc"))
        )


class GroupStats(Shape):
    metrics: list[Json] = Field(default_factory=list)
    pass_at_k: dict[str, Any] = Field(default_factory=dict)


class JobStats(Shape):
    evals: dict[str, GroupStats] = Field(default_factory=dict)
    n_retries: int = 0


class JobResult(Shape):
    schema_version: Literal[1] = 1
    n_total_trials: int = 0
    stats: JobStats = Field(default_factory=JobStats)


class MetricConfig(Shape):
    type: str = "mean"


class JobConfig(Shape):
    agents: list[AgentConfig] = Field(default_factory=list)
    metrics: list[MetricConfig] = Field(default_factory=list)


class Release(Shape):
    version: str | None = None


class JobLock(Shape):
    harbor: Release = Field(default_factory=Release)
    trials: list[TrialConfig] = Field(default_factory=list)
