"""Where vftui keeps a user's files. `VFTUI_HOME` moves them all."""

import os
from pathlib import Path


def _folder(xdg_variable: str, default: str, below_home: str = "") -> Path:
    if home := os.environ.get("VFTUI_HOME"):
        return Path(os.path.expanduser(home)).absolute() / below_home  # noqa: PTH111 - pathlib's can raise
    return Path(os.environ.get(xdg_variable) or Path.home() / default) / "vftui"


def config_folder() -> Path:
    return _folder("XDG_CONFIG_HOME", ".config")


def state_folder() -> Path:
    return _folder("XDG_STATE_HOME", ".local/state")


def cache_folder() -> Path:
    return _folder("XDG_CACHE_HOME", ".cache", "cache")
