"""How much memory and disk, and how many processes, one rollout may have, and the errors for passing that."""

from dataclasses import dataclass
from functools import cache
from typing import Self

import psutil

from vftui.config.plugins import IsolationConfig
from vftui.core.errors import SandboxError
from vftui.runtimes.placement import RuntimeNeeds

DEFAULT_MEMORY_GB = 4.0
DEFAULT_PROCESSES = 2048
DEFAULT_DISK_GB = 10.0


@dataclass(frozen=True, slots=True)
class Limits:
    """One rollout's limits, with the defaults filled in."""

    memory: float
    processes: int
    disk: float

    @classmethod
    def of(cls, config: IsolationConfig, needs: RuntimeNeeds) -> Self:
        return cls(
            memory=config.memory or needs.memory or _default_memory(),
            processes=config.processes or DEFAULT_PROCESSES,
            disk=config.disk or needs.disk or DEFAULT_DISK_GB,
        )


def over_memory_limit(gigabytes: float) -> SandboxError:
    return _passed(f"{gigabytes:g} GB of memory", "memory")


def over_process_limit(count: int) -> SandboxError:
    return _passed(f"{count:,} processes and threads", "processes")


def over_disk_limit(gigabytes: float) -> SandboxError:
    return _passed(f"{gigabytes:g} GB of disk", "disk")


def _passed(limit: str, key: str) -> SandboxError:
    return SandboxError(f"the rollout passed its limit of {limit}. harness.runtime.{key} raises it")


@cache
def _default_memory() -> float:
    """The default memory limit. It is lower on a small machine, where the usual one would leave the engine nothing."""
    total: int = psutil.virtual_memory().total
    return min(DEFAULT_MEMORY_GB, round(total / 2**31, 1))
