"""Opens a run to go on with it."""

import contextlib
import logging
import os
from collections.abc import Iterable
from contextlib import AsyncExitStack
from dataclasses import replace
from itertools import product
from pathlib import Path

from vftui.config.evals.saved import load_saved
from vftui.config.evals.specs import EvalSpec
from vftui.config.reading.flags import parse_arguments
from vftui.config.reading.load import SavedRun, to_table
from vftui.control.launch import EngineSpec
from vftui.core.errors import InputError
from vftui.core.formatting import count_of
from vftui.core.text import Json, to_json_text
from vftui.engine.context import raise_file_limit
from vftui.engine.create import eval_row, new_identity, save_config, task_batches
from vftui.engine.open import RunSetup
from vftui.engine.plan.plan import EvalPlan, check_endpoints, needs_its_model, plan_evals, without_its_model
from vftui.engine.rescoring.agent_run import HandlersToMark
from vftui.engine.resume.changes import (
    MARKING,
    address_of,
    changed_classes,
    changes_between,
    identity_of,
    stored_identity,
)
from vftui.engine.resume.cleanup import remove_leftovers
from vftui.engine.resume.first_release import StoredDefaults
from vftui.engine.resume.reprice import price_earlier_calls
from vftui.engine.resume.requeue import refuse_changes, requeue_writes
from vftui.engine.resume.task_pairing import TaskPairing, pair_with_stored
from vftui.engine.scheduling.queue import RolloutQueue
from vftui.store import lifecycle
from vftui.store.queries import resuming
from vftui.store.reader import RunReader
from vftui.store.rows import BEATEN, EvalInfo, RunInfo
from vftui.store.run_folders.folder import RunFolder
from vftui.store.writer import Write, Writer, WriterOwner, open_writer

log = logging.getLogger(__name__)


class ResumedRun(RunSetup):
    """A stored run that goes on. A refusal leaves it as it was, and going on is one transaction."""

    def __init__(self, spec: EngineSpec) -> None:
        assert spec.resume is not None
        self._spec = spec
        self._folder = RunFolder(Path(spec.resume).absolute())
        self._pairings: dict[int, TaskPairing] = {}
        self._refs: dict[int, set[str]] = {}
        self._specs: list[EvalSpec] = []
        self._changed_tasksets: set[str] = set()
        self._writes: list[Write] = []

    async def plan(self, stack: AsyncExitStack) -> list[EvalPlan]:
        folder, arguments = self._folder, parse_arguments(self._spec.arguments)
        if arguments.words:
            raise InputError(f"resume takes one run and --KEY VALUE settings, not '{arguments.words[0]}'.")
        # A newer or foreign database is refused before even a lock is put beside it.
        with RunReader(folder) as reader:
            reader.info().refuse_if_imported("retried" if self._spec.retry else "resumed")
        stack.enter_context(folder.owned())
        with RunReader(folder) as reader:
            reader.check_whole()
            run = reader.info()
            await remove_leftovers(reader)
            if run.served:
                raise InputError(
                    f"{run.path} was made by `vftui serve`, so it cannot be resumed: its rollouts belong to "
                    "requests that no one is waiting on any more. Serve again, which starts a new run."
                )
            if Path(run.cwd).is_dir():  # The taskset may open files by relative paths.
                stack.callback(_return_to, Path.cwd())
                os.chdir(run.cwd)
            self._specs = self._load(run, arguments.overrides)
            defaults = StoredDefaults(reader, self._specs[0].config)
            self.calls_the_agent = run.rescored_from is None
            added = range(len(run.evals) + 1, len(self._specs) + 1)
            ids = [*(self._spec.evals or range(1, added.start)), *added]
            raise_file_limit(len(ids))
            chosen = [self._specs[eval_id - 1] for eval_id in ids]
            plans = plan_evals(
                stack, chosen, "all" if self.calls_the_agent else "judges", ids, among=self._specs
            )
            plans = [without_its_model(plan) if run.regraded_from else plan for plan in plans]
            identities = {}
            for plan in plans:
                self._specs[plan.id - 1] = plan.spec
                if plan.id in added:
                    identities[plan.id] = self._plan_new_eval(reader, plan, plans)
                else:
                    stored = run.evals[plan.id - 1]
                    old = defaults.spelt_out(stored_identity(stored, plan))
                    identities[plan.id] = self._plan_writes(reader, run, plan, stored, old)
            self._plan_eval_rows(run, plans, identities)
        return plans

    async def open_store(
        self, stack: AsyncExitStack, plans: list[EvalPlan], owner: WriterOwner, last_writes: Iterable[Write]
    ) -> tuple[RunFolder, Writer]:
        writer = await stack.enter_async_context(open_writer(self._folder.database, owner=owner))
        save_config(self._folder, self._specs)
        # New tasks are no part of the run until they have rollouts, so an interrupted resume may have left some.
        if any(pairing.new for pairing in self._pairings.values()):
            await writer.transact(lifecycle.DROP_UNUSED_TASKS)
        for plan, pairing in zip(plans, self._pairings.values(), strict=True):
            entries = ((task_id, plan.tasks.entry(pairing.positions[task_id])) for task_id in pairing.new)
            for batch in task_batches(entries, self._refs.pop(plan.id)):
                await writer.transact(*lifecycle.add_tasks(batch))
        await writer.transact(*self._writes, *last_writes)
        self._writes.clear()
        return self._folder, writer

    def queue(self, reader: RunReader, plans: list[EvalPlan]) -> RolloutQueue:
        if count := resuming.count_to_mark(reader):
            log.warning(
                "this run was scored by another version of vftui's matchers or verdict readers, so the stored "
                "replies of %s are marked again, for free.",
                count_of(count, "rollout"),
            )
        pairings, strict = self._pairings, self._spec.replay == "strict"
        return RolloutQueue(
            reader, plans, lambda eval_id, task_id: pairings[eval_id].positions[task_id], strict
        )

    def _load(self, run: RunInfo, overrides: Json) -> list[EvalSpec]:
        spec, stored = self._spec, [SavedRun(each.config, each.settings, each.spec) for each in run.evals]
        if spec.add_models and (derived := _derivation(run)):
            raise InputError(f"{run.path} is {derived}. Add the model to that run.")
        specs = load_saved(self._folder.config, overrides, stored, spec.evals, spec.add_models)
        if specs[0].config.race and not all(each.config["shuffle"] for each in run.evals):
            raise InputError(
                f"{run.path} took its tasks in order, and a race needs them shuffled. Start a new run."
            )
        return specs

    def _address(self, run: RunInfo) -> str:
        """The run and evals that the user named, as a command takes them."""
        chosen = tuple(each for each in run.evals if each.id in self._spec.evals)
        return replace(run, evals=chosen, is_part=True).address if chosen else run.path

    def _next_task_id(self, reader: RunReader) -> int:
        return resuming.next_task_id(reader) + sum(len(each.new) for each in self._pairings.values())

    def _plan_new_eval(self, reader: RunReader, plan: EvalPlan, plans: list[EvalPlan]) -> Json:
        """Note the writes that add an eval, and return its identity. Evals with the same tasks share them."""
        check_endpoints(plan.config)
        content = plan.tasks.content.digest()
        same = [
            each.id for each in plans if each.id in self._pairings and each.tasks.content.digest() == content
        ]
        self._pairings[plan.id] = pairing = (
            TaskPairing(self._pairings[same[0]].positions)
            if same
            else pair_with_stored([], plan.tasks, self._next_task_id(reader), reader)
        )
        self._refs[plan.id], numbers = set(), range(plan.config.num_rollouts)
        self._writes.append(lifecycle.add_rollouts(product(pairing.positions, [plan.id], numbers)))
        return new_identity(plan)

    def _plan_eval_rows(self, run: RunInfo, plans: list[EvalPlan], identities: dict[int, Json]) -> None:
        """Note the writes that save the evals, and the run's name and tags.

        An eval that a race has beaten stays so, unless the race is off or its taskset's results are to change.
        """
        config, beaten = plans[0].config, {each.id for each in run.evals if each.stop_reason == BEATEN}
        stays = config.race and not self._spec.evals
        for plan in plans:
            is_beaten = stays and plan.id in beaten and plan.spec.taskset not in self._changed_tasksets
            self._writes.insert(0, eval_row(plan, identities[plan.id], BEATEN if is_beaten else None))
        self._writes.append((lifecycle.SET_NAME_AND_TAGS, [(config.name, to_json_text(config.tags))]))

    def _plan_writes(
        self, reader: RunReader, run: RunInfo, plan: EvalPlan, stored: EvalInfo, old: Json
    ) -> Json:
        """Refuse an eval that has changed, or note the writes that let it go on. Returns its identity."""
        spec, config, tasks = self._spec, plan.config, resuming.tasks_of(reader, plan.id)
        self._pairings[plan.id] = pairing = pair_with_stored(
            tasks, plan.tasks, self._next_task_id(reader), reader
        )
        self._refs[plan.id] = {row["ref"] for row in tasks if pairing.new}
        new = old | identity_of(plan)
        of_classes, set_classes = changed_classes(tasks, plan, pairing)
        changes = [*changes_between(old, new, plan), *of_classes]
        grows = pairing.added or config.num_rollouts != stored.config["num_rollouts"]
        only_replays = run.rescored_from or run.regraded_from
        if only_replays and (changes or grows or spec.retry or spec.replay == "off"):
            raise InputError(
                f"{run.path} is {_derivation(run)}, so it cannot be changed, grown or sampled again. "
                f"Resume that run instead, or use `vftui {'rescore' if run.rescored_from else 'regrade'}` again."
            )
        if run.forked_from and grows:
            raise InputError(f"{run.path} is {_derivation(run)}, so it cannot grow. Use `vftui fork` again.")
        # An eval that got no answer, say for a mistyped model, has nothing that a new setting could spoil.
        has_results, table = resuming.has_results(reader, plan.id), to_table(config)
        if not spec.rerun_changed:
            refuse_changes(
                run.only(plan.id),
                self._address(run),
                stored.config,
                table,
                changes if has_results else [],
                pairing,
                [*(f"--add-model={model}" for model in spec.add_models), *spec.arguments],
            )
        # Only now, since a model that cannot be changed needs no key or price.
        check_endpoints(config, needs_its_model(config) if run.regraded_from else self.calls_the_agent)
        new |= {} if only_replays else address_of(plan)
        moved = config.client.base_url != stored.config["client"].get("base_url")
        if has_results and (moved or old.get("address", new.get("address")) != new.get("address")):
            log.warning(
                "the endpoint has moved. The results belong together only if it serves the same model."
            )
        self._writes += [
            *price_earlier_calls(reader, plan, stored.config, table, spec.reprice),
            set_classes,
            *requeue_writes(reader, plan, spec, pairing, changes, _must_mark_again(old, new, plan)),
        ]
        if (changes and has_results) or pairing.removed:
            self._changed_tasksets.add(plan.spec.taskset)
        return new


def _derivation(run: RunInfo) -> str:
    """Where a derived run came from, such as "a fork of RUN". Empty for any other run."""
    sources = {
        "rescoring": run.rescored_from,
        "regrade": run.regraded_from,
        "fork": run.forked_from and run.forked_from.run,
    }
    return next((f"a {kind} of {source}" for kind, source in sources.items() if source), "")


def _must_mark_again(old: Json, new: Json, plan: EvalPlan) -> bool:
    """Whether vftui's own marking code has changed. A run with no hash of it is from a release that took none."""
    if new[MARKING] in (None, old.get(MARKING)) or plan.config.executor.type == "server":
        return False
    return len(plan.task_types) > 1 or bool(plan.env) or HandlersToMark(plan, plan.tasks.task(0)).is_any


def _return_to(folder: Path) -> None:
    with contextlib.suppress(OSError):  # It may have been moved or deleted, along with the run.
        os.chdir(folder)
