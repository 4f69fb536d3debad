"""Reads `--any.config-key VALUE` flags into a table like a config file's, and merges the two."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from vftui.config.base import FlagText, NumberedList, read_value
from vftui.core.errors import InputError
from vftui.core.formatting import count_of
from vftui.core.text import Json

_FLAG = re.compile(r"--?[A-Za-z]")
_SAMPLING_KEY = re.compile(r"(?<=sampling\.).+")
# These take no value, so the word after one is an argument in its own right.
_SWITCHES = (
    "shuffle",
    "s",
    "select.shuffle",
    "verbose",
    "v",
    "push",
    "rich",
    "server",
    "dry_run",
    "clean",
    "race",
)
# Each use of these flags adds to its key's list.
_REPEATABLE = {"m": "model", "model": "model", "tag": "tags", "keep": "keep", "approve": "approve"}
# For these, a plain name is short for a table, and must survive a flag that sets another of its keys.
_NAMED_BY = {"taskset": "id", "harness": "id", "runtime": "type", "renderer": "name"}


class Dotted(dict[str, Any]):
    """A table that only dotted names imply, so its numbers may be the places of a list."""


@dataclass
class Arguments:
    words: list[str] = field(default_factory=list)
    overrides: Json = field(default_factory=dict)
    has_at_sign: bool = False

    @property
    def config_files(self) -> list[str]:
        return [word for word in self.words if word.lower().endswith(".toml")]


def parse_arguments(arguments: list[str]) -> Arguments:
    parsed, repeated = Arguments(), defaultdict[str, list[object]](list)
    rest = arguments[::-1]
    while rest:
        argument = rest.pop()
        if not _FLAG.match(argument):
            parsed.has_at_sign |= argument.startswith("@")
            if word := argument.removeprefix("@"):
                parsed.words.append(word)
            continue
        name, equals, text = argument.lstrip("-").partition("=")
        follows = bool(rest) and not _FLAG.match(rest[-1])
        value: object
        if equals:
            value = FlagText(text)
        elif name.startswith("no-") or ".no-" in name:
            name, value = re.sub(r"(^|\.)no-", r"\1", name), False
        elif follows and (name not in _SWITCHES or rest[-1].lower() in ("true", "false")):
            value = FlagText(rest.pop())
        else:
            value = True
        # An endpoint would ignore `top-k`, and no model of ours knows such a key to respell it.
        name = _SAMPLING_KEY.sub(lambda key: key[0].replace("-", "_"), name)
        if name == "vary":
            _add_varied(parsed.overrides, str(value))
        elif name in _REPEATABLE and isinstance(value, str):
            repeated[_REPEATABLE[name]].append(value)
        else:
            put(parsed.overrides, name, value)
    for name, values in repeated.items():
        put(parsed.overrides, name, values if name == "tags" or values[1:] else values[0])
    return parsed


def _add_varied(overrides: Json, text: str) -> None:
    """Read `KEY=A,B`, or `KEY=["A", "B"]` for values that hold a comma."""
    key, equals, listed = text.partition("=")
    if not (key and equals and listed):
        raise InputError(
            f"--vary takes a key and its values, such as --vary sampling.temperature=0,0.7, not '{text:.60}'."
        )
    if listed.startswith("["):
        try:
            values = read_value(FlagText(listed), list[object], key)
        except RecursionError:
            values = None
        if not isinstance(values, list):
            raise InputError(
                f'--vary {key}=[…] should be a JSON list, such as ["Be brief.", "Think, then answer."].'
            )
    elif ", " in listed and " " in listed.replace(", ", ""):  # A sentence's comma would make it two prompts.
        raise InputError(
            f"""--vary {key} has a comma among words. Write its values as JSON: '{key}=["A", "B"]'"""
        )
    else:
        values = [FlagText(value.strip()) for value in listed.split(",")]
    overrides.setdefault("vary", {}).setdefault(key.strip(), []).extend(values)


def put(table: Json, name: str, value: object) -> None:
    """Set the key with the dotted `name`."""
    *parents, key = name.split(".")
    for parent in parents:
        inner = table[parent] = _long_form(parent, table.get(parent, Dotted()))
        if not isinstance(inner, dict):
            raise InputError(f"--{name} sets a key inside '{parent}', which another flag sets as a whole.")
        table = inner
    if isinstance(table.get(key), dict):
        if not isinstance(value := _long_form(key, value), dict):
            raise InputError(f"--{name} sets all of '{key}', and another flag sets a key inside it.")
        value = table[key] | value
    table[key] = value


def _long_form(key: str, value: object) -> object:
    """`runtime = "docker"` as a table. An entry of a list, such as a judge, is named by its id."""
    name_key = "id" if key.isdecimal() else _NAMED_BY.get(key)
    is_name = isinstance(value, str) and value != "None" and not value.startswith(("[", "{"))
    return {name_key: value} if name_key and is_name else value


def merge(base: object, overrides: object, name: str = "") -> object:
    """`base` with `overrides` laid over it. A number picks an entry of a list, or adds the next one."""
    if not isinstance(overrides, dict):
        return overrides
    if isinstance(base, list) and overrides and all(key.isdecimal() for key in overrides):
        entries = merge({str(index): item for index, item in enumerate(base)}, overrides, name)
        if (listed := _as_list(entries)) is None:
            raise InputError(
                f"{name} has {count_of(len(base), 'item')}, numbered from 0, so the next one is {name}.{len(base)}."
            )
        return listed
    is_dotted = isinstance(overrides, Dotted) and (isinstance(base, Dotted) or not isinstance(base, dict))
    merged: Json = (Dotted if is_dotted else dict)(base if isinstance(base, dict) else {})
    for key, value in overrides.items():
        same = key if key in merged else next((old for old in merged if _spelt(old) == _spelt(key)), key)
        merged[same] = merge(_long_form(key, merged.get(same)), value, f"{name}.{key}".removeprefix("."))
    return merged


def with_lists(value: Any) -> Any:
    """Turn each table of dotted numbers from 0 into a list. Called after the last merge, so no list was there."""
    if isinstance(value, list):
        return [with_lists(item) for item in value]
    if not isinstance(value, dict):
        return value
    table = {key: with_lists(item) for key, item in value.items()}
    listed = _as_list(table) if isinstance(value, Dotted) else None
    return NumberedList(listed) if listed else table


def _as_list(table: Any) -> list[Any] | None:
    places = [str(index) for index in range(len(table))]
    return [table[place] for place in places] if table.keys() == set(places) else None


def _spelt(key: str) -> str:
    return key.replace("-", "_")
