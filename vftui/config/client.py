"""The `[client]` and `[sampling]` tables."""

import re
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AliasChoices, ConfigDict, Field, field_validator

from vftui.config.base import BaseConfig, Count, Number, Seconds

DialectName = Literal["chat", "responses", "messages"]
Dollars = Annotated[Number, Field(ge=0)]

_CREDENTIAL_HEADER = re.compile(r"authorization|api[-_]?key|(^|-)(token|secret)$", re.IGNORECASE)


class Price(BaseConfig):
    """US dollars for a million tokens. A cache price that is left out is the input price."""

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
    max_tokens: Count | None = Field(
        None, validation_alias=AliasChoices("max_tokens", "max_completion_tokens")
    )


class BaseClientConfig(BaseConfig):
    """How to reach an endpoint. Everything is optional, so that a judge can inherit what it leaves out."""

    base_url: str | None = None
    api_key_var: str | None = None
    dialect: DialectName | None = None
    headers: dict[str, str] = Field(default_factory=dict)
    headers_from_env: dict[str, str] = Field(default_factory=dict)
    max_retries: Annotated[int, Field(ge=0)] | None = None
    timeout: Seconds | None = None
    outage_timeout: Annotated[Number, Field(ge=0)] | None = None
    stream: bool | None = None
    price: Price | None = None

    @field_validator("base_url")
    @classmethod
    def _check_url(cls, url: str | None) -> str | None:
        if url is None:
            return None
        parts = urlsplit(url.strip())
        if parts.username or parts.password:
            raise ValueError("must not hold a password, because it is saved with the run. Use api_key_var")
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("should be a URL such as http://127.0.0.1:8000/v1")
        for route in ("/chat/completions", "/responses", "/messages"):
            if parts.path.rstrip("/").endswith(route):
                raise ValueError(f"should end before {route}; vftui adds the route")
        return parts._replace(path=parts.path.rstrip("/")).geturl()

    @field_validator("api_key_var")
    @classmethod
    def _check_variable(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            raise ValueError(
                "should be the name of an environment variable, such as MY_KEY, not the key itself"
            )
        return name

    @field_validator("headers")
    @classmethod
    def _check_headers(cls, headers: dict[str, str]) -> dict[str, str]:
        for name, value in headers.items():
            if _CREDENTIAL_HEADER.search(name):
                raise ValueError(f"{name} would be saved with the run. Name its variable in headers_from_env")
            if not re.fullmatch(r"[\w-]+", name, re.ASCII) or not value.isprintable():
                raise ValueError(
                    f"{name!r} is not a valid header; names and values are one line of plain text"
                )
        return headers


class ClientConfig(BaseClientConfig):
    type: Literal["eval"] = "eval"
