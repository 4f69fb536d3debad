"""The keys of the nemo-gym taskset."""

from typing import ClassVar, Self

from pydantic import Field, ValidationError, field_validator, model_validator

from vftui.config.base import Seconds
from vftui.config.client import BaseClientConfig
from vftui.config.endpoint import Endpoint
from vftui.config.plugins import SharedToolsetConfig, TasksetConfig
from vftui.core.errors import first_problem
from vftui.tasksets.dataset.config import Source
from vftui.tasksets.external import ServerUrl
from vftui.tasksets.hosting.servers import ServerTaskConfig, Target


class NeMoGymTaskConfig(ServerTaskConfig):
    resources_url: ServerUrl | None = None
    resource_server: Target | None = None
    """The class of the server to start where there is no URL. Unset, the taskset's own `resource_server`."""
    headers: dict[str, str] = Field(default_factory=dict)
    headers_from_env: dict[str, str] = Field(default_factory=dict)
    request_timeout: Seconds = 300.0
    check_sessions: bool = True
    """Repeat the requests of a rollout that scored below 1, to see whether the server had lost its session."""

    def read_headers(self) -> dict[str, str]:
        given, named = (*self.headers.items(),), (*self.headers_from_env.items(),)
        return Endpoint(
            model="", base_url=self.resources_url, headers=given, headers_from_env=named
        ).read_headers()

    @model_validator(mode="after")
    def _check_headers_as_a_clients(self) -> Self:
        try:
            BaseClientConfig(headers=self.headers, headers_from_env=self.headers_from_env)
        except ValidationError as error:
            raise ValueError(first_problem(error)) from None
        return self


class NeMoGymConfig(TasksetConfig):
    _ENV_ID: ClassVar[str] = "nemo-gym"

    dataset: Source
    tools: SharedToolsetConfig = Field(default_factory=SharedToolsetConfig)
    """Where verifiers runs its bridge to the server's tools. Here the engine calls them itself."""
    task: NeMoGymTaskConfig = Field(default_factory=NeMoGymTaskConfig)

    @field_validator("tools")
    @classmethod
    def _refuse_a_bridge(cls, tools: SharedToolsetConfig) -> SharedToolsetConfig:
        if tools.url or tools.runtime.type not in ("auto", "subprocess"):
            raise ValueError(
                "is not supported: the engine calls the resources server's tools itself. Remove this table"
            )
        return tools
