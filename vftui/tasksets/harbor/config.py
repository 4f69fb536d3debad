"""The keys of `[taskset]` for Harbor tasks."""

import re
from operator import not_
from pathlib import Path
from typing import Annotated, ClassVar, Self

from pydantic import Field, SerializeAsAny, ValidationInfo, field_validator, model_validator

from vftui.config.base import Count, Location, Number, folder_for
from vftui.config.plugins import TaskConfig, TasksetConfig
from vftui.plugins.loading import path_from
from vftui.runtimes.container.compose.allowances import Allowances

Factor = Annotated[Number, Field(gt=0)]


class Options(Allowances):
    """How tasks are run, wherever they come from."""

    ignore_timeouts: bool = False
    timeout_multiplier: Factor = 1.0
    agent_timeout_multiplier: Factor | None = None
    verifier_timeout_multiplier: Factor | None = None
    build_timeout_multiplier: Factor | None = None
    resource_multiplier: Factor = 1.0
    force_build: bool = False
    ignore_dockerfile: bool = False
    require_image: bool = False
    reward_key: str = "reward"
    artifact_max_bytes: Count | None = Field(default=None, exclude_if=not_)

    def limit(self, seconds: float | None, own_multiplier: float | None) -> float | None:
        if self.ignore_timeouts or not seconds:
            return None
        return seconds * (own_multiplier or self.timeout_multiplier)


class HarborTaskConfig(TaskConfig):
    reward_key: str | None = Field(default=None, min_length=1, exclude_if=not_)
    """It wins over the taskset's."""
    mcp_servers: list[object] = Field(default_factory=list, exclude=True)

    @field_validator("mcp_servers")
    @classmethod
    def _refuse_servers(cls, servers: list[object]) -> list[object]:
        if servers:
            raise ValueError(
                "is not supported here. Declare each in its task.toml, as [[environment.mcp_servers]]"
            )
        return servers


class HarborConfig(Options, TasksetConfig):
    _SOURCE_KEYS: ClassVar = (
        "dataset",
        "repo",
        "registry_path",
        "registry_url",
        "tasks",
        "exclude",
        "refresh",
    )

    _ENV_ID: ClassVar[str] = "harbor"

    task: SerializeAsAny[HarborTaskConfig] = Field(default_factory=HarborTaskConfig)
    path: Location | None = None
    """A task's folder, a folder of them, or a git URL. It wins over `dataset`."""
    dataset: str | None = None
    repo: str | None = None
    registry_path: str | None = None
    registry_url: str | None = None
    tasks: list[str] | None = None
    exclude: list[str] = Field(default_factory=list)
    """Names or patterns of tasks to leave out. It wins over `tasks`."""
    refresh: bool = False
    ignore_separate_verifier: bool = Field(default=False, exclude=True)

    @field_validator("task", mode="before")
    @classmethod
    def _read_a_plain_task_config(cls, value: object) -> object:
        return dict(value) if type(value) is TaskConfig else value

    @field_validator("ignore_separate_verifier")
    @classmethod
    def _keep_verifiers_apart(cls, is_ignored: bool) -> bool:
        if is_ignored:
            raise ValueError(
                "is not supported: a task that asks for a separate verifier always gets one. Remove it"
            )
        return False

    @field_validator("registry_path", mode="before")
    @classmethod
    def _locate_registry(cls, value: object, info: ValidationInfo) -> object:
        if not isinstance(value, str | Path):
            return value
        if info.data.get("repo") or "://" in str(value):  # With `repo`, it is a path in that repository.
            return str(value)
        return str(path_from(folder_for(value, info), value))

    @field_validator("path", "repo", "registry_path", "registry_url")
    @classmethod
    def _refuse_credentials(cls, address: str | None) -> str | None:
        if address and re.match(r"https?://[^/]*@", address):
            raise ValueError(
                "must not hold a password or token, because it is saved with the run. "
                "Use git's credential helper, or ssh"
            )
        return address

    @model_validator(mode="after")
    def _check_choices(self) -> Self:
        for one, other in (
            ("path", "repo"),
            ("registry_url", "registry_path"),
            ("registry_url", "repo"),
            ("force_build", "ignore_dockerfile"),
        ):
            if getattr(self, one) and getattr(self, other):
                raise ValueError(f"{one} and {other} are both set. Keep one")
        return self
