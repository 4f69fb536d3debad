"""The `[env]` table: an env's own settings, and one table for each of its roles."""

from typing import Any

from pydantic import Field, SerializeAsAny

from vftui.config.base import BaseConfig, Count, Seconds
from vftui.config.client import ClientConfig, SamplingConfig
from vftui.config.plugins import HarnessConfig, RuntimeConfig, TasksetConfig


class AgentConfig(BaseConfig):
    """One role's settings. What it leaves out comes from the run's own keys."""

    model: str | None = None
    client: ClientConfig | None = None
    sampling: SamplingConfig | None = None
    harness: SerializeAsAny[HarnessConfig] | None = None
    runtime: SerializeAsAny[RuntimeConfig] | None = None
    max_turns: Count | None = None
    max_input_tokens: Count | None = None
    max_output_tokens: Count | None = None
    max_total_tokens: Count | None = None


class EnvTimeoutConfig(BaseConfig):
    """Seconds of active time."""

    episode: Seconds | None = None
    """For the env's `setup` and `run` together."""
    finalize: Seconds | None = None


class EnvConfig(BaseConfig):
    """An env's settings. Each field of a subclass whose default is an `AgentConfig` is a role."""

    id: str = ""
    taskset: SerializeAsAny[TasksetConfig] = Field(default_factory=TasksetConfig)
    timeout: EnvTimeoutConfig = Field(default_factory=EnvTimeoutConfig)
    max_concurrent_agents: Count | None = 1
    """How many of one episode's agents may work at once."""

    @property
    def roles(self) -> dict[str, Any]:
        """Each role's `AgentConfig`, in the order of the fields."""
        return {name: value for name, value in self if isinstance(value, AgentConfig)}


class SingleAgentEnvConfig(EnvConfig):
    agent: AgentConfig = AgentConfig()
