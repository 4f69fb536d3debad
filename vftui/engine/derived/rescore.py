"""Scores a run's stored traces again, as a new run. The agent is not called, and the old run is only read."""

import logging
import shlex
from contextlib import AsyncExitStack

from vftui.core.errors import InputError
from vftui.engine.derived.base import CopiedRun, is_an_env_setting, refuse_other_changes
from vftui.engine.plan.plan import EvalPlan, check_endpoints, plan_evals
from vftui.engine.rescoring.checks import check_rescoring, scores_from_runtime
from vftui.engine.resume.changes import MARKING
from vftui.store.queries import resuming
from vftui.store.rows import EvalInfo, RolloutRow
from vftui.store.writer import Writer

log = logging.getLogger(__name__)


class RescoredRun(CopiedRun):
    """A new run that starts with a copy of another's traces, and of the annotations on them."""

    COMMAND = "rescore"
    calls_the_agent = False

    async def plan(self, stack: AsyncExitStack) -> list[EvalPlan]:
        run, specs = self.load(stack)
        self.origin = {"rescored_from": run.id}
        for spec in specs:
            check_endpoints(spec.config, with_agent=False)
        plans = plan_evals(stack, specs, calls="judges")
        differs = [self._match(plan, stored) for plan, stored in zip(plans, run.evals, strict=True)]
        if any(scores_from_runtime(plan.tasks.task(0)) for plan in plans):
            log.warning(
                "scores that came from a runtime, such as a test script's, are only repeated. "
                "To rebuild the rollouts and grade them again: vftui regrade %s",
                shlex.quote(run.address),
            )
        elif not (any(differs) or self._arguments.words):
            log.warning(
                "no change to the scoring was found. Rescore reads the run's own config; "
                "to use yours: vftui rescore %s CONFIG",
                shlex.quote(run.address),
            )
        return plans

    async def copy(self, writer: Writer, row: RolloutRow, rollout_id: int) -> tuple[int, bool]:
        copy = self.copy_of(row)
        size = copy.write(writer, rollout_id, row.phase)
        await copy.write_files_and_annotations(writer, rollout_id)
        return size, True

    def _match(self, plan: EvalPlan, stored: EvalInfo) -> bool:
        """Find an eval's stored traces, or refuse it. Returns whether anything about its scoring has changed."""
        old, changes = self._old, self.find_changes(plan, stored)
        if plan.config.harness.runtime.type == "auto":
            # No runtime is started, and the run stored the one it chose.
            changes = [change for change in changes if change.name != "harness.runtime.type"]
        refuse_other_changes(
            "rescore changes only how stored traces are scored, but this would change them",
            [
                each
                for each in changes
                if not (
                    each.name == "code" or each.name.startswith("taskset.") or is_an_env_setting(each, plan)
                )
            ],
        )
        for each in changes:
            if each.name.startswith("taskset.") and not each.name.startswith(plan.taskset._vftui_rescorable):
                raise InputError(
                    f"rescore does not run this task's own scorers again, so it cannot follow {each.description}. "
                    f"To replay the rollouts and score them anew: vftui regrade {shlex.quote(old.info().path)}"
                )
        check_rescoring(plan, resuming.lossy_names(old), old.info().path)
        pairing = self.pair_tasks(plan, stored)
        is_marked_otherwise = stored.identity.get(MARKING) != self.identity(plan)[MARKING]
        return bool(changes or pairing.describe() or is_marked_otherwise)
