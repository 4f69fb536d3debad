"""Runs the engine's own attempts on a worker, with a proxy pool and runtimes of its own."""

import asyncio
import contextlib
import itertools
import logging
import os
import tempfile
from collections.abc import Callable, Hashable, Iterable
from importlib.metadata import version
from pathlib import Path

from vftui.clients.budget import CallSize, Charge, Reservation
from vftui.clients.gate import RunGate
from vftui.clients.pool import ClientPool
from vftui.config.load import load_config
from vftui.core.errors import InputError, TaskError, blame
from vftui.core.secrets import redact
from vftui.core.text import digest
from vftui.core.timing import Phase
from vftui.engine.context import Job, RunContext, raise_file_limit
from vftui.engine.disk import DiskWatch
from vftui.engine.executors.base import Executor
from vftui.engine.executors.protocol import (
    Ending,
    Key,
    Start,
    WorkerCommands,
    WorkerSpec,
    WorkerUpdate,
    pack_trace,
)
from vftui.engine.executors.shipping import unpack
from vftui.engine.plan.plan import planned
from vftui.engine.rollout.episode import Attempt
from vftui.engine.scheduler import end_tasks
from vftui.interception.server import ServerPool
from vftui.runtimes.processes import end_labelled
from vftui.runtimes.work_folders import run_work_folder
from vftui.store.writer import LateRow

log = logging.getLogger(__name__)

_REPORT_SECONDS = 0.1


class RemoteBudget:
    def __init__(self, next_report: Callable[[], WorkerUpdate]) -> None:
        """`next_report` gives the report to add to, and has it sent soon."""
        self._next_report = next_report
        self._numbers: dict[Reservation, int] = {}
        self._waiting: dict[int, Reservation] = {}
        self._count = itertools.count()

    def reserve(self, size: CallSize, since: float) -> Reservation:
        reservation, number = Reservation(size), next(self._count)
        self._numbers[reservation], self._waiting[number] = number, reservation
        self._next_report().reservations[number] = size, since
        return reservation

    def settle(self, reservation: Reservation, charge: Charge | None) -> None:
        number = self._numbers.pop(reservation)
        self._waiting.pop(number, None)
        self._next_report().charges[number] = charge

    def note_granted(self, numbers: Iterable[int]) -> None:
        for number in numbers:
            if (reservation := self._waiting.pop(number, None)) and not reservation.granted.done():
                reservation.granted.set_result(None)


class RemoteSink:
    """The worker's store: what is put here goes to the engine in the next report."""

    def __init__(self) -> None:
        self.report = WorkerUpdate()
        self.urgent = asyncio.Event()
        self._ticket = 0
        self._waiting: list[tuple[int, asyncio.Event]] = []

    def put(self, sql: str, key: Hashable, row: LateRow) -> None:
        self.report.writes[sql, key] = row() if callable(row) else row

    async def flush(self) -> None:
        self._ticket += 1
        self.report.ticket = self._ticket
        self._waiting.append((self._ticket, committed := asyncio.Event()))
        self.urgent.set()
        await committed.wait()

    def urgent_report(self) -> WorkerUpdate:
        self.urgent.set()
        return self.report

    def note_committed(self, ticket: int) -> None:
        while self._waiting and self._waiting[0][0] <= ticket:
            self._waiting.pop(0)[1].set()


class _LogForwarder(logging.Handler):
    def __init__(self, outbox: RemoteSink) -> None:
        super().__init__(logging.INFO)
        self._outbox = outbox

    def emit(self, record: logging.LogRecord) -> None:
        self._outbox.report.logs.append((record.name, record.levelno, redact(self.format(record))))


class Worker:
    def __init__(self) -> None:
        self._stack = contextlib.AsyncExitStack()
        self._outbox = RemoteSink()
        self._active: dict[Key, tuple[Attempt, asyncio.Task[None]]] = {}
        self._reported: dict[Key, tuple[Phase, bool]] = {}
        self._watched: set[Key] = set()
        self._budget = RemoteBudget(self._outbox.urgent_report)
        self._context: RunContext | None = None
        self._latest: Job | None = None

    async def take_variables(self, variables: dict[str, str]) -> None:
        os.environ.update(variables)

    async def open(self, spec: WorkerSpec) -> str | None:
        """Returns what is wrong, if it cannot work for this run."""
        if version("vftui") != spec.version:
            return f"it has vftui {version('vftui')}, and this is {spec.version}. Install the same on every node."
        logging.getLogger("vftui").addHandler(_LogForwarder(self._outbox))
        logging.getLogger("vftui").setLevel(logging.INFO)
        logging.getLogger("vftui").propagate = False
        self._root = root = Path(
            self._stack.enter_context(tempfile.TemporaryDirectory(prefix="vftui-files-"))
        ).resolve()
        try:
            table = unpack(spec, root)
            (cwd := Path(f"{root}{spec.cwd}")).mkdir(parents=True, exist_ok=True)
            self._stack.enter_context(contextlib.chdir(cwd))
            self._plan = plan = self._stack.enter_context(planned(load_config(None, table)))
            raise_file_limit(plan.config.max_concurrent)
            await Executor(plan).open(self._stack, lambda text: None)
        except InputError as error:
            return redact(str(error).replace(str(root), ""))
        self._gate = RunGate(plan.config.max_cost_usd, self._budget)
        self._gate.on_change = self._outbox.urgent.set
        return None

    async def apply(self, orders: WorkerCommands) -> None:
        gate = self._gate
        self._watched = orders.watched
        self._budget.note_granted(orders.granted)
        if gate.paused != orders.paused:
            gate.pause(orders.paused)
        if orders.stop:
            gate.halt(orders.stop.reason, orders.stop.message)
        for start in orders.starts:
            self._start(start)
        for key in orders.cancels.keys() & self._active.keys():
            attempt, task = self._active[key]
            attempt.cancel_wanted = orders.cancels[key]
            attempt.superseded = not attempt.cancel_wanted
            if attempt.phase is not Phase.PENDING or attempt.superseded:
                task.cancel()
        self._outbox.note_committed(orders.committed)

    async def report(self) -> WorkerUpdate:
        """Waits for news that someone is waiting on, but never long."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_REPORT_SECONDS):
                await self._outbox.urgent.wait()
        self._outbox.urgent.clear()
        report, self._outbox.report = self._outbox.report, WorkerUpdate()
        for key, (attempt, _) in self._active.items():
            state = (attempt.phase, attempt.caller.is_waiting)
            if self._reported.get(key) != state:
                report.states[key] = self._reported[key] = state
            if key in self._watched:
                report.live_text[key] = redact(attempt.caller.live_text())
        report.in_flight, report.stop = self._gate.in_flight, self._gate.stop
        return report

    async def close(self) -> None:
        await end_tasks([task for _, task in self._active.values()])
        await self._stack.aclose()
        if self._context is not None:
            with contextlib.suppress(OSError):  # Another worker on this machine may still be using it.
                run_work_folder(self._context.run_uid).rmdir()

    def _start(self, start: Start) -> None:
        context, tasks = self._context or self._open_context(start), self._plan.tasks
        data = tasks.entry(start.position).data if start.position < len(tasks) else ""
        if digest(data.replace(str(self._root), "").encode()) != start.data_hash:
            self._gate.halt(
                "worker", f"a worker loads another task {start.name} than this machine does. Seed load()."
            )
            self._outbox.report.endings.append(Ending(start.key, None, None))
            return
        rollout_id, number = start.key
        if number > 1:  # Its last attempt may have been on a worker that died on this machine.
            end_labelled(f"{start.owner}/{start.name}/")
        same_task = self._latest is not None and self._latest.task_id == start.task_id
        self._latest = job = Job(
            rollout_id=rollout_id,
            task_id=start.task_id,
            position=start.position,
            name=start.name,
            attempt=number,
            task=self._latest.task if self._latest and same_task else tasks.task(start.position),
            replay_cache=start.replay_cache,
        )
        attempt = Attempt(job, context)
        self._active[start.key] = attempt, asyncio.create_task(attempt.run())
        self._active[start.key][1].add_done_callback(lambda task: self._ended(start.key))

    def _ended(self, key: Key) -> None:
        attempt, task = self._active.pop(key)
        self._reported.pop(key, None)
        if not task.cancelled() and (error := task.exception()):
            log.error("rollout %s broke a worker", attempt.job.name, exc_info=error)
            self._gate.halt("internal_error", f"a fault in vftui: {error!r}. run.log has the traceback.")
        packed = None
        if attempt.awaits_group:
            try:
                with blame(TaskError, "a group reward on Ray needs a trace.state that can be pickled"):
                    packed = pack_trace(attempt.trace, self._root)
            except TaskError as failure:
                attempt.fail(failure)
        report = self._outbox.report
        report.states[key] = attempt.phase, False
        report.endings.append(Ending(key, attempt.trace.error, packed, attempt.lost))
        self._outbox.urgent.set()

    def _open_context(self, start: Start) -> RunContext:
        for owner in start.earlier_owners:
            end_labelled(f"{owner}/")
        config = self._plan.config
        connections, pool = ClientPool(config, self._gate), ServerPool(config.interception)
        self._stack.push_async_callback(connections.close)
        self._stack.push_async_callback(pool.close)
        self._context = RunContext(
            plan=self._plan,
            run_uid=start.run_uid,
            owner=start.owner,
            sink=self._outbox,
            gate=self._gate,
            disk=DiskWatch(self._root, config.min_free_disk_mb, self._gate),
            connections=connections,
            pool=pool,
        )
        return self._context
