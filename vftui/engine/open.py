"""Opens a new run."""

import re
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from vftui.clients.budget import Budget
from vftui.clients.gate import RunGate
from vftui.clients.pool import ClientPool
from vftui.config.load import to_table, to_toml
from vftui.config.run import RunConfig
from vftui.control.launch import ReplayMode
from vftui.core.errors import InputError
from vftui.core.secrets import redact
from vftui.core.text import Json, to_json_text, well_formed
from vftui.engine.commands import control_server
from vftui.engine.context import Job, RunContext, raise_file_limit
from vftui.engine.disk import DiskWatch
from vftui.engine.engine import Engine, engine_row
from vftui.engine.executors.base import Executor, executor_for
from vftui.engine.log import capture_log
from vftui.engine.plan.plan import Plan, planned
from vftui.engine.plan.task_cache import TaskCache, TaskEntry
from vftui.engine.queue import RolloutQueue
from vftui.engine.resume.changes import TaskMatch, address_of, identity_of
from vftui.engine.resume.first_release import REQUEST_DEFAULTS
from vftui.engine.resume.stored_scoring import KeptTraces
from vftui.engine.rollout.episode import Attempt
from vftui.engine.scheduler import Scheduler
from vftui.interception.server import ServerPool
from vftui.plugins import registry
from vftui.runtimes.work_folders import remove_folder, run_work_folder
from vftui.store import aggregates, catalog, lifecycle
from vftui.store.connection import Row
from vftui.store.folder import RunFolder
from vftui.store.reader import RunReader
from vftui.store.writer import Writer, open_writer

_ROLLOUTS_A_COMMIT = 2000
_CHARS_A_COMMIT = 1 << 20
_DROP_UNUSED_TASKS = "DELETE FROM tasks WHERE id NOT IN (SELECT task_id FROM rollouts)"

__all__ = ["StartupCallbacks", "create_run", "open_new_run"]


@dataclass(frozen=True)
class StartupCallbacks:
    """What a front end hears before it can read the run for itself."""

    progress: Callable[[str], None] = lambda text: None
    notice: Callable[[str], None] = lambda text: None


class Assembly:
    def __init__(self, stack: AsyncExitStack, listener: StartupCallbacks) -> None:
        self.stack = stack
        self.owner = secrets.token_hex(8)
        self.run_log = stack.enter_context(capture_log(listener.notice))
        self.shared: tuple[RunGate, ClientPool] | None = None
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
            self._gate = RunGate(plan.config.max_cost_usd)
            self._connections = ClientPool(plan.config, self._gate, self._listener.progress)
            self.stack.push_async_callback(self._connections.close)
        for endpoint in plan.endpoints(with_agent):
            await self._connections.client(endpoint)

    async def engine(
        self,
        writer: Writer,
        reader: RunReader,
        positions: Sequence[int] | Mapping[int, int],
        replay: ReplayMode = "lenient",
        rescoring: Callable[[Job, RunContext], Attempt] | None = None,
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
            self._gate.budget.recall(aggregates.call_histories(reader))
        self._gate.has_answered = partial(aggregates.has_answered, reader)
        pool = ServerPool(plan.config.interception)
        stack.push_async_callback(pool.close)
        context = RunContext(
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
        self._executor.begin(context, stack)
        attempt_for = KeptTraces(reader, rescoring or self._executor.attempt).attempt
        scheduler = Scheduler(
            context, writer, RolloutQueue(reader, plan.tasks, positions, replay), attempt_for
        )
        engine = Engine(context, writer, reader, scheduler, self.run_log)
        engine.on_move = note_its_path
        engine.calls_the_agent = rescoring is None
        await stack.enter_async_context(control_server(engine))
        return engine


def check_output_folder(path: Path | None) -> None:
    if path is None:
        return
    folder = RunFolder(path)
    if folder.database.exists():
        raise InputError(
            f"{path} already holds a run. Go on with it (vftui resume {path}), or choose another -o."
        )
    if path.is_file() or folder.config.exists():
        raise InputError(
            f"{path} is a file, or holds a config.toml that the run's would replace. Choose another -o."
        )


def new_run_path(config: RunConfig) -> Path:
    benchmark = registry.benchmark_named(registry.TASKSET, config.taskset.id)
    path = benchmark or getattr(config.taskset, "path", None) or config.taskset.name
    source = Path(str(path)).name.partition(".")[0]
    name = re.sub(r"[^\w-]+", "-", source)[:32] or "run"
    return catalog.RUNS / f"{time.strftime('%Y%m%d-%H%M%S')}-{name}-{secrets.token_hex(2)}"


def make_folder(config: RunConfig) -> RunFolder:
    check_output_folder(config.output_dir)
    path = (config.output_dir or new_run_path(config)).absolute()
    try:
        path.mkdir(parents=True, exist_ok=config.output_dir is not None)
    except OSError as error:
        raise InputError(
            f"cannot make the run's folder {path}: {error.strerror}. Choose another with -o."
        ) from None
    return RunFolder(path)


def save_config(folder: RunFolder, config: RunConfig) -> None:
    """Whole or not at all, so that a full disk leaves the old one."""
    draft = folder.config.with_suffix(".new")
    try:
        draft.write_text(
            redact(well_formed(to_toml(config.model_copy(update={"output_dir": None})))), encoding="utf-8"
        )
        draft.replace(folder.config)
    except OSError as error:
        draft.unlink(missing_ok=True)
        raise InputError(f"cannot write {folder.config}: {error.strerror}.") from None


def config_columns(config: RunConfig) -> tuple[str, str]:
    portable = config.model_copy(update={"output_dir": None})
    return to_json_text(to_table(portable)), to_json_text(to_table(portable, changed_only=True))


def task_rows(tasks: Iterable[tuple[int, TaskEntry]], taken: set[str]) -> Iterator[Row]:
    """`tasks` pairs each with its new id. `taken` holds the refs in use, and gains the new ones."""
    for task_id, entry in tasks:
        ref = f"{entry.idx}.{task_id}" if str(entry.idx) in taken else str(entry.idx)
        taken.add(ref)
        yield task_id, entry.idx, ref, entry.key, entry.title, entry.type, entry.data


async def add_tasks(writer: Writer, tasks: TaskCache, rollouts: int) -> None:
    rows = task_rows(enumerate(tasks.entries()), set())
    for batch in _batches(rows, _ROLLOUTS_A_COMMIT // rollouts):
        slots = [(row[0], number) for row in batch for number in range(rollouts)]
        await writer.transact((lifecycle.INSERT_TASK, batch), (lifecycle.INSERT_ROLLOUT, slots))


async def add_new_tasks(writer: Writer, reader: RunReader, tasks: TaskCache, match: TaskMatch) -> None:
    """Store the tasks that a resume adds, a few at a time. They are no part of the run until they have
    rollouts, so those that an interrupted resume left are dropped first."""
    if not match.new:
        return
    await writer.transact((_DROP_UNUSED_TASKS, [()]))
    entries = ((task_id, tasks.entry(match.positions[task_id])) for task_id in match.new)
    refs = {ref for (ref,) in reader.query("SELECT ref FROM tasks")}
    for batch in _batches(task_rows(entries, refs), _ROLLOUTS_A_COMMIT):
        await writer.transact((lifecycle.INSERT_TASK, batch))


def _batches(rows: Iterable[Row], most: int) -> Iterator[list[Row]]:
    """Rows of `task_rows`, in lists that are bounded in both number and size."""
    batch: list[Row] = []
    size = 0
    for row in rows:
        batch.append(row)
        size += len(row[-1])
        if len(batch) >= most or size >= _CHARS_A_COMMIT:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


@asynccontextmanager
async def open_new_run(config: RunConfig, listener: StartupCallbacks) -> AsyncIterator[Engine]:
    """Everything that can be refused is refused before the run's folder is made."""
    async with AsyncExitStack() as stack:
        assembly = Assembly(stack, listener)
        check_output_folder(config.output_dir)
        plan = stack.enter_context(planned(config))
        await assembly.connect(plan)
        writer, reader = await create_run(
            assembly, plan, identity_of(plan) | address_of(plan) | REQUEST_DEFAULTS
        )
        yield await assembly.engine(writer, reader, range(len(plan.tasks)))


async def create_run(
    assembly: Assembly,
    plan: Plan,
    identity: Json,
    fill: Callable[[Writer], Awaitable[None]] | None = None,
    with_tasks: bool = True,
) -> tuple[Writer, RunReader]:
    config, stack = plan.config, assembly.stack
    folder = make_folder(config)
    stack.enter_context(folder.owned())
    check_output_folder(folder.path)  # Another run may have taken it first.
    try:
        async with AsyncExitStack() as opening:
            save_config(folder, config)
            writer = await opening.enter_async_context(open_writer(folder.database, create=True))
            if with_tasks:
                await add_tasks(writer, plan.tasks, config.num_rollouts)
            if fill:
                await fill(writer)
            run = (
                folder.path.name,
                secrets.token_hex(5),
                time.time(),
                config.max_concurrent,
                str(Path.cwd()),
            )
            row = (*run, *config_columns(config), to_json_text(identity), "[]")
            await writer.transact((lifecycle.INSERT_RUN, [row]), engine_row(assembly.owner))
            stack.push_async_exit(opening.pop_all())
    except BaseException:
        _discard(folder)
        raise
    return writer, stack.enter_context(RunReader(folder))


def _discard(folder: RunFolder) -> None:
    """No call has been made, so nothing is lost, and half a run would only be in the way."""
    for file in (*folder.path.glob("run.db*"), folder.config, folder.lock):
        file.unlink(missing_ok=True)
    with suppress(OSError):
        folder.path.rmdir()
