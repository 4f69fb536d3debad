"""The entries of `[taskset.task.rewards]`, `.metrics` and `.stops`, which plug functions into a task."""

import importlib
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from pydantic import Field, ValidationInfo, field_validator

from vftui.config.base import BaseConfig, Integer, Number, folder_for
from vftui.core.errors import InputError, did_you_mean
from vftui.plugins.loading import explain, import_path, path_from
from vftui.plugins.registry import alias_verifiers


def _is_unset(value: object) -> bool:
    """TOML has no null, so a saved config leaves such a key out."""
    return value is None


class DecoratedFunctionConfig(BaseConfig):
    """Adds a function under the entry's name, or replaces the task's own of that name."""

    fn: str | None = Field(default=None, exclude_if=_is_unset)
    """`file.py:function`, `module:function` or `module.function`. Unset, the entry changes the task's own."""
    priority: Integer | None = Field(default=None, exclude_if=_is_unset)

    @field_validator("fn")
    @classmethod
    def _locate(cls, reference: str | None, info: ValidationInfo) -> str | None:
        if reference is None:
            return None
        source, _, name = reference.rpartition(":" if ":" in reference else ".")
        if not source or not name.isidentifier() or (name == "py" and ":" not in reference):
            raise ValueError(
                'should name a function, as in "rewards.py:brevity" or "my_package.rewards:brevity"'
            )
        folder = folder_for(reference, info)
        if not source.endswith(".py"):
            if not (folder / f"{source}.py").is_file():
                return f"{source}:{name}"
            source = f"{source}.py"
        return f"{path_from(folder, source)}:{name}"


class RewardFunctionConfig(DecoratedFunctionConfig):
    weight: Number | None = Field(default=None, exclude_if=_is_unset)
    """Unset, it is that of the function's own `@reward`, or else 1."""


class NamedFunction(NamedTuple):
    function: Callable[..., Any]
    module: ModuleType
    """The one that the config names, which may have imported the function or wrapped it."""
    name: str


def load_function(reference: str, key: str) -> NamedFunction:
    """The function that `fn` names. `key` is the entry's, for an error."""
    source, _, name = reference.rpartition(":")
    if source.endswith(".py") and not Path(source).is_file():
        raise InputError(f"{key}.fn: there is no file {source}. Relative paths start at the config file.")
    alias_verifiers()
    try:
        module = import_path(Path(source)) if source.endswith(".py") else importlib.import_module(source)
    except (Exception, SystemExit) as error:
        raise InputError(f"{key}.fn: {source} failed to import: {explain(error)}") from error
    function: Callable[..., Any] | None = getattr(module, name, None)
    if not callable(function):
        raise InputError(f"{key}.fn: {source} has no function '{name}'.{did_you_mean(name, vars(module))}")
    return NamedFunction(function, module, name)
