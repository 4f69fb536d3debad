"""The tables that belong to plugins. An `id` picks the class, and the class says which keys it takes."""

import inspect
import os
import re
from collections.abc import Collection, Iterator
from operator import not_
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SerializeAsAny,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_core import PydanticCustomError

from vftui.config.base import BaseConfig, Count, CountOrZero, Number, RunAddress, Seconds, folder_for
from vftui.config.client import BaseClientConfig, SamplingConfig
from vftui.config.functions import DecoratedFunctionConfig, RewardFunctionConfig
from vftui.config.reading.aliases import IN_ENV_TABLE
from vftui.core.errors import InputError
from vftui.core.generation import NEW, Generation
from vftui.core.task_data import SkillSource
from vftui.plugins import registry
from vftui.plugins.generation import told_by_code, uses_verifiers
from vftui.plugins.loading import path_from, type_argument
from vftui.plugins.registry import short_name

ConfigT = TypeVar("ConfigT", bound=BaseConfig)

VERIFIERS_TOOL_SECONDS = 600.0
"""The default `tool_timeout` of every harness in verifiers 0.4."""


def prompt_path(prompt: object, folder: Path) -> Path | None:
    """The file that a judge's `prompt` stands for, even if it is missing. None if it is the template itself."""
    if not isinstance(prompt, str):
        return path_from(folder, prompt) if isinstance(prompt, Path) else None
    if not prompt or len(prompt) > 4000 or not prompt.isprintable():
        return None
    path = path_from(folder, prompt)
    looks_like_one = re.fullmatch(r"[^\s{}]*/[^\s{}]*|[^{}]*\.(txt|md|j2|jinja2?|prompt|tmpl)", prompt)
    return path if looks_like_one or os.path.isfile(path) else None  # noqa: PTH113 - any text may be here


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
    """The template, or the path of a file that holds it."""
    prompt_file: Path | None = None
    verdict_retries: CountOrZero = 2
    """How many more times to ask after a verdict that cannot be read."""

    @field_validator("prompt", mode="before")
    @classmethod
    def _locate_prompt(cls, prompt: Any, info: ValidationInfo) -> Any:
        if (path := prompt_path(prompt, folder_for(prompt, info))) is None:
            return prompt
        if not os.path.isfile(path):  # noqa: PTH113 - Path.is_file raises on a name that is too long
            raise ValueError(f"names a file, but there is no {path}. Relative paths start at the config file")
        return str(path)

    @model_validator(mode="after")
    def _one_prompt(self) -> Self:
        if self.prompt is not None and self.prompt_file is not None:
            raise ValueError("set prompt or prompt_file, not both")
        return self

    @property
    def key(self) -> str:
        return self.name or short_name(self.id)


class BaselineJudgeConfig(JudgeConfig):
    """A judge that compares each reply with another run's. The engine reads those for it as the run is planned."""

    baseline: RunAddress
    view: Literal["last_reply", "full_trace"] = "last_reply"
    allow_missing: bool = False
    """Lets the run start though the baseline has no reply to some tasks, whose rollouts are then errors."""


def baseline_judges_in(value: object) -> list[BaselineJudgeConfig]:
    return [judge for judge in judge_configs_in(value) if isinstance(judge, BaselineJudgeConfig)]


def judge_configs_in(value: object) -> Iterator[JudgeConfig]:
    """Every judge's table below `value`: the plugged ones, and those that a task declares as fields."""
    if isinstance(value, JudgeConfig):
        yield value
    elif isinstance(value, BaseModel):
        for _, item in value:
            yield from judge_configs_in(item)
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from judge_configs_in(item)


def read_plugin_table(
    kind: registry.Kind, base: type[ConfigT], table: Any, info: ValidationInfo, id_key: str = "id"
) -> ConfigT:
    if isinstance(table, base):
        return table
    if isinstance(table, str):
        table = {id_key: table}
    plugin_id = table.get(id_key) if isinstance(table, dict) else None
    try:
        if not isinstance(plugin_id, str) or not plugin_id:
            raise InputError(
                f"should name a {kind.name}: {', '.join(kind.built_in)}, a module or a .py file."
            )
        plugin_id = registry.locate(kind, plugin_id, folder_for(plugin_id, info))
        config_type = type_argument(plugin := registry.resolve(kind, plugin_id), base)
        if IN_ENV_TABLE in table:
            table = {key: value for key, value in table.items() if key != IN_ENV_TABLE}
            if not table.get("verifiers_version") and uses_verifiers([plugin]) and not told_by_code([plugin]):
                table["verifiers_version"] = NEW
    except InputError as error:
        raise PydanticCustomError("plugin", "{problem}", {"key": id_key, "problem": str(error)}) from error
    return config_type.model_validate({**table, id_key: plugin_id}, context=info.context)


class RuntimeConfig(BaseConfig):
    type: str = "auto"


class IsolationConfig(RuntimeConfig):
    """The keys that the sandbox and containers share."""

    network: bool | None = None
    """Unset, the task decides; else a sandbox has none and a container has."""
    workdir: str | None = None
    mounts: list[Path] = Field(default_factory=list)
    """Files and folders of the host to show, read-only, at their own paths."""
    memory: Annotated[Number, Field(gt=0)] | None = None
    """Gigabytes."""
    processes: Count | None = None
    """At one time, with their threads."""
    disk: Annotated[Number, Field(gt=0)] | None = None
    """Gigabytes."""
    allow: list[str] = Field(default_factory=["*"].copy, exclude_if=lambda hosts: hosts == ["*"])
    """Empty, it leaves the network to the set-up alone."""
    block: list[str] = Field(default_factory=list, exclude_if=not_)
    """`["*"]` does the same."""

    @model_validator(mode="after")
    def _refuse_lists_of_hosts(self) -> Self:
        if self.allow and "*" not in self.block and (self.block or "*" not in self.allow):
            raise ValueError(
                f"{'block' if self.block else 'allow'} lists hosts, but vftui cannot filter by host. "
                "Write allow = [], which leaves the network to the set-up alone, or remove the list"
            )
        return self


class ImageConfig(IsolationConfig):
    """The keys of a container. `auto` takes them too, and hands them to the runtime that it picks."""

    image: str | None = None
    cpu: Annotated[Number, Field(gt=0)] | None = None
    gpu: str | None = Field(default=None, exclude=True)

    @field_validator("gpu")
    @classmethod
    def _refuse_a_gpu(cls, gpu: str | None) -> None:
        if gpu:
            raise ValueError("is not supported: no runtime gives a GPU. Remove it")


def read_runtime(table: Any, info: ValidationInfo) -> RuntimeConfig:
    if isinstance(table, str):
        table = {"type": table}
    if isinstance(table, dict) and table.get("type", "auto") == "auto":
        return ImageConfig.model_validate(table, context=info.context)
    return read_plugin_table(registry.RUNTIME, RuntimeConfig, table, info, id_key="type")


class HarnessConfig(BaseConfig):
    id: str = "null"
    runtime: SerializeAsAny[RuntimeConfig] = Field(default_factory=ImageConfig)
    env: dict[str, str] = Field(default_factory=dict)
    forward_env: list[str] = Field(default_factory=list)
    """Variables of the user's own environment to hand to the harness."""
    disabled_tools: list[str] | None = None
    calls_model: bool = True
    """False for a harness that may finish without the model, such as a baseline that does nothing."""
    tool_timeout: Seconds | None = None
    """How long one call of a tool may take."""
    skills: list[SkillSource] = Field(default_factory=list, exclude_if=not_)
    mcp_header_env: dict[str, dict[str, str]] = Field(default_factory=dict, exclude_if=not_)
    """For each toolset with a `url`, by its prefix: the headers to send, and the variable that holds each."""

    @field_validator("runtime", mode="before")
    @classmethod
    def _read_runtime(cls, table: Any, info: ValidationInfo) -> Any:
        return read_runtime(table, info)

    @property
    def name(self) -> str:
        return registry.short_name(self.id)

    @property
    def resolved_env(self) -> dict[str, str]:
        return {name: os.environ[name] for name in self.forward_env if name in os.environ} | self.env

    def limit_on_task_tools(self, generation: Generation) -> float | None:
        """The seconds that a call of a task's tool may take. A class's default is meant for the harness's own tools."""
        if generation == NEW:
            return self.tool_timeout or VERIFIERS_TOOL_SECONDS
        # Not by `model_fields_set`: a saved config lacks a key at its default, and a worker's has every key.
        return (
            None
            if self.tool_timeout == type(self).model_fields["tool_timeout"].default
            else self.tool_timeout
        )

    @property
    def header_variables(self) -> list[str]:
        return [variable for headers in self.mcp_header_env.values() for variable in headers.values()]

    def resolve_mcp_headers(self, servers: Collection[str]) -> dict[str, dict[str, str]]:
        """The headers that `mcp_header_env` gives each of these servers."""
        return {
            server: {header: os.environ[variable].strip() for header, variable in headers.items()}
            for server, headers in self.mcp_header_env.items()
            if server in servers
        }


def _read_judge(table: Any, info: ValidationInfo) -> JudgeConfig:
    if type(table) is JudgeConfig:  # Written in code, with only an id to say what it is.
        table = table.model_dump(exclude_unset=True)
    return read_plugin_table(registry.JUDGE, JudgeConfig, table, info)


Judges = list[Annotated[SerializeAsAny[JudgeConfig], BeforeValidator(_read_judge)]]


class TaskConfig(BaseConfig):
    """Settings that every task of a taskset shares. Subclass fields need defaults."""

    judges: Judges = Field(default_factory=list)
    rewards: dict[str, RewardFunctionConfig] = Field(default_factory=dict, exclude_if=not_)
    metrics: dict[str, DecoratedFunctionConfig] = Field(default_factory=dict, exclude_if=not_)
    stops: dict[str, DecoratedFunctionConfig] = Field(default_factory=dict, exclude_if=not_)

    @field_validator("judges")
    @classmethod
    def _check_names(cls, judges: list[JudgeConfig]) -> list[JudgeConfig]:
        names = [judge.key for judge in judges]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"two judges are named '{repeated[0]}'. Give each its own name")
        return judges


class TasksetConfig(BaseConfig):
    # Keys that say only which tasks there are and where. Resume compares the tasks themselves.
    _SOURCE_KEYS: ClassVar[tuple[str, ...]] = ()

    id: str = ""
    task: SerializeAsAny[TaskConfig] = Field(default_factory=TaskConfig)
    if TYPE_CHECKING:  # Many a subclass has text under this name.
        system_prompt: Any = None
    else:
        system_prompt: Path | None = None
        """A file whose text replaces the `system_prompt` in each task's data."""
    verifiers_version: Generation | None = None
    """Which verifiers its code was written for. Unset, that is told from the code."""

    def _vftui_keep_chosen(self, stored: dict[str, Any]) -> None:
        """Take over what a stored run chose by itself, which the user's config for rescoring it cannot know."""

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        """Keep a `system_prompt` that a second base declares. pydantic would take the one that the first inherits."""
        super().__pydantic_init_subclass__(**kwargs)
        name = "system_prompt"
        owner = next(base for base in cls.__mro__ if name in inspect.get_annotations(base))
        if owner is not cls and issubclass(owner, BaseModel):
            declared = owner.model_fields[name]
            if declared.annotation != cls.model_fields[name].annotation:
                cls.model_fields[name] = declared
                cls.model_rebuild(force=True)

    @field_validator("verifiers_version", mode="before")
    @classmethod
    def _read_version(cls, version: Any) -> Any:
        return {"0.3": NEW}.get(str(version), str(version)) if isinstance(version, str | float) else version

    @property
    def name(self) -> str:
        return registry.short_name(self.id)


class _AnyRuntime(RuntimeConfig):
    """Reads any runtime's keys, so that one that cannot be honoured is refused by its name."""

    model_config = ConfigDict(extra="allow")


class ServerConfig(BaseConfig):
    runtime: SerializeAsAny[RuntimeConfig | _AnyRuntime] = Field(default_factory=RuntimeConfig)
    """Only "auto" or "subprocess": the code runs on the host, in the engine's process."""


class ToolsetConfig(ServerConfig):
    colocated: bool = False
    url: str | None = None
    """An existing MCP server (streamable HTTP), whose tools are used in place of the class's."""


class SharedToolsetConfig(ServerConfig):
    url: str | None = None


class UserConfig(ServerConfig):
    colocated: bool = False
