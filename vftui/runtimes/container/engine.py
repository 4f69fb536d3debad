"""Docker or Podman: finds it, runs its command line, asks about its machine, and reads a container's counters."""

import asyncio
import logging
import os
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from vftui.core.errors import InputError
from vftui.core.text import Json, from_json
from vftui.runtimes.base import ProgramResult
from vftui.runtimes.execution.processes import HostProcess

log = logging.getLogger(__name__)

# What the engine's client needs of the user's environment. It gets no more, so it can pass on no key.
_CLIENT_VARIABLES = ("PATH", "HOME", "USER", "TMPDIR", "LANG", "SSH_AUTH_SOCK", "REGISTRY_AUTH_FILE")
_CLIENT_PREFIXES = ("DOCKER_", "CONTAINER", "BUILDKIT_", "BUILDAH_", "XDG_", "DBUS_", "SSL_CERT_")
_LOG_BYTES = 1 << 20

_CGROUPS = Path("/sys/fs/cgroup")


def client_environment() -> dict[str, str]:
    return {
        name: value
        for name, value in os.environ.items()
        if name in _CLIENT_VARIABLES or name.startswith(_CLIENT_PREFIXES) or name.lower().endswith("_proxy")
    }


@dataclass(frozen=True, slots=True)
class Machine:
    """Where an engine's containers run. On a Mac it is a virtual machine, with less than the host has."""

    name: str
    cpus: int
    memory: float
    """Gigabytes."""
    limits_cpu: bool = True
    """False for a rootless engine that has not been given the cgroup controller."""
    limits_memory: bool = True

    @classmethod
    def from_info(cls, info: Json) -> "Machine":
        """Read what `docker info` or `podman info` prints."""
        if host := info.get("host"):
            controllers = host.get("cgroupControllers", ("cpu", "memory")) or ()
            name, cpus, memory = host["hostname"], host["cpus"], host["memTotal"]
            limits = "cpu" in controllers, "memory" in controllers
        else:
            name, cpus, memory = info["Name"], info["NCPU"], info["MemTotal"]
            limits = info["CpuCfsQuota"], info["MemoryLimit"]
        if not (cpus > 0 and memory > 0):  # Docker's client prints zeros when its daemon does not answer.
            raise ValueError("no CPUs or no memory")
        return cls(name, cpus, memory / 2**30, *limits)

    def cpu_limit(self, cpu: float | None) -> float | None:
        """The limit to ask for. An engine refuses one that it cannot set, and Docker one that is too high."""
        if cpu and not self.limits_cpu:
            _warn_of_no_limit(self, "cpu")
        return min(cpu, self.cpus) if cpu and self.limits_cpu else None

    def memory_limit(self, memory: float | None) -> float | None:
        """The limit to ask for, in gigabytes."""
        if memory and not self.limits_memory:
            _warn_of_no_limit(self, "memory")
        return memory if self.limits_memory else None


@cache
def _warn_of_no_limit(machine: Machine, controller: str) -> None:
    log.warning(
        "the container engine on %s has no %s controller, so containers run without that limit. For a rootless "
        "engine, use cgroups v2 and set Delegate=cpu memory pids on systemd's user@.service.",
        machine.name,
        controller,
    )


@dataclass(frozen=True)
class ContainerEngine:
    """The `docker` or `podman` program."""

    program: str
    is_podman: bool

    @cached_property
    def machine(self) -> Machine:
        """The machine that its containers run on. The first use asks the engine, and blocks."""
        try:
            return Machine.from_info(from_json(self.call_and_wait("info", "--format", "{{json .}}")))
        except (ValueError, LookupError, TypeError, AttributeError):
            raise InputError(
                f"the container engine does not say how many CPUs and how much memory it has. "
                f"See what is wrong with: {self.program} info"
            ) from None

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
        """Run a command and block, on a thread. Returns what it printed, which is nothing if it failed."""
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


class CgroupCounters:
    """A container's cgroup counters. They stay at zero if it is not on this kernel, as with Docker Desktop."""

    def __init__(self, pid: str, container_id: str) -> None:
        self._folders: list[Path] = []
        with suppress(OSError):
            for line in Path(f"/proc/{pid}/cgroup").read_text().splitlines():
                _, controller, path = line.split(":", 2)
                if container_id and container_id in path and controller in ("", "memory", "pids"):
                    self._folders.append(_CGROUPS / controller / path.lstrip("/"))

    @property
    def memory_kills(self) -> int:
        return self._count("oom_kill", "memory.events", "memory.oom_control")

    @property
    def refused_processes(self) -> int:
        return self._count("max", "pids.events")

    def _count(self, name: str, *files: str) -> int:
        for path in (folder / file for folder in self._folders for file in files):
            with suppress(OSError):
                if found := re.search(rf"^{name} (\d+)$", path.read_text(), re.MULTILINE):
                    return int(found[1])
        return 0
