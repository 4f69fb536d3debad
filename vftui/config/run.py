"""The config of one eval, with the keys of the run that it is in."""

import math
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    PrivateAttr,
    SerializeAsAny,
    ValidationInfo,
    field_validator,
    model_validator,
)

from vftui.config.base import (
    BaseConfig,
    Count,
    CountOrZero,
    Integer,
    Number,
    Seconds,
)
from vftui.config.client import BaseClientConfig, ClientConfig, Dollars, ModelName, SamplingConfig
from vftui.config.env import EnvConfig, read_env
from vftui.config.limits import RetryConfig, RunRetryConfig, TimeoutConfig
from vftui.config.plugins import (
    HarnessConfig,
    JudgeConfig,
    TasksetConfig,
    judge_configs_in,
    read_plugin_table,
)
from vftui.config.select import SelectConfig
from vftui.plugins import registry

RolloutRetryConfig = RetryConfig

_KEEP_WORDS = {
    **dict.fromkeys(["true", "yes", "on", "1", "all"], True),
    **dict.fromkeys(["false", "no", "off", "0", "none"], False),
}
# To a .gitignore, `*.py,*.md`, `*.{py,md}`, `*.py *.md` and `[*.py]` are each one name, which no file would have.
_SEVERAL_PATTERNS = re.compile(r"(?<!\\)(,|\s+[*!])|^\[.*[*./].*\]$")


class GepaConfig(BaseConfig):
    num_train: Count = 100
    num_val: Count = 50
    max_total_rollouts: Count = 500
    initial_prompt: str | None = None
    """Unset, it is the tasks' own system prompt."""
    perfect_score: Number = 1.0
    reflection_model: str | None = None
    """Unset, the model under test writes the new prompts."""
    reflection_client: BaseClientConfig = Field(default_factory=BaseClientConfig)
    """What it leaves out comes from the run's client, as for a judge."""
    reflection_sampling: SamplingConfig = Field(default_factory=SamplingConfig)
    reflection_minibatch_size: Count = 3
    reflection_columns: list[str] = Field(default_factory=list)
    """Fields of a task's data to show to the reflection model, such as the answer."""


class InterceptionConfig(BaseConfig):
    multiplex: Count = 32
    """Rollouts to a proxy server."""
    max_body_mb: Count = 64
    header_grace: Seconds = 10.0
    """How long a streamed reply's headers are held, so that a quick refusal keeps its status."""
    keep_alive: Seconds = 10.0


class ExecutorConfig(BaseConfig):
    type: Literal["local", "ray", "server"] = "local"
    address: str | None = None
    workers_per_node: Count = 1

    @model_validator(mode="after")
    def _address_needs_a_type(self) -> Self:
        if self.type == "local" and self.address:
            raise ValueError('an address needs a type, such as type = "ray"')
        if self.type == "server" and not self.address:
            raise ValueError('a server needs its address, such as address = "tcp://127.0.0.1:5000"')
        return self


class ServeConfig(BaseConfig):
    clients: list[ClientConfig] = Field(default_factory=list)
    """What a request to `vftui serve` may use besides `[client]`."""


RUN_KEYS = (
    *("name", "tags", "race", "max_concurrent", "max_cost_usd", "min_free_disk_mb", "output_dir"),
    *("interception", "executor", "gepa", "serve"),
)
"""The keys that hold for a whole run. Its evals may differ in any other."""


def _one_line(text: str) -> str:
    if not (0 < len(text) <= 100 and text.isprintable()) or text != text.strip():
        raise ValueError("should be one line of at most 100 characters")
    return text


RunName = Annotated[str, AfterValidator(_one_line)]
"""Or a tag."""


class RunConfig(BaseConfig):
    model: ModelName
    name: RunName | None = None
    tags: list[RunName] = Field(default_factory=list)
    race: bool = False
    """Stop each eval once another is clearly better on its taskset. It implies `shuffle`."""
    reward_range: tuple[Number, Number] = (0.0, 1.0)
    """The least and the most that a reward can be, which a race's test must know."""
    num_tasks: Count | None = None
    num_rollouts: Count = 1
    shuffle: bool = False
    seed: Integer = 0
    """Of the shuffle."""
    max_concurrent: Count = 128
    max_turns: Count | None = None
    max_input_tokens: Count | None = None
    max_output_tokens: Count | None = None
    max_total_tokens: Count | None = None
    on_block: Literal["error", "score"] = "error"
    """What becomes of a rollout that the provider's filter blocks."""
    network_notice: bool = Field(True, exclude_if=bool)
    """Whether an agent is told that its task has closed the network."""
    approve: list[Annotated[str, Field(min_length=1)]] = Field(default_factory=list)
    """The tools whose calls wait until the user allows or denies them."""
    pass_threshold: Number = 1.0
    fail_under: Number | None = None
    max_cost_usd: Dollars | None = None
    min_free_disk_mb: CountOrZero = 200
    keep: bool | list[str] = True
    """Whether to keep the files that a rollout makes, or patterns that choose them, as in a .gitignore."""
    output_dir: Path | None = None
    system_prompt_file: Path | None = None
    """Its text replaces every task's system prompt."""

    select: SelectConfig | None = None
    client: ClientConfig = Field(default_factory=ClientConfig)
    sampling: SamplingConfig = Field(default_factory=SamplingConfig)
    taskset: SerializeAsAny[TasksetConfig]
    harness: SerializeAsAny[HarnessConfig] = Field(default_factory=dict, validate_default=True)
    env: SerializeAsAny[EnvConfig] | None = Field(None, validate_default=True)
    """None if one agent runs once on each task."""
    timeout: TimeoutConfig = Field(default_factory=TimeoutConfig)
    retries: RunRetryConfig = Field(default_factory=RunRetryConfig)
    interception: InterceptionConfig = Field(default_factory=InterceptionConfig)
    executor: ExecutorConfig = Field(default_factory=ExecutorConfig)
    gepa: GepaConfig | None = None
    serve: ServeConfig | None = None

    _notices: list[str] = PrivateAttr(default_factory=list)
    _harness_is_undecided: bool = PrivateAttr(False)

    def model_post_init(self, context: Any) -> None:
        if context and context.get("names_no_harness"):
            self._harness_is_undecided = self.harness.id == "null"

    @property
    def harness_is_undecided(self) -> bool:
        """Whether the first task may still call for `bash`, since no harness was named or implied by the task class."""
        return self._harness_is_undecided

    @property
    def judge_configs(self) -> list[JudgeConfig]:
        """Every judge's table: the taskset's, and those among the env's own settings."""
        of_env = [value for name, value in self.env or () if name != "taskset"]
        return list(judge_configs_in([self.taskset, *of_env]))

    @property
    def sets_concurrency(self) -> bool:
        """Whether the user has set `max_concurrent`. If not, containers also wait for room on the machine."""
        return "max_concurrent" in self.model_fields_set

    @property
    def notices(self) -> list[str]:
        """What the user should be told about the way that the config was written."""
        return self._notices

    @field_validator("name")
    @classmethod
    def _check_name(cls, name: str | None) -> str | None:
        if name and (":" in name or name == "last"):
            raise ValueError("must not be 'last' or hold a colon, which mean something else to commands")
        return name

    @field_validator("keep", mode="before")
    @classmethod
    def _read_keep(cls, keep: Any) -> Any:
        return _keep_patterns(keep)

    @field_validator("reward_range")
    @classmethod
    def _check_range(cls, ends: tuple[float, float]) -> tuple[float, float]:
        if not 0 < ends[1] - ends[0] < math.inf:
            raise ValueError("should be the least reward and then the most, such as [0, 10]")
        return ends

    @model_validator(mode="after")
    def _race_in_random_order(self) -> Self:
        self.shuffle |= self.race
        return self

    @field_validator("taskset", mode="before")
    @classmethod
    def _read_taskset(cls, table: Any, info: ValidationInfo) -> TasksetConfig:
        return read_plugin_table(registry.TASKSET, TasksetConfig, table, info)

    @field_validator("harness", mode="before")
    @classmethod
    def _read_harness(cls, table: Any, info: ValidationInfo) -> HarnessConfig:
        if isinstance(table, dict) and "id" not in table:
            if "taskset" not in info.data:
                return HarnessConfig()  # The taskset is at fault, and the default depends on it.
            table = {**table, "id": _default_harness(info.data["taskset"].id)}
        return read_plugin_table(registry.HARNESS, HarnessConfig, table, info)

    @field_validator("env", mode="before")
    @classmethod
    def _read_env(cls, table: Any, info: ValidationInfo) -> Any:
        if not {"taskset", "harness"} <= info.data.keys():
            return None  # They are at fault, and the env depends on them.
        if isinstance(table, EnvConfig):
            return table.model_copy(update={"taskset": info.data["taskset"]})
        if not isinstance(table, dict | None):
            raise ValueError('should be a table, such as [env] with id = "best-of-n"')
        return read_env(table or {}, info.data["taskset"], info.data["harness"], info)


def _default_harness(taskset_id: str) -> str:
    if registry.exports_a_harness(taskset_id):
        return taskset_id.partition(":")[0]
    return "bash" if registry.resolve(registry.TASKSET, taskset_id)._vftui_needs_container() else "null"


def _keep_patterns(value: Any) -> bool | list[str]:
    """Read `keep` as true, false or a list of patterns. One pattern may stand alone."""
    if isinstance(value, bool):
        return value
    if isinstance(value, str) and value.lower() in _KEEP_WORDS:
        return _KEEP_WORDS[value.lower()]
    patterns = [value] if isinstance(value, str) else value
    if not (isinstance(patterns, list) and patterns and all(isinstance(each, str) for each in patterns)):
        raise ValueError('should be false, or patterns such as ["*.py", "!data/"]')
    from pathspec import GitIgnoreSpec

    for pattern in patterns:
        if _SEVERAL_PATTERNS.search(pattern):
            raise ValueError(
                f'{pattern!r:.80} is read as one name. List patterns as ["*.py", "*.md"], '
                "or put a backslash before a comma or a space that is part of a name"
            )
        try:
            is_valid = any(each.include is not None for each in GitIgnoreSpec.from_lines([pattern]).patterns)
        except Exception:  # Its versions differ in what they raise.
            is_valid = False
        if not is_valid:
            raise ValueError(
                f"{pattern!r:.80} is no pattern. Write it as a line of a .gitignore, such as '*.py'"
            )
    return [str(each) for each in patterns]
