"""A run's config.toml holds every default. Those of a plugin must not outlive it when a flag names another."""

from typing import Any, NamedTuple

from vftui.config.spellings import peek
from vftui.core.text import Json
from vftui.plugins.registry import short_name


class SavedRun(NamedTuple):
    config: Json
    """As the run last had it."""
    settings: Json
    """The part of it that differs from the defaults."""


def drop_saved_defaults(table: Json, overrides: Json, saved: SavedRun) -> None:
    """In place, from the table of each plugin that `overrides` replace."""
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
    """What was chosen stays, as does what was edited in the file since, and the harness's runtime."""
    for key in table.keys() & saved.keys() - {"runtime"}:
        if key not in chosen and table[key] == saved[key]:
            del table[key]
        elif key == "task":
            _drop(table[key], saved[key], chosen.get(key, {}))
