"""Writes the file that the compose program is given: one rollout's copy of a project, with nothing left to resolve."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from vftui.core.errors import SandboxError
from vftui.core.text import Json
from vftui.runtimes.container.compose.model import Mounted, Network, Service, Volume
from vftui.runtimes.container.compose.project import MAIN, Project

_AS_WRITTEN = {
    *("command", "entrypoint", "working_dir", "user", "group_add", "init", "tty", "stdin_open", "restart"),
    *("tmpfs", "read_only", "shm_size", "network_mode", "hostname", "dns", "dns_search", "dns_opt"),
    *("cpus", "cpuset", "mem_limit", "pids_limit", "ulimits", "sysctls", "cap_drop", "cap_add", "privileged"),
    *("devices", "device_cgroup_rules", "security_opt", "pid", "ipc", "uts", "cgroup", "userns_mode"),
    *("runtime", "image"),
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Instance:
    """What sets one rollout's copy of a project apart."""

    container: str
    """The name of the `main` service's container, from which the other names are made."""
    main: str = MAIN
    labels: Mapping[str, str]
    has_internet: bool
    is_podman: bool
    is_podman_compose: bool

    @property
    def name(self) -> str:
        return self.container.lower().replace(".", "-")

    def container_of(self, service: str) -> str:
        return self.container if service == self.main else f"{self.container}-service-{service}"


def document_of(project: Project, services: Mapping[str, Service], instance: Instance) -> str:
    """The text of the file. `services` are the project's, with their images, limits and mounts settled."""
    file = project.file
    document = {
        "services": {name: _service(name, services, instance) for name in services},
        "networks": {name: _network(name, one, instance) for name, one in file.networks.items()},
        "volumes": {name: _resource(name, one, instance) for name, one in file.volumes.items()},
    }
    # JSON is YAML. A dollar sign that was left single would be filled in again, from this machine's variables.
    return json.dumps(document, ensure_ascii=False).replace("$", "$$")


def _service(name: str, services: Mapping[str, Service], instance: Instance) -> Json:
    service = services[name]
    table = service.model_dump(include=_AS_WRITTEN, exclude_defaults=True)
    hosts = service.extra_hosts
    table |= {
        "container_name": instance.container_of(name),
        "labels": dict(instance.labels),
        "environment": [f"{key}={value}" for key, value in service.environment.items()],
        "extra_hosts": [
            entry.replace("=", ":", 1)
            for entry in (map("=".join, hosts.items()) if isinstance(hosts, dict) else hosts)
        ],
        "volumes": list(map(_mount, service.volumes)),
        "pull_policy": "never",
        "logging": {"driver": "json-file", "options": {"max-size": "10m"}},
        # vftui starts the services in order and checks their health, which Podman leaves to systemd.
        "healthcheck": {"disable": True},
    }
    if service.mem_limit:
        table["memswap_limit"] = service.mem_limit
    if service.networks:
        links = (link.partition(":") for other in services.values() for link in other.links)
        aliases = [alias for linked, _, alias in links if linked == name and alias]
        table["networks"] = {
            network: attachment.model_dump(exclude_defaults=True)
            | {"aliases": sorted({*attachment.aliases, *aliases} - {name})}
            for network, attachment in service.networks.items()
        }
    elif (mode := service.network_mode or "").startswith("service:"):
        table["depends_on"] = [mode.removeprefix("service:")]  # For the order in which they are made.
    elif mode != "none" and not instance.has_internet:
        raise SandboxError(f"services.{name}.network_mode is {mode}, but the task is to have no network")
    if instance.is_podman_compose:
        table["http_proxy"] = False
    return table


def _mount(mount: Mounted) -> Json:
    return {"type": mount.type, **mount.model_dump(exclude_defaults=True)}


def _resource(name: str, resource: Volume, instance: Instance) -> dict[str, Any]:
    if resource.external:
        return {"name": resource.name or name, "external": True}
    own = {"name": f"{instance.name}-{name}", "labels": dict(instance.labels)}
    return resource.model_dump(exclude_defaults=True) | own


def _network(name: str, network: Network, instance: Instance) -> Json:
    table = _resource(name, network, instance)
    is_bridge = not network.external and network.driver in (None, "bridge")
    if not instance.has_internet:
        if not is_bridge:
            raise SandboxError(f"networks.{name} leads outside, but the task is to have no network")
        table["internal"] = True
    if is_bridge and instance.is_podman:
        # Docker keeps networks apart by itself. Podman would route between two rollouts'.
        table["driver_opts"] = {**network.driver_opts, "isolate": "true"}
    return table
