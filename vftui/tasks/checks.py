"""Finds mistakes in a task's methods, toolsets and users before the run, and tells whether it will run commands.

That answer decides only how early a missing sandbox is reported: a command that is missed here is still isolated.
"""

import ast
import inspect
import logging
import re
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import CodeType, FunctionType
from typing import Any

from vftui.core.errors import InputError
from vftui.core.task_data import State
from vftui.plugins.loading import type_argument
from vftui.tasks.decorators import handlers, marks, unmet
from vftui.tasks.hooks import find_hooks
from vftui.tasks.judges.base import Judge
from vftui.tasks.scoring import GROUP_ARGUMENTS, SCORING_ARGUMENTS
from vftui.tasks.task import AnyTask, Task
from vftui.tasks.taskset import AnyTaskset
from vftui.tasks.tools.methods import specs_of
from vftui.tasks.tools.toolbox import full_name, name_clash
from vftui.tasks.tools.toolset import AnyServer, AnyToolset, AnyUser, DiscoveredToolset, Server, Toolset, User

log = logging.getLogger(__name__)

_COMMANDS = {"run", "open_process", "run_program", "run_background", "run_uv_script", "prepare_uv_script"}
_HOOKS = ("setup", "iter_steps", "finalize", "score", "launch")
_DEFAULTS = ("vftui.tasks.task", "vftui.harnesses.base")
_RUNTIME = frozenset({"runtime"})


def check_handlers(task: AnyTask) -> None:
    owner = type(task).__name__
    by_name: list[tuple[str, Callable[..., Any], tuple[str, ...]]] = [
        (h.name, h.function, SCORING_ARGUMENTS) for kind in ("reward", "metric") for h in handlers(task, kind)
    ]
    by_name += [(name, getattr(task, name), SCORING_ARGUMENTS) for name in ("setup", "finalize")]
    by_name += [(h.name, h.function, GROUP_ARGUMENTS) for h in handlers(task, "group_reward")]
    for judge in task.plugged_judges():
        if type(judge).score is Judge.score:
            raise InputError(
                f"{type(judge).__name__} must define score(task, trace) to be plugged in as a judge."
            )
        by_name.append((f"{judge.reward_name}.score", judge.score, SCORING_ARGUMENTS))
    for name, function, offered in by_name:
        if wanted := unmet(function, offered):
            raise InputError(
                f"{owner}.{name} asks for '{wanted[0]}', which it cannot be given. It may take: {', '.join(offered)}."
            )
    find_hooks(task, "stop")
    find_hooks(task, "intercept")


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
    """Refuse a toolset or user that cannot run where its config asks. On the host it would be a different eval."""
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
    """Check a task's toolsets and user. Returns the names of the tools, but for those behind a `url`."""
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


def runs_commands(hooked: Iterable[type], servers: Iterable[type]) -> str | None:
    """The name of a method that runs commands, if any. `hooked` are passed a runtime, and `servers` hold one."""
    methods = [(cls, name) for cls in servers for ancestor in cls.__mro__ for name in vars(ancestor)]
    for cls in hooked:
        scores = (name for kind in ("reward", "metric") for name, _ in marks(cls, kind))
        methods += [(cls, name) for name in (*_HOOKS, *scores)]
    seen: set[object] = set()
    for cls, name in methods:
        function = _function(inspect.getattr_static(cls, name, None))
        if function and _is_worth_reading(function) and _runs(function, cls, _RUNTIME, seen):
            return f"{cls.__name__}.{name}"
    return None


def _function(member: object) -> FunctionType | None:
    member = getattr(member, "__func__", member)
    if not isinstance(member, FunctionType):
        return None
    unwrapped = inspect.unwrap(member)
    return unwrapped if isinstance(unwrapped, FunctionType) else member


def _is_worth_reading(function: FunctionType) -> bool:
    """Whether a function may use a runtime. Asking first spares a plain eval the reading of any source."""
    return function.__module__ not in _DEFAULTS and _mentions_a_runtime(function.__code__)


def _mentions_a_runtime(code: CodeType) -> bool:
    nested = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    names = (*code.co_varnames, *code.co_cellvars, *code.co_names)
    return "runtime" in names or any(map(_mentions_a_runtime, nested))


def _runs(function: FunctionType, cls: type, given: frozenset[str], seen: set[object]) -> bool:
    """Whether a function, or a helper that it passes the runtime to, runs a command. `given` name the runtime."""
    if (function, cls, given) in seen:
        return False
    seen.add((function, cls, given))
    try:
        nodes = list(ast.walk(ast.parse(textwrap.dedent(inspect.getsource(function)))))
    except (OSError, SyntaxError):
        return False
    names = set(given)

    def is_runtime(node: ast.expr) -> bool:
        if isinstance(node, ast.Attribute):
            return node.attr == "runtime" and isinstance(node.value, ast.Name) and node.value.id == "self"
        return isinstance(node, ast.Name) and node.id in names

    for node in nodes:
        if isinstance(node, ast.Assign) and is_runtime(node.value):
            names.update(target.id for target in node.targets if isinstance(target, ast.Name))
    for node in nodes:
        if isinstance(node, ast.Attribute) and node.attr in _COMMANDS and is_runtime(node.value):
            return True
        if isinstance(node, ast.Call):
            places = [place for place, argument in enumerate(node.args) if is_runtime(argument)]
            named = {word.arg for word in node.keywords if word.arg and is_runtime(word.value)}
            for helper, skipped in _callees(node.func, function, cls) if places or named else ():
                parameters = helper.__code__.co_varnames[skipped : helper.__code__.co_argcount]
                passed = named | {parameters[place] for place in places if place < len(parameters)}
                if _runs(helper, cls, frozenset(passed), seen):
                    return True
    return False


def _callees(callee: ast.expr, caller: FunctionType, cls: type) -> Iterator[tuple[FunctionType, int]]:
    """The functions that a call may reach, each with the number of parameters bound already, such as `self`."""
    members: list[object] = []
    is_bound = False
    match callee:
        case ast.Name(id=name):
            members = [caller.__globals__.get(name)]
        case ast.Attribute(value=ast.Name(id="self"), attr=name):
            members, is_bound = [inspect.getattr_static(cls, name, None)], True
        case ast.Attribute(value=ast.Call(func=ast.Name(id="super")), attr=name):
            members, is_bound = [vars(ancestor).get(name) for ancestor in cls.__mro__[1:]], True
        case ast.Attribute(value=ast.Name(id=owner), attr=name):
            members = [inspect.getattr_static(caller.__globals__.get(owner), name, None)]
    for member in members:
        if function := _function(member):
            is_method = is_bound and not isinstance(member, staticmethod)
            yield function, is_method or isinstance(member, classmethod)
