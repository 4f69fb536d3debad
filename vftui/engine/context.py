"""What every rollout of a run shares."""

import logging
import resource
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from vftui.clients.gate import RunGate
from vftui.clients.pool import ClientPool
from vftui.clients.replay.cache import ReplayCache
from vftui.core.task_data import TaskData
from vftui.engine.disk import DiskWatch
from vftui.engine.plan.plan import EvalPlan
from vftui.interception.server import ServerPool
from vftui.store.writer import Sink
from vftui.tasks.judges.context import BaselineReply
from vftui.tasks.task import AnyTask

log = logging.getLogger(__name__)

_FILES_A_ROLLOUT = 8

RunKey = tuple[str, str, int]
"""An agent's name, its task's prompts, and how many of its runs in the attempt had those prompts before."""


@dataclass(frozen=True, slots=True, kw_only=True)
class RunContext:
    """The services that every rollout of a run shares, in the engine or on one worker."""

    run_uid: str
    owner: str
    earlier_owners: tuple[str, ...] = ()
    sink: Sink
    gate: RunGate
    disk: DiskWatch
    clients: ClientPool
    pool: ServerPool
    hidden: Callable[[], tuple[Path, ...]] = tuple
    """The run's folders, where they are now. No isolated runtime may show them."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Job:
    """One attempt at one rollout, ready to run."""

    plan: EvalPlan
    rollout_id: int
    task_id: int
    position: int
    """The task's place in the plan's tasks."""
    name: str
    attempt: int
    task: AnyTask
    replay_caches: dict[RunKey, ReplayCache]
    """The stored replies that no run of an agent has taken yet, those of the latest attempt first."""
    lent: set[RunKey] = field(default_factory=set)
    """Those of `replay_caches` that a run with other prompts is using."""
    group: range | None = None
    """The ids of the rollouts that it is scored with, where those are not all of its task's."""
    is_regrade: bool = False
    """Its agents may only be given their recorded replies."""
    baselines: dict[str, BaselineReply] = field(default_factory=dict)
    """The reply of another run that it is compared with, by the judge's name."""

    @property
    def group_key(self) -> tuple[int, int]:
        return self.plan.id, self.task_id

    def take_replay_cache(self, agent: str, data: TaskData) -> ReplayCache:
        """That of the agent's run on these prompts, or else of its next, whose prompts may differ only by noise.

        That one is only lent: in a replay, runs may begin in another order, and its own may be yet to come.
        """
        if not (keys := [key for key in self.replay_caches if key[0] == agent]):
            return ReplayCache()
        prompts = prompts_of(data)
        if same := [key for key in keys if key[1] == prompts]:
            return self.replay_caches.pop(same[0])
        if self.is_regrade:  # It has no new runs.
            return self.replay_caches.pop(keys[0])
        if not (free := [key for key in keys if key not in self.lent]):
            return ReplayCache()
        self.lent.add(free[0])
        return self.replay_caches[free[0]]


def prompts_of(data: TaskData) -> str:
    return repr((data.system_prompt, data.prompt))


def raise_file_limit(concurrency: int) -> None:
    """Make room for as many sockets and pipes as the concurrency needs."""
    wanted = 256 + concurrency * _FILES_A_ROLLOUT
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY or soft >= wanted:
        return
    allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
        soft = allowed
    if soft < 64 + concurrency:
        log.warning(
            "only %d files may be open, too few for %d rollouts at once. Run: ulimit -n %d",
            soft,
            concurrency,
            wanted,
        )
