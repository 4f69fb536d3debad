"""vftui's public API: `import vftui as vf`. Each name is imported on first use."""

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any


@cache
def _modules_by_name() -> dict[str, str]:
    """The module of each exported name. `_api.py` is read and not imported, which would load all of them."""
    import ast
    from pathlib import Path

    statements = ast.parse(Path(__file__).with_name("_api.py").read_bytes()).body
    imports = (each for each in statements if isinstance(each, ast.ImportFrom))
    return {alias.name: str(each.module) for each in imports for alias in each.names}


if TYPE_CHECKING:
    from vftui._api import *  # noqa: F403
else:

    def __getattr__(name: str) -> Any:
        if name == "__all__":
            return sorted(_modules_by_name())
        # Importing a subpackage asks for it here first.
        if not (name.startswith("_") or name in _PACKAGES) and (module := _modules_by_name().get(name)):
            return globals().setdefault(name, getattr(import_module(module), name))
        raise AttributeError(f"module 'vftui' has no attribute '{name}'")

    def __dir__() -> list[str]:
        return sorted(__getattr__("__all__"))


_PACKAGES = (
    *("analysis", "cli", "clients", "compat", "config", "control", "core", "dialects", "engine"),
    *("harnesses", "interception", "plugins", "runtimes", "store", "tasks", "tasksets", "training", "ui"),
    *("scripting", "envs"),
)
