"""Carries a trace that waits for its group from a worker to the engine, which scores it."""

import copy
import io
import pickle
import sys
from functools import cache
from importlib import import_module
from operator import attrgetter
from pathlib import Path
from typing import Any

from vftui.core.trace import Trace, TraceTask


def pack_trace(trace: Trace[Any, Any], root: Path) -> bytes:
    """`root` holds the shipped files. Their modules may have other names in the engine, so classes go by file."""

    class Pickler(pickle.Pickler):
        def persistent_id(self, value: object) -> tuple[str, str, str] | None:
            if not isinstance(value, type) or "<locals>" in value.__qualname__:
                return None
            file = _file_of(value.__module__)
            if not file.startswith(f"{root}/"):
                return None
            return file.removeprefix(str(root)), value.__module__, value.__qualname__

    bare, packed = copy.copy(trace), io.BytesIO()
    del bare.task  # The engine has its own.
    Pickler(packed).dump(bare)
    return packed.getvalue()


def unpack_trace(data: bytes, task: TraceTask[Any]) -> Trace[Any, Any]:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, named: tuple[str, str, str]) -> type:
            return _own_class(*named)

    trace: Trace[Any, Any] = Unpickler(io.BytesIO(data)).load()
    trace.task = task
    return trace


@cache
def _own_class(file: str, workers_name: str, qualified_name: str) -> type:
    module = next((name for name in list(sys.modules) if _file_of(name) == file), workers_name)
    found: type = attrgetter(qualified_name)(import_module(module))
    return found


def _file_of(module: str) -> str:
    # Not getattr, which would make a lazy module import things.
    return str(getattr(sys.modules.get(module), "__dict__", {}).get("__file__"))
