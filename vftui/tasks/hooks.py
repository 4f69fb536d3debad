"""Finds a task's stops and interceptors, and tells from their annotations what each is given."""

import contextlib
import inspect
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, get_origin, get_type_hints

from vftui.core.errors import InputError
from vftui.core.traces.trace import Trace
from vftui.tasks.decorators import call, handlers, parameters

HookKind = Literal["stop", "intercept"]

_SUBJECTS = {
    "stop": ("Request", "Response", "ToolCall"),
    "intercept": ("ToolMessage", "AssistantMessage", "ToolCall", "Request", "Response"),
}
_ADVICE = {
    "stop": "is a @stop, so it must take one argument: the trace. Or else one parameter must be annotated as one of",
    "intercept": "is an @intercept, so one parameter must be annotated as one of",
}


@dataclass(frozen=True, slots=True)
class Hook:
    """A `@stop` or an `@intercept`."""

    kind: HookKind
    name: str
    function: Callable[..., Any]
    subject: str
    """The name of the type that it looks at. For a stop, that may be `Trace`."""
    takes: Mapping[str, str]
    """What each of its parameters is given: subject, trace or task."""

    def __str__(self) -> str:
        return f"{self.kind} '{self.name}'"

    async def __call__(self, subject: object, trace: Trace[Any, Any]) -> Any:
        offered = {"subject": subject, "trace": trace, "task": trace.task.data}
        by_name, in_order = {name: offered[what] for name, what in self.takes.items()}, []
        for name, parameter in parameters(self.function).items():
            if name not in by_name or parameter.kind is parameter.KEYWORD_ONLY:
                break
            in_order.append(by_name.pop(name))
        return await call(self.function, *in_order, **by_name)


def find_hooks(task: object, kind: HookKind) -> list[Hook]:
    """A task's hooks of one kind, in the order that they run. Raises InputError if one cannot be called."""
    found = []
    for handler in handlers(task, kind):
        function = handler.function
        signature = _signature(getattr(function, "__func__", function), tuple(parameters(function)), kind)
        if signature is None:
            raise InputError(
                f"{type(task).__name__}.{handler.name} {_ADVICE[kind]} {', '.join(_SUBJECTS[kind])}. "
                "Beside that it may take task and trace."
            )
        found.append(Hook(kind, handler.name, function, *signature))
    return found


@lru_cache(maxsize=1024)
def _signature(
    function: Callable[..., Any], names: tuple[str, ...], kind: HookKind
) -> tuple[str, dict[str, str]] | None:
    """A hook's `subject` and `takes`, or None if it asks for what it cannot be given."""
    declared = inspect.signature(function).parameters
    annotations = {name: declared[name].annotation for name in names}
    # Annotations may be text that names what was imported only for a type checker.
    with contextlib.suppress(Exception):
        annotations |= get_type_hints(function)
    types = {name: _type_name(annotations[name]) for name in names}
    subjects = [name for name in names if types[name] in _SUBJECTS[kind]]
    takes = {name: "trace" for name in names if types[name] == "Trace" or name == "trace"}
    if len(subjects) == 1:
        takes[subjects[0]] = "subject"
    elif subjects or kind == "intercept" or not names or types[names[0]] in _SUBJECTS["intercept"]:
        return None
    elif not takes:
        takes[names[0]] = "trace"
    if "task" in names:
        takes.setdefault("task", "task")
    if any(name not in takes and declared[name].default is inspect.Parameter.empty for name in names):
        return None
    return types[subjects[0]] if subjects else "Trace", takes


def _type_name(annotation: object) -> str:
    annotation = get_origin(annotation) or annotation
    written = getattr(annotation, "__name__", str(annotation)).strip("'\"")
    return re.split(r"\W", written.partition("[")[0])[-1]
