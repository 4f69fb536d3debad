"""Reads from the host how often a container has met its limits, since the kernel tells no one."""

import re
from contextlib import suppress
from pathlib import Path

_CGROUPS = Path("/sys/fs/cgroup")


class Counters:
    """They stay at zero where the container is not on this kernel, as with Docker Desktop."""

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
