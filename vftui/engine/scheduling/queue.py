"""The rollouts that have yet to start. They are rows in the store, read a page at a time."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from vftui.clients.replay.cache import EarlierAttempt, ReplayCache
from vftui.clients.replay.recording import Recording, RegradeRecording
from vftui.engine.context import Job, RunKey, prompts_of
from vftui.engine.plan.plan import EvalPlan
from vftui.engine.rescoring.checks import scores_from_runtime
from vftui.engine.rollout.episode_run import EpisodeRun
from vftui.store.queries.scheduling import PendingRollout, pending_after, pending_by_id
from vftui.store.reader import RunReader
from vftui.store.rows import rollout_name
from vftui.tasks.task import AnyTask


@dataclass(slots=True)
class _EvalQueue:
    """One eval's next page of pending rollouts."""

    after: tuple[int, ...] | None
    """The place that the page was read up to. None once no further page can come."""
    page: deque[PendingRollout] = field(default_factory=deque)
    last_task: int = -1
    is_stopped: bool = False


class RolloutQueue:
    """Gives out pending rollouts in the order of their tasks. Evals take turns: the one furthest behind goes next."""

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
        run = reader.info()
        self._recording = RegradeRecording if run.regraded_from else Recording if run.forked_from else None
        """The cache for a run whose first attempts are copies of another's, and are always played."""
        self._evals = {
            plan.id: _EvalQueue(None if self.takes_requests else (-1, plan.id, -1)) for plan in plans
        }
        self._taken_early: set[int] = set()
        self._latest: tuple[tuple[int, ...], AnyTask] | None = None

    def ready_evals(self) -> list[int]:
        """The ids of the evals that have a rollout to start."""
        for own in self._evals.values():
            while not (own.page or own.is_stopped) and own.after is not None:
                rows = pending_after(self._reader, own.after)
                own.after = rows[-1][:3] if rows else None
                own.page.extend(row for row in rows if row.id not in self._taken_early)
        return [eval_id for eval_id, own in self._evals.items() if own.page and not own.is_stopped]

    def take(self, among: Iterable[int]) -> Job:
        """The next rollout of these, which must be among `ready_evals`."""
        heads = (self._evals[eval_id].page[0] for eval_id in among)
        row = min(heads, key=lambda row: self._position_of(row.eval_id, row.task_id))
        own = self._evals[row.eval_id]
        own.last_task = max(own.last_task, row.task_id)
        return self._job(own.page.popleft())

    def take_early(self, rollout_id: int) -> Job:
        """Take a pending rollout out of turn."""
        [row] = pending_by_id(self._reader, rollout_id)
        self._drop(row)
        self._taken_early.add(rollout_id)
        return self._job(row)

    def put_first(self, rollout_ids: Sequence[int]) -> None:
        """Queue rollouts that were made pending again while the run was live."""
        for rollout_id in reversed(rollout_ids):
            self._taken_early.discard(rollout_id)
            for row in pending_by_id(self._reader, rollout_id):
                self._drop(row)
                if (own := self._evals[row.eval_id]).after is None or row[:3] <= own.after:
                    own.page.appendleft(row)

    def stop_eval(self, eval_id: int) -> None:
        """Give out no more of an eval."""
        self._evals[eval_id].is_stopped = True

    def last_task_taken(self, eval_id: int) -> int:
        return self._evals[eval_id].last_task

    def drop_skipped(self, eval_id: int) -> None:
        own = self._evals[eval_id]
        own.page = deque(row for row in own.page if pending_by_id(self._reader, row.id))

    def note_end(self, episode: EpisodeRun) -> None:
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
            replay_caches=self._replay_caches(row, self._latest[1]),
            is_regrade=self._recording is RegradeRecording,
            baselines={
                name: reply
                for name, each in plan.baselines.items()
                if (reply := each.reply(position, row.number))
            },
        )

    def _drop(self, dropped: PendingRollout) -> None:
        own = self._evals[dropped.eval_id]
        own.page = deque(row for row in own.page if row.id != dropped.id)

    def _replay_caches(self, row: PendingRollout, task: AnyTask) -> dict[RunKey, ReplayCache]:
        """One for each run of each agent, so that agents with like prompts never get each other's replies."""
        earlier: defaultdict[RunKey, list[EarlierAttempt]] = defaultdict(list)
        attempts = {*range(row.replay_from, row.attempt), *([1] if self._recording else [])}
        for attempt in sorted(attempts, reverse=True):
            traces = self._reader.attempt(row.id, attempt).traces
            names = [(each.agent, prompts_of(each.trace.task.data)) for each in traces]
            for number, stored in enumerate(traces):
                key = *names[number], names[:number].count(names[number])
                earlier[key].append(
                    EarlierAttempt(attempt, stored.trace, self._reader.bodies(row.id, attempt, number))
                )
        if self._recording:
            words_count = not scores_from_runtime(task)
            return {
                key: self._recording(own[::-1], self._strict, words_count)
                for key, own in earlier.items()
                if own[-1].number == 1
            }
        return {key: ReplayCache(own[::-1], self._strict) for key, own in earlier.items()}
