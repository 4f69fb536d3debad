"""Starts rollouts under the concurrency cap, and winds them down when the run stops."""

import asyncio
import gc
import logging
import math
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from vftui.core.errors import StoreError
from vftui.core.formatting import count_of
from vftui.core.timing import Phase
from vftui.engine.context import Job, RunContext
from vftui.engine.queue import RolloutQueue
from vftui.engine.rollout.episode import Attempt
from vftui.engine.rollout.groups import Groups
from vftui.store import lifecycle
from vftui.store.writer import Sink, Writer

log = logging.getLogger(__name__)

_BYTES_A_COLLECTION = 4 << 20

# After a stop, a rollout that needs no further call gets this long to be scored.
_FINISH_GRACE_SECONDS = 1.0
# Thousands started together would move in step, and all wait while the last is prepared.
_STARTS_AT_ONCE = 16


class GarbageCollector:
    """A finished rollout's text stays in memory while its writes are queued, and while a cycle refers to it,
    such as a traceback. Python's collector counts objects, not bytes, so it lets hundreds of large ones wait."""

    def __init__(self, sink: Sink) -> None:
        self._sink = sink
        self._bytes = self._rollouts = 0

    async def add(self, size: int, concurrency: int) -> None:
        """Count a finished rollout of `size` bytes. If enough has gathered, wait until it is gone."""
        self._bytes += size
        self._rollouts += 1
        if self._is_due(concurrency):
            await self._sink.flush()
        if self._is_due(concurrency):  # Unless another rollout, waiting on the same commit, came first.
            self._bytes = self._rollouts = 0
            gc.collect()

    def _is_due(self, concurrency: int) -> bool:
        # A collection looks through every rollout in flight, so there is at most one for that many.
        return self._bytes >= _BYTES_A_COLLECTION and self._rollouts >= concurrency


class Scheduler:
    def __init__(
        self,
        context: RunContext,
        writer: Writer,
        queue: RolloutQueue,
        attempt_for: Callable[[Job, RunContext], Attempt],
    ) -> None:
        self.concurrency = context.plan.config.max_concurrent
        self.active: dict[Attempt, asyncio.Task[None]] = {}
        self.queue = queue
        self.groups = Groups(context)
        self.is_open = True
        """False once no further rollout will start."""
        self.report: Callable[[str], None] = lambda text: None
        self._context = context
        self._writer = writer
        self._collector = GarbageCollector(writer)
        self._attempt_for = attempt_for
        self._retries: Counter[int] = Counter()
        self._holds = 0
        self._wake = asyncio.Event()
        self._abandon_at = math.inf

    def wake(self) -> None:
        self._wake.set()

    def abandon_calls(self, after: float = 0.0) -> None:
        """Do not wait longer than this for the calls in flight."""
        self._abandon_at = min(self._abandon_at, time.monotonic() + after)

    @property
    def is_abandoning(self) -> bool:
        return time.monotonic() >= self._abandon_at

    @contextmanager
    def held(self) -> Iterator[None]:
        """While rows are being requeued, nothing starts and the run does not end."""
        self._holds += 1
        try:
            yield
        finally:
            self._holds -= 1
            self.wake()

    async def run(self) -> None:
        gate, queue = self._context.gate, self.queue
        try:
            while gate.stop is None and (
                self.active or self._holds or queue.takes_requests or not queue.is_empty()
            ):
                self._wake.clear()
                for _ in range(_STARTS_AT_ONCE):
                    if gate.paused or self._holds or len(self.active) >= self.concurrency or queue.is_empty():
                        await self._wake.wait()
                        break
                    self.start(queue.take())
                else:
                    await asyncio.sleep(0)
            self.is_open = False
            await self._drain()
        finally:
            self.is_open = False
            await self._cancel_all()

    def start(self, job: Job) -> Attempt:
        attempt = self._attempt_for(job, self.queue.context_for(job, self._context))

        def ended(task: asyncio.Task[None]) -> None:
            del self.active[attempt]
            self.queue.note_end(attempt)
            self.wake()
            error = None if task.cancelled() else task.exception()
            if isinstance(error, StoreError):
                self._context.gate.halt("disk", str(error))
            elif error:
                log.error("rollout %s broke the engine", attempt.job.name, exc_info=error)
                self._context.gate.halt(
                    "internal_error", f"a fault in vftui: {error!r}. run.log has the traceback."
                )

        self.active[attempt] = asyncio.create_task(self._take_a_place(attempt))
        self.active[attempt].add_done_callback(ended)
        return attempt

    async def _take_a_place(self, attempt: Attempt) -> None:
        await self._see_through(attempt)
        if not self._context.gate.stop:
            size = attempt.recorder.size + self._context.plan.tasks.size(attempt.job.position)
            await self._collector.add(size, self.concurrency)

    async def _see_through(self, attempt: Attempt) -> None:
        await attempt.run()
        if attempt.superseded or (self._context.gate.stop and not attempt.awaits_group):
            return
        if attempt.lost or self._earns_a_retry(attempt):
            rollout_id = attempt.job.rollout_id
            self._retries[rollout_id] += not attempt.lost
            with self.held():
                await self._writer.transact(*lifecycle.requeue([rollout_id]))
                self.queue.put_first([rollout_id])
        elif attempt.in_group and (attempt.awaits_group or attempt.phase in (Phase.ERROR, Phase.CANCELLED)):
            await self.groups.join(attempt)

    def _earns_a_retry(self, attempt: Attempt) -> bool:
        policy, error = self._context.plan.config.retries.rollout, attempt.trace.error
        if attempt.phase is not Phase.ERROR or error is None or attempt.ran_on_a_server:
            return False
        return self._retries[attempt.job.rollout_id] < policy.max_retries and policy.covers(error.type)

    async def _drain(self) -> None:
        """Calls in flight are being paid for, so they finish and are stored."""
        gate, busy_at = self._context.gate, time.monotonic()
        while self.active and not self.is_abandoning:
            if gate.in_flight:
                busy_at = time.monotonic()
                self.report(f"stopping: waiting for {count_of(gate.in_flight, 'call')} in flight")
            elif time.monotonic() - busy_at > _FINISH_GRACE_SECONDS or all(
                a.caller.is_waiting for a in self.active
            ):
                return
            await asyncio.sleep(0.05)

    async def _cancel_all(self) -> None:
        if self.active:
            self.report("stopping: cleaning up")
        await end_tasks(list(self.active.values()))


async def end_tasks(tasks: list[asyncio.Task[None]]) -> None:
    # Again and again, for code that swallows a cancellation. Teardown is shielded from all of them.
    while running := [task for task in tasks if task.cancel()]:
        await asyncio.wait(running, timeout=5)
