"""The keys of the legacy taskset."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from vftui.config.base import folder_for
from vftui.config.client import Price
from vftui.config.plugins import TasksetConfig
from vftui.core.text import Json
from vftui.plugins.loading import path_from

HOW_TO_MAKE_ONE = "Make one with: python3 -m venv v0 && v0/bin/pip install verifiers==0.2.1 YOUR-ENVIRONMENT"


class LegacyConfig(TasksetConfig):
    env_id: Annotated[str, Field(min_length=1)]
    """An environment that is installed in `venv`, or a .py file with `load_environment`."""
    venv: Path | None = None
    args: Json = Field(default_factory=dict)
    extra_env_kwargs: Json = Field(default_factory=dict)
    forward_env: list[str] = Field(default_factory=list)
    """Variables of the user's own environment to hand to it, such as its judge's key."""
    prices: dict[str, Price] = Field(default_factory=dict)
    """By name, for the models that it calls with clients of its own."""

    @field_validator("env_id", mode="before")
    @classmethod
    def _locate_file(cls, env_id: object, info: ValidationInfo) -> object:
        if isinstance(env_id, str) and env_id.endswith(".py"):
            return str(path_from(folder_for(env_id, info), env_id))
        return env_id

    @model_validator(mode="after")
    def _require_a_venv(self) -> Self:
        if self.venv is None:
            raise ValueError(
                f"v0 environments run in a virtual environment of their own: set taskset.venv. {HOW_TO_MAKE_ONE}"
            )
        return self
