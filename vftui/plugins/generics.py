"""Reads the type arguments of a plugin class, such as the config type in `Taskset[MyTask, MyConfig]`."""

from functools import cache
from typing import Any, TypeVar, cast, get_args, get_origin

T = TypeVar("T")


def type_argument(cls: type, base: type[T]) -> type[T]:
    """The first type argument that subclasses `base`, from the most derived class up; else `base`."""
    return cast("type[T]", _find(cls, cast("Any", base)))


@cache
def _find(cls: type, base: type) -> type:
    for ancestor in cls.__mro__:
        for alias in vars(ancestor).get("__orig_bases__", ()):
            for argument in get_args(alias):
                found = get_origin(argument) or argument
                # `base` itself is what an omitted argument defaults to, so it must not hide a parent's.
                if isinstance(found, type) and issubclass(found, base) and found is not base:
                    return found
    return base
