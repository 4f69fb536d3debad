"""The keys of the inspect taskset."""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field, PrivateAttr, model_validator

from vftui.config.plugins import TasksetConfig
from vftui.core.text import Json
from vftui.runtimes.container.compose.allowances import Allowances
from vftui.tasksets.inspect.models.config import AGENT_ROLES, TaskModels


class InspectConfig(Allowances, TasksetConfig):
    _SOURCE_KEYS = ("venv", "mounts", "worker", "forward_env")

    args: Json = Field(default_factory=dict)
    venv: Path | None = None
    """An environment that holds Inspect and the task. Unset, vftui makes one."""
    worker: Literal["sandbox", "subprocess"] | None = None
    """Where the task's own code runs. Unset, in a sandbox, unless the runtime is `subprocess`."""
    mounts: list[Path] = Field(default_factory=list)
    """Files and folders to show to the task's own code, and not to the model."""
    forward_env: list[str] = Field(default_factory=list)
    """Variables of the user's own environment to hand to the task, such as HF_TOKEN."""
    models: TaskModels = Field(default_factory=dict)
    """The task's other models: by role, by the name in its code, or `default` for all the rest."""
    agent_roles: list[str] = Field(default_factory=lambda: list(AGENT_ROLES))
    """The roles under which the task calls the model under test."""
    reward: str | None = None
    """Which of the scorers' values is the reward."""
    code: str | None = None
    """Set at each load: the versions of the task and of Inspect, and a hash of the task's own files."""

    _is_compared: bool = PrivateAttr(False)

    def _vftui_note_comparison(self, is_compared: bool) -> None:
        self._is_compared = is_compared

    @property
    def is_compared(self) -> bool:
        """Whether the run gives the task to other models too."""
        return self._is_compared

    @model_validator(mode="after")
    def _require_a_task(self) -> Self:
        if not self.task_name:
            raise ValueError(
                "name the task too, as in inspect:inspect_evals/gsm8k or inspect:my_task.py@my_task. "
                "`vftui tasksets inspect` lists them"
            )
        return self

    @property
    def task_name(self) -> str:
        """The task as Inspect names it: PACKAGE/TASK, or FILE.py with or without @TASK."""
        return self.id.partition(":")[2]

    @property
    def task_file(self) -> Path | None:
        file = self.task_name if self.task_name.endswith(".py") else self.task_name.rpartition("@")[0]
        return Path(file) if file.endswith(".py") else None
