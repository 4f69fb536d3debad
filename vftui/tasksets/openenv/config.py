"""The keys of the openenv taskset."""

import os
import re
from pathlib import Path
from typing import ClassVar, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from vftui.config.base import Count, Seconds, folder_for
from vftui.config.plugins import TasksetConfig, UserConfig
from vftui.core.text import Json
from vftui.plugins.loading import path_from
from vftui.tasksets.external import ServerUrl
from vftui.tasksets.hosting.servers import ServerTaskConfig


def is_a_file_name(text: str) -> bool:
    """Whether it is one word with an extension or a slash, as no prompt is, or the whole path of a file."""
    is_whole = text.startswith("/") and os.path.isfile(text)  # noqa: PTH113 - any text may be here
    return is_whole or bool(re.fullmatch(r"\S+\.\w+|\S+/\S+", text))


class OpenEnvUserConfig(UserConfig):
    provider_kwargs: Json = Field(default_factory=dict)
    """verifiers 0.2's place for the taskset's key of this name, which wins."""


class OpenEnvTaskConfig(ServerTaskConfig):
    user: OpenEnvUserConfig = Field(default_factory=OpenEnvUserConfig)
    request_timeout: Seconds = 300.0
    queue_timeout: Seconds = 3600.0
    """How long the rollout at the head of the queue waits for a full server."""
    max_servers: Count = 4
    """Another is started whenever those that vftui has started are full. Most take one episode at a time."""


class OpenEnvConfig(TasksetConfig):
    _ENV_ID: ClassVar[str] = "openenv"

    base_url: ServerUrl | None = None
    resets: list[Json] = Field(default_factory=lambda: [Json()], min_length=1)
    """One task for each table of arguments to `reset`."""
    style: Literal["auto", "step", "tools"] = "auto"
    prompt: str | None = None
    """Said before the first observation."""
    system_prompt: str | None = None
    """The text, or as in verifiers 0.4 the name of a file that holds it."""
    task: OpenEnvTaskConfig = Field(default_factory=OpenEnvTaskConfig)

    # verifiers' keys for starting a server. As there, `base_url` wins over them.
    env: str | None = None
    use_docker: bool = False
    provider_kwargs: Json = Field(default_factory=dict)

    @field_validator("system_prompt", mode="before")
    @classmethod
    def _locate_the_file(cls, text: object, info: ValidationInfo) -> object:
        if isinstance(text, str | Path) and (isinstance(text, Path) or is_a_file_name(text)):
            return str(path_from(folder_for(text, info), text))
        return text

    @model_validator(mode="after")
    def _require_a_server(self, info: ValidationInfo) -> Self:
        if self.base_url is None:
            if not self.env:
                raise ValueError(
                    "set taskset.base_url to the URL of an OpenEnv server, or taskset.env to an installed environment"
                )
            if self.use_docker:
                raise ValueError(
                    "use_docker = true is not supported. Leave it out to start the installed environment, "
                    "or run its image yourself and set taskset.base_url"
                )
            self.provider_kwargs = self.task.user.provider_kwargs | self.provider_kwargs
            if isinstance(project := self.provider_kwargs.get("project_path"), str) and "://" not in project:
                self.provider_kwargs["project_path"] = str(path_from(folder_for(project, info), project))
        # It says where verifiers runs its client. This one is always in the engine.
        self.task.user.colocated = False
        return self
