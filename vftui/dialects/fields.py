"""Reads foreign JSON. Every value is checked before use, and a wrong one is named in a BadRequest."""

from collections.abc import Iterator
from typing import Any, TypeVar

from vftui.core.text import MAX_ARGUMENT_DEPTH, Json, is_too_deep, json_object, to_json_text
from vftui.dialects.base import BadRequest

T = TypeVar("T")

_WORDS = {str: "a string", list: "a list", dict: "an object", bool: "true or false", int: "a whole number"}
# Where arguments must be an object, this key holds the text of those that are not one.
_INVALID = "INVALID_JSON"


def _wrong(where: str, key: str, kind: type, value: object) -> BadRequest:
    name = f"{where}.{key}" if where and key else where or key
    if value is None:
        return BadRequest(f"{name} is missing; it must be {_WORDS[kind]}")
    return BadRequest(f"{name} must be {_WORDS[kind]}, not {_WORDS.get(type(value), 'a number')}")


def as_object(value: object, where: str) -> Json:
    if not isinstance(value, dict):
        raise _wrong(where, "", dict, value)
    return value


def need(parent: Json, key: str, kind: type[T], where: str = "") -> T:
    """A field that must be there, and of this kind. `where` names its parent, for the error."""
    value = parent.get(key)
    if not isinstance(value, kind):
        raise _wrong(where, key, kind, value)
    return value


def maybe(parent: Json, key: str, kind: type[T], where: str = "") -> T | None:
    """A field that must be of this kind if it is there."""
    value = parent.get(key)
    if value is not None and not isinstance(value, kind):
        raise _wrong(where, key, kind, value)
    return value


def objects(parent: Json, key: str, where: str = "") -> Iterator[tuple[str, Json]]:
    """The objects of a list that may be absent, each with its name for errors."""
    prefix = f"{where}.{key}" if where else key
    for index, value in enumerate(maybe(parent, key, list, where) or ()):
        name = f"{prefix}[{index}]"
        yield name, as_object(value, name)


def string(value: object) -> str:
    """The value if it is a string, else "". For a field that is not worth refusing a paid reply over."""
    return value if isinstance(value, str) else ""


def section(parent: Json, key: str) -> Json:
    """The object under a key, or an empty one if anything else is there."""
    value = parent.get(key)
    return value if isinstance(value, dict) else {}


def without(source: Json, *keys: str) -> Json:
    return {key: value for key, value in source.items() if key not in keys}


def only(source: Json, *keys: str) -> Json:
    """A copy with just those of the keys whose values are not None."""
    return {key: source[key] for key in keys if source.get(key) is not None}


def note(names: list[str], name: str) -> None:
    """Add a name to a list, unless it is there already."""
    if name not in names:
        names.append(name)


def arguments_text(value: Any) -> str:
    """A tool call's arguments as text, whether they came as text or as an object."""
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, dict) and len(value) == 1 and isinstance(value.get(_INVALID), str):
        return str(value[_INVALID])
    try:
        return to_json_text(value)
    except ValueError:
        raise BadRequest("a tool call's arguments are nested too deeply") from None


def parsed_object(text: str) -> Json | None:
    value = json_object(text.strip() or "{}")
    return None if is_too_deep(value, MAX_ARGUMENT_DEPTH) else value


def valid_arguments(text: str) -> str:
    """Arguments that a server can parse, as most do with those in the history."""
    is_valid = text.strip() and parsed_object(text) is not None
    return text if is_valid else to_json_text(arguments_object(text))


def arguments_object(text: str) -> Json:
    """A tool call's arguments as an object. Text that is not one is kept whole under a key of its own."""
    value = parsed_object(text)
    return {_INVALID: text} if value is None else value
