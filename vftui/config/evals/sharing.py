"""What the models of a run share, and what must not pass from one to another."""

from vftui.config.client import ADDRESS_KEYS, ClientConfig
from vftui.config.endpoint import resolve_judge_endpoint
from vftui.config.providers import PROVIDERS
from vftui.config.reading.aliases import take
from vftui.config.reading.load import to_table
from vftui.config.roles import pin_roles
from vftui.config.run import RunConfig
from vftui.core.text import Json

UNSET = "None"


def drop_address(table: Json) -> None:
    for key in ADDRESS_KEYS:
        take(table, f"client.{key}")


def settings_of(table: Json) -> Json:
    """A table by keys such as `max_turns` and `client.headers`. No deeper one means anything by itself."""
    found: Json = {}
    for key, value in table.items():
        found |= (
            {f"{key}.{name}": item for name, item in value.items()}
            if isinstance(value, dict)
            else {key: value}
        )
    return found


def shared_values(config: RunConfig, shared: RunConfig) -> Json:
    """The settings in which `shared` differs from a model's own config, with its values."""
    own, others = settings_of(to_table(config)), settings_of(to_table(shared))
    return {key: others.get(key, UNSET) for key in own | others if own.get(key) != others.get(key)}


def restore(table: Json, settings: Json) -> None:
    """Give each of these settings its value, in place."""
    for key, value in settings.items():
        take(table, key)
        if value != UNSET:
            outer, dot, inner = key.partition(".")
            (table.setdefault(outer, {}) if dot else table)[inner if dot else outer] = value


def pin_others(config: RunConfig, shared: RunConfig) -> None:
    """Keep a model's own settings from its judges, and from the roles that other models play."""
    _pin_judges(config, shared.client)
    pin_roles(config, shared)


def _pin_judges(config: RunConfig, shared: ClientConfig) -> None:
    """Keep the judges of a model with its own address where those of the other models are."""
    if config.client.base_url in (None, shared.base_url):
        return
    for judge in config.judge_configs:
        if not judge.model or judge.base_url:
            continue
        if shared.base_url:
            for key in (key for key in ADDRESS_KEYS if not getattr(judge, key)):
                setattr(judge, key, getattr(shared, key))
        elif judge.model.partition("/")[0] in PROVIDERS:
            endpoint = resolve_judge_endpoint(judge, judge.model, ClientConfig())
            for key in ("model", "base_url", "provider", "api_key_var"):
                setattr(judge, key, getattr(endpoint, key))
