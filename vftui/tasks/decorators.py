"""The decorators that mark a task's methods, and the finding and calling of marked methods."""

import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from typing import Any, Generic, TypeVar, cast, overload

from vftui.core.aio import in_thread

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")

_MARKS = "_vftui_marks"


@dataclass(frozen=True, slots=True)
class Mark:
    kind: str
    priority: int = 0
    weight: float = 1.0
    name: str | None = None


@dataclass(frozen=True, slots=True)
class Handler:
    name: str
    function: Callable[..., Any]
    weight: float
    priority: int = 0


class overridable(Generic[T]):
    """A property that an instance may replace: a subclass may already use its name for an attribute."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, owner: object, _: type) -> T:
        return cast(T, self) if owner is None else self._compute(owner)


def _marking(mark: Mark, function: Any) -> Any:
    def apply(target: F) -> F:
        vars(getattr(target, "__func__", target)).setdefault(_MARKS, []).append(mark)
        return target

    if function is not None and not callable(function):
        raise TypeError(f"@{mark.kind} takes its options by name, not {function!r}")
    return apply if function is None else apply(function)


@overload
def reward(function: F, /) -> F: ...
@overload
def reward(*, weight: float = 1.0, priority: int = 0) -> Callable[[F], F]: ...
def reward(function: Any = None, /, *, weight: float = 1.0, priority: int = 0) -> Any:
    """Score a rollout. Takes any of `task`, `trace` and `runtime`; returns a number or a dict of them."""
    return _marking(Mark("reward", priority, weight), function)


@overload
def metric(function: F, /) -> F: ...
@overload
def metric(*, priority: int = 0) -> Callable[[F], F]: ...
def metric(function: Any = None, /, *, priority: int = 0) -> Any:
    """Like `reward`, but it is only reported. Metrics run first, so a reward may read `trace.metrics`."""
    return _marking(Mark("metric", priority), function)


@overload
def group_reward(function: F, /) -> F: ...
@overload
def group_reward(*, weight: float = 1.0, priority: int = 0) -> Callable[[F], F]: ...
def group_reward(function: Any = None, /, *, weight: float = 1.0, priority: int = 0) -> Any:
    """Score a task's rollouts against each other. Takes `task` and `traces`; returns a number for each trace."""
    return _marking(Mark("group_reward", priority, weight), function)


@overload
def stop(function: F, /) -> F: ...
@overload
def stop(*, priority: int = 0) -> Callable[[F], F]: ...
def stop(function: Any = None, /, *, priority: int = 0) -> Any:
    """End the rollout by returning True; it is then scored. It is given the trace before every model call, unless
    a parameter is annotated as a `Request`, a `Response` or a `ToolCall`."""
    return _marking(Mark("stop", priority), function)


@overload
def intercept(function: F, /) -> F: ...
@overload
def intercept(*, priority: int = 0) -> Callable[[F], F]: ...
def intercept(function: Any = None, /, *, priority: int = 0) -> Any:
    """Rewrite what passes between harness and model. A parameter's annotation says what it is given: a
    `ToolMessage`, an `AssistantMessage`, a whole `Request` or a `Response`. Return a replacement, or None.
    Given a `ToolCall`, return text to deny the call, which becomes its result."""
    return _marking(Mark("intercept", priority), function)


@overload
def tool(function: F, /) -> F: ...
@overload
def tool(*, name: str | None = None) -> Callable[[F], F]: ...
def tool(function: Any = None, /, *, name: str | None = None) -> Any:
    """Offer a toolset's method to the model. Its docstring and type hints are what the model is told."""
    return _marking(Mark("tool", name=name), function)


def handlers(owner: object, kind: str) -> list[Handler]:
    """The marked methods of `owner`, and what a task's config plugs in: highest priority first, then by name."""
    own = [
        Handler(mark.name or attribute, getattr(owner, attribute), mark.weight, mark.priority)
        for attribute, mark in marks(type(owner), kind)
    ]
    with_plugged = getattr(owner, "_vftui_with_plugged", None)
    return with_plugged(kind, own) if with_plugged else own


def mark_on(function: Callable[..., Any], kind: str) -> Mark:
    """The options that a function's decorator of this kind gave it, or else the defaults."""
    return next((mark for mark in getattr(function, _MARKS, ()) if mark.kind == kind), Mark(kind))


def marks(cls: type, kind: str) -> list[tuple[str, Mark]]:
    """The names of a class's methods that have this decorator, with its options, in the order that they run."""
    return _marks(cls, kind)  # mypy does not take a class as Hashable, which `cache` asks of its callers.


@cache
def _marks(cls: type, kind: str) -> list[tuple[str, Mark]]:
    members = {name: member for ancestor in reversed(cls.__mro__) for name, member in vars(ancestor).items()}
    found = [
        (name, mark)
        for name, member in members.items()
        for mark in getattr(getattr(member, "__func__", member), _MARKS, ())
        if mark.kind == kind
    ]
    return sorted(found, key=lambda pair: (-pair[1].priority, pair[0]))


async def call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Await an async function, or run a plain one on a thread so that it cannot stall other rollouts."""
    if inspect.iscoroutinefunction(function):
        return await function(*args, **kwargs)
    result = await in_thread(partial(function, *args, **kwargs))
    return await result if inspect.isawaitable(result) else result


async def inject(function: Callable[..., Any], available: Mapping[str, Any]) -> Any:
    return await call(
        function, **{name: available[name] for name in parameters(function) if name in available}
    )


def parameters(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    """A function's parameters that can be passed by name, without `self`."""
    return _parameters(getattr(function, "__func__", function), inspect.ismethod(function))


def unmet(function: Callable[..., Any], available: Collection[str]) -> list[str]:
    """The parameters that have no default and are not on offer."""
    return [
        name for name, p in parameters(function).items() if p.default is p.empty and name not in available
    ]


@lru_cache(maxsize=1024)
def _parameters(function: Callable[..., Any], bound: bool) -> Mapping[str, inspect.Parameter]:
    declared = list(inspect.signature(function).parameters.values())[bound:]
    return {p.name: p for p in declared if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}
