"""The base of every config table, and the value types that tables share."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, Self, Union, get_args, get_origin

from pydantic import AliasChoices, BeforeValidator, Field, ValidationInfo, model_validator
from pydantic_core import PydanticCustomError

from vftui.core.errors import did_you_mean
from vftui.core.messages import StrictBaseModel
from vftui.core.text import map_scalars
from vftui.plugins.loading import path_from


class LocalText(str):
    """Text that was given outside the config file. As a path, it starts at `folder`, where the user is."""

    def __init__(self, text: str) -> None:
        self.folder = Path.cwd()

    @classmethod
    def at(cls, text: str, folder: Path) -> Self:
        located = cls(text)
        located.folder = folder
        return located


class FlagText(LocalText):
    """A value typed on the command line, whose type is still open."""


class NumberedList(list[Any]):
    """What `--KEY.0` and `--KEY.1` make of a key that has no value yet. It is a table if KEY takes one."""


AS_JSON = "$json"
"""The one key of a table that stands for a value which TOML cannot write, such as a list with a null."""
# Endpoints take these as tables, though no type says so here.
_KEYED_BY_NUMBER = ("logit_bias",)


def folder_for(value: object, info: ValidationInfo) -> Path:
    """Where a relative path in `value` starts."""
    if isinstance(value, LocalText):
        return value.folder
    if not info.context:
        return Path.cwd()
    folder: Path = info.context["folder"]
    return folder


def folder_named(name: str, start: Path) -> Path | None:
    """The folder that `name` refers to, for a key that takes a hub id or a folder. None if it is a hub id."""
    folder = path_from(start, name)
    is_folder = os.path.isdir(folder)  # noqa: PTH112 - Path.is_dir raises on a name that is too long
    return folder if is_folder or name.startswith((".", "~")) else None


def _absolute(value: Any, info: ValidationInfo) -> Any:
    if isinstance(value, list):
        return [_absolute(item, info) for item in value]
    if isinstance(value, str | Path):
        return str(path_from(folder_for(value, info), value))
    return value


def _absolute_unless_url(value: Any, info: ValidationInfo) -> Any:
    return value if isinstance(value, str) and "://" in value else _absolute(value, info)


def _located_run(value: Any, info: ValidationInfo) -> Any:
    """Both a folder's name and an eval's may hold a colon."""
    text = os.fspath(value) if isinstance(value, Path) else value
    if not isinstance(text, str):
        return value
    if not text.strip():
        raise ValueError("should name a run, as RUN or RUN:EVAL")
    for end in (len(text), *(at for at, char in enumerate(text) if at and char == ":")):
        path = path_from(folder_for(value, info), text[:end])
        if os.path.isfile(path / "run.db"):  # noqa: PTH113 - Path.is_file raises on a name that is too long
            return f"{path}{text[end:]}"
    return text


def _not_a_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"should be a number, not {str(value).lower()}")
    return value


Location = Annotated[str, BeforeValidator(_absolute_unless_url)]
"""A URL, or a path that is made absolute."""
RunAddress = Annotated[str, BeforeValidator(_located_run)]
"""`RUN` or `RUN:EVAL`. A folder is made absolute; any other name is looked up as the run is planned."""
Integer = Annotated[int, Field(gt=-(2**63), lt=2**63), BeforeValidator(_not_a_boolean)]
"""An integer that SQLite and TOML can hold. A flag given no value is `true`, which must not pass for 1."""
Count = Annotated[Integer, Field(ge=1)]
CountOrZero = Annotated[Integer, Field(ge=0)]
Number = Annotated[float, Field(allow_inf_nan=False), BeforeValidator(_not_a_boolean)]
Seconds = Annotated[Number, Field(gt=0)]


class BaseConfig(StrictBaseModel):
    """A table of the config. Unknown keys are refused, the string "None" unsets a key, and a relative
    `Path` starts at the config file."""

    @model_validator(mode="before")
    @classmethod
    def _read_table(cls, table: Any, info: ValidationInfo) -> Any:
        if not isinstance(table, dict):
            return table
        read = {}
        for written, value in table.items():
            key = written if written in cls.model_fields else cls._known_key(str(written))
            field = cls.model_fields.get(key)
            value = read_value(value, field.annotation if field else Any, key)
            if field and info.context and _mentions(field.annotation, Path):
                value = _absolute(value, info)
            read[key] = value
        return read

    @classmethod
    def redeclares(cls, name: str) -> bool:
        """Whether a subclass has given a field another type than it first had, and so a meaning of its own."""
        tables = (base.model_fields for base in cls.__mro__ if issubclass(base, BaseConfig))
        first, *_ = reversed(types := [fields[name].annotation for fields in tables if name in fields])
        return bool(types[0] != first)

    @classmethod
    def _known_key(cls, written: str) -> str:
        known = set(cls.model_fields)
        for field in cls.model_fields.values():
            alias = field.validation_alias
            known.update(
                map(str, alias.choices if isinstance(alias, AliasChoices) else filter(None, [alias]))
            )
        for key in (written, written.replace("-", "_")):
            if key in known:
                return key
        if cls.model_config.get("extra") != "forbid":
            return written
        raise PydanticCustomError(
            "unknown_key", "unknown key.{hint}", {"key": written, "hint": cls._hint_for(written)}
        )

    @classmethod
    def _hint_for(cls, unknown: str) -> str:
        key = unknown.replace("-", "_")
        for name, field in cls.model_fields.items():
            if key in getattr(field.annotation, "model_fields", ()):
                return f" Did you mean '{name}.{key}'?"
        return did_you_mean(key, cls.model_fields) or f" The keys here are: {', '.join(cls.model_fields)}."


def _mentions(annotation: Any, wanted: object) -> bool:
    return annotation is wanted or any(_mentions(argument, wanted) for argument in get_args(annotation))


def read_value(value: Any, annotation: Any, key: str) -> Any:
    if isinstance(value, str) and value == "None":
        return None
    if isinstance(value, FlagText):
        return _read_flag(value, annotation)
    if isinstance(value, dict) and value.keys() == {AS_JSON}:
        return json.loads(str(value[AS_JSON]))
    if isinstance(value, NumberedList) and (key in _KEYED_BY_NUMBER or _only_tables(annotation)):
        value = {str(index): item for index, item in enumerate(value)}
    # No model reads a free-form value, so a flag's `false` inside one would be sent on as text.
    if isinstance(value, dict) and _mentions(annotation, Any):
        return {name: read_value(item, Any, name) for name, item in value.items()}
    if isinstance(value, list) and _mentions(annotation, Any):
        # Within a free-form list, only what a flag set is read: "None" there unsets nothing.
        return map_scalars(value, lambda item: _read_flag(item, Any) if isinstance(item, FlagText) else item)
    return value


def _read_flag(text: FlagText, annotation: Any) -> Any:
    """A flag's value: its text where the key takes that or pydantic can convert it, and else its JSON."""
    if annotation is not Any and not text.startswith(("[", "{")):
        return [text] if _only_lists(annotation) else text
    if annotation in (str, str | None):
        return text
    try:
        value = json.loads(text)
    except ValueError:
        return str(text) if annotation is Any else text
    if annotation is Any:
        return value
    return map_scalars(value, lambda item: LocalText.at(item, text.folder) if isinstance(item, str) else item)


def _only_tables(annotation: Any) -> bool:
    options = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else [annotation]
    return all((get_origin(option) or option) in (dict, Mapping, type(None)) for option in options)


def _only_lists(annotation: Any) -> bool:
    options = [annotation] if hasattr(annotation, "__origin__") else get_args(annotation)
    wanted = [option for option in options if option is not type(None)]
    return bool(wanted) and all(getattr(option, "__origin__", None) is list for option in wanted)
