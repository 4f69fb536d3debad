"""A run from its first rollout to its last, or to a stop."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from functools import partial

from vftui.analysis.results import summary_to_store
from vftui.clients.gate import RunGate, Stop
from vftui.core.aio import end_tasks, in_thread
from vftui.core.errors import StoreError
from vftui.core.text import to_json_text
from vftui.engine.context import Job, RunContext
from vftui.engine.log import RunLog
from vftui.engine.plan.plan import EvalPlan
from vftui.engine.rollout.episode_run import EpisodeRun
from vftui.engine.scheduling.queue import RolloutQueue
from vftui.engine.scheduling.race import Race
from vftui.engine.scheduling.scheduler import Scheduler
from vftui.engine.task_metrics import store_task_metrics
from vftui.store import lifecycle
from vftui.store.queries import scheduling
from vftui.store.queries.task_metrics import rewarded
from vftui.store.reader import RunReader
from vftui.store.rows import BEATEN, WON
from vftui.store.run_folders import catalog
from vftui.store.run_folders.folder import RunFolder, RunIsGone
from vftui.store.writer import Writer, WriterFault, WriterOwner

log = logging.getLogger(__name__)

Watch = Callable[["Engine"], Awaitable[None]]

_HEARTBEAT_SECONDS = 1.0


@dataclass(frozen=True)
class StopOnStoreFailure(WriterOwner):
    """Stops the run when its store cannot be written."""

    gate: RunGate

    def store_failed(self, error: StoreError) -> None:
        self.gate.halt(_stop_reason(error), str(error))
        if isinstance(error, RunIsGone):  # Their replies have nowhere to go.
            self.gate.abandon_calls()

    def waits_for_locks(self) -> bool:
        return not self.gate.is_abandoning


class Engine:
    """Runs the scheduler, keeps the run's state in the store, and ends the run. `open_engine` makes one."""

    def __init__(
        self,
        *,
        plans: list[EvalPlan],
        context: RunContext,
        writer: Writer,
        reader: RunReader,
        queue: RolloutQueue,
        new_episode: Callable[[Job, RunContext], EpisodeRun],
        run_log: RunLog,
        calls_the_agent: bool,
        is_listed: bool,
    ) -> None:
        self.plans = {plan.id: plan for plan in plans}
        self.context = context
        self.gate = context.gate
        self.writer = writer
        self.reader = reader
        self.scheduler = Scheduler(context, writer, queue, new_episode, plans, self._show)
        self.calls_the_agent = calls_the_agent
        is_whole = len(plans) == len(reader.info().evals)
        self._race = (
            Race(plans, self.scheduler, reader, writer) if plans[0].config.race and is_whole else None
        )
        self._stopped_evals: set[int] = set()
        self._is_listed = is_listed
        self._path = reader.folder.path
        self._run_log = run_log
        self._note: str | None = None
        self._published: tuple[object, ...] = ()

    @property
    def folder(self) -> RunFolder:
        return self.reader.folder

    def interrupt(self, reason: str) -> bool:
        """Stop for SIGINT, SIGTERM or the user. A second time abandons the calls in flight, and gives True."""
        return self.gate.interrupt(reason)

    async def run(self, watch: Watch | None = None) -> None:
        """Run the rollouts until they end or the run stops.

        `watch` runs beside the engine, and is cancelled when that ends.
        """
        async with AsyncExitStack() as stack:
            if watch:
                stack.push_async_callback(end_tasks, [asyncio.ensure_future(watch(self))])
            stack.push_async_callback(self._finish)
            stack.enter_context(self.gate.watched(self._gate_changed))
            stack.push_async_callback(end_tasks, [asyncio.create_task(self._heartbeat())])
            try:
                self.context.disk.has_room()
                for plan in self.plans.values():
                    plan.taskset._vftui_begin(partial(rewarded, self.reader, plan.id))
                await (self._run_race(self._race) if self._race else self.scheduler.run())
            except StoreError as error:
                StopOnStoreFailure(self.gate).store_failed(error)
            except Exception as error:
                self.gate.fail(error)
            except asyncio.CancelledError:
                self.gate.halt("user", "the program that ran it was interrupted.")
                raise

    def publish(self, status: str | None = None) -> None:
        """Queue the run's state for its readers, if that has changed."""
        gate = self.gate
        stop = None if status == "finished" else gate.stop or (self._stop_of_evals() if status else None)
        if status and (fatal := self.writer.fatal):  # It matters more than any stop that came before it.
            stop = Stop(_stop_reason(fatal), str(fatal))
        state = (
            status or ("paused" if gate.paused and not stop else "running"),
            stop and stop.reason,
            stop and (stop.message if status else self._note or "stopping"),
            self.scheduler.at_once,
            to_json_text(self._run_log.notices),
        )
        if state != self._published:
            self._published = state
            self.writer.put(lifecycle.UPDATE_STATUS, None, state)

    async def _run_race(self, race: Race) -> None:
        def ended(task: asyncio.Task[None]) -> None:
            error = None if task.cancelled() else task.exception()
            # For a StoreError, the writer has already stopped the run.
            if error and not isinstance(error, StoreError):
                self.gate.fail(error)

        await race.start()
        following = asyncio.create_task(race.follow())
        following.add_done_callback(ended)
        try:
            await self.scheduler.run()
        finally:
            await end_tasks([following])

    def _stop_of_evals(self) -> Stop:
        """Why a run that was never stopped as a whole has ended with rollouts left."""
        stops = list(dict.fromkeys(self.gate.eval_stops.values()))
        if not stops:
            others = (
                each for each in self.reader.info().evals if each.stop_reason not in (None, BEATEN, WON)
            )
            stopped = next(others, None)
            why = f" {stopped.name} had stopped with {stopped.stop_reason}." if stopped else ""
            return Stop(
                (stopped and stopped.stop_reason) or "user", f"only some of its evals were resumed.{why}"
            )
        return Stop(stops[0].reason, " ".join(stop.message for stop in stops[:3]))

    def _notice_a_move(self) -> None:
        if (path := self.folder.path) != self._path:
            self._path = path
            log.info("the run's folder has moved to %s", path)
            if self._is_listed:
                catalog.remember(self.folder)

    def _show(self, note: str) -> None:
        self._note = note
        self.publish()

    def _gate_changed(self) -> None:
        for eval_id in self.gate.eval_stops.keys() - self._stopped_evals:
            self._stopped_evals.add(eval_id)
            stop = self.gate.eval_stops[eval_id]
            self.writer.put(lifecycle.SET_EVAL_STOP, eval_id, (stop.reason, eval_id))
            if not self.gate.stop:
                log.warning("an eval of %s has stopped: %s", self.plans[eval_id].spec.model, stop.message)
        self.scheduler.wake()
        self.publish()

    async def _heartbeat(self) -> None:
        while True:
            await asyncio.sleep(_HEARTBEAT_SECONDS)
            self._notice_a_move()
            self.context.disk.has_room()
            self.publish()
            self.writer.put(lifecycle.HEARTBEAT, None, (time.time(), self.context.owner))
            with suppress(StoreError):  # The writer has already stopped the run.
                await self.writer.index_messages()

    async def _finish(self) -> None:
        self._notice_a_move()
        self.writer.put(lifecycle.HEARTBEAT, None, (time.time(), self.context.owner))
        unfinished = True
        with suppress(StoreError):
            await self.writer.transact()
            unfinished = scheduling.has_unfinished(self.reader)
            for plan in self.plans.values():
                await store_task_metrics(plan, self.reader, self.writer, self.gate)
            if summary := await in_thread(partial(summary_to_store, self.reader)):
                self.writer.put(lifecycle.SET_SUMMARY, None, (summary,))
            await self.writer.index_messages()
        self.publish("stopped" if unfinished or self.writer.fatal else "finished")
        try:
            await self.writer.transact()
        except StoreError as error:
            self.folder.write_stop_note(self.context.owner, _stop_reason(error), str(error))


def _stop_reason(error: StoreError) -> str:
    if isinstance(error, RunIsGone):
        return "deleted"
    return "internal_error" if isinstance(error, WriterFault) else "disk"
