"""Puts an engine together, for a new run or an old one, and takes it apart again on every path."""

import secrets
from collections.abc import Callable, Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import partial

from vftui.clients.budget import Budget
from vftui.clients.connections import Connections
from vftui.clients.gate import Gate
from vftui.control.spec import ReplayMode
from vftui.engine.attempt import Attempt
from vftui.engine.backlog import Backlog
from vftui.engine.control_server import control_server
from vftui.engine.disk import DiskWatch
from vftui.engine.engine import Engine
from vftui.engine.executor import Executor, executor_for
from vftui.engine.file_limit import raise_file_limit
from vftui.engine.kept_traces import KeptTraces
from vftui.engine.notices import capture_log
from vftui.engine.plan import Plan
from vftui.engine.scheduler import Scheduler
from vftui.engine.workshop import Job, Workshop
from vftui.interception.pool import ServerPool
from vftui.runtimes.work_folders import remove_folder, run_work_folder
from vftui.store import catalog, overall
from vftui.store.reader import RunReader
from vftui.store.writer import Writer


@dataclass(frozen=True)
class Listener:
    """What a front end hears before it can read the run for itself."""

    progress: Callable[[str], None] = lambda text: None
    notice: Callable[[str], None] = lambda text: None


class Assembly:
    def __init__(self, stack: AsyncExitStack, listener: Listener) -> None:
        self.stack = stack
        self.owner = secrets.token_hex(8)
        self.run_log = stack.enter_context(capture_log(listener.notice))
        self.shared: tuple[Gate, Connections] | None = None
        """For runs that follow each other under one budget. Whoever sets it closes the connections."""
        self.listed = True
        """Whether the run joins the user's list of runs."""
        self._listener = listener

    async def connect(self, plan: Plan, with_agent: bool = True) -> None:
        """All that can still be refused, so it comes before anything is written."""
        self._plan = plan
        raise_file_limit(plan.config.max_concurrent)
        self._executor = executor_for(plan) if with_agent else Executor(plan)
        if with_agent:
            await self._executor.open(self.stack, self._listener.progress)
        if self.shared:
            self._gate, self._connections = self.shared
        else:
            self._gate = Gate(plan.config.max_cost_usd)
            self._connections = Connections(plan.config, self._gate, self._listener.progress)
            self.stack.push_async_callback(self._connections.close)
        for endpoint in plan.endpoints(with_agent):
            await self._connections.client(endpoint)

    async def engine(
        self,
        writer: Writer,
        reader: RunReader,
        positions: Sequence[int] | Mapping[int, int],
        replay: ReplayMode = "lenient",
        rescoring: Callable[[Job, Workshop], Attempt] | None = None,
    ) -> Engine:
        plan, stack, folder, uid = self._plan, self.stack, reader.folder, reader.info().uid
        self.run_log.write_to(folder)

        def note_its_path() -> None:
            if self.listed:
                catalog.remember(folder)
            plan.hidden.append(folder.path)

        note_its_path()
        stack.callback(remove_folder, run_work_folder(uid))
        if isinstance(self._gate.budget, Budget):
            self._gate.budget.recall(overall.call_histories(reader))
        self._gate.has_answered = partial(overall.has_answered, reader)
        pool = ServerPool(plan.config.interception)
        stack.push_async_callback(pool.close)
        shop = Workshop(
            plan=plan,
            run_uid=uid,
            owner=self.owner,
            earlier_owners=tuple(
                row[0] for row in reader.query("SELECT owner FROM engines WHERE owner != ?", self.owner)
            ),
            sink=writer,
            gate=self._gate,
            disk=DiskWatch(folder.path, plan.config.min_free_disk_mb, self._gate),
            connections=self._connections,
            pool=pool,
        )
        self._executor.begin(shop, stack)
        attempt_for = KeptTraces(reader, rescoring or self._executor.attempt).attempt
        scheduler = Scheduler(shop, writer, Backlog(reader, plan.shelf, positions, replay), attempt_for)
        engine = Engine(shop, writer, reader, scheduler, self.run_log)
        engine.on_move = note_its_path
        engine.calls_the_agent = rescoring is None
        await stack.enter_async_context(control_server(engine))
        return engine
