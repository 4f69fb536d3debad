"""Works out where a model is served, from its name and the `[client]` keys."""

import os
import re
from dataclasses import dataclass, replace
from urllib.parse import urlsplit

from vftui.config.client import (
    LOCAL_PREFIX,
    BaseClientConfig,
    ClientConfig,
    ClientType,
    Price,
    SamplingConfig,
    TokenServer,
    clean_url,
)
from vftui.config.plugins import JudgeConfig
from vftui.config.providers import (
    OPEN_MODEL_NAMES,
    PROVIDERS,
    UNKNOWN,
    DialectName,
    Provider,
    family_of,
    provider_at,
)
from vftui.core.errors import InputError
from vftui.core.secrets import register_secret
from vftui.core.text import Json

ONLY_IN_CHAT = ("seed", "frequency_penalty", "presence_penalty", "logit_bias", "logprobs", "top_logprobs")

_LEAST_LIMIT_IN_RESPONSES = 16
_WAITS = ("max_retries", "timeout", "outage_timeout")
_TUNING = (*_WAITS, "dialect", "stream", "cache", "check_truncation")
_TRAINING = {"type", "server", "renderer", "renderer_model_name"}


@dataclass(frozen=True, kw_only=True)
class Endpoint:
    """A model and the way to reach it, with every default filled in."""

    model: str
    """The name to send."""
    base_url: str | None
    """None for the embedded model, until it is started."""
    provider: str | None = None
    api_key_var: str | None = None
    dialect: DialectName = "chat"
    headers: tuple[tuple[str, str], ...] = ()
    headers_from_env: tuple[tuple[str, str], ...] = ()
    max_retries: int = 6
    timeout: float = 1200.0
    outage_timeout: float = 1800.0
    stream: bool | None = None
    cache: bool = True
    check_truncation: bool = True
    price: Price | None = None
    type: ClientType = "eval"
    server: TokenServer = "vllm"
    renderer: Json | None = None
    renderer_model_name: str | None = None

    @property
    def rules(self) -> Provider:
        return PROVIDERS[self.provider] if self.provider else UNKNOWN

    def read_key(self) -> str | None:
        return _read_secret(self.api_key_var) if self.api_key_var else None

    def read_headers(self) -> dict[str, str]:
        return dict(self.headers) | {name: _read_secret(variable) for name, variable in self.headers_from_env}


def resolve_endpoint(
    model: str, client: BaseClientConfig, sampling: SamplingConfig | None = None
) -> Endpoint:
    prefix, _, name = model.partition("/")
    if client.base_url:
        provider = client.provider or provider_at(client.base_url)
        # The prefix of a provider whose address is each user's own is meant to go with this one.
        rules = PROVIDERS.get(prefix, UNKNOWN)
        is_prefixed = (
            name and rules.url_var and (prefix == provider or (rules.is_self_hosted and not provider))
        )
        endpoint = (
            _prefixed(prefix, client.base_url, name) if is_prefixed else _at(provider, client.base_url, model)
        )
    elif name and prefix in PROVIDERS:
        endpoint = _prefixed(prefix, _address_of(prefix), name)
    elif name and model.startswith(LOCAL_PREFIX):
        endpoint = Endpoint(model=name, base_url=None, price=Price(input=0, output=0))
    else:
        raise InputError(
            f"model '{model}' names no endpoint. Either set client.base_url, or start the name with a provider: "
            f"{', '.join(f'{prefix}/' for prefix in PROVIDERS)} or local/<hub id or folder>."
        )
    if isinstance(client, ClientConfig):
        endpoint = replace(endpoint, **client.model_dump(include=_TRAINING))
    if _needs_chat(endpoint, sampling):
        endpoint = replace(endpoint, dialect="chat")
    return _with_keys(endpoint, client)


def resolve_judge_endpoint(judge: JudgeConfig, model: str, client: ClientConfig) -> Endpoint:
    """A judge's endpoint, given the run's `model` and `client`. With a `base_url`, its model is sent as written."""
    name = judge.model or model
    client = client.model_copy(update=ClientConfig().model_dump(include=_TRAINING))  # It is never trained.
    run = resolve_endpoint(model, client)
    if judge.base_url or (not client.base_url and _names_a_provider(judge, run)):
        # Another host: it gets none of the run's credentials or headers.
        own = resolve_endpoint(judge.model or run.model, judge, judge.sampling)
        shared = _TUNING if client.base_url and own.provider in (None, run.provider) else (*_WAITS, "stream")
        inherited = {key: getattr(client, key) for key in shared if getattr(judge, key) is None}
        return replace(own, **{key: value for key, value in inherited.items() if value is not None})
    if judge.model and not client.base_url:
        name = f"{model.partition('/')[0]}/{judge.model}"
    own_keys = {
        "provider": judge.provider or client.provider,
        "price": client.price if name == model else None,
    }
    return _with_keys(resolve_endpoint(name, client.model_copy(update=own_keys), judge.sampling), judge)


def model_and_client_of_role(name: str, model: str, client: ClientConfig) -> tuple[str, ClientConfig]:
    """Return the name and client of a role's model that has no client of its own, found as a judge's would be."""
    if not client.base_url:
        prefix = model.partition("/")[0]
        has_a_host = prefix in (*PROVIDERS, "local")
        if has_a_host and not _names_a_provider(JudgeConfig(model=name), resolve_endpoint(model, client)):
            name = f"{prefix}/{name}"
        elif name.partition("/")[0] != prefix:
            # Another host: it gets none of the run's credentials or headers.
            return name, ClientConfig(**client.model_dump(include={*_WAITS, "stream"}))
    if name == model:
        return name, client
    return name, client.model_copy(update=ClientConfig().model_dump(include={*_TRAINING, "price"}))


def _names_a_provider(judge: JudgeConfig, run: Endpoint) -> bool:
    """Whether a judge's model starts with a provider, and not with a maker whose models the run's provider serves."""
    prefix = (judge.model or "").partition("/")[0]
    own_names = run.rules.own_names if run.base_url else OPEN_MODEL_NAMES
    is_the_runs = own_names and re.match(own_names, judge.model or "") and judge.provider != prefix
    return prefix in (*PROVIDERS, "local") and not is_the_runs


def _at(provider: str | None, url: str, model: str) -> Endpoint:
    endpoint = Endpoint(model=model, base_url=url, provider=provider)
    rules, parts = endpoint.rules, urlsplit(url)
    if rules.url_var and not parts.path:
        url = parts._replace(path=rules.path).geturl()
    # Azure's older routes, which name a deployment, serve only Chat.
    dialect = "chat" if "/deployments/" in parts.path else rules.dialect
    return replace(endpoint, base_url=url, dialect=dialect, stream=rules.stream)


def _prefixed(provider: str, url: str, model: str) -> Endpoint:
    rules = PROVIDERS[provider]
    has_key = not rules.is_self_hosted or os.environ.get(rules.key_var or "")
    return replace(_at(provider, url, model), api_key_var=rules.key_var if has_key else None)


def _address_of(provider: str) -> str:
    rules = PROVIDERS[provider]
    url = os.environ.get(rules.url_var or "", "").strip() or rules.base_url
    if url is None:
        raise InputError(
            f"{provider}/ needs your own address. Set client.base_url, or export {rules.url_var}."
        )
    try:
        return clean_url(url)
    except ValueError as error:
        raise InputError(f"{rules.url_var} {error}.") from None


def _needs_chat(endpoint: Endpoint, sampling: SamplingConfig | None) -> bool:
    """Whether the config has a setting that Responses lacks, for a model that is as well served by Chat."""
    if endpoint.dialect != "responses" or family_of(endpoint.model).tools_need_responses:
        return False
    if sampling and sampling.max_tokens and sampling.max_tokens < _LEAST_LIMIT_IN_RESPONSES:
        return True
    return any(getattr(sampling, key, None) is not None for key in (*ONLY_IN_CHAT, "stop"))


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
