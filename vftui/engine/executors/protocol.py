"""What the engine and a worker tell each other."""

import copy
import io
import pickle
import sys
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from operator import attrgetter
from pathlib import Path
from typing import Any

from vftui.clients.budget import CallSize, Charge
from vftui.clients.gate import Stop
from vftui.clients.replay.cache import ReplayCache
from vftui.core.errors import Error
from vftui.core.text import Json
from vftui.core.timing import Phase
from vftui.core.traces.trace import Trace
from vftui.engine.context import RunKey
from vftui.engine.rollout.agent_run import AgentRun
from vftui.engine.rollout.outcome import Outcome
from vftui.store.connection import Row
from vftui.tasks.judges.context import BaselineReply

Key = tuple[int, int]
"""A rollout's id and the number of the attempt."""


@dataclass(frozen=True, slots=True)
class WorkerSpec:
    """All that a worker needs to load the run's tasks for itself."""

    version: str
    evals: dict[int, list[Json]]
    """Each eval's config and labels, by its id."""
    files: bytes
    """A zip of the files that the config names, each under its absolute path."""
    shipped: list[str]
    cwd: str
    variables: dict[str, str] = field(repr=False)
    """Keys among them. They travel in the call, and are never part of Ray's settings or logs."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Start:
    """A job, as a worker is told of it."""

    key: Key
    eval_id: int
    task_id: int
    name: str
    position: int
    data_hash: bytes
    replay_caches: dict[RunKey, ReplayCache]
    is_regrade: bool
    baselines: dict[str, BaselineReply]
    run_uid: str
    owner: str
    earlier_owners: tuple[str, ...]


@dataclass(slots=True)
class WorkerCommands:
    """What the engine has to tell a worker since its last commands."""

    starts: list[Start] = field(default_factory=list)
    cancels: dict[Key, bool] = field(default_factory=dict)
    """True where the user cancelled the rollout; else it is left unfinished."""
    watched: set[Key] = field(default_factory=set)
    committed: int = 0
    """The latest ticket whose writes are in the store."""
    paused: bool = False
    stop: Stop | None = None
    eval_stops: dict[int, Stop] = field(default_factory=dict)
    granted: list[int] = field(default_factory=list)
    """The reservations whose calls may now be sent."""
    waits_for_room: bool = field(default=False, kw_only=True)


@dataclass(frozen=True, slots=True)
class EpisodeState:
    """What the engine needs to know of an episode that is running on a worker."""

    phase: Phase
    is_waiting: bool = False
    is_held: bool = False
    is_queued: bool = False
    failing_since: float | None = None
    live_text: str = ""
    """Only while someone watches it."""


@dataclass(frozen=True, slots=True)
class Ending:
    """How an episode on a worker has ended."""

    key: Key
    outcome: Outcome = Outcome.UNFINISHED
    error: Error | None = None
    traces: bytes | None = None
    """Only of an episode that waits for its group, which the engine scores."""
    failures: list[tuple[str | None, Error]] = field(default_factory=list)


@dataclass(slots=True)
class WorkerReport:
    """What a worker has to tell the engine since its last report."""

    writes: dict[tuple[str, Hashable], Row] = field(default_factory=dict)
    ticket: int = 0
    states: dict[Key, EpisodeState] = field(default_factory=dict)
    """Those that have changed."""
    endings: list[Ending] = field(default_factory=list)
    logs: list[tuple[str, int, str]] = field(default_factory=list)
    in_flight: int = 0
    reservations: dict[int, tuple[CallSize, float]] = field(default_factory=dict)
    """The calls that wait on the budget, by a number that the worker gives them."""
    charges: dict[int, Charge | None] = field(default_factory=dict)
    stop: Stop | None = None
    eval_stops: dict[int, Stop] = field(default_factory=dict)


def pack_traces(runs: list[AgentRun], root: Path) -> bytes:
    """Pickle each run's agent and trace.

    `root` holds the shipped files. Their modules may have other names in the engine, so classes go by file.
    """

    class Pickler(pickle.Pickler):
        def persistent_id(self, value: object) -> tuple[str, str, str] | None:
            if not isinstance(value, type) or "<locals>" in value.__qualname__:
                return None
            file = _file_of(value.__module__)
            if not file.startswith(f"{root}/"):
                return None
            return file.removeprefix(str(root)), value.__module__, value.__qualname__

    traces, packed = [(run.agent.name, copy.copy(run.trace)) for run in runs], io.BytesIO()
    for run, (_, trace) in zip(runs, traces, strict=True):
        if run.task is run.job.task:
            del trace.task  # The engine has its own.
    Pickler(packed).dump(traces)
    return packed.getvalue()


def unpack_traces(data: bytes) -> list[tuple[str, Trace[Any, Any]]]:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, named: tuple[str, str, str]) -> type:
            return _own_class(*named)

    return list(Unpickler(io.BytesIO(data)).load())


@cache
def _own_class(file: str, workers_name: str, qualified_name: str) -> type:
    module = next((name for name in list(sys.modules) if _file_of(name) == file), workers_name)
    found: type = attrgetter(qualified_name)(import_module(module))
    return found


def _file_of(module: str) -> str:
    # Not getattr, which would make a lazy module import things.
    return str(getattr(sys.modules.get(module), "__dict__", {}).get("__file__"))
