"""Finds mistakes in toolsets and simulated users before the run."""

import logging
import re
from collections.abc import Sequence

from vftui.core.errors import InputError
from vftui.core.task_data import State
from vftui.plugins.generics import type_argument
from vftui.tasks.servers import AnyServer, AnyToolset, AnyUser, DiscoveredToolset, Server, Toolset, User
from vftui.tasks.task import AnyTask, Task
from vftui.tasks.taskset import AnyTaskset
from vftui.tasks.tools.methods import specs_of
from vftui.tasks.tools.toolbox import full_name, name_clash

log = logging.getLogger(__name__)


def url_of(server: AnyServer) -> str | None:
    return getattr(getattr(server, "config", None), "url", None) if isinstance(server, Toolset) else None


def is_colocated(server: AnyServer) -> bool:
    return bool(getattr(getattr(server, "config", None), "colocated", False)) and not url_of(server)


def check_colocation(name: str, runtime: str) -> None:
    if runtime not in ("subprocess", "auto"):
        raise InputError(
            f"{name} asks for colocated = true, which needs the subprocess runtime, not {runtime}. "
            "Set colocated = false, and reach the rollout's files and commands through self.runtime."
        )


def check_declarations(owner: AnyTask | AnyTaskset) -> None:
    name, tools = type(owner).__name__, owner.tools
    if not isinstance(tools, tuple | list) or not all(_is_subclass(entry, Toolset) for entry in tools):
        raise InputError(f"{name}.tools must be a tuple of Toolset classes, such as (MyTools,).")
    if isinstance(owner, Task) and owner.user is not None and not _is_subclass(owner.user, User):
        raise InputError(f"{name}.user must be a subclass of User, not an instance or a function.")


def check_placement(server: AnyServer) -> None:
    """Running such code on the host would quietly be a different eval."""
    name, config = type(server).__name__, getattr(server, "config", None)
    runtime = getattr(getattr(config, "runtime", None), "type", "auto")
    if is_colocated(server):
        if "<locals>" in type(server).__qualname__ or type(server).__module__ == "__main__":
            raise InputError(
                f"{name} is colocated, so a process of its own must import it. "
                "Define it at the top level of a module, or set colocated = false."
            )
    elif runtime not in ("auto", "subprocess"):
        raise InputError(
            f"{name} asks for a {runtime} runtime of its own, but toolsets and users run on the host. Set its "
            'runtime.type to "subprocess", and reach the rollout\'s files and commands through self.runtime.'
        )


def check_shared(toolsets: Sequence[AnyToolset]) -> None:
    for toolset in toolsets:
        if type(toolset).setup_task is not Server.setup_task:
            name = type(toolset).__name__
            log.warning("%s is shared, so its setup_task is never called. Move it to Task.tools.", name)


def check_servers(task: AnyTask, toolsets: Sequence[AnyToolset], user: AnyUser | None) -> list[str]:
    """Returns the names of the tools, but for those behind a `url`."""
    local = [toolset for toolset in toolsets if not url_of(toolset)]
    for toolset in toolsets:
        if (url := url_of(toolset)) and not url.startswith(("http://", "https://")):
            raise InputError(f"{type(toolset).__name__}'s url must start with http:// or https://.")
    servers: list[AnyServer] = [*local, *filter(None, [user])]
    for server in servers:
        check_placement(server)
        _check_state(task, server)
    if user is not None and type(user).respond is User.respond:
        raise InputError(f"{type(user).__name__} must define respond(message).")
    names: list[str] = []
    for toolset in local:
        if not (specs := specs_of(toolset)) and not isinstance(toolset, DiscoveredToolset):
            raise InputError(
                f"{type(toolset).__name__} has no tools. Mark a method with @tool, or set a url."
            )
        for name in (full_name(toolset.server_name, spec.name) for spec in specs):
            if name in names:
                raise name_clash(name)
            if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
                log.warning(
                    "most endpoints refuse a tool named '%s'. Use up to 64 of A-Z, 0-9, _ and -.", name
                )
            names.append(name)
    return names


def _check_state(task: AnyTask, server: AnyServer) -> None:
    wanted, given = type_argument(type(server), State), type_argument(type(task), State)
    if missing := [field for field in wanted.model_fields if field not in given.model_fields]:
        raise InputError(
            f"{type(server).__name__} uses state.{missing[0]}, which {type(task).__name__}'s state lacks. "
            f"Declare the task as Task[YourData, {wanted.__name__}]."
        )


def _is_subclass(value: object, base: type) -> bool:
    return isinstance(value, type) and issubclass(value, base)
