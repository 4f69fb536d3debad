"""Calls an author's function with the arguments that it names."""

import inspect
from collections.abc import Callable, Collection, Mapping
from functools import lru_cache, partial
from typing import Any

from vftui.core.threads import in_thread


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
    """Those that can be passed by name, without `self`."""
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
