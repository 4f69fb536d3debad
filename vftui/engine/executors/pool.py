"""The `ray` executor: keeps a worker on each node, and gives each episode to the least busy."""

import asyncio
import contextlib
import logging
import time
from collections import Counter
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack
from typing import Any

from vftui.core.aio import end_tasks
from vftui.core.errors import InputError
from vftui.core.text import digest
from vftui.engine.context import Job, RunContext
from vftui.engine.executors.base import Executor
from vftui.engine.executors.protocol import Start
from vftui.engine.executors.ray import Cluster, open_cluster
from vftui.engine.executors.remote import Remote, RemoteEpisode, WorkerClient, WorkerLost
from vftui.engine.executors.shipping import worker_spec

log = logging.getLogger(__name__)

_LOOK_SECONDS = 2.0
_CLOSE_SECONDS = 40.0
# Past this, a node kills each worker that it is given, and gets no more.
_MOST_WORKERS_A_PLACE = 5


class RayExecutor(Executor):
    """Keeps a pool of workers, replaces those that are lost, and places each episode on one."""

    _cluster: Cluster
    _context: RunContext

    async def open(self, stack: AsyncExitStack, report: Callable[[str], None]) -> None:
        if any(endpoint.base_url is None for plan in self.plans for endpoint in plan.endpoints()):
            raise InputError(
                "a local/ model is served only to this process, so Ray's workers cannot reach it."
            )
        self._spec = worker_spec(self.plans)
        self._remotes: dict[str, Remote] = {}
        self._started: Counter[str] = Counter()
        self._clients: list[WorkerClient] = []
        self._tasks: set[asyncio.Task[None]] = set()
        self._has_client = asyncio.Event()
        report("connecting to Ray")
        self._cluster = await stack.enter_async_context(
            open_cluster(self.plans[0].config.executor, self._spec)
        )
        stack.push_async_callback(self._stop_workers)
        report("starting Ray's workers")
        places = await self._cluster.places()
        problems = await asyncio.gather(*map(self._start_worker, places))
        if problem := next(
            filter(None, problems), None if places else "the Ray cluster has no node with a CPU."
        ):
            raise InputError(problem)

    def begin(self, context: RunContext, stack: AsyncExitStack) -> None:
        self._context = context
        stack.push_async_callback(end_tasks, self._tasks)
        for remote in list(self._remotes.values()):
            self._connect(remote)
        self._spawn(self._maintain())

    def episode(self, job: Job, context: RunContext) -> RemoteEpisode:
        return RemoteEpisode(job, context, self._place)

    async def _place(self, episode: RemoteEpisode) -> WorkerClient:
        while not self._clients:
            self._has_client.clear()
            await self._has_client.wait()
        job, context = episode.job, self._context
        start = Start(
            key=episode.key,
            eval_id=job.plan.id,
            task_id=job.task_id,
            name=job.name,
            position=job.position,
            data_hash=digest(job.plan.tasks.entry(job.position).data.encode()),
            replay_caches=job.replay_caches,
            is_regrade=job.is_regrade,
            baselines=job.baselines,
            run_uid=context.run_uid,
            owner=context.owner,
            earlier_owners=context.earlier_owners,
        )
        client = min(self._clients, key=lambda client: len(client.episodes))
        client.start(episode, start)
        return client

    async def _start_worker(self, place: str) -> str | None:
        """Start a worker at a place. Returns what is wrong if it cannot start."""
        self._started[place] += 1
        self._remotes[place] = remote = self._cluster.worker(place)
        try:
            problem = await remote.open(self._spec)
        except WorkerLost as error:
            problem = f"{error}. Each node needs vftui installed, with the taskset's libraries."
        if problem is None:
            return None
        await self._stop_worker(self._remotes.pop(place))
        return f"a Ray worker cannot start: {problem}"

    def _connect(self, remote: Remote) -> None:
        async def serve() -> None:
            try:
                await client.serve()
            finally:
                self._clients.remove(client)
            await self._stop_worker(self._remotes.pop(remote.place))

        client = WorkerClient(remote, self._context)
        self._clients.append(client)
        self._has_client.set()
        self._spawn(serve())

    async def _maintain(self) -> None:
        """Start workers on new nodes and in place of lost ones, and stop the run if none is left."""

        async def replace(place: str) -> None:
            if problem := await self._start_worker(place):
                log.warning("%s", problem)
            else:
                self._connect(self._remotes[place])

        had_workers_at = time.monotonic()
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            places = await self._cluster.places()
            wanted = [
                p for p in places if p not in self._remotes and self._started[p] < _MOST_WORKERS_A_PLACE
            ]
            for place in wanted:
                self._spawn(replace(place))
            if self._remotes or wanted:
                had_workers_at = time.monotonic()
            elif places or time.monotonic() - had_workers_at > self.plans[0].agent.endpoint.outage_timeout:
                self._context.gate.halt("worker", "no Ray worker is left. run.log says how each was lost.")

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        def ended(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            if not task.cancelled() and (error := task.exception()):
                log.error("the link to Ray failed", exc_info=error)
                self._context.gate.halt(
                    "worker", f"the link to Ray failed: {error!r}. run.log has the traceback."
                )

        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(ended)

    async def _stop_workers(self) -> None:
        await asyncio.gather(*map(self._stop_worker, self._remotes.values()))

    @staticmethod
    async def _stop_worker(remote: Remote) -> None:
        with contextlib.suppress(WorkerLost, TimeoutError):
            async with asyncio.timeout(_CLOSE_SECONDS):
                await remote.close()
