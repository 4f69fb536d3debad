"""Runs the engine's own episodes on a worker, with a proxy pool and runtimes of its own."""

import asyncio
import contextlib
import itertools
import logging
import os
from collections.abc import Callable, Hashable, Iterable
from importlib.metadata import version
from pathlib import Path
from typing import Any

from vftui.clients.budget import CallSize, Charge, Reservation
from vftui.clients.gate import RunGate
from vftui.clients.pool import ClientPool
from vftui.core.aio import end_tasks
from vftui.core.errors import InputError, TaskError, blame
from vftui.core.secrets import redact
from vftui.core.text import Json, digest
from vftui.engine.context import Job, RunContext, raise_file_limit
from vftui.engine.disk import DiskWatch
from vftui.engine.executors.base import Executor
from vftui.engine.executors.protocol import (
    Ending,
    EpisodeState,
    Key,
    Start,
    WorkerCommands,
    WorkerReport,
    WorkerSpec,
    pack_traces,
)
from vftui.engine.executors.shipping import unpack
from vftui.engine.plan.plan import check_endpoints, plan_evals
from vftui.engine.rollout.episode_run import EpisodeRun
from vftui.interception.server import ServerPool
from vftui.interception.steering.commands import SteeringCommand
from vftui.runtimes.execution.processes import end_labelled
from vftui.runtimes.temporary_folders import temporary_folder
from vftui.runtimes.work_folders import run_work_folder
from vftui.store.writer import LateRow

_REPORT_SECONDS = 0.1


class RemoteBudget:
    """A worker's link to the run's one budget, which the engine keeps."""

    def __init__(self, next_report: Callable[[], WorkerReport]) -> None:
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

    def release(self, reservation: Reservation, charge: Charge | None) -> None:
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
        self.report = WorkerReport()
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

    def take_report(self) -> WorkerReport:
        self.urgent.clear()
        report, self.report = self.report, WorkerReport()
        return report

    def urgent_report(self) -> WorkerReport:
        self.urgent.set()
        return self.report

    def note_committed(self, ticket: int) -> None:
        while self._waiting and self._waiting[0][0] <= ticket:
            self._waiting.pop(0)[1].set()


class _LogForwarder(logging.Handler):
    """Sends the worker's log records to the engine, in the next report."""

    def __init__(self, sink: RemoteSink) -> None:
        super().__init__(logging.INFO)
        self._sink = sink

    def emit(self, record: logging.LogRecord) -> None:
        self._sink.report.logs.append((record.name, record.levelno, redact(self.format(record))))


class Worker:
    """Loads the run's evals for itself, and runs the episodes that the engine sends it."""

    def __init__(self) -> None:
        self._stack = contextlib.AsyncExitStack()
        self._sink = RemoteSink()
        self._active: dict[Key, tuple[EpisodeRun, asyncio.Task[Any]]] = {}
        self._reported: dict[Key, EpisodeState] = {}
        self._watched: set[Key] = set()
        self._budget = RemoteBudget(self._sink.urgent_report)
        self._context: RunContext | None = None
        self._latest: Job | None = None

    async def take_variables(self, variables: dict[str, str]) -> None:
        os.environ.update(variables)

    async def open(self, spec: WorkerSpec) -> str | None:
        """Unpack and plan the run's evals. Returns what is wrong if this worker cannot run them."""
        if version("vftui") != spec.version:
            return f"it has vftui {version('vftui')}, and this is {spec.version}. Install the same on every node."
        logging.getLogger("vftui").addHandler(_LogForwarder(self._sink))
        logging.getLogger("vftui").setLevel(logging.INFO)
        logging.getLogger("vftui").propagate = False
        self._root = root = self._stack.enter_context(temporary_folder()).resolve()
        try:
            (cwd := Path(f"{root}{spec.cwd}")).mkdir(parents=True, exist_ok=True)
            self._stack.enter_context(contextlib.chdir(cwd))
            evals = unpack(spec, root)
            self._config = config = next(iter(evals.values())).config
            raise_file_limit(config.max_concurrent + len(evals) - 1)
            plans = plan_evals(self._stack, list(evals.values()), ids=list(evals), reads_baselines=False)
            for plan in plans:
                check_endpoints(plan.config)
            self._plans = {plan.id: plan for plan in plans}
            await Executor(plans).open(self._stack, lambda text: None)
        except InputError as error:
            return redact(str(error).replace(str(root), ""))
        self._gate = RunGate(config.max_cost_usd, self._budget, evals=len(plans))
        self._stack.enter_context(self._gate.watched(self._sink.urgent.set))
        return None

    async def apply(self, commands: WorkerCommands) -> None:
        gate = self._gate
        self._watched = commands.watched
        self._budget.note_granted(commands.granted)
        gate.waits_for_room = commands.waits_for_room
        if gate.paused != commands.paused:
            gate.pause(commands.paused)
        if commands.stop:
            gate.halt(commands.stop.reason, commands.stop.message)
        for eval_id, stop in commands.eval_stops.items():
            gate.halt_eval(eval_id, stop.reason, stop.message)
        for start in commands.starts:
            self._start(start)
        for key in commands.cancels.keys() & self._active.keys():
            episode, _ = self._active[key]
            (episode.cancel if commands.cancels[key] else episode.supersede)()
        self._sink.note_committed(commands.committed)

    async def report(self) -> WorkerReport:
        """All that has happened since the last report. It returns early if a rollout waits for the engine."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_REPORT_SECONDS):
                await self._sink.urgent.wait()
        report = self._sink.take_report()
        for key, (episode, _) in self._active.items():
            text = redact(episode.live_text()) if key in self._watched else ""
            waits = episode.is_waiting, episode.is_held, episode.is_queued, episode.failing_since
            if self._reported.get(key) != (state := EpisodeState(episode.phase, *waits, text)):
                report.states[key] = self._reported[key] = state
        report.in_flight, report.stop = self._gate.in_flight, self._gate.stop
        report.eval_stops = dict(self._gate.eval_stops)
        return report

    async def steer(self, key: Key, command: SteeringCommand) -> Json:
        """Pass a user's command to an episode. The answer has `refused`, with the reason, if it was not taken."""
        if key not in self._active:
            return {"refused": "it is not running."}
        try:
            answer = await self._active[key][0].steer(command)
        except InputError as error:
            return {"refused": str(error)}
        if "text" in answer:  # Whoever is told that it is done then finds it in the store.
            await self._sink.flush()
        return answer

    async def close(self) -> None:
        await end_tasks([task for _, task in self._active.values()])
        await self._stack.aclose()
        if self._context is not None:
            with contextlib.suppress(OSError):  # Another worker on this machine may still be using it.
                run_work_folder(self._context.run_uid).rmdir()

    def _start(self, start: Start) -> None:
        context, plan = self._context or self._open_context(start), self._plans[start.eval_id]
        data = plan.tasks.entry(start.position).data if start.position < len(plan.tasks) else ""
        if digest(data.replace(str(self._root), "").encode()) != start.data_hash:
            self._gate.halt(
                "worker",
                f"a worker has loaded a different task for rollout {start.name} than this machine has. "
                "Seed what is random in the taskset's load().",
            )
            self._sink.report.endings.append(Ending(start.key))
            return
        rollout_id, number = start.key
        if number > 1:  # Its last attempt may have been on a worker that died on this machine.
            for end in "/.":
                end_labelled(f"{start.owner}/{start.name}{end}")
        latest = self._latest if self._latest and self._latest.group_key == (plan.id, start.task_id) else None
        self._latest = job = Job(
            plan=plan,
            rollout_id=rollout_id,
            task_id=start.task_id,
            position=start.position,
            name=start.name,
            attempt=number,
            task=latest.task if latest else plan.tasks.task(start.position),
            replay_caches=start.replay_caches,
            is_regrade=start.is_regrade,
            baselines=start.baselines,
        )
        episode = EpisodeRun(job, context)
        self._active[start.key] = episode, asyncio.create_task(episode.run())
        self._active[start.key][1].add_done_callback(lambda task: self._ended(start.key))

    def _ended(self, key: Key) -> None:
        episode, task = self._active.pop(key)
        self._reported.pop(key, None)
        if not task.cancelled() and (error := task.exception()):
            self._gate.fail(error)
        packed = None
        if episode.awaits_group:
            try:
                with blame(TaskError, "a group reward on Ray needs a trace.state that can be pickled"):
                    packed = pack_traces(episode.runs, self._root)
            except TaskError as failure:
                episode.fail(failure)
        report = self._sink.urgent_report()
        report.states[key] = EpisodeState(episode.phase)
        report.endings.append(Ending(key, episode.outcome, episode.error, packed, episode.failures))

    def _open_context(self, start: Start) -> RunContext:
        for owner in start.earlier_owners:
            end_labelled(f"{owner}/")
        config = self._config
        self._context = context = RunContext(
            run_uid=start.run_uid,
            owner=start.owner,
            sink=self._sink,
            gate=self._gate,
            disk=DiskWatch(self._root, config.min_free_disk_mb, self._gate),
            clients=ClientPool(self._gate),
            pool=ServerPool(config.interception),
        )
        self._stack.push_async_callback(context.clients.close)
        self._stack.push_async_callback(context.pool.close)
        return context
