"""The `[client]` and `[sampling]` tables."""

import re
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AliasChoices,
    BeforeValidator,
    ConfigDict,
    Field,
    SerializerFunctionWrapHandler,
    ValidationInfo,
    field_validator,
    model_serializer,
    model_validator,
)

from vftui.config.base import BaseConfig, Count, CountOrZero, Number, Seconds, folder_for, folder_named
from vftui.config.providers import PROVIDERS, ROUTES, DialectName
from vftui.core.text import Json

ClientType = Literal["eval", "train"]
TokenServer = Literal["vllm", "llama.cpp"]
Dollars = Annotated[Number, Field(ge=0)]

LOCAL_PREFIX = "local/"
ADDRESS_KEYS = ("base_url", "provider", "api_key_var", "headers", "headers_from_env", "dialect")
"""The keys of a client that belong to one host."""

_CREDENTIAL_HEADER = re.compile(r"authorization|api[-_]?key|(^|-)(token|secret)$", re.IGNORECASE)
_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_A_VARIABLE = "the name of an environment variable, such as MY_KEY, not the key itself"


def _locate_model_folder(model: Any, info: ValidationInfo) -> Any:
    if isinstance(model, str) and model.startswith(LOCAL_PREFIX) and (name := model[len(LOCAL_PREFIX) :]):
        return f"{LOCAL_PREFIX}{folder_named(name, folder_for(model, info)) or name}"
    return model


ModelName = Annotated[str, Field(min_length=1), BeforeValidator(_locate_model_folder)]


class Price(BaseConfig):
    """US dollars for a million tokens. A cache price that is left out follows from the input price."""

    input: Dollars
    output: Dollars
    cache_read: Dollars | None = None
    cache_write: Dollars | None = None


class SamplingConfig(BaseConfig):
    """Keys beyond these are sent to the endpoint as they are."""

    model_config = ConfigDict(extra="allow")

    temperature: Annotated[Number, Field(ge=0)] | None = None
    top_p: Annotated[Number, Field(ge=0, le=1)] | None = None
    reasoning_effort: str | None = None
    max_tokens: Count | None = None
    """The output limit, by whichever name it was given."""
    max_completion_tokens: Count | None = None

    @model_validator(mode="after")
    def _one_limit(self) -> Self:
        if self.max_completion_tokens is not None:
            if self.max_tokens not in (None, self.max_completion_tokens):
                raise ValueError("max_completion_tokens is another name for max_tokens. Keep one")
            self.max_tokens = self.max_completion_tokens
        return self

    @model_serializer(mode="wrap")
    def _limit_as_written(self, dump: SerializerFunctionWrapHandler) -> Json:
        table: Json = dump(self)
        # Code may have changed `max_tokens` since, and is then to be believed.
        is_new_name = self.max_tokens and self.max_completion_tokens == self.max_tokens
        table.pop("max_tokens" if is_new_name else "max_completion_tokens", None)
        return table


class _Timeouts(BaseConfig):
    connect: Seconds | None = None
    read: Seconds | None = None
    write: Seconds | None = None
    pool: Seconds | None = None


class BaseClientConfig(BaseConfig):
    """How to reach an endpoint. Everything is optional, so that a judge can inherit what it leaves out."""

    base_url: str | None = None
    provider: str | None = None
    """Whose rules and list prices hold at `base_url`. Unset, its host says."""
    api_key_var: str | None = None
    dialect: DialectName | None = None
    headers: dict[str, str] = Field(default_factory=dict)
    headers_from_env: dict[str, str] = Field(default_factory=dict)
    max_retries: CountOrZero | None = None
    timeout: Seconds | None = None
    outage_timeout: Annotated[Number, Field(ge=0)] | None = None
    stream: bool | None = None
    cache: bool | None = None
    check_truncation: bool | None = None
    price: Price | None = None

    @field_validator("timeout", mode="before")
    @classmethod
    def _read_timeouts(cls, limits: Any) -> Any:
        """verifiers has one for each phase of a request. A call that is late in any other is tried again."""
        return _Timeouts.model_validate(limits).read if isinstance(limits, dict) else limits

    @field_validator("provider")
    @classmethod
    def _check_provider(cls, name: str | None) -> str | None:
        if name is not None and name.lower() not in PROVIDERS:
            raise ValueError(f"should be one of {', '.join(PROVIDERS)}")
        return name and name.lower()

    @field_validator("base_url")
    @classmethod
    def _check_url(cls, url: str | None) -> str | None:
        return None if url is None else clean_url(url)

    @field_validator("api_key_var")
    @classmethod
    def _check_variable(cls, name: str | None) -> str | None:
        if name is not None and not _VARIABLE.fullmatch(name):
            raise ValueError(f"should be {_A_VARIABLE}")
        return name

    @field_validator("headers_from_env")
    @classmethod
    def _check_header_variables(cls, headers: dict[str, str]) -> dict[str, str]:
        for name, variable in headers.items():
            _check_header(name)
            if not _VARIABLE.fullmatch(variable):
                raise ValueError(f"{name} should be {_A_VARIABLE}")
        return headers

    @field_validator("headers")
    @classmethod
    def _check_headers(cls, headers: dict[str, str]) -> dict[str, str]:
        for name, value in headers.items():
            if _CREDENTIAL_HEADER.search(name):
                raise ValueError(f"{name} would be saved with the run. Name its variable in headers_from_env")
            _check_header(name, value)
        return headers


def clean_url(url: str) -> str:
    """A base URL with no closing slash. Raises ValueError, with the end of a sentence about it."""
    parts = urlsplit(url.strip())
    if parts.username or parts.password:
        raise ValueError("must not hold a password, because it is saved with the run. Use api_key_var")
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("should be a URL such as http://127.0.0.1:8000/v1")
    for route in ROUTES.values():
        if parts.path.rstrip("/").endswith(route):
            raise ValueError(f"should end before {route}; vftui adds the route")
    return parts._replace(path=parts.path.rstrip("/")).geturl()


def _check_header(name: str, value: str = "") -> None:
    if not re.fullmatch(r"[\w-]+", name, re.ASCII) or not value.isprintable():
        raise ValueError(f"{name!r} is not a valid header; names and values are one line of plain text")


def _renderer_table(value: Any) -> Any:
    return {"name": str(value)} if isinstance(value, str) else value


class ClientConfig(BaseClientConfig):
    type: ClientType = "eval"
    """train sends and keeps token ids. The keys below belong to it."""
    server: TokenServer = "vllm"
    renderer: Annotated[Json | None, BeforeValidator(_renderer_table)] = None
    """A config of the `renderers` library. Unset, the model's name picks one."""
    renderer_model_name: str | None = None
    """The tokenizer's hub id or folder. Unset, it is the model's name."""
    pool_size: Count | None = Field(
        None, exclude=True, validation_alias=AliasChoices("pool_size", "multiplex")
    )
    """verifiers' number of renderers, which has no effect here."""

    @field_validator("renderer_model_name", mode="before")
    @classmethod
    def _locate_tokenizer(cls, name: Any, info: ValidationInfo) -> Any:
        if isinstance(name, str) and name and (folder := folder_named(name, folder_for(name, info))):
            return str(folder)
        return name

    @model_validator(mode="after")
    def _keys_fit_the_type(self) -> Self:
        if self.type == "eval" and (self.renderer or self.renderer_model_name or self.server != "vllm"):
            raise ValueError('server, renderer and renderer_model_name need type = "train"')
        if self.type == "train" and not self.base_url:
            raise ValueError('type = "train" needs the base_url of a vLLM or llama.cpp server')
        return self
