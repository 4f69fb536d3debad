"""Finds the compose program that belongs to a container engine."""

import re
import shutil
import subprocess
from dataclasses import dataclass
from functools import cache

from vftui.core.errors import InputError
from vftui.runtimes.container.engine import ContainerEngine, client_environment


@dataclass(frozen=True, slots=True)
class ComposeProgram:
    words: tuple[str, ...]
    is_podman_compose: bool
    """It is podman-compose, which takes other flags and keys than Docker Compose."""


def find_compose(engine: ContainerEngine) -> ComposeProgram:
    """The engine's compose program. Raises InputError if there is none."""
    return _find(engine, tuple(sorted(client_environment().items())))


@cache
def _find(engine: ContainerEngine, environment: tuple[tuple[str, str], ...]) -> ComposeProgram:
    plugin = (engine.program, "compose")
    alone = (shutil.which("podman-compose" if engine.is_podman else "docker-compose") or "",)
    # `podman compose` prefers Docker Compose, which works only while Podman's socket is up.
    for words in filter(all, (alone, plugin) if engine.is_podman else (plugin, alone)):
        try:
            tried = subprocess.run(
                [*words, "version"], env=dict(environment), capture_output=True, text=True, timeout=60
            )
        except (OSError, subprocess.TimeoutExpired):
            continue
        if tried.returncode == 0 and "podman-compose version" in tried.stdout:
            return ComposeProgram((*words, "--in-pod=false"), is_podman_compose=True)
        if tried.returncode == 0 and re.search(r"Docker Compose version (?!v?1\.)", tried.stdout):
            return ComposeProgram(words, is_podman_compose=False)
    if engine.is_podman:
        raise InputError("Podman has no compose program. Install one: uv tool install podman-compose.")
    raise InputError("Docker has no compose program. Install Docker Compose 2 or later, as `docker compose`.")
