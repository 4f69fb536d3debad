"""Turns requests into rollouts of the engine's run, and hands each back once it is stored."""

import asyncio
import contextlib
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace

from vftui.core.errors import InputError
from vftui.core.timing import DONE_PHASES
from vftui.engine.context import Job
from vftui.engine.control_api import ControlCommands
from vftui.engine.engine import Engine
from vftui.engine.plan.plan import EvalPlan
from vftui.engine.rollout.episode_run import EpisodeRun
from vftui.engine.scheduling.queue import RolloutQueue
from vftui.store.lifecycle import add_requested_rollouts
from vftui.store.queries.scheduling import PendingRollout, pending_by_id
from vftui.store.reader import RunReader
from vftui.store.rows import StoredAttempt
from vftui.training.serve.policies import Policies, Policy

MOST_OPEN_ROLLOUTS = 100_000


@dataclass(eq=False)
class _PendingRequest:
    ids: range
    plan: EvalPlan
    ended: dict[int, EpisodeRun] = field(default_factory=dict)
    is_cancelled: bool = False
    changed: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def is_done(self) -> bool:
        ended = self.ended.values()
        return len(ended) == len(self.ids) and all(episode.phase in DONE_PHASES for episode in ended)


class RequestQueue(RolloutQueue):
    """The queue of a served run, which requests fill. Pause, budget, retries and groups work as in any run."""

    takes_requests = True

    def __init__(self, reader: RunReader, plan: EvalPlan, policies: Policies) -> None:
        super().__init__(reader, [plan], lambda eval_id, task_id: task_id)  # A task's id is its index.
        self._plan = plan
        self._policies = policies
        self._requests: dict[int, _PendingRequest] = {}
        self._requeued: set[int] = set()
        self._work: set[asyncio.Task[list[StoredAttempt]]] = set()
        self._next_id = 1
        self._closed = False

    async def run(self, engine: Engine, index: int, count: int, policy: Policy) -> list[StoredAttempt]:
        """Run `count` rollouts of a task, and return them once they are stored.

        Cancelling this cancels the rollouts. Raises InputError for a request that cannot be served.
        """
        self._require_open(engine)
        async with AsyncExitStack() as stack:
            plan = await stack.enter_async_context(
                self._policies.applied(self._plan, policy, engine.context.clients)
            )
            request = _PendingRequest(range(self._next_id, self._next_id + count), plan)
            self._next_id += count
            work = asyncio.create_task(self._process(engine, request, index, stack.pop_all()))
        self._work.add(work)
        work.add_done_callback(self._forget)
        try:
            return await asyncio.shield(work)
        except asyncio.CancelledError:
            request.is_cancelled = True
            request.changed.set()
            raise

    async def close(self) -> None:
        """Fail the requests that are not done. The engine has ended, so they never will be."""
        self._closed = True
        for request in self._requests.values():
            request.changed.set()
        if self._work:
            await asyncio.wait(self._work)

    def put_first(self, rollout_ids: Sequence[int]) -> None:
        self._requeued.update(rollout_ids)
        super().put_first(rollout_ids)

    def note_end(self, episode: EpisodeRun) -> None:
        rollout_id = episode.job.rollout_id
        self._taken_early.discard(rollout_id)
        if rollout_id in self._requeued:
            self._requeued.remove(rollout_id)
        elif request := self._requests.get(rollout_id):
            request.ended[rollout_id] = episode
            request.changed.set()

    def _job(self, row: PendingRollout) -> Job:
        request = self._requests[row.id]
        return replace(super()._job(row), plan=request.plan, group=request.ids)

    async def _process(
        self, engine: Engine, request: _PendingRequest, index: int, held: AsyncExitStack
    ) -> list[StoredAttempt]:
        try:
            if len(self._requests) + len(request.ids) > MOST_OPEN_ROLLOUTS:
                raise InputError(
                    f"at most {MOST_OPEN_ROLLOUTS:,} rollouts can be open at once. Ask again later."
                )
            self._requests |= dict.fromkeys(request.ids, request)
            await engine.writer.transact(
                *add_requested_rollouts(index, self._plan.tasks.entry(index), request.ids)
            )
            rows = (row for each in request.ids for row in pending_by_id(self._reader, each))
            self._evals[self._plan.id].page.extend(rows)
            engine.scheduler.wake()
            await self._wait_for(engine, request)
            await engine.writer.transact()
            return [self._reader.attempt(rollout_id) for rollout_id in request.ids]
        finally:
            for rollout_id in request.ids:
                self._requests.pop(rollout_id, None)
            await held.aclose()

    async def _wait_for(self, engine: Engine, request: _PendingRequest) -> None:
        while not request.is_done:
            if self._closed:
                self._require_open(engine)
            request.changed.clear()
            if request.is_cancelled:
                request.is_cancelled = False
                await self._cancel(engine, request)
            else:
                await request.changed.wait()

    async def _cancel(self, engine: Engine, request: _PendingRequest) -> None:
        with engine.scheduler.held():
            for rollout_id in request.ids:
                with contextlib.suppress(InputError):  # It has ended meanwhile, or the run is ending.
                    await ControlCommands(engine).cancel(self._reader.rollout(rollout_id).name)

    def _require_open(self, engine: Engine) -> None:
        if (stop := engine.gate.stop) or self._closed:
            raise InputError("the server is stopping" + (f": {stop.message}" if stop else "."))

    def _forget(self, work: asyncio.Task[list[StoredAttempt]]) -> None:
        self._work.discard(work)
        if not work.cancelled():
            work.exception()  # Whoever asked may have stopped waiting.
