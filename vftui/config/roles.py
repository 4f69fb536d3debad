"""Fills in what a role leaves out from the run's own keys."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from vftui.config.client import ClientConfig, SamplingConfig
from vftui.config.endpoint import model_and_client_of_role
from vftui.config.env import AgentConfig
from vftui.config.providers import PROVIDERS
from vftui.config.role_tables import LIMIT_NAMES
from vftui.config.run import RunConfig
from vftui.core.errors import InputError
from vftui.core.traces.trace import LIMIT_KEYS

_ROLE_KEY = re.compile(r"(?<![\w./-])(harness\.(runtime|id|disabled_tools)|client\.(base_url|price))\b")
_AS_IN_THE_RUN = ("model", "client", "sampling", "harness", *LIMIT_KEYS, "timeout", "network_notice")


def config_of_role(run: RunConfig, role: AgentConfig) -> RunConfig:
    """The run's config as it is for one role."""
    model, client = _model_and_client(run, role)
    harness = (role.harness or run.harness).model_copy(
        update={"runtime": role.runtime or run.harness.runtime}
    )
    own = {key: value for key in (*LIMIT_KEYS, "network_notice") if (value := getattr(role, key)) is not None}
    return run.model_copy(
        update={
            **own,
            "model": model,
            "client": client,
            "sampling": _sampling(run.sampling, role.sampling),
            "harness": harness,
            "timeout": run.timeout.model_copy(update=role.timeout.model_dump(exclude_none=True)),
        }
    )


def resolved_role(config: RunConfig, role: AgentConfig | None) -> AgentConfig:
    """A role's settings with nothing left out. `config` is the role's own, from `config_of_role`."""
    filled = {key: getattr(config, key) for key in _AS_IN_THE_RUN} | {"runtime": config.harness.runtime}
    return (role or AgentConfig(retries=config.retries.rollout)).model_copy(update=filled)


def role_configs(config: RunConfig) -> dict[str, RunConfig]:
    """The config as it is for each role."""
    if not config.env:
        return {"agent": config}
    return {name: config_of_role(config, role) for name, role in config.env.roles.items()}


@contextmanager
def naming_role(role: str | None) -> Iterator[None]:
    """Say whose problem it is, and name the role's own keys in the advice."""
    try:
        yield
    except InputError as error:
        if role is None:
            raise
        text = _ROLE_KEY.sub(
            lambda key: f"env.{role}.{key[0].replace('harness.runtime', 'runtime')}", str(error)
        )
        raise InputError(f"role '{role}': {text}") from error


def pin_roles(config: RunConfig, shared: RunConfig) -> None:
    """Keep each role that names its model as it is beside the other models, whatever this one's client and sampling."""
    if not (config.env and shared.env):
        return
    for name, role in config.env.roles.items():
        if not role.model or role.model != getattr(shared.env.roles.get(name), "model", None):
            continue
        own, wanted = config_of_role(config, role), config_of_role(shared, role)
        if (own.model, own.client) != (wanted.model, wanted.client):
            # With its provider, a client that has a price says where it is, and so replaces the run's.
            prefix = wanted.model.partition("/")[0]
            is_bare = _is_only_a_price(wanted.client)
            said = {"provider": prefix} if prefix in PROVIDERS else {"price": None}
            client = wanted.client.model_copy(update=said if is_bare else {})
            role = role.model_copy(update={"model": wanted.model, "client": client})
        if (unwanted := own.sampling.model_dump(exclude_none=True)) != (
            kept := wanted.sampling.model_dump(exclude_none=True)
        ):
            sampling = SamplingConfig.model_validate(dict.fromkeys(unwanted) | kept)
            role = role.model_copy(update={"sampling": sampling})
        setattr(config.env, name, role)


def _model_and_client(run: RunConfig, role: AgentConfig) -> tuple[str, ClientConfig]:
    model = role.model or run.model
    if role.client and not _is_only_a_price(role.client):
        return model, role.client
    model, client = (
        (model, run.client) if model == run.model else model_and_client_of_role(model, run.model, run.client)
    )
    return model, client.model_copy(update={"price": role.client.price}) if role.client else client


def _is_only_a_price(client: ClientConfig) -> bool:
    return client.model_dump(exclude_defaults=True).keys() == {"price"}


def _sampling(of_the_run: SamplingConfig, own: SamplingConfig | None) -> SamplingConfig:
    if own is None:
        return of_the_run
    table = of_the_run.model_dump(exclude_none=True)
    given = {key: value for key, value in own if key in own.model_fields_set}
    if given.keys() & LIMIT_NAMES:  # The run's may be under its other name.
        table = {key: value for key, value in table.items() if key not in LIMIT_NAMES}
    merged = _merged(table, given)
    return SamplingConfig.model_validate({key: value for key, value in merged.items() if value is not None})


def _merged(table: dict[str, object], given: dict[str, object]) -> dict[str, object]:
    merged = dict(table)
    for key, value in given.items():
        old = table.get(key)
        merged[key] = _merged(old, value) if isinstance(old, dict) and isinstance(value, dict) else value
    return merged
