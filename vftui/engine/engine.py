"""A run from its first rollout to its last, or to a stop."""

import asyncio
import logging
import os
import time
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from importlib.metadata import version

from vftui.clients.gate import Stop
from vftui.core.errors import StoreError
from vftui.core.text import to_json_text
from vftui.engine.context import RunContext
from vftui.engine.log import RunLog
from vftui.engine.scheduler import Scheduler
from vftui.store import lifecycle
from vftui.store.folder import RunFolder, RunIsGone
from vftui.store.reader import RunReader
from vftui.store.writer import Writer, WriterFault

log = logging.getLogger(__name__)

_HEARTBEAT_SECONDS = 1.0


def engine_row(owner: str) -> lifecycle.Step:
    now = time.time()
    return lifecycle.INSERT_ENGINE, [(owner, version("vftui"), os.getpid(), now, now)]


class Engine:
    def __init__(
        self, context: RunContext, writer: Writer, reader: RunReader, scheduler: Scheduler, run_log: RunLog
    ) -> None:
        self.context = context
        self.writer = writer
        self.reader = reader
        self.scheduler = scheduler
        self.calls_the_agent = True
        self.on_move: Callable[[], None] = lambda: None
        """Called once the run's folder is found at a new path."""
        self._path = reader.folder.path
        self._run_log = run_log
        self._note: str | None = None
        self._published: tuple[object, ...] = ()
        self.scheduler.report = self._show
        context.gate.on_change = self._gate_changed
        writer.on_failure = self._store_failed
        writer.waits_for_locks = lambda: not scheduler.is_abandoning

    @property
    def folder(self) -> RunFolder:
        return self.reader.folder

    async def run(self) -> None:
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self._finish)
            stack.push_async_callback(_cancel, asyncio.create_task(self._beat()))
            try:
                self.context.disk.has_room()
                await self.scheduler.run()
            except StoreError as error:
                self._store_failed(error)
            except Exception as error:
                log.exception("the engine failed")
                self.context.gate.halt(
                    "internal_error", f"a fault in vftui: {error!r}. run.log has the traceback."
                )
            except asyncio.CancelledError:
                self.context.gate.halt("user", "the program that ran it was interrupted.")
                raise

    def publish(self, status: str | None = None) -> None:
        """Queue the run's state for its readers, if that has changed."""
        gate = self.context.gate
        stop = None if status == "finished" else gate.stop
        if status and (fatal := self.writer.fatal):  # It matters more than any stop that came before it.
            stop = Stop(_stop_reason(fatal), str(fatal))
        state = (
            status or ("paused" if gate.paused and not stop else "running"),
            stop and stop.reason,
            stop and (stop.message if status else self._note or "stopping"),
            self.scheduler.concurrency,
            to_json_text(self._run_log.notices),
        )
        if state != self._published:
            self._published = state
            self.writer.put(lifecycle.UPDATE_STATUS, None, state)

    def _store_failed(self, error: StoreError) -> None:
        self.context.gate.halt(_stop_reason(error), str(error))
        if isinstance(error, RunIsGone):  # Their replies have nowhere to go.
            self.scheduler.abandon_calls()

    def _notice_a_move(self) -> None:
        if (path := self.folder.path) != self._path:
            self._path = path
            log.info("the run's folder has moved to %s", path)
            self.on_move()

    def _show(self, note: str) -> None:
        self._note = note
        self.publish()

    def _gate_changed(self) -> None:
        self.scheduler.wake()
        self.publish()

    async def _beat(self) -> None:
        while True:
            await asyncio.sleep(_HEARTBEAT_SECONDS)
            self._notice_a_move()
            self.context.disk.has_room()
            self.publish()
            self.writer.put(lifecycle.HEARTBEAT, None, (time.time(), self.context.owner))
            with suppress(StoreError):  # The writer has already stopped the run.
                await self.writer.index_messages()

    async def _finish(self) -> None:
        self.context.gate.on_change = lambda: None
        self._notice_a_move()
        self.writer.put(lifecycle.HEARTBEAT, None, (time.time(), self.context.owner))
        unfinished = True
        with suppress(StoreError):
            await self.writer.transact()
            query = "SELECT 1 FROM rollouts WHERE counted AND phase NOT IN ('success', 'error', 'cancelled') LIMIT 1"
            unfinished = bool(self.reader.query(query))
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


async def _cancel(task: asyncio.Task[None]) -> None:
    task.cancel()
    await asyncio.wait([task])
