"""Turns requests into rollouts of the engine's run, and hands each back once it is stored."""

import asyncio
import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from vftui.core.errors import InputError
from vftui.core.timing import DONE_PHASES
from vftui.engine.commands import ControlCommands
from vftui.engine.context import Job, RunContext
from vftui.engine.engine import Engine
from vftui.engine.queue import RolloutQueue, _Pending
from vftui.engine.rollout.episode import Attempt
from vftui.store.rows import StoredAttempt
from vftui.store.schema import NEXT_SEQ
from vftui.training.serve.policies import Policies, Policy
from vftui.training.serve.tasks import MOST_GENERATED, ServedTasks

MOST_OPEN_ROLLOUTS = 100_000

# A task's id is its index, and its rollouts are numbered on from one request to the next.
_ADD_TASK = """INSERT OR IGNORE INTO tasks (id, idx, key, title, type, data, ref) VALUES (?1, ?2, ?3, ?4, ?5, ?6,
               CASE WHEN EXISTS (SELECT 1 FROM tasks WHERE ref = '' || ?2) THEN ?2 || '.' || ?1 ELSE '' || ?2 END)"""
_ADD_ROLLOUT = f"""INSERT INTO rollouts (id, task_id, number, seq) VALUES
                   (?1, ?2, (SELECT coalesce(max(number), -1) + 1 FROM rollouts WHERE task_id = ?2), {NEXT_SEQ})"""


@dataclass(eq=False)
class _PendingRequest:
    ids: range
    context: RunContext
    ended: dict[int, Attempt] = field(default_factory=dict)
    called_off: bool = False
    changed: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def is_done(self) -> bool:
        ended = self.ended.values()
        return len(ended) == len(self.ids) and all(attempt.phase in DONE_PHASES for attempt in ended)


class RequestQueue(RolloutQueue):
    """It takes the place of the engine's backlog, so pause, budget, retries and groups work as in any run."""

    takes_requests = True

    def __init__(self, engine: Engine, tasks: ServedTasks, policies: Policies) -> None:
        super().__init__(engine.reader, tasks, range(max(len(tasks), MOST_GENERATED)), "lenient")
        self._after = None  # Rollouts are handed in, not read by the page.
        self._engine = engine
        self._policies = policies
        self._orders: dict[int, _PendingRequest] = {}
        self._requeued: set[int] = set()
        self._work: set[asyncio.Task[list[StoredAttempt]]] = set()
        self._next_id = 1
        self._closed = False
        engine.scheduler.queue = self

    async def run(self, index: int, count: int, policy: Policy) -> list[StoredAttempt]:
        """Cancelling this cancels the rollouts. Raises InputError for a request that cannot be served."""
        self._require_open()
        context = await self._policies.take(self._engine.context, policy)
        order = _PendingRequest(range(self._next_id, self._next_id + count), context)
        self._next_id += count
        work = asyncio.create_task(self._process(order, index))
        self._work.add(work)
        work.add_done_callback(self._forget)
        try:
            return await asyncio.shield(work)
        except asyncio.CancelledError:
            order.called_off = True
            order.changed.set()
            raise

    async def close(self) -> None:
        """Once the engine has ended: what is not done by now never will be."""
        self._closed = True
        for order in self._orders.values():
            order.changed.set()
        if self._work:
            await asyncio.wait(self._work)

    def context_for(self, job: Job, context: RunContext) -> RunContext:
        return self._orders[job.rollout_id].context

    def put_first(self, rollout_ids: Sequence[int]) -> None:
        self._requeued.update(rollout_ids)
        super().put_first(rollout_ids)

    def note_end(self, attempt: Attempt) -> None:
        rollout_id = attempt.job.rollout_id
        self._taken_early.discard(rollout_id)
        if rollout_id in self._requeued:
            self._requeued.remove(rollout_id)
        elif order := self._orders.get(rollout_id):
            order.ended[rollout_id] = attempt
            order.changed.set()

    def _job(self, row: _Pending) -> Job:
        return replace(super()._job(row), group=self._orders[row.id].ids)

    async def _process(self, order: _PendingRequest, index: int) -> list[StoredAttempt]:
        engine = self._engine
        try:
            if len(self._orders) + len(order.ids) > MOST_OPEN_ROLLOUTS:
                raise InputError(
                    f"at most {MOST_OPEN_ROLLOUTS:,} rollouts can be open at once. Ask again later."
                )
            self._orders |= dict.fromkeys(order.ids, order)
            task = self._task_cache.entry(index)
            await engine.writer.transact(
                (_ADD_TASK, [(index, task.idx, task.key, task.title, task.type, task.data)]),
                (_ADD_ROLLOUT, [(rollout_id, index) for rollout_id in order.ids]),
            )
            self._page.extend(row for rollout_id in order.ids for row in self._pending(rollout_id))
            engine.scheduler.wake()
            await self._wait_for(order)
            await engine.writer.transact()
            return [engine.reader.attempt(rollout_id) for rollout_id in order.ids]
        finally:
            for rollout_id in order.ids:
                self._orders.pop(rollout_id, None)
            await self._policies.give_back(order.context)

    async def _wait_for(self, order: _PendingRequest) -> None:
        while not order.is_done:
            if self._closed:
                self._require_open()
            order.changed.clear()
            if order.called_off:
                order.called_off = False
                await self._cancel(order)
            else:
                await order.changed.wait()

    async def _cancel(self, order: _PendingRequest) -> None:
        steering = ControlCommands(self._engine)
        with self._engine.scheduler.held():
            for rollout_id in order.ids:
                with contextlib.suppress(InputError):  # It has ended meanwhile, or the run is ending.
                    await steering.cancel(self._reader.rollout(rollout_id).name)

    def _require_open(self) -> None:
        stop = self._engine.context.gate.stop
        if stop or self._closed:
            raise InputError("the server is stopping" + (f": {stop.message}" if stop else "."))

    def _forget(self, work: asyncio.Task[list[StoredAttempt]]) -> None:
        self._work.discard(work)
        if not work.cancelled():
            work.exception()  # Whoever asked may have stopped waiting.
