"""What every rollout of a run shares."""

from dataclasses import dataclass

from vftui.clients.connections import Connections
from vftui.clients.gate import Gate
from vftui.clients.replay import Record
from vftui.engine.disk import DiskWatch
from vftui.engine.plan import Plan
from vftui.interception.pool import ServerPool
from vftui.store.writer import Sink
from vftui.tasks.task import AnyTask


@dataclass(frozen=True, slots=True, kw_only=True)
class Workshop:
    plan: Plan
    run_uid: str
    owner: str
    earlier_owners: tuple[str, ...] = ()
    sink: Sink
    gate: Gate
    disk: DiskWatch
    connections: Connections
    pool: ServerPool


@dataclass(frozen=True, slots=True, kw_only=True)
class Job:
    """One attempt at one rollout, ready to run."""

    rollout_id: int
    task_id: int
    position: int
    """The task's place on the shelf."""
    name: str
    attempt: int
    task: AnyTask
    record: Record
    group: range | None = None
    """The ids of the rollouts that it is scored with, where those are not all of its task's."""
