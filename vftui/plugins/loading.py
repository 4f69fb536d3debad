"""Imports a plugin's code, explains a failure in terms of the author's file, and reads a class's type arguments."""

import importlib
import importlib.util
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar, cast, get_args, get_origin

from vftui.core.errors import InputError, describe
from vftui.core.text import content_key

_OWN_FOLDER = str(Path(__file__).parent.parent)

T = TypeVar("T")


def import_object(reference: str) -> Any:
    module, _, name = reference.partition(":")
    return getattr(importlib.import_module(module), name)


def path_from(folder: Path, written: str | Path) -> Path:
    """An absolute path. Unlike pathlib, this does not raise on a loop of links or on `~` before an unknown name."""
    return Path(os.path.realpath(folder / os.path.expanduser(written)))  # noqa: PTH111


def import_path(path: Path) -> ModuleType:
    """Import a `.py` file or a package's folder. The modules beside it become importable too."""
    source = path / "__init__.py" if path.is_dir() else path
    name = path.stem
    if _origin(name) not in (None, str(source)):
        name = f"{name}_{content_key(str(source))[:8]}"
    if name in sys.modules:
        return sys.modules[name]
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    spec = importlib.util.spec_from_file_location(name, source)
    if spec is None or spec.loader is None:
        raise ImportError(f"{source} is not a Python module")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        # From source each time: bytecode is trusted by size and second, and can miss a quick edit to a reward.
        exec(compile(source.read_bytes(), source, "exec", dont_inherit=True), vars(module))
    except BaseException:
        del sys.modules[name]
        raise
    return module


def _origin(name: str) -> str | None:
    """The file of the module that already answers to `name`, which must not be shadowed."""
    try:
        spec = importlib.util.find_spec(name)
    except (ImportError, ValueError):
        return "unusable"
    return spec.origin if spec else None


def is_installed(name: str) -> bool:
    return _origin(name) not in (None, "unusable")


def explain(error: BaseException) -> str:
    """The error, and the deepest line of the author's code that led to it."""
    if isinstance(error, SyntaxError) and error.filename:
        return f"{error.filename}:{error.lineno}: SyntaxError: {error.msg}"
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith((_OWN_FOLDER, "<"))
    ]
    libraries = (f"{sys.prefix}/lib", f"{sys.base_prefix}/lib")
    frames = [frame for frame in frames if not frame.filename.startswith(libraries)] or frames
    return f"{frames[-1].filename}:{frames[-1].lineno}: {describe(error)}" if frames else describe(error)


@contextmanager
def as_input_error(what_failed: str) -> Iterator[None]:
    """Turn whatever an author's code raises into an InputError that points to their line."""
    try:
        yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(f"{what_failed}: {explain(error)}") from error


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
