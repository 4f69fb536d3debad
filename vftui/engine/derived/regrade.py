"""Rebuilds a run's rollouts from their stored replies, in fresh runtimes, and grades them again, as a new run."""

import logging
import shlex
from contextlib import AsyncExitStack

from vftui.core.errors import InputError
from vftui.core.formatting import count_of
from vftui.core.timing import Phase
from vftui.engine.derived.base import CopiedRun, is_an_env_setting, refuse_other_changes, refuse_unplayable
from vftui.engine.plan.plan import EvalPlan, check_endpoints, needs_its_model, plan_evals, without_its_model
from vftui.engine.rescoring.checks import refuse_unseeded_env
from vftui.engine.resume.changes import Change
from vftui.store.filtering import filters
from vftui.store.filtering.fields import Fields
from vftui.store.reader import RunReader
from vftui.store.rows import EvalInfo, RolloutRow, RunInfo, rollout_name
from vftui.store.writer import Writer

log = logging.getLogger(__name__)


class RegradedRun(CopiedRun):
    """A copy of a run, in which the chosen rollouts are played again. The others keep their results."""

    COMMAND = "regrade"

    async def plan(self, stack: AsyncExitStack) -> list[EvalPlan]:
        run, specs = self.load(stack)
        self._is_of_a_regrade = bool(run.regraded_from)
        self.origin = {"regraded_from": {"run": run.id, "where": self._spec.where}}
        for spec, stored in zip(specs, run.evals, strict=True):
            refuse_unplayable(self.COMMAND, stored)
            check_endpoints(spec.config, needs_its_model(spec.config))
        plans = [without_its_model(plan) for plan in plan_evals(stack, specs)]
        self._plans = {stored.id: plan for plan, stored in zip(plans, run.evals, strict=True)}
        for plan, stored in zip(plans, run.evals, strict=True):
            refuse_unseeded_env(plan, run.address)
            self._match(plan, stored)
        self._chosen = self._choose(run)
        return plans

    async def copy(self, writer: Writer, row: RolloutRow, rollout_id: int) -> tuple[int, bool]:
        is_chosen = row.id in self._chosen
        row = self._recorded(row) if is_chosen else row
        copy = self.copy_of(row)
        if is_chosen:
            copy.refuse_seed_from_run()
        copy.read_bodies()
        copy.move_work_folder(self.uid, rollout_name(self._plans[row.eval_id].id, row.task_ref, row.number))
        size = copy.write(writer, rollout_id, row.phase)
        await copy.write_files_and_annotations(writer, rollout_id)
        return size, is_chosen

    def _recorded(self, row: RolloutRow) -> RolloutRow:
        """The attempt to play. A regrade that failed before its agent ended has only part of the replies."""
        if self._is_of_a_regrade and row.attempt > 1 and row.timing.finalize.start is None:
            return self._old.earlier_attempts(row.id)[0]
        return row

    def _match(self, plan: EvalPlan, stored: EvalInfo) -> None:
        """Find an eval's stored tasks, or refuse a change that the recorded replies would not fit."""
        refuse_other_changes(
            "regrade plays the recorded replies, which this would have changed",
            [each for each in self.find_changes(plan, stored) if not _keeps_replies_playable(each, plan)],
        )
        self.pair_tasks(plan, stored)

    def _choose(self, run: RunInfo) -> set[int]:
        """The source's ids of the rollouts to rebuild."""
        chosen, no_reply, where = set[int](), 0, self._spec.where
        with RunReader(self._source.only(self._spec.evals)) as reader:
            try:
                matching = filters.select(Fields(reader, run), filters.parse(where))
            except InputError as error:
                raise InputError(f"--where: {error}") from None
            tasks = {eval_id: set(ids) for eval_id, ids in self._sources.values()}
            for row in reader.rollouts(matching):
                if not row.counted or row.phase is Phase.CANCELLED or row.task_id not in tasks[row.eval_id]:
                    continue
                plan = self._plans[row.eval_id]
                if plan.group_types and reader.task(row.task_id).type in plan.group_types:
                    group = [
                        each for each in reader.rollouts_of([row.task_id]) if each.eval_id == row.eval_id
                    ]
                    if not any(each.phase is Phase.CANCELLED for each in group):
                        chosen.update(each.id for each in group)
                elif (
                    row.phase is Phase.ERROR
                    and not self._recorded(row).turns
                    and plan.config.harness.calls_model
                ):
                    no_reply += 1
                else:
                    chosen.add(row.id)
        go_on = f"Run them with: vftui resume {shlex.quote(run.address)}"
        if no_reply and not chosen:
            raise InputError(f"the chosen rollouts failed before the model's first reply. {go_on}")
        if not chosen:
            matches = f" that matches '{where}'" if where else ""
            raise InputError(f"{run.address} has no scored or errored rollout{matches}.")
        if no_reply:
            log.warning(
                "errors with no reply to rebuild from are kept (%s). %s", count_of(no_reply, "rollout"), go_on
            )
        return chosen


def _keeps_replies_playable(change: Change, plan: EvalPlan) -> bool:
    """Whether the recorded replies can still be played after a change."""
    if is_an_env_setting(change, plan):
        return True
    key = change.name.split(".", 2)[-1] if change.name.startswith("env.") else change.name
    return key != "harness.id" and key.partition(".")[0] in ("code", "taskset", "harness", "runtime")
