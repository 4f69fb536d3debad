"""Makes a new run: its folder, its config, its evals and a pending row for every rollout."""

import re
import secrets
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AsyncExitStack, ExitStack, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from vftui.config.evals.specs import EvalSpec, evals_to_toml
from vftui.config.reading.load import to_table
from vftui.config.run import RunConfig
from vftui.core.errors import InputError
from vftui.core.files import write_atomic
from vftui.core.secrets import redact
from vftui.core.text import Json
from vftui.engine.context import raise_file_limit
from vftui.engine.open import RunSetup
from vftui.engine.plan.plan import Calls, EvalPlan, check_endpoints, plan_evals
from vftui.engine.resume.changes import address_of, identity_of
from vftui.engine.resume.first_release import REQUEST_DEFAULTS
from vftui.engine.scheduling.queue import RolloutQueue
from vftui.plugins import registry
from vftui.store import lifecycle
from vftui.store.lifecycle import TaskEntry
from vftui.store.reader import RunReader
from vftui.store.rows import EvalInfo
from vftui.store.run_folders import catalog
from vftui.store.run_folders.folder import RunFolder
from vftui.store.writer import Write, Writer, WriterOwner, open_writer

_ROLLOUTS_A_COMMIT = 2000
_CHARS_A_COMMIT = 1 << 20


class NewRun(RunSetup):
    """A run in a folder of its own. If it cannot be made whole, nothing of it is left."""

    origin: Json = {}
    """What the store keeps of where the run came from."""

    def __init__(self, specs: Sequence[EvalSpec]) -> None:
        self._specs = specs

    @cached_property
    def uid(self) -> str:
        return secrets.token_hex(5)

    async def plan(self, stack: AsyncExitStack) -> list[EvalPlan]:
        return plan_new_run(stack, self._specs)

    def identity(self, plan: EvalPlan) -> Json:
        return new_identity(plan)

    async def open_store(
        self, stack: AsyncExitStack, plans: list[EvalPlan], owner: WriterOwner, last_writes: Iterable[Write]
    ) -> tuple[RunFolder, Writer]:
        config = plans[0].config
        evals = [eval_row(plan, self.identity(plan)) for plan in plans]
        folder = make_folder(config)
        stack.enter_context(folder.owned())
        check_output_folder(folder.path)  # Another run may have taken it first.
        try:
            async with AsyncExitStack() as opening:
                save_config(folder, [plan.spec for plan in plans])
                writer = await opening.enter_async_context(open_writer(folder.database, True, owner))
                await self.fill(writer, plans)
                run = lifecycle.new_row(
                    "run",
                    id=folder.path.name,
                    uid=self.uid,
                    name=config.name,
                    tags=config.tags,
                    created=time.time(),
                    concurrency=config.max_concurrent,
                    cwd=str(Path.cwd()),
                    origin=self.origin,
                )
                await writer.transact(run, *evals, *last_writes)
                stack.push_async_exit(opening.pop_all())
        except BaseException:
            _discard(folder)
            raise
        return folder, writer

    async def fill(self, writer: Writer, plans: list[EvalPlan]) -> None:
        """Store the tasks and their rollouts. The ids of different tasksets alternate, as their evals take turns."""
        sharing = _by_tasks(plans)
        for offset, same in enumerate(sharing):
            entries = enumerate(same[0].tasks.entries())
            rollouts = [(plan.id, number) for plan in same for number in range(plan.config.num_rollouts)]
            tasks = ((position * len(sharing) + offset, entry) for position, entry in entries)
            for batch in task_batches(tasks, set(), _ROLLOUTS_A_COMMIT // len(rollouts)):
                places = [(task_id, *rollout) for task_id, _, _ in batch for rollout in rollouts]
                await writer.transact(*lifecycle.add_tasks(batch), lifecycle.add_rollouts(places))

    def queue(self, reader: RunReader, plans: list[EvalPlan]) -> RolloutQueue:
        tasksets = len(_by_tasks(plans))
        return RolloutQueue(reader, plans, lambda eval_id, task_id: task_id // tasksets)


def plan_new_run(stack: ExitStack | AsyncExitStack, specs: Sequence[EvalSpec]) -> list[EvalPlan]:
    check_output_folder(specs[0].config.output_dir)
    for spec in specs:
        check_endpoints(spec.config)
    raise_file_limit(len(specs))
    return plan_with_selections(stack, specs)


def plan_with_selections(
    stack: ExitStack | AsyncExitStack, specs: Sequence[EvalSpec], calls: Calls = "all"
) -> list[EvalPlan]:
    """Plan evals that may still have to find their tasks in another run."""
    if not any(spec.config.select and spec.config.select.from_run for spec in specs):
        return plan_evals(stack, specs, calls)
    from vftui.engine.plan.from_run import check_found_tasks, with_found_tasks  # Slow, and few runs need it.

    check_found_tasks(plans := plan_evals(stack, with_found_tasks(specs), calls))
    return plans


def new_identity(plan: EvalPlan) -> Json:
    return identity_of(plan) | address_of(plan) | REQUEST_DEFAULTS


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
    """Return the folder for a new run, named after the run or else after its first taskset."""
    benchmark = registry.benchmark_named(registry.TASKSET, config.taskset.id)
    path = benchmark or getattr(config.taskset, "path", None) or config.taskset.name
    return run_path_named(config.name or Path(str(path)).name.partition(".")[0])


def run_path_named(source: str) -> Path:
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


def save_config(folder: RunFolder, specs: Sequence[EvalSpec]) -> None:
    anywhere = [replace(spec, config=spec.config.model_copy(update={"output_dir": None})) for spec in specs]
    write_atomic(folder.config, redact(evals_to_toml(anywhere)))


def eval_row(plan: EvalPlan, identity: Json, stop_reason: str | None = None) -> Write:
    config = plan.config.model_copy(update={"output_dir": None, "name": None, "tags": []})
    tables = to_table(config), to_table(config, changed_only=True)
    spec = plan.spec.labels
    if config.env is not None:
        spec = spec | {"roles": {name: agent.config.model for name, agent in plan.agents.items()}}
    return lifecycle.save_eval(EvalInfo(plan.id, plan.name, spec, *tables, identity, stop_reason))


def task_batches(
    tasks: Iterable[tuple[int, TaskEntry]], refs: set[str], most: int = _ROLLOUTS_A_COMMIT
) -> Iterator[list[tuple[int, str, TaskEntry]]]:
    """Tasks by their ids, each with a ref that is not among `refs`, in lists bounded in both number and size."""
    batch, size = [], 0
    for task_id, entry in tasks:
        refs.add(ref := f"{entry.idx}.{task_id}" if str(entry.idx) in refs else str(entry.idx))
        batch.append((task_id, ref, entry))
        size += len(entry.data)
        if len(batch) >= most or size >= _CHARS_A_COMMIT:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _by_tasks(plans: list[EvalPlan]) -> list[list[EvalPlan]]:
    """The evals, with those that have the very same tasks together."""
    contents = [plan.tasks.content.digest() for plan in plans]
    return [[plan for plan in plans if plan.tasks.content.digest() == own] for own in dict.fromkeys(contents)]


def _discard(folder: RunFolder) -> None:
    """Remove a run that could not be made. No call has been made, so nothing is lost."""
    for file in (*folder.path.glob("run.db*"), folder.config, folder.lock):
        file.unlink(missing_ok=True)
    with suppress(OSError):
        folder.path.rmdir()
