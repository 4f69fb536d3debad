"""The rollouts that have yet to start. They are rows in the store, read a page at a time."""

from collections import deque
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from vftui.clients.replay import EarlierAttempt, ReplayCache
from vftui.control.launch import ReplayMode
from vftui.engine.context import Job, RunContext
from vftui.engine.plan.task_cache import TaskCache
from vftui.engine.rollout.episode import Attempt
from vftui.store.reader import RunReader
from vftui.tasks.task import AnyTask

_PENDING = """SELECT r.id, r.task_id, r.number, t.ref, r.attempt, r.replay_from
              FROM rollouts r JOIN tasks t ON t.id = r.task_id WHERE r.phase = 'pending' AND r.counted"""


class _Pending(NamedTuple):
    id: int
    task_id: int
    number: int
    ref: str
    attempt: int
    replay_from: int


class RolloutQueue:
    takes_requests = False
    """Whether more may come at any time, so that the run goes on while there is nothing to do."""

    def __init__(
        self,
        reader: RunReader,
        tasks: TaskCache,
        positions: Sequence[int] | Mapping[int, int],
        replay: ReplayMode,
    ) -> None:
        """`positions` gives each task's place on the shelf, by its id in the store."""
        self._reader = reader
        self._task_cache = tasks
        self._positions = positions
        self._strict = replay == "strict"
        self._page: deque[_Pending] = deque()
        self._after: tuple[int, int] | None = (-1, -1)
        self._taken_early: set[int] = set()
        self._latest: tuple[int, AnyTask] | None = None

    def is_empty(self) -> bool:
        while not self._page and self._after is not None:
            query = f"{_PENDING} AND (r.task_id, r.number) > (?, ?) ORDER BY r.task_id, r.number LIMIT 256"
            rows = [_Pending(*row) for row in self._reader.query(query, *self._after)]
            self._after = (rows[-1].task_id, rows[-1].number) if rows else None
            self._page.extend(row for row in rows if row.id not in self._taken_early)
        return not self._page

    def take(self) -> Job:
        return self._job(self._page.popleft())

    def context_for(self, job: Job, context: RunContext) -> RunContext:
        return context

    def note_end(self, attempt: Attempt) -> None:
        """The scheduler is through with it, however it went."""

    def take_early(self, rollout_id: int) -> Job:
        """Out of turn. The rollout must be pending."""
        self._drop(rollout_id)
        self._taken_early.add(rollout_id)
        return self._job(self._pending(rollout_id)[0])

    def _job(self, row: _Pending) -> Job:
        # A task's rollouts come one after another, and share its instance.
        if self._latest is None or self._latest[0] != row.task_id:
            self._latest = row.task_id, self._task_cache.task(self._positions[row.task_id])
        return Job(
            rollout_id=row.id,
            task_id=row.task_id,
            position=self._positions[row.task_id],
            name=f"{row.ref}-{row.number}",
            attempt=row.attempt,
            task=self._latest[1],
            replay_cache=ReplayCache(self._earlier_attempts(row), self._strict),
        )

    def put_first(self, rollout_ids: Sequence[int]) -> None:
        """For rollouts that were made pending again while the run was live."""
        for rollout_id in reversed(rollout_ids):
            self._drop(rollout_id)
            self._taken_early.discard(rollout_id)
            for row in self._pending(rollout_id):
                if self._after is None or (row.task_id, row.number) <= self._after:
                    self._page.appendleft(row)

    def _pending(self, rollout_id: int) -> list[_Pending]:
        return [_Pending(*row) for row in self._reader.query(f"{_PENDING} AND r.id = ?", rollout_id)]

    def _drop(self, rollout_id: int) -> None:
        self._page = deque(row for row in self._page if row.id != rollout_id)

    def _earlier_attempts(self, row: _Pending) -> list[EarlierAttempt]:
        reader = self._reader
        return [
            EarlierAttempt(number, reader.attempt(row.id, number).trace, reader.bodies(row.id, number))
            for number in range(row.replay_from, row.attempt)
        ]
