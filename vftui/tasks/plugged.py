"""Merges a task's own rewards, metrics and stops with those that its config plugs in."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import Any

from vftui.config.functions import DecoratedFunctionConfig, NamedFunction, load_function
from vftui.config.plugins import TaskConfig
from vftui.core.errors import InputError, did_you_mean
from vftui.tasks.decorators import Handler, mark_on

_TABLES = {"reward": "rewards", "metric": "metrics", "stop": "stops"}

_load = cache(load_function)


def entries_of(config: object, kind: str) -> dict[str, DecoratedFunctionConfig]:
    """The functions of one kind that a task's config plugs in or adjusts, by name."""
    # A config may have a field of the table's name with a meaning of its own, which plugs in nothing.
    table = getattr(config, _TABLES[kind], None) if kind in _TABLES else None
    if not (table and isinstance(config, TaskConfig) and isinstance(table, dict)):
        return {}
    return {name: entry for name, entry in table.items() if isinstance(entry, DecoratedFunctionConfig)}


def with_plugged(task: Any, kind: str, own: list[Handler]) -> list[Handler]:
    if not (entries := entries_of(getattr(task, "config", None), kind)):
        return own
    merged = {handler.name: handler for handler in own}
    for name, entry in entries.items():
        if entry.fn:
            mark = mark_on(function := _load(entry.fn, _key(kind, name)).function, kind)
            merged[name] = Handler(name, function, mark.weight, mark.priority)
        elif name not in merged:
            raise InputError(
                f"{_key(kind, name)}: {type(task).__name__} has no @{kind} of that name."
                f"{did_you_mean(name, merged)} To add one, name its function in fn."
            )
        given = {key: getattr(entry, key, None) for key in ("weight", "priority")}
        changes: dict[str, Any] = {key: value for key, value in given.items() if value is not None}
        merged[name] = replace(merged[name], **changes)
    return sorted(merged.values(), key=lambda handler: (-handler.priority, handler.name))


def plugged_functions(config: object, *kinds: str) -> Iterator[NamedFunction]:
    for kind in kinds:
        for name, entry in entries_of(config, kind).items():
            if entry.fn:
                yield _load(entry.fn, _key(kind, name))


def check_passed_on(task: Any, config: TaskConfig) -> None:
    """Refuse a task that was built without the taskset's `config.task`, since it would ignore what is plugged."""
    for kind in _TABLES:
        if lost := entries_of(config, kind).keys() - entries_of(getattr(task, "config", None), kind).keys():
            raise InputError(
                f"{_key(kind, min(lost))} would be ignored, because the taskset does not give its tasks their "
                f"config. In load(), write {type(task).__name__}(data, self.config.task)."
            )


def _key(kind: str, name: str) -> str:
    return f"taskset.task.{_TABLES[kind]}.{name}"
