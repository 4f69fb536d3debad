"""Refuses a Compose file's host paths, devices and privileges, unless the config allows them."""

import os
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from vftui.core.errors import InputError
from vftui.runtimes.container.compose.model import ComposeFile, Network, Service, Volume

# Docker gives these to every container.
_USUAL_CAPABILITIES = {
    *("AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD", "NET_BIND_SERVICE"),
    *("NET_RAW", "SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT"),
}
_USUAL_ULIMITS = {"core", "memlock", "nofile", "nproc", "stack"}
_NO_NEW_PRIVILEGES = {"no-new-privileges", "no-new-privileges:true", "no-new-privileges=true"}


@dataclass(frozen=True, slots=True)
class Permissions:
    """What a Compose file may have."""

    roots: Collection[Path]
    """The task's own folders, whose files it may read."""
    keys: Collection[str] = ()
    paths: Collection[Path] = ()
    on_host: Callable[[Path], Path] = Path
    """Where a path is on this machine, for a file that was written inside a sandbox."""

    def path(self, folder: Path, written: str, key: str) -> Path:
        """The real path that is `written` in a file in `folder`. Raises InputError if it is not allowed."""
        named = folder / os.path.expanduser(written)  # noqa: PTH111 - pathlib's can raise
        path = Path(os.path.realpath(self.on_host(named)))
        if not any(path.is_relative_to(os.path.realpath(top)) for top in (*self.roots, *self.paths)):
            raise InputError(
                f"{key}: {path} is outside the task's folder. To allow it, add it to taskset.allow_host_paths"
            )
        return path

    def check(self, file: ComposeFile) -> None:
        """Raise InputError that names every key which needs a permission that it lacks."""
        asked = [
            *((f"services.{name}", key) for name, one in file.services.items() for key in _of_service(one)),
            *((f"networks.{name}", key) for name, one in file.networks.items() for key in _of_resource(one)),
            *((f"volumes.{name}", key) for name, one in file.volumes.items() for key in _of_resource(one)),
        ]
        if refused := [(place, key) for place, key in asked if key not in self.keys]:
            keys = ", ".join(dict.fromkeys(f'"{key}"' for _, key in refused))
            raise InputError(
                f"{', '.join(f'{place}.{key}' for place, key in refused)} would reach beyond the task's "
                f"containers. To allow that, add {keys} to taskset.allow_compose"
            )


def _of_service(service: Service) -> Iterator[str]:
    mode = service.network_mode or ""
    asked = {
        "privileged": service.privileged,
        "cap_add": {name.upper().removeprefix("CAP_") for name in service.cap_add} - _USUAL_CAPABILITIES,
        "devices": service.devices,
        "device_cgroup_rules": service.device_cgroup_rules,
        "security_opt": set(service.security_opt) - _NO_NEW_PRIVILEGES,
        "ulimits": service.ulimits.keys() - _USUAL_ULIMITS,
        "network_mode": mode not in ("", "none") and not mode.startswith("service:"),
        "pid": service.pid,
        "ipc": service.ipc not in (None, "private", "shareable"),
        "uts": service.uts,
        "cgroup": service.cgroup not in (None, "private"),
        "userns_mode": service.userns_mode,
        "runtime": service.runtime,
    }
    return (key for key, value in asked.items() if value)


def _of_resource(resource: Volume) -> Iterator[str]:
    is_network = isinstance(resource, Network)
    asked = {
        "external": resource.external,
        "driver": resource.driver not in (None, "bridge" if is_network else "local"),
        "driver_opts": resource.driver_opts,
        # A subnet becomes a route of the host's, and can take over the addresses of its real network.
        "ipam": isinstance(resource, Network) and resource.ipam.config,
    }
    return (key for key, value in asked.items() if value)
