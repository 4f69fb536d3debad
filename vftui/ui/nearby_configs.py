"""Finds run configs in and below the working directory, without running any of their code."""

import os
from collections import deque
from dataclasses import dataclass
from pathlib import Path

from vftui.config.load import read_toml
from vftui.config.spellings import normalise
from vftui.core.errors import InputError
from vftui.core.text import Json

_DEEPEST = 3
_MOST_FOLDERS = 2000
_MOST_CONFIGS = 500
_MARKS_OF_OTHER_FOLDERS = {"run.db", "pyvenv.cfg"}


@dataclass(frozen=True, slots=True)
class NearbyConfig:
    path: Path
    about: str


def nearby_configs() -> list[NearbyConfig]:
    """The nearest first. One that does not parse is listed too, so that choosing it says why."""
    found: list[NearbyConfig] = []
    waiting = deque([Path()])
    for _ in range(_MOST_FOLDERS):
        if not waiting or len(found) >= _MOST_CONFIGS:
            break
        folder = waiting.popleft()
        _, folders, files = next(os.walk(folder), ("", [], []))
        if folder.parts and _MARKS_OF_OTHER_FOLDERS.intersection(files):
            continue
        for name in sorted(files):
            if name.lower().endswith(".toml") and (about := _about(folder / name)) is not None:
                found.append(NearbyConfig(folder / name, about))
        if len(folder.parts) < _DEEPEST:
            waiting += (
                folder / name for name in sorted(folders) if name[0] != "." and name != "node_modules"
            )
    return found


def _about(path: Path) -> str | None:
    if not os.path.isfile(path):  # noqa: PTH113 - Path.is_file raises where it may not look
        return None
    try:
        table: Json = normalise(read_toml(path)[1])
    except InputError:
        return "cannot be read"
    env = table.get("env")
    if "taskset" not in table and not (isinstance(env, dict) and "taskset" in env):
        return None
    return str(table.get("model", "no model"))
