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
from vftui.core.traces.scorers import NoSuchValue
from vftui.engine.context import Job, RunContext
from vftui.engine.plan.plan import EvalPlan
from vftui.engine.rollout.episode_run import EpisodeRun
from vftui.engine.rollout.groups import Groups
from vftui.engine.rollout.outcome import Outcome
from vftui.engine.scheduling.queue import RolloutQueue
from vftui.engine.scheduling.retries import Retries
from vftui.engine.scheduling.shares import EndpointShares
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
        new_episode: Callable[[Job, RunContext], EpisodeRun],
        plans: list[EvalPlan],
        report: Callable[[str], None],
    ) -> None:
        self.concurrency = plans[0].config.max_concurrent
        self.active: dict[EpisodeRun, asyncio.Task[None]] = {}
        self.queue = queue
        self.groups = Groups(context)
        self.is_open = True
        """False once no further rollout will start."""
        self._report = report
        self._context = context
        self._writer = writer
        self._collector = GarbageCollector(writer.flush)
        self._new_episode = new_episode
        self._retries = Retries()
        self._shares = EndpointShares(plans, self.active)
        self._put_back: set[EpisodeRun] = set()
        """Those that are being ended, to be pending again."""
        self._has_containers = any(
            agent.runtimes.uses_containers for plan in plans for agent in plan.agents.values()
        )
        context.gate.waits_for_room = not plans[0].config.sets_concurrency
        self._most_queued = max(1, self.concurrency // (2 * len(plans))) if plans[1:] else None
        """Of one eval among several, so that its queued rollouts leave the others places."""
        self._begun_for_room: list[EpisodeRun] = []
        """Those that were in boot when the user set the concurrency."""
        self._next_look: asyncio.TimerHandle | None = None
        self._holds = 0
        self._wake = asyncio.Event()

    def wake(self) -> None:
        self._wake.set()

    @property
    def at_once(self) -> int:
        """The concurrency, or while the machine's room holds rollouts back, how many it allows."""
        queued = self._queued()
        return max(1, len(self.active) - len(queued)) if queued else self.concurrency

    def set_concurrency(self, concurrency: int) -> None:
        """The number then decides alone, and no container waits for room."""
        if self._context.gate.waits_for_room and self._has_containers:
            self._begun_for_room = list(self.active)
        self._context.gate.waits_for_room = False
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
                self._take_back_places()
                if not (self.active or self._holds or queue.takes_requests or queue.ready_evals()):
                    break
                for _ in range(_STARTS_AT_ONCE):
                    has_place = not (gate.paused or self._holds) and len(self.active) < self.concurrency
                    if not (has_place and (evals := self._evals_that_may_start())):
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

    def start(self, job: Job) -> EpisodeRun:
        episode = self._new_episode(job, self._context)

        def ended(task: asyncio.Task[None]) -> None:
            del self.active[episode]
            self._put_back.discard(episode)
            self._shares.count(job.plan.id, -1)
            self.queue.note_end(episode)
            self.wake()
            error = None if task.cancelled() else task.exception()
            if isinstance(error, StoreError):
                self._context.gate.halt("disk", str(error))
            elif error:
                self._context.gate.fail(error)

        self._shares.count(job.plan.id, 1)
        self.active[episode] = asyncio.create_task(self._run_and_collect(episode))
        self.active[episode].add_done_callback(ended)
        return episode

    def _queued(self) -> list[EpisodeRun]:
        waits = self._has_containers and self._context.gate.waits_for_room
        return [episode for episode in self.active if episode.is_queued] if waits else []

    def _evals_that_may_start(self) -> list[int]:
        ready = self.queue.ready_evals()
        if self._most_queued and (queued := self._queued()):
            counts = Counter(episode.job.plan.id for episode in queued)
            ready = [eval_id for eval_id in ready if counts[eval_id] < self._most_queued]
            self._look_soon()
        return self._shares.may_start(ready, self.concurrency)

    def _take_back_places(self) -> None:
        """End the held episodes of stopped evals, those that a failing endpoint has past its share, and those that
        were queued for room before the user set the concurrency."""
        gate = self._context.gate
        for eval_id in gate.eval_stops:
            self.queue.stop_eval(eval_id)
        if not (gate.eval_stops or self._shares.are_several or self._begun_for_room) or self._next_look:
            return
        ending = [each for each in self.active if each.job.plan.id in gate.eval_stops and each.is_held]
        self._begun_for_room = [
            each for each in self._begun_for_room if each in self.active and each.phase is Phase.BOOT
        ]
        # The last first, since each goes to the front of the queue.
        ending += [each for each in reversed(self._begun_for_room) if each.is_queued and each.is_held]
        if not (gate.paused or self._put_back) and len(self.active) >= self.concurrency:
            ending += self._shares.to_put_back(self.queue.ready_evals(), self.concurrency)
        for episode in ending:
            if episode in self.active and episode not in self._put_back:
                self._put_back.add(episode)
                self.active[episode].cancel()
        self._look_soon()

    def _look_soon(self) -> None:
        loop = asyncio.get_running_loop()
        self._next_look = self._next_look or loop.call_later(_LOOK_SECONDS, self._look_again)

    def _look_again(self) -> None:
        self._next_look = None
        self.wake()

    async def _run_and_collect(self, episode: EpisodeRun) -> None:
        await self._run_episode(episode)
        if not self._context.gate.stop:
            job, stored = episode.job, sum(run.recorder.size for run in episode.runs)
            await self._collector.add(stored + job.plan.tasks.size(job.position), self.concurrency)

    async def _run_episode(self, episode: EpisodeRun) -> None:
        outcome = await episode.run()
        if episode.is_superseded or (self._context.gate.stop and not episode.awaits_group):
            return
        self._stop_at_a_wrong_reward(episode)
        # One that was cut off is pending again, also if its eval has stopped: it would otherwise seem to be running.
        is_cut_off = episode in self._put_back or episode.job.plan.id in self._context.gate.eval_stops
        if (
            outcome is Outcome.LOST
            or (is_cut_off and outcome is Outcome.UNFINISHED)
            or self._earns_a_retry(episode)
        ):
            rollout_id = episode.job.rollout_id
            with self.held():
                await self._writer.transact(*lifecycle.requeue([rollout_id]))
                self.queue.put_first([rollout_id])
        elif episode.in_group and (episode.awaits_group or episode.phase in (Phase.ERROR, Phase.CANCELLED)):
            await self.groups.join(episode)

    def _stop_at_a_wrong_reward(self, episode: EpisodeRun) -> None:
        """Stop an eval whose reward names no value. Only a first attempt does, so a resume gets past an odd sample."""
        if episode.phase is Phase.ERROR and episode.job.attempt == 1:
            for _, error in episode.failures:
                if error.type == NoSuchValue.__name__:
                    self._context.gate.halt_eval(episode.job.plan.id, "bad_reward", f"{error.message}.")

    def _earns_a_retry(self, episode: EpisodeRun) -> bool:
        """Spend a retry on a failed episode, if one is left. An env may have accepted it without the failed agent."""
        if episode.phase not in (Phase.ERROR, Phase.SUCCESS) or episode.ran_on_a_server:
            return False
        job, failures = episode.job, episode.failures
        return bool(failures) and self._retries.take(job.rollout_id, job.plan.config, failures)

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
