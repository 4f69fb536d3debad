"""The `[env]` table: an env's own settings, and one table for each of its roles."""

from typing import Any, get_args

from pydantic import (
    ConfigDict,
    Field,
    SerializeAsAny,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_core import PydanticCustomError

from vftui.config.base import BaseConfig, Count, Seconds, folder_for, read_value
from vftui.config.client import ClientConfig, ModelName, SamplingConfig
from vftui.config.limits import RetryConfig, TimeoutConfig
from vftui.config.plugins import HarnessConfig, RuntimeConfig, TasksetConfig, read_plugin_table, read_runtime
from vftui.config.role_tables import as_written, role_table, with_runtime_lifted
from vftui.core.errors import InputError
from vftui.core.text import Json
from vftui.plugins import registry
from vftui.plugins.loading import type_argument


class _UnreadHarness(HarnessConfig):
    """A default in an env's code that names what is not there. It is refused later, unless the user replaces it."""

    model_config = ConfigDict(extra="allow")


class _UnreadRuntime(RuntimeConfig):
    model_config = ConfigDict(extra="allow")


class AgentConfig(BaseConfig):
    """One role's settings. What it leaves out comes from the run's own keys."""

    model: ModelName | None = None
    client: ClientConfig | None = None
    """It replaces the run's whole, so that one host's key never goes to another."""
    sampling: SamplingConfig | None = None
    harness: SerializeAsAny[HarnessConfig] | None = None
    runtime: SerializeAsAny[RuntimeConfig] | None = None
    max_turns: Count | None = None
    max_input_tokens: Count | None = None
    max_output_tokens: Count | None = None
    max_total_tokens: Count | None = None
    timeout: TimeoutConfig = Field(default_factory=TimeoutConfig)
    retries: RetryConfig = Field(default_factory=RetryConfig)
    network_notice: bool | None = None

    @model_validator(mode="before")
    @classmethod
    def _lift_the_runtime(cls, table: Any) -> Any:
        return with_runtime_lifted(table) if isinstance(table, dict) else table

    @field_validator("harness", mode="before")
    @classmethod
    def _read_harness(cls, table: Any, info: ValidationInfo) -> HarnessConfig | None:
        if table is None:
            return None
        if type(table) is HarnessConfig:  # Written in code, with only an id to say what it is.
            table = as_written(table)
        if isinstance(table, dict):
            table = {"id": "bash", **table}
        try:
            return read_plugin_table(registry.HARNESS, HarnessConfig, table, info)
        except PydanticCustomError:
            if info.context or not isinstance(table, dict):
                raise
            return _UnreadHarness.model_validate(table)

    @field_validator("runtime", mode="before")
    @classmethod
    def _read_runtime(cls, table: Any, info: ValidationInfo) -> RuntimeConfig | None:
        try:
            return None if table is None else read_runtime(table, info)
        except PydanticCustomError:
            if info.context or not isinstance(table, dict):
                raise
            return _UnreadRuntime.model_validate(table)


def _holds_an_agent(annotation: Any) -> bool:
    is_one = isinstance(annotation, type) and issubclass(annotation, AgentConfig)
    return is_one or any(map(_holds_an_agent, get_args(annotation)))


class EnvTimeoutConfig(BaseConfig):
    """Seconds of active time."""

    episode: Seconds | None = None
    """For the env's `setup` and `run` together."""
    finalize: Seconds | None = None


class EnvConfig(BaseConfig):
    """An env's settings. Each field of a subclass whose default is an `AgentConfig` is a role."""

    id: str = ""
    """Empty for the env that the taskset's module exports."""
    taskset: SerializeAsAny[TasksetConfig] = Field(default_factory=TasksetConfig)
    """The run's own, which is stored only as `[taskset]`."""
    timeout: EnvTimeoutConfig = Field(default_factory=EnvTimeoutConfig)
    retries: RetryConfig = Field(default_factory=RetryConfig)
    max_concurrent_agents: Count | None = 1
    """How many of one episode's agents may work at once."""

    @property
    def roles(self) -> dict[str, AgentConfig]:
        """Each role's `AgentConfig`, in the order of the fields."""
        return {name: getattr(self, name) for name in self.declared_roles()}

    @property
    def env_id(self) -> str:
        """Such as `best-of-n+gsm8k`."""
        return "+".join(filter(None, [self.id, self.taskset.id]))

    def runs_of(self, role: str) -> int:
        """How many times an episode runs a role, for the estimate of its cost."""
        return 1

    @classmethod
    def declared_roles(cls) -> dict[str, AgentConfig]:
        """Each role's default."""
        fields = cls.model_fields.items()
        return {name: field.default for name, field in fields if isinstance(field.default, AgentConfig)}

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        super().__pydantic_init_subclass__(**kwargs)
        roles = cls.declared_roles()
        for name, field in cls.model_fields.items():
            if name in roles and name in (*EnvConfig.model_fields, "interception", "roles", "env_id"):
                raise TypeError(
                    f"{cls.__name__}.{name}: every env has a '{name}'. Give the role another name"
                )
            if name not in roles and _holds_an_agent(field.annotation):
                raise TypeError(
                    f"{cls.__name__}.{name} is not a role, since its default is no AgentConfig. "
                    f"Write `{name}: vf.AgentConfig = vf.AgentConfig()`, with one field for each role"
                )

    @model_validator(mode="before")
    @classmethod
    def _lay_over_the_roles(cls, table: Any, info: ValidationInfo) -> Any:
        if not isinstance(table, dict):
            return table
        table, roles = dict(table), cls.declared_roles()
        of_the_run = (info.context or {}).get("harness")
        if of_the_run:  # The defaults are checked as the user's own tables are.
            table |= {name: {} for name in roles.keys() - {key.replace("-", "_") for key in table}}
        for key, value in table.items():
            if (name := key.replace("-", "_")) in roles:
                value = read_value(value, AgentConfig, name)
                table[key] = role_table(roles[name], value, of_the_run) if isinstance(value, dict) else value
        return table

    @classmethod
    def _hint_for(cls, unknown: str) -> str:
        roles = list(cls.declared_roles())
        if roles and unknown.replace("-", "_") in AgentConfig.model_fields:
            return (
                f" It belongs to a role, as in env.{roles[0]}.{unknown}. The roles are: {', '.join(roles)}."
            )
        if unknown == "agent":
            return f" The roles of this env are: {', '.join(roles)}."
        return super()._hint_for(unknown)


class SingleAgentEnvConfig(EnvConfig):
    agent: AgentConfig = AgentConfig.model_construct()  # Validating would build its schema in every run.


def env_class(env_id: str, taskset_id: str) -> Any:
    """The `Env` that the id names, or else the taskset's own, or else None. Raises InputError."""
    return registry.resolve(registry.ENV, env_id) if env_id else registry.env_of_taskset(taskset_id)


def read_env(table: Json, taskset: TasksetConfig, harness: HarnessConfig, info: ValidationInfo) -> Any:
    """The config of the eval's env, or None if it has none."""
    env_id = table.get("id") if table.get("id") not in (None, "None") else ""
    try:
        if not isinstance(env_id, str):
            raise InputError(
                f"should name an env: {', '.join(registry.ENV.built_in)}, a module or a .py file."
            )
        env_id = env_id and registry.locate(registry.ENV, env_id, folder_for(env_id, info))
        if (cls := env_class(env_id, taskset.id)) is None:
            if not (_needs_an_env(table) or getattr(taskset, "_NEEDS_ENV", False)):
                return None
            cls = registry.resolve(registry.ENV, env_id := getattr(taskset, "_ENV_ID", "single-agent"))
        config_type = type_argument(cls, EnvConfig)
        _check_fit(cls, config_type, taskset)
    except InputError as error:
        raise PydanticCustomError("plugin", "{problem}", {"key": "id", "problem": str(error)}) from error
    context = {"folder": folder_for(None, info), "harness": harness}
    return config_type.model_validate({**table, "id": env_id, "taskset": taskset}, context=context)


def _needs_an_env(table: Json) -> bool:
    """Whether `[env]` sets anything for a taskset that has no env. A config that verifiers saved has every key."""
    rest = {key.replace("-", "_"): value for key, value in table.items() if value != {}}
    if isinstance(limits := rest.get("timeout"), dict) and all(
        key in EnvTimeoutConfig.model_fields and value in (None, "None") for key, value in limits.items()
    ):
        del rest["timeout"]
    return bool(rest.keys() - {"id", "max_concurrent_agents"})


def _check_fit(cls: type, config_type: type[EnvConfig], taskset: TasksetConfig) -> None:
    if not config_type.declared_roles():
        raise InputError(
            f"{cls.__name__} has no roles. Declare it as Env[MyConfig], where MyConfig is an EnvConfig "
            "with a field such as `player: vf.AgentConfig = vf.AgentConfig()`."
        )
    wanted = config_type.model_fields["taskset"].annotation
    if isinstance(wanted, type) and not isinstance(taskset, wanted):
        raise InputError(
            f"{cls.__name__} plays only a taskset whose config is a {wanted.__name__}, and that of "
            f"'{taskset.name}' is not. Choose another env or another taskset."
        )
