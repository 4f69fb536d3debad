"""Opens an engine: one way for a new, a resumed, a rescored and a served run, and for a prompt search's trials."""

import secrets
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from vftui.clients.gate import RunGate
from vftui.clients.pool import ClientPool
from vftui.engine.context import RunContext, raise_file_limit
from vftui.engine.control_api import control_server
from vftui.engine.disk import DiskWatch
from vftui.engine.engine import Engine, StopOnStoreFailure
from vftui.engine.executors.base import Executor, executor_for
from vftui.engine.log import capture_log
from vftui.engine.plan.plan import EvalPlan
from vftui.engine.rescoring.episodes import EpisodeChooser, RescoredEpisodes
from vftui.engine.scheduling.queue import RolloutQueue
from vftui.envs.base import start_env
from vftui.interception.server import ServerPool
from vftui.runtimes.work_folders import remove_folder, run_work_folder
from vftui.store import lifecycle
from vftui.store.queries import resuming
from vftui.store.queries.calls import call_histories, has_answered
from vftui.store.reader import RunReader
from vftui.store.run_folders import catalog
from vftui.store.run_folders.folder import RunFolder
from vftui.store.writer import Write, Writer, WriterOwner


@dataclass(frozen=True)
class StartupCallbacks:
    """What a front end hears before it can read the run for itself."""

    progress: Callable[[str], None] = lambda text: None
    notice: Callable[[str], None] = lambda text: None


class RunSetup(ABC):
    """The steps of opening an engine that depend on the kind of run. They are called in this order."""

    calls_the_agent = True
    """False for a run that only scores stored traces."""
    is_listed = True
    """Whether the run joins the user's list of runs."""
    outlives_endpoints = False
    """Whether the run goes on when an endpoint fails for good, as a server does."""
    hidden: tuple[Path, ...] = ()
    """Folders that an isolated runtime must not show, besides the run's own."""

    @abstractmethod
    async def plan(self, stack: AsyncExitStack) -> list[EvalPlan]:
        """Load and check the evals. It writes nothing, so a refusal leaves no trace."""

    def connect(
        self, stack: AsyncExitStack, plans: list[EvalPlan], report: Callable[[str], None]
    ) -> ClientPool:
        """The run's clients, with the gate that keeps its budget."""
        gate = RunGate(
            plans[0].config.max_cost_usd, outlives_endpoints=self.outlives_endpoints, evals=len(plans)
        )
        clients = ClientPool(gate, report)
        stack.push_async_callback(clients.close)
        return clients

    @abstractmethod
    async def open_store(
        self, stack: AsyncExitStack, plans: list[EvalPlan], owner: WriterOwner, last_writes: Iterable[Write]
    ) -> tuple[RunFolder, Writer]:
        """Create or update the run. `last_writes` go into the transaction that completes that."""

    @abstractmethod
    def queue(self, reader: RunReader, plans: list[EvalPlan]) -> RolloutQueue: ...


@asynccontextmanager
async def open_engine(setup: RunSetup, callbacks: StartupCallbacks) -> AsyncIterator[Engine]:
    """Everything that can be refused is refused before the store is touched, and all is closed on every path."""
    async with AsyncExitStack() as stack:
        run_log = stack.enter_context(capture_log(callbacks.notice, callbacks.progress))
        owner = secrets.token_hex(8)
        plans = await setup.plan(stack)
        config = plans[0].config
        raise_file_limit(config.max_concurrent + len(plans) - 1)
        executor = executor_for(plans) if setup.calls_the_agent else Executor(plans)
        if setup.calls_the_agent:
            await executor.open(stack, callbacks.progress)
        else:
            for env in filter(None, (plan.env for plan in plans)):  # Its code plays over the stored traces.
                await start_env(env, stack)
        clients = setup.connect(stack, plans, callbacks.progress)
        for endpoint in (endpoint for plan in plans for endpoint in plan.endpoints(setup.calls_the_agent)):
            await clients.client(endpoint)

        gate, taking_over = clients.gate, lifecycle.add_engine(owner, config.max_concurrent)
        folder, writer = await setup.open_store(stack, plans, StopOnStoreFailure(gate), taking_over)
        reader = stack.enter_context(RunReader(folder))
        run_log.write_to(folder)
        if setup.is_listed:
            catalog.remember(folder)
        gate.load_history(call_histories(reader) if gate.budget else {}, partial(has_answered, reader))

        context = RunContext(
            run_uid=reader.info().uid,
            owner=owner,
            earlier_owners=tuple(row["owner"] for row in resuming.engines(reader) if row["owner"] != owner),
            sink=writer,
            gate=gate,
            disk=DiskWatch(folder.path, config.min_free_disk_mb, gate),
            clients=clients,
            pool=ServerPool(config.interception),
            hidden=lambda: (folder.path, *setup.hidden),
        )
        stack.callback(remove_folder, run_work_folder(context.run_uid))
        stack.push_async_callback(context.pool.close)
        executor.begin(context, stack)
        new_episode = executor.episode if setup.calls_the_agent else RescoredEpisodes(reader).episode
        engine = Engine(
            plans=plans,
            context=context,
            writer=writer,
            reader=reader,
            queue=setup.queue(reader, plans),
            new_episode=EpisodeChooser(reader, new_episode).episode,
            run_log=run_log,
            calls_the_agent=setup.calls_the_agent,
            is_listed=setup.is_listed,
        )
        await stack.enter_async_context(control_server(engine))
        yield engine
