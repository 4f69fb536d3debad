"""Works out where a model is served, from its name and the `[client]` keys."""

import os
from dataclasses import dataclass, replace

from vftui.config.client import BaseClientConfig, ClientConfig, ClientType, DialectName, Price, TokenServer
from vftui.core.errors import InputError
from vftui.core.secrets import register_secret
from vftui.core.text import Json

LOCAL_PREFIX = "local/"

_PROVIDERS: dict[str, tuple[str, str | None, DialectName]] = {
    "openai": ("https://api.openai.com/v1", "OPENAI_API_KEY", "chat"),
    "anthropic": ("https://api.anthropic.com/v1", "ANTHROPIC_API_KEY", "messages"),
    "openrouter": ("https://openrouter.ai/api/v1", "OPENROUTER_API_KEY", "chat"),
    "ollama": ("http://127.0.0.1:11434/v1", None, "chat"),
}
_TUNING = ("dialect", "max_retries", "timeout", "outage_timeout", "stream")
_TRAINING = {"type", "server", "renderer", "renderer_model_name"}


@dataclass(frozen=True, kw_only=True)
class Endpoint:
    model: str
    """The name to send."""
    base_url: str | None
    """None for the embedded model, until it is started."""
    api_key_var: str | None = None
    dialect: DialectName = "chat"
    headers: tuple[tuple[str, str], ...] = ()
    headers_from_env: tuple[tuple[str, str], ...] = ()
    max_retries: int = 6
    timeout: float = 1200.0
    outage_timeout: float = 1800.0
    stream: bool | None = None
    price: Price | None = None
    fallback_price: Price | None = None
    """A price given for another model, used only when nothing is known of this one."""
    type: ClientType = "eval"
    server: TokenServer = "vllm"
    renderer: Json | None = None
    renderer_model_name: str | None = None

    def read_key(self) -> str | None:
        return _read_secret(self.api_key_var) if self.api_key_var else None

    def read_headers(self) -> dict[str, str]:
        return dict(self.headers) | {name: _read_secret(variable) for name, variable in self.headers_from_env}


def resolve_endpoint(model: str, client: BaseClientConfig) -> Endpoint:
    provider, _, name = model.partition("/")
    if client.base_url:
        endpoint = Endpoint(model=model, base_url=client.base_url)
    elif name and provider in _PROVIDERS:
        base_url, key_var, dialect = _PROVIDERS[provider]
        endpoint = Endpoint(model=name, base_url=base_url, api_key_var=key_var, dialect=dialect)
    elif name and model.startswith(LOCAL_PREFIX):
        endpoint = Endpoint(model=name, base_url=None, price=Price(input=0, output=0))
    else:
        raise InputError(
            f"model '{model}' names no endpoint. Either set client.base_url, or start the name with a provider: "
            f"{', '.join(f'{prefix}/' for prefix in _PROVIDERS)} or local/<hub id or folder>."
        )
    if isinstance(client, ClientConfig):
        endpoint = replace(endpoint, **client.model_dump(include=_TRAINING))
    return _with_keys(endpoint, client)


def resolve_judge_endpoint(
    model: str | None, judge: BaseClientConfig, run: Endpoint, by_url: bool
) -> Endpoint:
    """`by_url` says that the run names its endpoint by `base_url`, so a model's name is sent as written."""
    run = replace(run, **ClientConfig().model_dump(include=_TRAINING))  # A judge is never trained.
    has_provider = model is not None and model.partition("/")[0] in (*_PROVIDERS, "local")
    if judge.base_url or (has_provider and not by_url):
        # Another host: it gets none of the run's credentials or headers.
        own = resolve_endpoint(model or run.model, judge)
        inherited = [key for key in _TUNING if getattr(judge, key) is None and (key != "dialect" or by_url)]
        endpoint = replace(own, **{key: getattr(run, key) for key in inherited})
    else:
        name = model or run.model
        endpoint = _with_keys(replace(run, model=name, price=run.price if name == run.model else None), judge)
    return replace(endpoint, fallback_price=run.price if run.base_url else None)


def _with_keys(endpoint: Endpoint, client: BaseClientConfig) -> Endpoint:
    given = {
        key: value
        for key in (*_TUNING, "api_key_var", "price")
        if (value := getattr(client, key)) is not None
    }
    return replace(
        endpoint,
        headers=(*endpoint.headers, *client.headers.items()),
        headers_from_env=(*endpoint.headers_from_env, *client.headers_from_env.items()),
        **given,
    )


def _read_secret(variable: str) -> str:
    value = os.environ.get(variable, "").strip()
    if not value:
        # Some keys look like a variable's name; one pasted in its place must not be printed.
        if len(variable) >= 24 and not variable.isupper():
            raise InputError(
                "api_key_var and headers_from_env take the name of an environment variable, not the key itself."
            )
        raise InputError(f"the environment variable {variable} is not set. Run: export {variable}=<your key>")
    if not (value.isascii() and value.isprintable()):
        raise InputError(f"{variable} holds a line break or another character that no key has. Set it again.")
    register_secret(value)
    return value
