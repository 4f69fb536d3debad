"""Starts rollouts under the concurrency cap, and winds them down when the run stops."""

import asyncio
import gc
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

from vftui.core.aio import end_tasks
from vftui.core.errors import StoreError
from vftui.core.formatting import count_of
from vftui.core.timing import Phase
from vftui.engine.context import Job, RunContext
from vftui.engine.plan.plan import EvalPlan
from vftui.engine.queue import RolloutQueue
from vftui.engine.rollout.episode import Episode
from vftui.engine.rollout.groups import Groups
from vftui.engine.rollout.outcome import Outcome
from vftui.store import lifecycle
from vftui.store.writer import Writer

_BYTES_A_COLLECTION = 4 << 20

# After a stop, a rollout that needs no further call gets this long to be scored.
_FINISH_GRACE_SECONDS = 1.0
# Thousands started together would move in step, and all wait while the last is prepared.
_STARTS_AT_ONCE = 16
_LOOK_SECONDS = 0.05


class GarbageCollector:
    """Frees the memory of finished rollouts before it piles up.

    A finished rollout's text stays in memory while its writes are queued, and while a cycle refers to it,
    such as a traceback. Python's collector counts objects, not bytes, so it lets hundreds of large ones wait.
    """

    def __init__(self, commit: Callable[[], Awaitable[None]]) -> None:
        self._commit = commit
        self._bytes = self._rollouts = 0

    async def add(self, size: int, concurrency: int) -> None:
        """Count a finished rollout of `size` bytes. If enough has gathered, wait until it is gone."""
        self._bytes += size
        self._rollouts += 1
        if self._is_due(concurrency):
            await self._commit()
        if self._is_due(concurrency):  # Unless another rollout, waiting on the same commit, came first.
            self._bytes = self._rollouts = 0
            gc.collect()

    def _is_due(self, concurrency: int) -> bool:
        # A collection looks through every rollout in flight, so there is at most one for that many.
        return self._bytes >= _BYTES_A_COLLECTION and self._rollouts >= concurrency


class Scheduler:
    """Keeps up to `concurrency` episodes running, retries those that earn it, and hands on a group's members."""

    def __init__(
        self,
        context: RunContext,
        writer: Writer,
        queue: RolloutQueue,
        new_episode: Callable[[Job, RunContext], Episode],
        plans: list[EvalPlan],
        report: Callable[[str], None],
    ) -> None:
        self.concurrency = plans[0].config.max_concurrent
        self.active: dict[Episode, asyncio.Task[None]] = {}
        self.queue = queue
        self.groups = Groups(context)
        self.is_open = True
        """False once no further rollout will start."""
        self._report = report
        self._context = context
        self._writer = writer
        self._collector = GarbageCollector(writer.flush)
        self._new_episode = new_episode
        self._retries: Counter[int] = Counter()
        self._endpoints = {plan.id: (plan.config.model, plan.config.client.base_url) for plan in plans}
        self._places: Counter[object] = Counter()
        """How many episodes each endpoint has."""
        self._backing_off: set[object] = set()
        self._backing_off_at = 0.0
        self._cut_off: set[Episode] = set()
        self._wound_down: set[int] = set()
        self._next_look: asyncio.TimerHandle | None = None
        self._holds = 0
        self._wake = asyncio.Event()

    def wake(self) -> None:
        self._wake.set()

    def set_concurrency(self, concurrency: int) -> None:
        self.concurrency = concurrency
        self.wake()

    @contextmanager
    def held(self) -> Iterator[None]:
        """Inside, nothing starts and the run does not end. It is for while rows are being requeued."""
        self._holds += 1
        try:
            yield
        finally:
            self._holds -= 1
            self.wake()

    async def run(self) -> None:
        gate, queue = self._context.gate, self.queue
        try:
            while gate.stop is None:
                self._wake.clear()
                self._wind_down_stopped_evals()
                if not (self.active or self._holds or queue.takes_requests or queue.ready_evals()):
                    break
                for _ in range(_STARTS_AT_ONCE):
                    has_room = not (gate.paused or self._holds) and len(self.active) < self.concurrency
                    if not (has_room and (evals := self._evals_to_start())):
                        await self._wake.wait()
                        break
                    self.start(queue.take(evals))
                else:
                    await asyncio.sleep(0)
            self.is_open = False
            await self._drain()
        finally:
            self.is_open = False
            await self._cancel_all()

    def start(self, job: Job) -> Episode:
        episode = self._new_episode(job, self._context)

        def ended(task: asyncio.Task[None]) -> None:
            del self.active[episode]
            self._cut_off.discard(episode)
            self._places[self._endpoints[job.plan.id]] -= 1
            self.queue.note_end(episode)
            self.wake()
            error = None if task.cancelled() else task.exception()
            if isinstance(error, StoreError):
                self._context.gate.halt("disk", str(error))
            elif error:
                self._context.gate.fail(error)

        self._places[self._endpoints[job.plan.id]] += 1
        self.active[episode] = asyncio.create_task(self._run_and_collect(episode))
        self.active[episode].add_done_callback(ended)
        return episode

    def _evals_to_start(self) -> list[int]:
        """The ready evals, but for those whose endpoint is backing off and already has its share of the places.

        Its waiting rollouts would otherwise come to fill every place, and hold up the other endpoints.
        """
        ready = self.queue.ready_evals()
        if len(endpoints := {self._endpoints[eval_id] for eval_id in ready}) < 2:
            return ready
        if (now := time.monotonic()) - self._backing_off_at > _LOOK_SECONDS:
            waiting = (episode for episode in self.active if episode.is_backing_off)
            self._backing_off = {self._endpoints[episode.job.plan.id] for episode in waiting}
            self._backing_off_at = now
        share = max(1, self.concurrency // len(endpoints))
        full = {endpoint for endpoint in self._backing_off if self._places[endpoint] >= share}
        return [eval_id for eval_id in ready if self._endpoints[eval_id] not in full]

    def _wind_down_stopped_evals(self) -> None:
        """Start nothing more of a stopped eval, and end each of its rollouts once the gate holds its calls."""
        if not (stopped := self._context.gate.eval_stops):
            return
        for eval_id in stopped.keys() - self._wound_down:
            self.queue.stop_eval(eval_id)
            own = [episode for episode in self.active if episode.job.plan.id == eval_id]
            for episode in own:
                if episode.is_waiting and not (episode.is_calling or episode in self._cut_off):
                    self._cut_off.add(episode)
                    self.active[episode].cancel()
            if not own:
                self._wound_down.add(eval_id)
        if stopped.keys() - self._wound_down:
            if self._next_look:
                self._next_look.cancel()
            self._next_look = asyncio.get_running_loop().call_later(_LOOK_SECONDS, self.wake)

    async def _run_and_collect(self, episode: Episode) -> None:
        await self._run_episode(episode)
        if not self._context.gate.stop:
            job, stored = episode.job, sum(run.recorder.size for run in episode.runs)
            await self._collector.add(stored + job.plan.tasks.size(job.position), self.concurrency)

    async def _run_episode(self, episode: Episode) -> None:
        outcome = await episode.run()
        if episode.is_superseded or (self._context.gate.stop and not episode.awaits_group):
            return
        # One that its eval's stop has cut off is pending again, or it would seem to run for as long as the run does.
        is_cut_off = outcome is Outcome.UNFINISHED and episode.job.plan.id in self._context.gate.eval_stops
        if outcome is Outcome.LOST or is_cut_off or self._earns_a_retry(episode):
            rollout_id = episode.job.rollout_id
            self._retries[rollout_id] += outcome is Outcome.ENDED
            with self.held():
                await self._writer.transact(*lifecycle.requeue([rollout_id]))
                self.queue.put_first([rollout_id])
        elif episode.in_group and (episode.awaits_group or episode.phase in (Phase.ERROR, Phase.CANCELLED)):
            await self.groups.join(episode)

    def _earns_a_retry(self, episode: Episode) -> bool:
        policy, error = episode.job.plan.config.retries.rollout, episode.error
        if episode.phase is not Phase.ERROR or error is None or episode.ran_on_a_server:
            return False
        return self._retries[episode.job.rollout_id] < policy.max_retries and policy.covers(error.type)

    async def _drain(self) -> None:
        """Wait for the calls in flight, which are being paid for, to finish and be stored."""
        gate, busy_at = self._context.gate, time.monotonic()
        while self.active and not gate.is_abandoning:
            if gate.in_flight:
                busy_at = time.monotonic()
                self._report(f"stopping: waiting for {count_of(gate.in_flight, 'call')} in flight")
            elif time.monotonic() - busy_at > _FINISH_GRACE_SECONDS or all(
                each.is_waiting for each in self.active
            ):
                return
            await asyncio.sleep(_LOOK_SECONDS)

    async def _cancel_all(self) -> None:
        if self.active:
            self._report("stopping: cleaning up")
        await end_tasks(self.active.values())
