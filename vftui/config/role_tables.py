"""Merges what the user wrote for a role into what its env declares."""

from pydantic import BaseModel

from vftui.config.base import read_value
from vftui.config.client import ADDRESS_KEYS
from vftui.config.plugins import HarnessConfig, RuntimeConfig
from vftui.core.text import Json

_PICKED_BY = {"harness": "id", "runtime": "type"}
LIMIT_NAMES = ("max_tokens", "max_completion_tokens")


def with_runtime_lifted(table: Json) -> Json:
    """A role's table with `harness.runtime`, which is how the run writes it, as `runtime`."""
    harness = table.get("harness")
    if isinstance(harness, HarnessConfig) and "runtime" in harness.model_fields_set:
        return {**table, "runtime": table.get("runtime") or harness.runtime}
    if not (isinstance(harness, dict) and "runtime" in harness):
        return table
    if table.get("runtime") is not None:
        raise ValueError("harness.runtime is another name for runtime, and both are set. Keep one")
    rest = {key: value for key, value in harness.items() if key != "runtime"}
    others = {key: value for key, value in table.items() if key != "harness"}
    return others | {"runtime": harness["runtime"]} | ({"harness": rest} if rest else {})


def role_table(declared: BaseModel, given: Json, of_the_run: HarnessConfig | None) -> Json:
    """What the user wrote for a role, laid over what its env declares."""
    table, given = as_written(declared), {key.replace("-", "_"): value for key, value in given.items()}
    for key, picker in _PICKED_BY.items():
        if isinstance(value := read_value(given.get(key), Json, key), str):
            value = {picker: value}
        if value is not None:
            given[key] = value
    given = with_runtime_lifted(given)
    if isinstance(table.get("harness"), dict):
        table["harness"].pop("runtime", None)
    for key, picker in _PICKED_BY.items():
        if (
            of_the_run
            and isinstance(given.get(key), dict)
            and picker not in given[key]
            and not table.get(key)
        ):
            table[key] = as_written(of_the_run if key == "harness" else of_the_run.runtime)
            table[key].pop("runtime", None)
    _drop_what_is_replaced(table, given)
    return _laid_over(table, given)


def _drop_what_is_replaced(table: Json, given: Json) -> None:
    """Take out of a role's declared table the price of another model, and the key of another host."""
    client, new_client = table.get("client") or {}, given.get("client")
    if table.get("model") and given.get("model", table["model"]) != table["model"]:
        client.pop("price", None)
        if not client.get("base_url") and _maker(given["model"]) != _maker(table["model"]):
            for key in ADDRESS_KEYS:
                client.pop(key, None)
    if isinstance(new_client, dict):
        address = new_client.get("base_url", new_client.get("base-url", client.get("base_url")))
        for key in (*ADDRESS_KEYS, "price") if address != client.get("base_url") else ():
            client.pop(key, None)
    sampling = given.get("sampling")
    if isinstance(sampling, dict) and table.get("sampling") and sampling.keys() & LIMIT_NAMES:
        table["sampling"] = {key: value for key, value in table["sampling"].items() if key not in LIMIT_NAMES}


def as_written(config: BaseModel) -> Json:
    """The keys that were set on a config, as nested tables, with each key that picks a class."""
    return {
        name: as_written(value) if isinstance(value, BaseModel) else value
        for name, value in config
        if name in config.model_fields_set
        or (name == "id" and isinstance(config, HarnessConfig))
        or (name == "type" and isinstance(config, RuntimeConfig))
    }


def _laid_over(table: Json, given: Json) -> Json:
    """Merge tables key by key. A plugin that is replaced by another loses its keys, which are not the new one's."""
    merged = dict(table)
    for written, value in given.items():
        key = written.replace("-", "_") if written.replace("-", "_") in table else written
        old = table.get(key)
        if isinstance(old, dict) and isinstance(value, dict):
            picker = _PICKED_BY.get(key)
            if not picker or _spelt(value.get(picker, old[picker])) == _spelt(old[picker]):
                value = _laid_over(old, value)
        merged[key] = value
    return merged


def _maker(model: object) -> str:
    return str(model).partition("/")[0]


def _spelt(plugin_id: object) -> str:
    return str(plugin_id).replace("-", "_")
