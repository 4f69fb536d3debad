"""Reads `--any.config-key VALUE` flags into the table that a config file would hold."""

import re
from dataclasses import dataclass, field

from vftui.config.base import FlagText
from vftui.core.errors import InputError
from vftui.core.text import Json

_FLAG = re.compile(r"--?[A-Za-z]")
_SAMPLING_KEY = re.compile(r"(?<=sampling\.).+")
# These take no value, so the word after one is an argument in its own right.
_SWITCHES = ("shuffle", "s", "select.shuffle", "verbose", "v", "push", "rich", "server", "dry_run", "clean")


@dataclass
class Arguments:
    words: list[str] = field(default_factory=list)
    overrides: Json = field(default_factory=dict)


def parse_arguments(arguments: list[str]) -> Arguments:
    parsed = Arguments()
    rest = arguments[::-1]
    while rest:
        argument = rest.pop()
        if not _FLAG.match(argument):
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
        _put(parsed.overrides, name, value)
    return parsed


def _put(table: Json, name: str, value: object) -> None:
    *parents, key = name.split(".")
    for parent in parents:
        inner = table.setdefault(parent, {})
        if isinstance(inner, str):
            inner = table[parent] = _as_table(parent, inner)
        if not isinstance(inner, dict):
            raise InputError(f"--{name} sets a key inside '{parent}', which another flag sets as a whole.")
        table = inner
    if (
        isinstance(table.get(key), dict)
        and isinstance(value, str)
        and key in ("taskset", "harness", "runtime")
    ):
        value = table[key] | _as_table(key, value)
    table[key] = value


def _as_table(key: str, name: str) -> Json:
    """`runtime = "docker"` is short for a table, and must survive a flag that sets another of its keys."""
    return {"type" if key == "runtime" else "id": name}


def merge(base: object, overrides: object) -> object:
    """`base` with `overrides` laid over it. A number picks an entry of a list."""
    if not isinstance(overrides, dict):
        return overrides
    if isinstance(base, list) and all(key.isdigit() for key in overrides):
        base = {str(index): item for index, item in enumerate(base)}
    merged = dict(base) if isinstance(base, dict) else {}
    for key, value in overrides.items():
        same = next((old for old in merged if old.replace("-", "_") == key.replace("-", "_")), key)
        old = merged.get(same)
        if isinstance(old, str) and old != "None" and (key == "runtime" or key.isdigit()):
            old = _as_table(key, old)
        merged[same] = merge(old, value)
    is_list = bool(merged) and list(merged) == [str(index) for index in range(len(merged))]
    return list(merged.values()) if is_list else merged
