"""The keys of `[env]` for `agentic-judge` and `shared-agentic-judge`."""

from pathlib import Path
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from vftui.config.base import BaseConfig, Number
from vftui.config.env import AgentConfig, EnvConfig
from vftui.config.plugins import HarnessConfig
from vftui.core.files import read_text_file
from vftui.tasks.judges.rubric import Criterion, read_criteria

_SOLVED = Criterion(
    name="solved", text="All that the task asks for has been done, as your own checks confirm."
)


class TextFile(BaseConfig):
    path: Path


class JudgeTaskConfig(BaseConfig):
    """What the judge is told."""

    prompt: str | TextFile | None = None
    """How to grade. `{prompt}` in it stands for the solver's task."""
    hint: str | TextFile | None = None
    rubric: Path | None = None
    """A TOML or JSON file that holds `criteria`. Unset, the one criterion is `solved`."""
    include_hidden_reasoning: bool = False

    @field_validator("prompt", "hint", mode="before")
    @classmethod
    def _read_a_path(cls, value: Any) -> Any:
        return TextFile(path=value) if isinstance(value, Path) else value

    def build_prompt(self) -> str | None:
        return _text_of(self.prompt, "prompt")

    def build_hint(self) -> str | None:
        return _text_of(self.hint, "hint")

    def criteria(self) -> list[Criterion]:
        return read_criteria(self.rubric, {}) if self.rubric else [_SOLVED]


def _text_of(source: str | TextFile | None, key: str) -> str | None:
    if not isinstance(source, TextFile):
        return source
    return read_text_file(source.path, f"{source.path} (which env.task.{key} names)")


class ScoreConfig(BaseConfig):
    task_weight: Number = 0.0
    """Multiplies the weights of the task's own rewards."""
    judge_weight: Number = 1.0


class AgenticJudgeEnvConfig(EnvConfig):
    solver: AgentConfig = AgentConfig()
    judge: AgentConfig = AgentConfig(harness=HarnessConfig(id="bash"))
    task: JudgeTaskConfig = Field(default_factory=JudgeTaskConfig)
    score: ScoreConfig = Field(default_factory=ScoreConfig)

    @model_validator(mode="after")
    def _give_the_judge_the_solvers_runtime(self) -> Self:
        if self.judge.runtime is None and self.solver.runtime is not None:
            self.judge = self.judge.model_copy(update={"runtime": self.solver.runtime})
        return self
