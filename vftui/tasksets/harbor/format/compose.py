"""A task's docker-compose.yaml, with the variables that Harbor gives it."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from vftui.core.errors import InputError, TaskError
from vftui.runtimes.container.compose.allowances import allowed_variables, masked, refuse_if_set
from vftui.runtimes.container.compose.permissions import Permissions
from vftui.runtimes.container.compose.project import MAIN, Project, read_project
from vftui.runtimes.container.compose.syntax import Variables
from vftui.runtimes.placement import RuntimeNeeds
from vftui.tasksets.harbor.config import Options
from vftui.tasksets.harbor.format.manifest import Environment
from vftui.tasksets.harbor.format.variables import expand_env

_LOG_FOLDERS = {
    "AGENT_LOGS": "/logs/agent",
    "VERIFIER_LOGS": "/logs/verifier",
    "ARTIFACTS": "/logs/artifacts",
}
# Harbor mounts the log folders from the host. Here no such folders exist, and these paths only stand for them.
_HOST = "/vftui-host"
_BUILT_IMAGE = "localhost/vftui-main"


def read_compose(root: Path, path: Path, needs: RuntimeNeeds, options: Options) -> Project:
    """The project in the file at `path`, given what task.toml says of `main`. Raises InputError."""
    allowed = allowed_variables(options.allow_env)
    variables = Variables({**allowed, **needs.env, **_harbors_variables(path.parent, needs)}, refuse_if_set)
    permissions = Permissions([root], options.allow_compose, options.allow_host_paths)
    try:
        project = read_project(
            path, variables, permissions, {_HOST + one: one for one in _LOG_FOLDERS.values()}
        )
    except InputError as error:
        raise InputError(f"{path.relative_to(root)}: {error}") from None
    main = project.file.services[MAIN]
    # Harbor lays the file over one that names the task's image, or else builds the task's Dockerfile.
    if needs.image and main.image in (None, needs.image):
        main.image, main.build = needs.image, None
    elif options.ignore_dockerfile and (main.build or main.image == _BUILT_IMAGE):
        main.image = main.build = None
    return replace(project, mask=partial(masked, options.allow_env))


def refusal_of_compose(root: Path, path: Path, settings: Environment, options: Options) -> str | None:
    """Why the file at `path` may not run, if it may not."""
    factor = options.resource_multiplier
    try:
        needs = RuntimeNeeds(
            image=settings.docker_image,
            env=expand_env(settings.env, options.allow_env),
            cpu=(settings.cpus or 0) * factor,
            memory=(settings.memory_mb or 0) * factor / 1024,
        )
        read_compose(root, path, needs, options)
    except (InputError, TaskError) as error:
        return str(error)
    return None


def _harbors_variables(folder: Path, needs: RuntimeNeeds) -> Mapping[str, str]:
    values = {
        "CONTEXT_DIR": str(folder),
        "MAIN_IMAGE_NAME": _BUILT_IMAGE,
        "PREBUILT_IMAGE_NAME": needs.image,
        "CPUS": needs.cpu and f"{needs.cpu:g}",
        "MEMORY": needs.memory and f"{round(needs.memory * 1024)}M",
    }
    for name, path in _LOG_FOLDERS.items():
        values |= {f"ENV_{name}_PATH": path, f"HOST_{name}_PATH": _HOST + path}
    return {name: str(value) for name, value in values.items() if value}
