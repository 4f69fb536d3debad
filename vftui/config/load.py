"""Reads a run config from a TOML file and flags, and writes the resolved one back."""

import copy
import json
import re
from pathlib import Path
from typing import Any, NamedTuple

import tomli
import tomli_w
from pydantic import BaseModel, ValidationError

from vftui.config.aliases import drop_replaced_limit, normalise, peek, take
from vftui.config.base import AS_JSON, FlagText, read_value
from vftui.config.errors import explain_problems, explain_syntax
from vftui.config.flags import merge, parse_arguments, with_lists
from vftui.config.run import RunConfig
from vftui.config.verifiers_keys import switch, translate_verifiers_keys
from vftui.core.errors import InputError
from vftui.core.text import Json, TooDeep, is_too_deep, map_scalars
from vftui.plugins import registry
from vftui.plugins.registry import short_name

MAX_CONFIG_BYTES = 4 << 20
_DATA_FILE = re.compile(r"\.(csv|tsv|tab|txt|jsonl?|xls[xm]?|ods|parquet|gz)\Z")


class SavedRun(NamedTuple):
    config: Json
    """As the run last had it."""
    settings: Json
    """The part of it that differs from the defaults."""


def config_from_arguments(arguments: list[str], default_taskset: str | None = None) -> RunConfig:
    """Load the config that a command line names: `CONFIG`, `@ CONFIG`, `TASKSET` or both, and any overrides."""
    return load_config(*_read_arguments(arguments, default_taskset))


def command_switches(arguments: list[str]) -> tuple[bool, bool]:
    """Whether the config asks for a dry run, and for no app. No taskset is imported."""
    path, overrides = _read_arguments(arguments)
    table = (_read_file(path)[1] if path else {}) | overrides
    return bool(switch(table, "dry_run")), switch(table, "rich") is False


def load_config(path: Path | None, overrides: Json | None = None, saved: SavedRun | None = None) -> RunConfig:
    """Read and check a config, or raise InputError. Pass `saved` if `path` is a stored run's own config.toml."""
    try:
        return _load(path, overrides or {}, saved)
    except RecursionError:
        raise InputError(f"a setting is {TooDeep()}.") from None


def _load(path: Path | None, overrides: Json, saved: SavedRun | None) -> RunConfig:
    text, table = _read_file(path) if path else ("", {})
    overrides = normalise(copy.deepcopy(overrides))
    if saved:
        drop_saved_defaults(table, overrides, saved)
    drop_replaced_limit(table, overrides)
    if peek(overrides, "taskset.match") is not None:
        take(table, "taskset.default_match")
    notices = _drop_another_models_price(table, overrides)
    table = with_lists(merge(table, copy.deepcopy(overrides)))
    notices += translate_verifiers_keys(table)
    folder = path.absolute().parent if path else Path.cwd()
    names_no_harness = not (peek(table, "harness.id") or table.get("harness") == "null")
    try:
        config = RunConfig.model_validate(
            table, context={"folder": folder, "names_no_harness": names_no_harness}
        )
    except ValidationError as error:
        raise InputError(explain_problems(error, path, text, overrides)) from None
    if is_too_deep(config.model_dump(warnings=False)):
        raise InputError(f"a setting is {TooDeep()}.")
    if config.harness.id == "null" and not peek(table, "harness.id"):
        taskset = registry.resolve(registry.TASKSET, config.taskset.id)
        notices += filter(None, [getattr(taskset, "_vftui_harness_notice", None)])
    config.notices.extend(notices)
    return config


def _read_arguments(arguments: list[str], default_taskset: str | None = None) -> tuple[Path | None, Json]:
    parsed = parse_arguments(arguments)
    files = [word for word in parsed.words if word.lower().endswith(".toml")]
    tasksets = [word for word in parsed.words if word not in files]
    if len(files) > 1 or len(tasksets) > 1:
        raise InputError(f"expected one config file or taskset, but got: {' '.join(parsed.words)}")
    overrides = normalise(parsed.overrides)
    if tasksets and _DATA_FILE.search(tasksets[0].lower()):
        raise InputError(
            f"{tasksets[0]} is data, not a config. Run it with: vftui run dataset --taskset.path {tasksets[0]} "
            "--taskset.prompt-field COLUMN -m MODEL"
        )
    if tasksets:
        overrides["taskset"] = merge(overrides.get("taskset"), {"id": FlagText(tasksets[0])})
    if not files and not overrides.keys() & {"taskset", "id"}:
        if default_taskset is None:
            raise InputError("name a config file or a taskset: vftui run config.toml")
        overrides["taskset"] = {"id": default_taskset}
    return Path(files[0]) if files else None, overrides


def _read_file(path: Path) -> tuple[str, Json]:
    text, table = read_toml(path)
    try:
        return text, normalise(table)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def read_toml(path: Path) -> tuple[str, Json]:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_CONFIG_BYTES + 1)
        if len(data) > MAX_CONFIG_BYTES:
            raise InputError(f"{path} is over {MAX_CONFIG_BYTES >> 20} MB, too large for a config.")
        text = data.decode("utf-8-sig")
        return text, tomli.loads(text)
    except FileNotFoundError:
        raise InputError(f"there is no config file {path}.") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text, which TOML requires. Save it as UTF-8.") from None
    except tomli.TOMLDecodeError as error:
        raise InputError(explain_syntax(error, path)) from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply for a config.") from None


def drop_saved_defaults(table: Json, overrides: Json, saved: SavedRun) -> None:
    """Remove from `table`, in place, the saved defaults of each plugin that `overrides` replace."""
    judges = peek(table, "taskset.task.judges")
    places = [
        f"taskset.task.judges.{index}" for index in range(len(judges) if isinstance(judges, list) else 0)
    ]
    for place in (*places, "taskset", "harness", "harness.runtime"):
        key = "type" if place == "harness.runtime" else "id"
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
    notices = []
    for own, given, key in owners:
        # A judge that names no model is the run's.
        was = peek(own, "model") or table.get("model")
        now = peek(given, "model") or (None if peek(own, "model") else overrides.get("model"))
        if was and now and was != now and take(own, key) and peek(given, key) is None:
            notices.append(f"the config's {key} is that of {was}, so it is not used for {now}.")
    return notices


def to_table(config: BaseModel, changed_only: bool = False) -> Json:
    """The config as plain data that reads back the same."""
    dumped = config.model_dump(mode="json", by_alias=True, warnings=False)
    table: Json = {}
    for name, value in config:
        field = type(config).model_fields.get(name)
        key = (field and field.serialization_alias) or name
        default = (
            None if field is None or field.is_required() else field.get_default(call_default_factory=True)
        )
        if key not in dumped or (value == default and (changed_only or value is None)):
            continue
        if isinstance(value, BaseModel):
            if (inner := to_table(value, changed_only)) or not changed_only:
                table[key] = inner
        elif isinstance(value, list) and value and all(isinstance(item, BaseModel) for item in value):
            # An entry's id picks its class, so it is kept even where it is that class's default.
            table[key] = [item.model_dump(include={"id"}) | to_table(item, changed_only) for item in value]
        else:
            table[key] = _for_toml(dumped[key], field.annotation if field else Any, key)
    return table


def to_toml(config: RunConfig) -> str:
    return tomli_w.dumps(to_table(config), multiline_strings=True)


def _for_toml(value: Any, annotation: Any, key: str) -> Any:
    """A value that TOML can hold. A null becomes "None" where that reads back the same; else all goes as JSON."""
    written = map_scalars(value, lambda item: "None" if item is None else item)
    if not isinstance(value, dict | list) or read_value(written, annotation, key) == value:
        return written
    return {AS_JSON: json.dumps(value, ensure_ascii=False)}
