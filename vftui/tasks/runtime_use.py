"""Reads a task's source to tell, before the run, whether it will run commands.

The answer decides only how early a missing sandbox is reported: a command that is missed here is still isolated.
"""

import ast
import inspect
import textwrap
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType

from vftui.tasks.decorators import marks

_COMMANDS = {"run", "run_program", "run_background", "run_uv_script", "prepare_uv_script"}
_HOOKS = ("setup", "iter_steps", "finalize", "score", "launch")
_DEFAULTS = ("vftui.tasks.task", "vftui.harnesses.base")
_RUNTIME = frozenset({"runtime"})


def runs_commands(hooked: Iterable[type], servers: Iterable[type]) -> str | None:
    """The name of a method that does. `hooked` are given a runtime as an argument, and `servers` hold one."""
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
    """Spares the start of a plain eval the reading of any source."""
    return function.__module__ not in _DEFAULTS and _mentions_a_runtime(function.__code__)


def _mentions_a_runtime(code: CodeType) -> bool:
    nested = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    names = (*code.co_varnames, *code.co_cellvars, *code.co_names)
    return "runtime" in names or any(map(_mentions_a_runtime, nested))


def _runs(function: FunctionType, cls: type, given: frozenset[str], seen: set[object]) -> bool:
    """`given` are the parameters that hold the runtime. It is followed into the helpers that it is passed to."""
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
    """Each with the number of parameters that the call fills by itself, such as `self`."""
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
            yield (
                function,
                isinstance(member, classmethod) or (is_bound and not isinstance(member, staticmethod)),
            )
