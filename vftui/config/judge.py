"""A `[[taskset.task.judges]]` table."""

from collections.abc import Iterator
from pathlib import Path
from typing import Self

from pydantic import BaseModel, Field, model_validator

from vftui.config.base import CountOrZero, Number
from vftui.config.client import BaseClientConfig, SamplingConfig
from vftui.plugins.registry import short_name


class JudgeConfig(BaseClientConfig):
    """The client keys that it leaves out come from the run's client."""

    id: str = ""
    name: str = ""
    """The reward's name. Unset, it is the id."""
    weight: Number = 1.0
    model: str | None = None
    """Unset, the model under test judges itself."""
    sampling: SamplingConfig = Field(default_factory=SamplingConfig)
    prompt: str | None = None
    prompt_file: Path | None = None
    verdict_retries: CountOrZero = 2
    """How many more times to ask after a verdict that cannot be read."""

    @model_validator(mode="after")
    def _one_prompt(self) -> Self:
        if self.prompt is not None and self.prompt_file is not None:
            raise ValueError("set prompt or prompt_file, not both")
        return self

    @property
    def key(self) -> str:
        return self.name or short_name(self.id)


def judge_configs_in(value: object) -> Iterator[JudgeConfig]:
    """Every judge's table below `value`: the plugged ones, and those that a task declares as fields."""
    if isinstance(value, JudgeConfig):
        yield value
    elif isinstance(value, BaseModel):
        for _, item in value:
            yield from judge_configs_in(item)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from judge_configs_in(item)
