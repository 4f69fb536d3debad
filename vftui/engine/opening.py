"""Puts an engine together, and takes it apart again on every path."""

import logging
import resource
import secrets
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from vftui.clients.connections import Connections
from vftui.clients.gate import Gate
from vftui.config.run import RunConfig
from vftui.engine import creation
from vftui.engine.attempt import Attempt
from vftui.engine.backlog import Backlog
from vftui.engine.disk import DiskWatch
from vftui.engine.engine import Engine, engine_row
from vftui.engine.notices import capture_log
from vftui.engine.plan import Plan, planned
from vftui.engine.scheduler import Scheduler
from vftui.engine.workshop import Workshop
from vftui.interception.pool import ServerPool
from vftui.runtimes.work_folders import remove_folder, run_work_folder
from vftui.store import catalog, statements
from vftui.store.folder import RunFolder
from vftui.store.reader import RunReader
from vftui.store.writer import Writer, open_writer
from vftui.tasks.equipment import start_shared

log = logging.getLogger(__name__)

_FILES_A_ROLLOUT = 8


@dataclass(frozen=True)
class Listener:
    """What a front end hears before it can read the run for itself."""

    progress: Callable[[str], None] = lambda text: None
    notice: Callable[[str], None] = lambda text: None


@asynccontextmanager
async def open_new_run(config: RunConfig, listener: Listener) -> AsyncIterator[Engine]:
    """Everything that can be refused is refused before the run's folder is made."""
    async with AsyncExitStack() as stack:
        run_log = stack.enter_context(capture_log(listener.notice))
        creation.check_output_folder(config.output_dir)
        plan = stack.enter_context(planned(config))
        _raise_file_limit(config.max_concurrent)
        await start_shared(plan.pairing.shared_tools, stack)
        gate = Gate(config.max_cost_usd)
        connections = Connections(config, gate, listener.progress)
        stack.push_async_callback(connections.close)
        for endpoint in plan.endpoints():
            await connections.client(endpoint)

        folder = creation.make_folder(config)
        stack.enter_context(folder.owned())
        creation.check_output_folder(folder.path)  # Another run may have taken it first.
        run_log.write_to(folder.log)
        uid, owner = secrets.token_hex(5), secrets.token_hex(8)
        writer = await _create_database(stack, folder, plan, uid, owner)
        catalog.remember(folder)

        stack.callback(remove_folder, run_work_folder(uid))
        pool = ServerPool(config.interception)
        stack.push_async_callback(pool.close)
        disk = DiskWatch(folder.path, config.min_free_disk_mb, gate)
        shop = Workshop(
            plan=plan,
            run_uid=uid,
            owner=owner,
            sink=writer,
            gate=gate,
            disk=disk,
            connections=connections,
            pool=pool,
        )
        reader = RunReader(folder)
        stack.callback(reader.close)
        backlog = Backlog(reader, plan.shelf, range(len(plan.shelf)), "lenient")
        yield Engine(shop, writer, reader, Scheduler(shop, writer, backlog, Attempt), run_log)


async def _create_database(
    stack: AsyncExitStack, folder: RunFolder, plan: Plan, uid: str, owner: str
) -> Writer:
    config = plan.config
    try:
        async with AsyncExitStack() as opening:
            creation.save_config(folder, config)
            writer = await opening.enter_async_context(open_writer(folder.database, create=True))
            await creation.add_tasks(writer, enumerate(plan.shelf.entries()), config.num_rollouts, set())
            run = (folder.path.name, uid, time.time(), config.max_concurrent, str(Path.cwd()))
            row = (*run, *creation.config_columns(config), "{}", "[]")
            await writer.transact((statements.INSERT_RUN, [row]), engine_row(owner))
            stack.push_async_exit(opening.pop_all())
            return writer
    except BaseException:
        # No call has been made, so nothing is lost, and half a run would only be in the way.
        for file in (*folder.path.glob("run.db*"), folder.config, folder.log, folder.lock):
            file.unlink(missing_ok=True)
        with suppress(OSError):
            folder.path.rmdir()
        raise


def _raise_file_limit(concurrency: int) -> None:
    wanted = 256 + concurrency * _FILES_A_ROLLOUT
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY or soft >= wanted:
        return
    allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
        soft = allowed
    if soft < 64 + concurrency:
        log.warning(
            "only %d files may be open, too few for %d rollouts at once. Run: ulimit -n %d",
            soft,
            concurrency,
            wanted,
        )
