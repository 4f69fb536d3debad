"""Opens a new run."""

import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

from vftui.config.run import RunConfig
from vftui.core.text import Json, to_json_text
from vftui.engine import creation
from vftui.engine.assembly import Assembly, Listener
from vftui.engine.engine import Engine, engine_row
from vftui.engine.identity import address_of, identity_of
from vftui.engine.plan import Plan, planned
from vftui.engine.stored_defaults import REQUEST_DEFAULTS
from vftui.store import statements
from vftui.store.folder import RunFolder
from vftui.store.reader import RunReader
from vftui.store.writer import Writer, open_writer

__all__ = ["Listener", "create_run", "open_new_run"]


@asynccontextmanager
async def open_new_run(config: RunConfig, listener: Listener) -> AsyncIterator[Engine]:
    """Everything that can be refused is refused before the run's folder is made."""
    async with AsyncExitStack() as stack:
        assembly = Assembly(stack, listener)
        creation.check_output_folder(config.output_dir)
        plan = stack.enter_context(planned(config))
        await assembly.connect(plan)
        writer, reader = await create_run(
            assembly, plan, identity_of(plan) | address_of(plan) | REQUEST_DEFAULTS
        )
        yield await assembly.engine(writer, reader, range(len(plan.shelf)))


async def create_run(
    assembly: Assembly,
    plan: Plan,
    identity: Json,
    fill: Callable[[Writer], Awaitable[None]] | None = None,
    with_tasks: bool = True,
) -> tuple[Writer, RunReader]:
    config, stack = plan.config, assembly.stack
    folder = creation.make_folder(config)
    stack.enter_context(folder.owned())
    creation.check_output_folder(folder.path)  # Another run may have taken it first.
    try:
        async with AsyncExitStack() as opening:
            creation.save_config(folder, config)
            writer = await opening.enter_async_context(open_writer(folder.database, create=True))
            if with_tasks:
                await creation.add_tasks(writer, plan.shelf, config.num_rollouts)
            if fill:
                await fill(writer)
            run = (
                folder.path.name,
                secrets.token_hex(5),
                time.time(),
                config.max_concurrent,
                str(Path.cwd()),
            )
            row = (*run, *creation.config_columns(config), to_json_text(identity), "[]")
            await writer.transact((statements.INSERT_RUN, [row]), engine_row(assembly.owner))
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
