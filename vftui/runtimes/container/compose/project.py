"""Reads a Compose file into a project: checked, with its variables, paths and short forms resolved."""

import graphlib
import posixpath
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from pydantic import ValidationError

from vftui.core.errors import InputError
from vftui.runtimes.container.compose.model import (
    Attachment,
    ComposeFile,
    Dependency,
    Mounted,
    Network,
    Service,
    Volume,
)
from vftui.runtimes.container.compose.permissions import Permissions
from vftui.runtimes.container.compose.syntax import Variables, parse_document, read_text, read_variables

MAIN = "main"
"""The service that the agent of a Harbor task works in."""
IDLE_COMMAND = ["sh", "-c", "sleep infinity"]

_MOST_SERVICES = 32


@dataclass(frozen=True, slots=True)
class Project:
    """A Compose file that may run. Every path in it is absolute, and every variable has its value."""

    file: ComposeFile
    roots: Collection[Path]
    """The task's own folders, which no service may change."""
    texts: Mapping[str, str] = field(default_factory=dict)
    """The content of each mount's source that is no file yet: a secret's or a config's."""
    mask: Callable[[str], str] = str
    """Hides this machine's variables in what the services print."""
    main: str = MAIN
    """The service that the agent works in."""
    never_pulled: Collection[str] = ()
    """The services whose image must be on this machine already, unless they build it."""


def read_project(
    path: Path, variables: Variables, permissions: Permissions, shared_folders: Mapping[str, str]
) -> Project:
    """Read a file that may leave out `main`, or its command. Raises InputError, with the key at fault.

    `shared_folders` maps made-up host paths to folders of `main`. A service that mounts one shares that folder.
    """
    folder = path.parent
    if (folder / ".env").is_file():
        defaults = read_variables(permissions.path(folder, ".env", ".env"), variables)
        variables = replace(variables, values={**defaults, **variables.values})
    file = validated(parse_document(read_text(permissions.path(folder, path.name, "the file")), variables))
    if (main := file.services.setdefault(MAIN, Service())).command is None:
        main.command = list(IDLE_COMMAND)
    _share_folders(file, shared_folders)
    return resolve_project(file, MAIN, folder, variables, permissions)


def resolve_project(
    file: ComposeFile, main: str, folder: Path, variables: Variables, permissions: Permissions
) -> Project:
    """Check a file whose relative paths start at `folder`, and resolve it in place. Raises InputError."""
    file.services = {name: one for name, one in file.services.items() if name == main or not one.profiles}
    if len(file.services) > _MOST_SERVICES:
        raise InputError(f"it has over {_MOST_SERVICES} services")
    resolver = _Resolver(file, main, folder, variables, permissions)
    for name, service in file.services.items():
        try:
            resolver.resolve(name, service)
        except InputError as error:
            raise InputError(f"services.{name}.{error}") from None
    used = {network for service in file.services.values() for network in service.networks}
    file.networks = {name: file.networks.get(name) or Network() for name in sorted(used)}
    permissions.check(file)
    _check_order(file)
    _check_nested_folders(file)
    return Project(file, permissions.roots, resolver.texts, main=main)


def validated(document: object) -> ComposeFile:
    """Check a parsed file against the model. Raises InputError for a key or a value that vftui does not know."""
    services = document.get("services") if isinstance(document, dict) else None
    for service in services.values() if isinstance(services, dict) else ():
        # What is left of "${A}:${B}" with neither set, as in tasks that were converted from Terminal-Bench.
        if isinstance(service, dict) and isinstance(service.get("volumes"), list):
            service["volumes"] = [entry for entry in service["volumes"] if entry != ":"]
    try:
        return ComposeFile.model_validate(document)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(str(part) for part in first["loc"] if part != "[key]") or "the top level"
        if first["type"] == "extra_forbidden":
            raise InputError(f"{key} is a key that vftui does not support") from None
        why = "it should be a mapping" if first["type"] == "model_type" else first["msg"]
        raise InputError(f"{key}: {why.removeprefix('Value error, ')}") from None


def _share_folders(file: ComposeFile, folders: Mapping[str, str]) -> None:
    main = file.services[MAIN]
    for number, (source, target) in enumerate(folders.items()):
        main.volumes = [one for one in main.volumes if (one.source, one.target) != (source, target)]
        started = [each for each in file.services.values() if each is main or not each.profiles]
        if mounts := [one for each in started for one in each.volumes if one.source == source]:
            file.volumes[name := f"vftui-shared-{number}"] = Volume()
            for mount in mounts:
                mount.type, mount.source = "volume", name
            main.volumes = [one for one in main.volumes if one.target != target]
            main.volumes.append(Mounted(source=name, target=target))


@dataclass
class _Resolver:
    """Rewrites each service in place. Its errors start with the key within the service."""

    file: ComposeFile
    main: str
    folder: Path
    variables: Variables
    permissions: Permissions
    texts: dict[str, str] = field(default_factory=dict)

    def resolve(self, name: str, service: Service) -> None:
        if name != self.main and not (service.image or service.build):
            raise InputError("image is missing, and so is build")
        self._build(service)
        self._environment(service)
        self._volumes(service)
        self._files(service)
        self._networks(service)
        self._dependencies(service)

    def _build(self, service: Service) -> None:
        if not (build := service.build):
            return
        if "://" in build.context or build.context.startswith("git@"):
            raise InputError("build.context: vftui builds only from a folder")
        context = self.permissions.path(self.folder, build.context, "build.context")
        dockerfile = self.permissions.path(context, build.dockerfile, "build.dockerfile")
        build.context, build.dockerfile = str(context), str(dockerfile)
        build.args = self._with_values(build.args, "build.args")

    def _environment(self, service: Service) -> None:
        from_files: dict[str, str | None] = {}
        for entry in service.env_file:
            path = self.permissions.path(self.folder, entry.path, "env_file")
            try:
                from_files |= read_variables(path, self.variables) if entry.required or path.exists() else {}
            except InputError as error:
                raise InputError(f"env_file: {error}") from None
        service.environment = from_files | self._with_values(service.environment, "environment")

    def _with_values(self, pairs: Mapping[str, str | None], key: str) -> dict[str, str | None]:
        """Fill in each name that has no value from the variable of that name, or leave it out."""
        try:
            found = {name: self.variables.get(name) if text is None else text for name, text in pairs.items()}
        except InputError as error:
            raise InputError(f"{key}: {error}") from None
        return {name: text for name, text in found.items() if text is not None}

    def _volumes(self, service: Service) -> None:
        for mount in service.volumes:
            if mount.type == "bind":
                mount.source = self._source(mount.source or ".", "volumes")
            elif mount.type == "tmpfs":
                mount.source = None
            elif mount.source is None:
                # With a name it has labels too, by which it is found and removed.
                self.file.volumes[name := f"vftui-unnamed-{len(self.file.volumes)}"] = Volume()
                mount.source = name
            elif mount.source not in self.file.volumes:
                raise InputError(f"volumes: {mount.source} is not among the file's volumes")

    def _source(self, written: str, key: str) -> str:
        path = str(self.permissions.path(self.folder, written, key))
        if ":" in path:
            raise InputError(f"{key}: {path} holds a colon, so it cannot be mounted")
        return path

    def _files(self, service: Service) -> None:
        """Turn secrets and configs into mounts."""
        for key, uses, sources, folder in (
            ("secrets", service.secrets, self.file.secrets, "/run/secrets"),
            ("configs", service.configs, self.file.configs, "/"),
        ):
            for use in uses:
                if (found := sources.get(use.source)) is None:
                    raise InputError(f"{key}: {use.source} is not among the file's {key}")
                source = self._source(found.file, key) if found.file else f"{key}.{use.source}"
                if found.environment:
                    values = self._with_values({found.environment: None}, key)
                    self.texts[source] = values.get(found.environment) or ""
                elif not found.file:
                    self.texts[source] = found.content
                target = posixpath.join(folder, use.target or use.source)
                service.volumes.append(Mounted(type="bind", source=source, target=target, read_only=True))

    def _networks(self, service: Service) -> None:
        if service.network_mode in ("bridge", "default"):
            service.network_mode = None  # The project's own, not the one that all containers share.
        if service.network_mode:
            if service.networks:
                raise InputError("network_mode cannot be set together with networks")
            return
        service.networks = service.networks or {"default": Attachment()}
        for network, attachment in service.networks.items():
            if network != "default" and network not in self.file.networks:
                raise InputError(f"networks: {network} is not among the file's networks")
            attachment.aliases += filter(None, (service.container_name, service.hostname))

    def _dependencies(self, service: Service) -> None:
        services, mode = self.file.services, service.network_mode or ""
        service.depends_on = {
            other: how for other, how in service.depends_on.items() if how.required or other in services
        }
        asked = [("depends_on", other) for other in service.depends_on]
        asked += [("links", link.partition(":")[0]) for link in service.links]
        asked += [("network_mode", mode.removeprefix("service:"))] if mode.startswith("service:") else []
        for key, other in asked:
            if other not in services:
                raise InputError(f"{key}: there is no service {other}")
            service.depends_on.setdefault(other, Dependency())


def _check_order(file: ComposeFile) -> None:
    try:
        graphlib.TopologicalSorter({name: one.depends_on for name, one in file.services.items()}).prepare()
    except graphlib.CycleError as error:
        raise InputError(f"its services wait for each other: {', '.join(error.args[1])}") from None


def _check_nested_folders(file: ComposeFile) -> None:
    """Refuse a folder mounted from inside a writable one: a service could first put a link to the host in its place."""
    binds = [
        (name, Path(mount.source or ""), mount.read_only)
        for name, service in file.services.items()
        for mount in service.volumes
        if mount.type == "bind"
    ]
    writable = {source for _, source, read_only in binds if not read_only}
    for name, source, _ in binds:
        if not source.is_file() and (outer := writable.intersection(source.parents)):
            raise InputError(
                f"services.{name}.volumes: {source} lies inside {min(outer)}, which is mounted writable. "
                "vftui does not support that"
            )
