"""Reads one eval's config from a TOML file and flags, and writes the resolved one back."""

import copy
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import tomli_w
from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo

from vftui.config.base import AS_JSON, LocalText, read_value
from vftui.config.env import AgentConfig, EnvConfig, SingleAgentEnvConfig, env_class
from vftui.config.reading.aliases import drop_replaced_limit, fold_agent, normalise, peek, take
from vftui.config.reading.errors import explain_problems
from vftui.config.reading.file import ConfigFile
from vftui.config.reading.flags import merge, with_lists
from vftui.config.reading.verifiers_keys import translate_verifiers_keys
from vftui.config.run import RunConfig
from vftui.core.errors import InputError
from vftui.core.text import Json, TooDeep, is_too_deep, map_scalars
from vftui.plugins import registry
from vftui.plugins.loading import type_argument
from vftui.plugins.registry import short_name


class SavedRun(NamedTuple):
    """One eval, as a run has stored it."""

    config: Json
    settings: Json
    """The part of `config` that differs from the defaults."""
    labels: Json = {}


def load_config(path: Path | None, overrides: Json | None = None) -> RunConfig:
    """Read and check the config of one eval, or raise InputError."""
    return check_config(ConfigFile.read(path), overrides or {})


def check_config(
    file: ConfigFile, overrides: Json, saved: SavedRun | None = None, places: Sequence[str] = ()
) -> RunConfig:
    """Lay overrides over a config file, and check the result. Raises InputError.

    Pass `saved` for a stored run's own config.toml. `places` are the entries of lists that the table has keys of.
    """
    try:
        return _check(file, normalise(copy.deepcopy(overrides)), saved, places)
    except RecursionError:
        raise InputError(f"a setting is {TooDeep()}.") from None


def apply_overrides(table: Json, overrides: Json, notices: list[str]) -> Json:
    """Merge two tables, without what `overrides` make untrue of `table`. That is taken out of it in place."""
    drop_replaced_limit(table, overrides)
    if peek(overrides, "taskset.match") is not None:
        take(table, "taskset.default_match")
    notices += _drop_another_models_price(table, overrides)
    merged: Any = merge(table, copy.deepcopy(overrides))
    return dict(merged)


def fold_lone_agent(layers: Sequence[Json], folder: Path) -> bool:
    """If an eval has one agent, rewrite `[env.agent]` to the run's own keys in each table of its config, in place.

    The tables are in order, the strongest last. Beside other roles, `agent` is a role like them.
    """
    if not any(peek(layer, name) is not None for layer in layers for name in ("env.agent", "env.retries")):
        return False
    config_type = _env_config_type(layers, folder) or SingleAgentEnvConfig
    # What an env declares would outrank the run's keys.
    declares_retries = isinstance(config_type.model_fields["retries"].default, BaseModel)
    if is_alone := config_type.declared_roles() == {"agent": AgentConfig()} and not declares_retries:
        for layer in layers:
            fold_agent(layer)
    return is_alone


def _env_config_type(layers: Sequence[Json], folder: Path) -> type[EnvConfig] | None:
    """Return the class of the env's config. None without an env, or for a bad id, which the later check explains."""

    def located(kind: registry.Kind) -> str:
        ids = (peek(layer, f"{kind.name}.id") for layer in reversed(layers))
        name = next((each for each in ids if isinstance(each, str)), "")
        start = name.folder if isinstance(name, LocalText) else folder
        return "" if name in ("", "None") else registry.locate(kind, name, start)

    env_id, taskset_id = located(registry.ENV), located(registry.TASKSET)
    try:
        cls = env_class(env_id, taskset_id) if env_id or taskset_id else None
    except InputError:
        return None
    return type_argument(cls, EnvConfig) if cls else None


def _take_the_model_of_the_roles(table: Json, folder: Path) -> None:
    """Give a run with no model that of its first role, if every role names one."""
    if "model" not in table and (config_type := _env_config_type([table], folder)):
        roles = config_type.declared_roles().items()
        named = [peek(table, f"env.{name}.model") or role.model for name, role in roles]
        if named and all(isinstance(each, str) and each != "None" for each in named):
            table["model"] = named[0]


def _check(file: ConfigFile, overrides: Json, saved: SavedRun | None, places: Sequence[str]) -> RunConfig:
    fold_lone_agent([file.table, overrides], file.folder)
    if saved:
        drop_saved_defaults(file.table, overrides, saved)
        _drop_default_concurrency(file.table, saved)
    _drop_replaced_selection(file.table, overrides)
    table = with_lists(apply_overrides(file.table, overrides, notices := list[str]()))
    notices += translate_verifiers_keys(table)
    _take_the_model_of_the_roles(table, file.folder)
    names_no_harness = not (peek(table, "harness.id") or table.get("harness") == "null")
    try:
        config = RunConfig.model_validate(
            table, context={"folder": file.folder, "names_no_harness": names_no_harness}
        )
    except ValidationError as error:
        raise InputError(explain_problems(error, file.path, file.text, overrides, places)) from None
    if is_too_deep(config.model_dump(warnings=False)):
        raise InputError(f"a setting is {TooDeep()}.")
    if config.harness.id == "null" and not peek(table, "harness.id"):
        taskset = registry.resolve(registry.TASKSET, config.taskset.id)
        notices += filter(None, [taskset._vftui_harness_notice])
    config.notices.extend(notices)
    return config


def _drop_default_concurrency(table: Json, saved: SavedRun) -> None:
    """Remove the default that the first release wrote into config.toml, where it would read as the user's choice."""
    key = "max_concurrent"
    if key not in saved.settings and table.get(key) == saved.config.get(key):
        table.pop(key, None)


def _drop_replaced_selection(table: Json, overrides: Json) -> None:
    """Remove the file's own count and choice of tasks if `--from` is given, since that says which tasks run."""
    if peek(overrides, "select.from_run") not in (None, "None"):
        for key in ("num_tasks", "select.skip", "select.where", "select.found"):
            take(table, key)


def drop_saved_defaults(table: Json, overrides: Json, saved: SavedRun) -> None:
    """Remove from `table`, in place, the saved defaults of each plugin that `overrides` replace."""
    judges = peek(table, "taskset.task.judges")
    places = [
        f"taskset.task.judges.{index}" for index in range(len(judges) if isinstance(judges, list) else 0)
    ]
    places += [f"env.{role}.{key}" for role in _at(table, "env") for key in ("harness", "runtime")]
    for place in (*places, "taskset", "harness", "harness.runtime", "env"):
        key = "type" if place.endswith("runtime") else "id"
        old, new = _at(table, place), _at(overrides, place).get(key)
        if new is None or new == old.get(key):
            continue
        # A taskset under its old name has only moved, and keeps what the run was made with.
        if place != "taskset" or short_name(str(new)) != short_name(str(old.get(key))):
            _drop(old, _at(saved.config, place), _at(saved.settings, place))


def _at(value: Any, place: str) -> Json:
    for key in place.split("."):
        if isinstance(value, list):
            value = {str(index): item for index, item in enumerate(value)}
        value = peek(value, key)
    return value if isinstance(value, dict) else {}


def _drop(table: Json, saved: Json, chosen: Json) -> None:
    """Remove a plugin's saved defaults. Chosen keys, later edits of the file and the harness's runtime stay."""
    for key in table.keys() & saved.keys() - {"runtime"}:
        if key not in chosen and table[key] == saved[key]:
            del table[key]
        elif key == "task":
            _drop(table[key], saved[key], chosen.get(key, {}))


def _drop_another_models_price(table: Json, overrides: Json) -> list[str]:
    """Take out each price whose model `overrides` replace. Returns what to tell the user."""
    judges, flags = peek(table, "taskset.task.judges"), peek(overrides, "taskset.task.judges")
    owners: list[tuple[object, object, str]] = [(table, overrides, "client.price")]
    if isinstance(judges, list):
        owners += [(judge, peek(flags, str(index)), "price") for index, judge in enumerate(judges)]
    for name, own in _at(table, "taskset.models").items():
        owners.append((own, _at(overrides, "taskset.models").get(name), "price"))
    for role in _at(table, "env"):
        owners.append(
            (peek(table, f"env.{role}"), peek(overrides, f"env.{role.replace('-', '_')}"), "client.price")
        )
    notices = []
    for own, given, key in owners:
        # A judge or a role that names no model has the run's.
        was = peek(own, "model") or table.get("model")
        now = peek(given, "model") or (None if peek(own, "model") else overrides.get("model"))
        if was and now and was != now and take(own, key) and peek(given, key) is None:
            notices.append(f"the config's {key} is that of {was}, so it is not used for {now}.")
    return notices


def to_table(config: BaseModel, changed_only: bool = False, under: BaseModel | None = None) -> Json:
    """The config as plain data that reads back the same. `under` is what it will be laid over, as a role is."""
    dumped = config.model_dump(mode="json", by_alias=True, warnings=False)
    table: Json = {}
    for name, value in config:
        declared = type(config).model_fields.get(name)
        key = (declared and declared.serialization_alias) or name
        default = _default_of(declared)
        if type(under) is type(config):
            default = dict(under or ()).get(name)
        is_chosen = name == "max_concurrent" and isinstance(config, RunConfig) and config.sets_concurrency
        if key not in dumped or (value == default and (changed_only or value is None) and not is_chosen):
            continue
        if isinstance(config, EnvConfig) and name == "taskset":
            continue
        if isinstance(value, AgentConfig):
            table[key] = _role_table(value, changed_only, default)
        elif isinstance(value, BaseModel):
            if (inner := to_table(value, changed_only, under and default)) or not changed_only:
                table[key] = inner
        elif isinstance(value, list) and value and all(isinstance(item, BaseModel) for item in value):
            # An entry's id picks its class, so it is kept even where it is that class's default.
            table[key] = [item.model_dump(include={"id"}) | to_table(item, changed_only) for item in value]
        else:
            table[key] = for_toml(dumped[key], declared.annotation if declared else Any, key)
    return table


def _default_of(declared: FieldInfo | None) -> Any:
    if declared is None or declared.is_required():
        return None
    # pydantic reads a factory's signature each time, and for `list` that copies all of sys.modules.
    return [] if declared.default_factory is list else declared.get_default(call_default_factory=True)


def _role_table(role: AgentConfig, changed_only: bool, declared: AgentConfig | None) -> Json:
    table = to_table(role, changed_only, declared)
    for key, picker in (("harness", "id"), ("runtime", "type")):
        if (plugin := getattr(role, key)) and not (changed_only and plugin == getattr(declared, key, None)):
            table[key] = {picker: getattr(plugin, picker)} | table.get(key, {})
            table[key].pop("runtime", None)  # A role's runtime is beside its harness.
    if role.sampling and (
        unset := [k for k, v in role.sampling if v is None and k in role.sampling.model_fields_set]
    ):
        table["sampling"] = table.get("sampling", {}) | dict.fromkeys(unset, "None")  # It drops the run's.
    if role.client and "client" not in table and not (declared and declared.client):
        table["client"] = {}  # Even an empty one replaces the run's.
    return table


def to_file_table(config: RunConfig) -> Json:
    """The table for a config file. It has no `max_concurrent` that the user did not set, since a set one does more."""
    table = to_table(config)
    if not config.sets_concurrency:
        del table["max_concurrent"]
    return table


def to_toml(config: RunConfig) -> str:
    return tomli_w.dumps(to_file_table(config), multiline_strings=True)


def for_toml(value: Any, annotation: Any, key: str) -> Any:
    """A value that TOML can hold. A null becomes "None" where that reads back the same; else all goes as JSON."""
    written = map_scalars(value, lambda item: "None" if item is None else item)
    if not isinstance(value, dict | list) or read_value(written, annotation, key) == value:
        return written
    return {AS_JSON: json.dumps(value, ensure_ascii=False)}
