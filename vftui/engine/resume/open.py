"""Opens a run to go on with it."""

import contextlib
import logging
import os
from collections.abc import AsyncIterator
from functools import partial
from pathlib import Path

from vftui.config.flags import parse_arguments
from vftui.config.load import SavedRun, load_config, to_table
from vftui.control.launch import EngineSpec
from vftui.core.errors import InputError
from vftui.core.formatting import count_of
from vftui.core.text import Json, to_json_text
from vftui.engine.engine import Engine, engine_row
from vftui.engine.open import Assembly, StartupCallbacks, add_new_tasks, config_columns, save_config
from vftui.engine.plan.plan import Plan, planned
from vftui.engine.resume.changes import (
    MARKING,
    address_of,
    changed_classes,
    changes_between,
    identity_of,
    match_tasks,
    stored_identity,
)
from vftui.engine.resume.cleanup import remove_leftovers
from vftui.engine.resume.first_release import StoredDefaults
from vftui.engine.resume.reprice import price_earlier_calls
from vftui.engine.resume.requeue import refuse_changes, requeue_steps
from vftui.engine.resume.stored_scoring import Marks, Rescoring, count_to_mark
from vftui.store import lifecycle
from vftui.store.folder import RunFolder
from vftui.store.reader import RunReader
from vftui.store.writer import open_writer

log = logging.getLogger(__name__)

_ANY_RESULT = """SELECT 1 FROM rollouts WHERE phase IN ('success', 'cancelled')
                 UNION ALL SELECT 1 FROM calls WHERE reply IS NOT NULL OR node IS NOT NULL LIMIT 1"""


@contextlib.asynccontextmanager
async def open_resumed_run(spec: EngineSpec, listener: StartupCallbacks) -> AsyncIterator[Engine]:
    """A refusal leaves the run as it was. Going on is one transaction."""
    assert spec.resume is not None
    folder, arguments = RunFolder(Path(spec.resume).absolute()), parse_arguments(spec.arguments)
    if arguments.words:
        raise InputError(f"resume takes one run and --KEY VALUE settings, not '{arguments.words[0]}'.")
    async with contextlib.AsyncExitStack() as stack:
        assembly = Assembly(stack, listener)
        # A newer or foreign database is refused before even a lock is put beside it.
        RunReader(folder).close()
        stack.enter_context(folder.owned())
        with RunReader(folder) as reader:
            reader.check_whole()
            run, [(cwd,)] = reader.info(), reader.query("SELECT cwd FROM run")
            await remove_leftovers(reader)
            if run.served:
                raise InputError(
                    f"{run.path} was made by `vftui serve`, so it cannot be resumed: its rollouts belong to "
                    "requests that no one is waiting on any more. Serve again, which starts a new run."
                )
            if Path(cwd).is_dir():  # The taskset may open files by relative paths.
                stack.callback(_return_to, Path.cwd())
                os.chdir(cwd)
            config = load_config(folder.config, arguments.overrides, SavedRun(run.config, run.settings))
            defaults = StoredDefaults(reader, config)
            rescoring = run.rescored_from is not None
            plan = stack.enter_context(
                planned(config, "judges" if rescoring else "all", checks_endpoints=False)
            )
            old, match = defaults.spelt_out(stored_identity(reader, plan)), match_tasks(reader, plan.tasks)
            new = old | identity_of(plan)
            of_classes, set_classes = changed_classes(reader, plan, match)
            changes = [*changes_between(old, new, plan), *of_classes]
            grows = match.added or config.num_rollouts != run.config["num_rollouts"]
            if rescoring and (changes or grows or spec.retry or spec.replay == "off"):
                raise InputError(
                    f"{run.path} is a rescoring of {run.rescored_from}, so it cannot be changed, grown or "
                    "sampled again. Resume that run instead, or use `vftui rescore` again."
                )
            # A run that got no answer, say for a mistyped model, has nothing that a new setting could spoil.
            has_results, table = bool(reader.query(_ANY_RESULT)), to_table(config)
            if not spec.rerun_changed:
                refuse_changes(run, table, changes if has_results else [], match, spec.arguments)
            # Only now, since a model that cannot be changed needs no key or price.
            plan.check_endpoints(with_agent=not rescoring)
            new |= {} if rescoring else address_of(plan)
            moved = config.client.base_url != run.config["client"].get("base_url")
            if has_results and (moved or old.get("address", new.get("address")) != new.get("address")):
                log.warning(
                    "the endpoint has moved. The results belong together only if it serves the same model."
                )
            pricing = price_earlier_calls(reader, plan, run.config, table, spec.reprice)
            steps = [
                *pricing,
                set_classes,
                *requeue_steps(reader, plan, spec, match, changes, _must_mark_again(old, new, plan)),
                (
                    lifecycle.UPDATE_CONFIG,
                    [(config.max_concurrent, *config_columns(config), to_json_text(new))],
                ),
            ]
            await assembly.connect(plan, with_agent=not rescoring)
        save_config(folder, config)
        writer = await stack.enter_async_context(open_writer(folder.database))
        reader = stack.enter_context(RunReader(folder))
        await add_new_tasks(writer, reader, plan.tasks, match)
        await writer.transact(*steps, engine_row(assembly.owner))
        if count := count_to_mark(reader):
            log.warning(
                "this run was scored by another version of vftui's matchers or verdict readers, so the stored "
                "replies of %s are marked again, for free.",
                count_of(count, "rollout"),
            )
        attempt_for = partial(Rescoring, reader) if rescoring else None
        yield await assembly.engine(writer, reader, match.positions, spec.replay, attempt_for)


def _must_mark_again(old: Json, new: Json, plan: Plan) -> bool:
    """A run with no hash of vftui's marking code is from a release that took none."""
    if new[MARKING] in (None, old.get(MARKING)) or plan.config.executor.type == "server":
        return False
    return len(plan.task_types) > 1 or Marks(plan, plan.tasks.task(0)).is_any


def _return_to(folder: Path) -> None:
    with contextlib.suppress(OSError):  # It may have been moved or deleted, along with the run.
        os.chdir(folder)
