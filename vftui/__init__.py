"""vftui's public API: `import vftui as vf`. Each name is imported on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from vftui._api import *  # noqa: F403
else:

    def __getattr__(name: str) -> Any:
        # Importing a subpackage asks for it here first, and must not load the whole API.
        if name == "__all__" or not (name.startswith("_") or name in _PACKAGES):
            api = import_module("vftui._api")
            if name == "__all__" or name in api.__all__:
                return globals().setdefault(name, getattr(api, name))
        raise AttributeError(f"module 'vftui' has no attribute '{name}'")

    def __dir__() -> list[str]:
        return sorted(__getattr__("__all__"))


_PACKAGES = (
    *("analysis", "cli", "clients", "compat", "config", "control", "core", "dialects", "engine"),
    *("harnesses", "interception", "plugins", "runtimes", "store", "tasks", "tasksets", "training", "ui"),
    *("scripting", "envs"),
)
