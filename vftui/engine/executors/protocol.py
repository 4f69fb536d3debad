"""What the engine and a worker tell each other."""

import copy
import io
import pickle
import sys
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cache
from importlib import import_module
from operator import attrgetter
from pathlib import Path
from typing import Any

from vftui.clients.budget import CallSize, Charge
from vftui.clients.gate import Stop
from vftui.clients.replay import ReplayCache
from vftui.core.errors import Error
from vftui.core.text import Json
from vftui.core.timing import Phase
from vftui.core.trace import Trace, TraceTask
from vftui.store.connection import Row

Key = tuple[int, int]
"""A rollout's id and the number of the attempt."""


@dataclass(frozen=True, slots=True)
class WorkerSpec:
    """All that a worker needs to load the run's tasks for itself."""

    version: str
    config: Json
    files: bytes
    """A zip of the files that the config names, each under its absolute path."""
    shipped: list[str]
    cwd: str
    variables: dict[str, str] = field(repr=False)
    """Keys among them. They travel in the call, and are never part of Ray's settings or logs."""

    def without_variables(self) -> "WorkerSpec":
        return replace(self, variables={})


@dataclass(frozen=True, slots=True)
class Start:
    key: Key
    task_id: int
    name: str
    position: int
    data_hash: bytes
    replay_cache: ReplayCache
    run_uid: str
    owner: str
    earlier_owners: tuple[str, ...]


@dataclass(slots=True)
class WorkerCommands:
    starts: list[Start] = field(default_factory=list)
    cancels: dict[Key, bool] = field(default_factory=dict)
    """True where the user cancelled the rollout; else it is left unfinished."""
    watched: set[Key] = field(default_factory=set)
    committed: int = 0
    """The latest ticket whose writes are in the store."""
    paused: bool = False
    stop: Stop | None = None
    granted: list[int] = field(default_factory=list)
    """The reservations whose calls may now be sent."""


@dataclass(frozen=True, slots=True)
class Ending:
    key: Key
    error: Error | None
    trace: bytes | None
    """Only of one that waits for its group, which the engine scores."""
    lost: bool = False


@dataclass(slots=True)
class WorkerUpdate:
    writes: dict[tuple[str, Hashable], Row] = field(default_factory=dict)
    ticket: int = 0
    states: dict[Key, tuple[Phase, bool]] = field(default_factory=dict)
    """The phase of each attempt that changed, and whether it is waiting."""
    live_text: dict[Key, str] = field(default_factory=dict)
    endings: list[Ending] = field(default_factory=list)
    logs: list[tuple[str, int, str]] = field(default_factory=list)
    in_flight: int = 0
    reservations: dict[int, tuple[CallSize, float]] = field(default_factory=dict)
    """The calls that wait on the budget, by a number that the worker gives them."""
    charges: dict[int, Charge | None] = field(default_factory=dict)
    stop: Stop | None = None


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
