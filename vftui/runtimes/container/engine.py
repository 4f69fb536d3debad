"""Finds Docker or Podman, and runs its command line."""

import asyncio
import os
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from vftui.core.errors import InputError
from vftui.runtimes.base import ProgramResult
from vftui.runtimes.processes import HostProcess

# What the engine's client needs of the user's environment. It gets no more, so it can pass on no key.
_CLIENT_VARIABLES = ("PATH", "HOME", "USER", "TMPDIR", "LANG", "SSH_AUTH_SOCK", "REGISTRY_AUTH_FILE")
_CLIENT_PREFIXES = ("DOCKER_", "CONTAINER", "BUILDKIT_", "BUILDAH_", "XDG_", "DBUS_", "SSL_CERT_")
_LOG_BYTES = 1 << 20


def client_environment() -> dict[str, str]:
    return {
        name: value
        for name, value in os.environ.items()
        if name in _CLIENT_VARIABLES or name.startswith(_CLIENT_PREFIXES) or name.lower().endswith("_proxy")
    }


@dataclass(frozen=True)
class ContainerEngine:
    program: str
    is_podman: bool

    async def start(
        self,
        words: Sequence[str],
        env: Mapping[str, str] | None = None,
        stdin: bytes | None = None,
        max_output: int = _LOG_BYTES,
        **options: Any,
    ) -> HostProcess:
        environment = client_environment() | dict(env or {})
        return await HostProcess.start(
            [self.program, *words], environment, Path("/"), stdin, max_output, **options
        )

    async def call(self, *words: str, env: Mapping[str, str] | None = None) -> ProgramResult:
        process = await self.start(words, env)
        try:
            return (await process.finished()).decoded()
        except asyncio.CancelledError:
            process.kill()
            await process.exited.wait()
            raise
        finally:
            process.close()

    def call_and_wait(self, *words: str) -> str:
        """For a thread. Gives what it printed, which is nothing if it failed."""
        try:
            done = subprocess.run(
                [self.program, *words], env=client_environment(), capture_output=True, text=True, timeout=60
            )
        except (OSError, subprocess.TimeoutExpired):
            return ""
        return done.stdout.strip()

    def written_bytes(self, container: str) -> int:
        size = self.call_and_wait("container", "inspect", "--size", "--format", "{{json .SizeRw}}", container)
        return int(size) if size.isdecimal() else 0

    async def remove(self, *containers: str) -> ProgramResult:
        # Podman's "force" first waits ten seconds for a polite exit.
        at_once = ("--time", "0", "--ignore") if self.is_podman else ()
        return await self.call("rm", "--force", "--volumes", *at_once, *containers)


def find_engine(preferred: str = "docker") -> ContainerEngine:
    return _find(preferred == "podman", tuple(sorted(client_environment().items())))


@cache
def _find(podman_first: bool, environment: tuple[tuple[str, str], ...]) -> ContainerEngine:
    problems = []
    for name in ("podman", "docker") if podman_first else ("docker", "podman"):
        if (program := shutil.which(name)) is None:
            continue
        try:
            tried = subprocess.run(
                [program, "version"], env=dict(environment), capture_output=True, text=True, timeout=30
            )
        except subprocess.TimeoutExpired:
            problems.append(f"{name} does not answer")
            continue
        if tried.returncode == 0:
            # Podman is often installed under the name docker.
            return ContainerEngine(program, name == "podman" or "Client:       Podman" in tried.stdout)
        problems.append(f"{name}: {(tried.stderr.strip().splitlines() or ['it failed'])[-1]}")
    why = f" ({'; '.join(problems)})" if problems else ""
    raise InputError(f"no container engine is running{why}. Install and start Docker or Podman.")
