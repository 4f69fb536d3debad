"""The keys of the openenv taskset."""

from typing import Literal, Self

from pydantic import Field, model_validator

from vftui.config.base import Seconds
from vftui.config.plugins import TaskConfig, TasksetConfig, UserConfig
from vftui.core.text import Json
from vftui.tasksets.external import ServerUrl


class OpenEnvUserConfig(UserConfig):
    provider_kwargs: Json = Field(default_factory=dict)
    """For starting a server, so of no effect. verifiers ignores it too once it has a URL."""


class OpenEnvTaskConfig(TaskConfig):
    user: OpenEnvUserConfig = Field(default_factory=OpenEnvUserConfig)
    request_timeout: Seconds = 300.0
    queue_timeout: Seconds = 3600.0
    """How long the rollout at the head of the queue waits for a full server."""


class OpenEnvConfig(TasksetConfig):
    base_url: ServerUrl | None = None
    resets: list[Json] = Field(default_factory=lambda: [Json()], min_length=1)
    """One task for each table of arguments to `reset`."""
    style: Literal["auto", "step", "tools"] = "auto"
    prompt: str | None = None
    """Said before the first observation."""
    system_prompt: str | None = None
    task: OpenEnvTaskConfig = Field(default_factory=OpenEnvTaskConfig)

    # verifiers' keys for starting a server. As there, `base_url` wins over them.
    env: str | None = None
    use_docker: bool = False
    provider_kwargs: Json = Field(default_factory=dict)

    @model_validator(mode="after")
    def _require_a_server(self) -> Self:
        if self.base_url is None:
            refusal = f"starting env = '{self.env}' is not supported. " if self.env else ""
            raise ValueError(f"{refusal}Start the OpenEnv server, and set taskset.base_url to its URL")
        # It says where verifiers runs its client. This one is always in the engine.
        self.task.user.colocated = False
        return self
