"""The keys that say which model plays each of a task's roles, and which variables no task may be given."""

import os
import re
from typing import Annotated, Any

from pydantic import AfterValidator, Field, SerializerFunctionWrapHandler, model_serializer, model_validator

from vftui.config.base import read_value
from vftui.config.client import BaseClientConfig
from vftui.config.plugins import JudgeConfig
from vftui.config.providers import PROVIDERS
from vftui.config.run import RunConfig
from vftui.core.errors import InputError
from vftui.core.text import Json

DEFAULT = "default"
"""The table for every role and named model that has none of its own."""
AGENT_ROLES = ("conartist", "manipulator", "persuader")
"""The roles under which inspect-evals calls the model under test."""

_OF_OTHER_JUDGES = ("id", "name", "weight", "prompt", "prompt_file", "verdict_retries")
_MORE_PROVIDERS = (
    *("AZUREAI", "BEDROCK", "CLOUDFLARE", "FIREWORKS", "GOOGLE", "GROK", "LITELLM", "META", "MODEL"),
    *("MOONSHOT", "PERPLEXITY", "SAMBANOVA", "SGLANG", "VERTEX"),
)
_PROVIDER_NAMES = "|".join([*map(str.upper, PROVIDERS), "GEMINI", *_MORE_PROVIDERS])
# Google's key for web search, GOOGLE_CSE_API_KEY, opens no model.
_MODEL_KEY = re.compile(
    rf"({_PROVIDER_NAMES})_(?!CSE_)(\w+_)?(API_KEY|API_TOKEN|AUTH_TOKEN)|AWS_BEARER_TOKEN_BEDROCK"
)


class TaskModelConfig(JudgeConfig):
    """The model that plays a role, or that stands for one which the task names. The task writes its prompts."""

    id: str = Field("", exclude=True)
    name: str = Field("", exclude=True)
    weight: float = Field(1.0, exclude=True)
    verdict_retries: int = Field(0, exclude=True)

    @model_validator(mode="before")
    @classmethod
    def _read_short_form(cls, table: Any) -> Any:
        if isinstance(table, str):
            table = read_value(table, dict, "models") if table.startswith("{") else {"model": table}
        if isinstance(table, dict) and (
            keys := [key for key in _OF_OTHER_JUDGES if table.get(key) is not None]
        ):
            raise ValueError(f"{keys[0]} does not apply, since the task asks the model and reads its reply")
        return table

    @model_serializer(mode="wrap")
    def _leave_out_what_is_unset(self, dump: SerializerFunctionWrapHandler) -> Json:
        """TOML has no null, so the tables would be saved as one text, to which no flag could add."""
        return _without_unset(dump(self))


def _without_unset(table: Json) -> Json:
    inner = {key: _without_unset(value) if isinstance(value, dict) else value for key, value in table.items()}
    return {key: value for key, value in inner.items() if value not in (None, {})}


def _named(tables: dict[str, TaskModelConfig]) -> dict[str, TaskModelConfig]:
    for name, table in tables.items():
        table.name = name
        if "/" in name and not table.model:
            table.model = name
    return tables


TaskModels = Annotated[dict[str, TaskModelConfig], AfterValidator(_named)]


def refuse_model_keys(forwarded: list[str], run: RunConfig) -> None:
    """Refuse to hand a task the key of a provider or of one of the run's endpoints, under any name."""
    clients: list[BaseClientConfig] = [run.client, *run.judge_configs]
    keys = {name for each in clients for name in (each.api_key_var, *each.headers_from_env.values()) if name}
    keys.update(filter(_MODEL_KEY.fullmatch, os.environ))
    values = {os.environ.get(name, "").strip() for name in keys} - {""}
    for name in forwarded:
        if name in keys or os.environ.get(name, "").strip() in values:
            raise InputError(
                f"taskset.forward_env: {name} holds a model's key, with which the task could make calls that "
                "vftui does not count. Remove it, and name the task's models in taskset.models."
            )
