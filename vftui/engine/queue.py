"""The rollouts that have yet to start. They are rows in the store, read a page at a time."""

from collections import defaultdict, deque
from collections.abc import Callable, Sequence

from vftui.clients.replay import EarlierAttempt, ReplayCache
from vftui.engine.context import Job, RunKey
from vftui.engine.plan.plan import EvalPlan
from vftui.engine.rollout.episode import Episode
from vftui.store.lifecycle import PendingRollout, pending_after, pending_by_id
from vftui.store.reader import RunReader
from vftui.store.rows import rollout_name
from vftui.tasks.task import AnyTask


class RolloutQueue:
    """Gives out pending rollouts in the order of their tasks. Evals take turns, task by task."""

    takes_requests = False
    """Whether more may come at any time, so that the run goes on while there is nothing to do."""

    def __init__(
        self,
        reader: RunReader,
        plans: list[EvalPlan],
        position_of: Callable[[int, int], int],
        strict: bool = False,
    ) -> None:
        """`position_of` takes an eval's id and a task's, and gives the task's place in that eval's plan."""
        self._reader = reader
        self._plans = {plan.id: plan for plan in plans}
        self._position_of = position_of
        self._strict = strict
        self._page: deque[PendingRollout] = deque()
        self._after: tuple[int, ...] | None = None if self.takes_requests else (-1, -1, -1)
        self._taken_early: set[int] = set()
        self._latest: tuple[tuple[int, ...], AnyTask] | None = None

    def is_empty(self) -> bool:
        while not self._page and self._after is not None:
            rows = pending_after(self._reader, self._after)
            self._after = rows[-1][:3] if rows else None
            self._page.extend(row for row in rows if row.id not in self._taken_early)
        return not self._page

    def take(self) -> Job:
        return self._job(self._page.popleft())

    def take_early(self, rollout_id: int) -> Job:
        """Take a pending rollout out of turn."""
        self._drop(rollout_id)
        self._taken_early.add(rollout_id)
        return self._job(pending_by_id(self._reader, rollout_id)[0])

    def put_first(self, rollout_ids: Sequence[int]) -> None:
        """Queue rollouts that were made pending again while the run was live."""
        for rollout_id in reversed(rollout_ids):
            self._drop(rollout_id)
            self._taken_early.discard(rollout_id)
            for row in pending_by_id(self._reader, rollout_id):
                if self._after is None or row[:3] <= self._after:
                    self._page.appendleft(row)

    def note_end(self, episode: Episode) -> None:
        """Called when an episode has given up its place, whether it ended or not."""

    def _job(self, row: PendingRollout) -> Job:
        plan, position = self._plans[row.eval_id], self._position_of(row.eval_id, row.task_id)
        # A task's rollouts come one after another, and share its instance.
        if self._latest is None or self._latest[0] != row[:2]:
            self._latest = row[:2], plan.tasks.task(position)
        return Job(
            plan=plan,
            rollout_id=row.id,
            task_id=row.task_id,
            position=position,
            name=rollout_name(row.eval_id, row.ref, row.number),
            attempt=row.attempt,
            task=self._latest[1],
            replay_caches=self._replay_caches(row),
        )

    def _drop(self, rollout_id: int) -> None:
        self._page = deque(row for row in self._page if row.id != rollout_id)

    def _replay_caches(self, row: PendingRollout) -> dict[RunKey, ReplayCache]:
        """One for each run of each agent, so that agents with like prompts never get each other's replies."""
        earlier: defaultdict[RunKey, list[EarlierAttempt]] = defaultdict(list)
        for attempt in reversed(range(row.replay_from, row.attempt)):
            traces = self._reader.attempt(row.id, attempt).traces
            names = [(each.agent, repr(each.trace.task.data.prompt)) for each in traces]
            for number, stored in enumerate(traces):
                key = *names[number], names[:number].count(names[number])
                earlier[key].append(
                    EarlierAttempt(attempt, stored.trace, self._reader.bodies(row.id, attempt, number))
                )
        return {key: ReplayCache(attempts[::-1], self._strict) for key, attempts in earlier.items()}
