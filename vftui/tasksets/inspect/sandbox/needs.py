"""What a sample's sandbox asks of the runtime: nothing much, an image to build, or a Compose project."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field

from vftui.core.errors import InputError
from vftui.core.messages import StrictBaseModel
from vftui.core.text import to_json
from vftui.runtimes.container.compose.allowances import allowed_variables, masked, refuse_if_set
from vftui.runtimes.placement import RuntimeNeeds
from vftui.tasksets.inspect.config import InspectConfig

if TYPE_CHECKING:
    from vftui.runtimes.container.compose.permissions import Permissions
    from vftui.runtimes.container.compose.project import Project

DEFAULT_SERVICE = "default"
INSPECTS_IMAGE = "python:3.12-bookworm"

_IDLE = ["tail", "-f", "/dev/null"]


class SampleSandbox(StrictBaseModel):
    """A sample's sandbox, as the worker describes it."""

    kind: Literal["local", "default", "dockerfile", "compose", "refused"]
    """`default` is Docker with no file."""
    path: str | None = None
    """The file, as the worker sees it. A ComposeConfig has none."""
    text: str = ""
    """The file's content, or why the sandbox is refused."""
    variables: dict[str, str] = Field(default_factory=dict)
    package: str | None = None
    """The folder of the installed package that the task is from."""

    @property
    def has_image(self) -> bool:
        return self.kind in ("dockerfile", "compose")


def needs_of(sandbox: SampleSandbox, config: InspectConfig, writable: Mapping[Path, Path]) -> RuntimeNeeds:
    """What the sandbox needs of the runtime. Raises InputError if it may not run.

    `writable` is where this machine has each of the worker's own folders.
    """
    if sandbox.kind == "refused":
        raise InputError(sandbox.text)
    if not sandbox.has_image:
        # Only a container uses the image.
        network = None if sandbox.kind == "local" else False
        return RuntimeNeeds(image=INSPECTS_IMAGE, fallback_workdir="/", network=network)
    try:
        return _Files(sandbox, config, writable).needs()
    except InputError as error:
        raise InputError(f"{sandbox.path or 'its ComposeConfig'}: {error}") from None


@dataclass(frozen=True, slots=True)
class _Files:
    """Reads a Dockerfile's place, or a Compose file. Its imports are slow, and most tasks have neither."""

    sandbox: SampleSandbox
    config: InspectConfig
    writable: Mapping[Path, Path]

    @property
    def _folder(self) -> Path:
        return Path(self.sandbox.path).parent if self.sandbox.path else Path.cwd()

    def needs(self) -> RuntimeNeeds:
        text, name = self.sandbox.text, Path(self.sandbox.path or "").name
        if self.sandbox.kind == "dockerfile" and name == "Dockerfile":  # This needs no compose program.
            context = self._permissions().path(self._folder, ".", "its folder")
            self._check_seen(context / name)
            return RuntimeNeeds(build=context, keep_entrypoint=True, fallback_workdir="/", network=False)
        if self.sandbox.kind == "dockerfile":
            service = {"build": {"dockerfile": name}, "command": _IDLE, "init": True, "network_mode": "none"}
            text = to_json({"services": {DEFAULT_SERVICE: service}}).decode().replace("$", "$$")
        return RuntimeNeeds(compose=self._project(text), fallback_workdir="/")

    def _project(self, text: str) -> "Project":
        from vftui.runtimes.container.compose.project import resolve_project, validated
        from vftui.runtimes.container.compose.syntax import Variables, parse_document, read_variables

        allowed, permissions = self.config.allow_env, self._permissions()
        beside: dict[str, str] = {}

        def when_unset(name: str) -> None:
            refuse_if_set(name)
            if name in beside:
                raise InputError(
                    f"it asks for {name} from the .env beside it, which it gets only if taskset.allow_env lists it"
                )

        # The .env beside a task is where Inspect's users keep their keys.
        if self.sandbox.path and (file := permissions.on_host(self._folder / ".env")).is_file():
            beside = read_variables(file, Variables({}, lambda name: None))
        values = {name: value for name, value in beside.items() if name in allowed}
        variables = Variables(values | allowed_variables(allowed) | self.sandbox.variables, when_unset)
        document = parse_document(text, variables, ("x-default", "x-local"))
        defaults, never_pulled = _take_marked(document, "x-default"), _take_marked(document, "x-local")
        compose = validated(document)
        if (main := defaults[-1] if defaults else DEFAULT_SERVICE) not in compose.services:
            raise InputError(f"no service is named {DEFAULT_SERVICE}, and none has x-default: true")
        if not (compose.services[main].image or compose.services[main].build):
            raise InputError(f"services.{main}.image is missing, and so is build")
        project = resolve_project(compose, main, self._folder, variables, permissions)
        for service in project.file.services.values():
            if service.build:
                self._check_seen(Path(service.build.dockerfile))
            for mount in service.volumes:
                if mount.type == "bind" and mount.read_only and mount.source not in project.texts:
                    self._check_seen(Path(mount.source or ""))
        return replace(project, mask=partial(masked, allowed), never_pulled=never_pulled)

    def _permissions(self) -> "Permissions":
        from vftui.runtimes.container.compose.permissions import Permissions

        config, package = self.config, self.sandbox.package
        roots = [*config.mounts, *self.writable.values()]
        roots += [config.task_file.parent] if config.task_file else []
        # The task's code gives this one, so it may not be just any folder.
        roots += [Path(package)] if package and Path(package, "__init__.py").is_file() else []
        own = [root for root in map(Path.resolve, roots) if not Path.home().resolve().is_relative_to(root)]
        return Permissions(own, config.allow_compose, config.allow_host_paths, self._on_host)

    def _on_host(self, path: Path) -> Path:
        moved = (
            own / path.relative_to(seen) for seen, own in self.writable.items() if path.is_relative_to(seen)
        )
        return next(moved, path)

    def _check_seen(self, path: Path) -> None:
        if not path.exists():
            raise InputError(
                f'there is no {path}. If the task writes it as it loads, set taskset.worker = "subprocess"'
            )


def _take_marked(document: Any, key: str) -> list[str]:
    """The services in which this key is true. It is taken out of them all."""
    services = document.get("services") if isinstance(document, dict) else None
    tables = services.items() if isinstance(services, dict) else ()
    return [name for name, one in tables if isinstance(one, dict) and str(one.pop(key, "")).lower() == "true"]
