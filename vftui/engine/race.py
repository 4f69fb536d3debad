"""Runs a race: stops each eval that is clearly beaten on its taskset, and the last one that is left."""

import asyncio
import logging
from collections import defaultdict

from vftui.analysis.race import RaceTest
from vftui.core.trace import SAME_WITHIN
from vftui.engine.plan.plan import EvalPlan
from vftui.engine.scheduler import Scheduler
from vftui.store import lifecycle
from vftui.store.reader import RunReader
from vftui.store.rows import BEATEN, WON
from vftui.store.writer import Writer

log = logging.getLogger(__name__)

_LOOK_SECONDS = 0.05


class Race:
    """It goes by the stored rows alone, so a resume reaches the same decisions. Tasks that have begun may end."""

    def __init__(
        self, plans: list[EvalPlan], scheduler: Scheduler, reader: RunReader, writer: Writer
    ) -> None:
        self._plans = {plan.id: plan for plan in plans}
        self._scheduler, self._reader, self._writer = scheduler, reader, writer
        by_taskset = defaultdict(list)
        for plan in plans:
            by_taskset[plan.spec.taskset].append(plan.id)
        self._tests = [RaceTest(ids) for ids in by_taskset.values() if ids[1:]]
        self._read_up_to = dict.fromkeys(self._plans, -1)
        self._seen = -1

    async def start(self) -> None:
        """Take up the decisions of earlier engines, before any rollout starts."""
        for info in self._reader.info().evals:
            for test in (test for test in self._tests if info.stop_reason == BEATEN and info.id in test.left):
                test.left.remove(info.id)
                await self._stop(info.id, BEATEN)
        await self.look()

    async def follow(self) -> None:
        while self._tests:
            await asyncio.sleep(_LOOK_SECONDS)
            await self.look()

    async def look(self) -> None:
        if self._seen == (seen := self._reader.last_change()):
            return
        self._seen = seen
        for test in list(self._tests):
            if not all(self._read_new_tasks(test, eval_id) for eval_id in test.left):
                self._tests.remove(test)
                continue
            for loser, winner in test.drop_beaten().items():
                log.info("race: %s has beaten %s", self._plans[winner].name, self._plans[loser].name)
                await self._stop(loser, BEATEN)
            if len(test.left) < 2:
                self._tests.remove(test)
                for winner in test.left:
                    await self._stop(winner, WON)

    def _read_new_tasks(self, test: RaceTest, eval_id: int) -> bool:
        """Read up to the first task that has not ended, since quick ones are not typical. False if the test is void."""
        plan = self._plans[eval_id]
        low, high = plan.config.reward_range
        while tasks := lifecycle.task_results(self._reader, eval_id, self._read_up_to[eval_id]):
            for task_id, is_open, mean, least, most in tasks:
                if is_open:
                    return True
                if mean is not None and not low - SAME_WITHIN <= least <= most <= high + SAME_WITHIN:
                    log.warning(
                        "the race on %s is called off: it has a reward of %g, outside reward_range. Its evals run "
                        "to the end. To race them, stop the run and resume it with --reward-range '[LEAST, MOST]'.",
                        plan.spec.taskset,
                        least if least < low else most,
                    )
                    return False
                test.add(eval_id, None if mean is None else (mean - low) / (high - low))
                self._read_up_to[eval_id] = task_id
        return True

    async def _stop(self, eval_id: int, reason: str) -> None:
        queue = self._scheduler.queue
        with self._scheduler.held():
            await self._writer.transact()
            rest = lifecycle.not_begun(self._reader, eval_id, queue.last_task_taken(eval_id))
            await self._writer.transact(lifecycle.skip(rest), (lifecycle.SET_EVAL_STOP, [(reason, eval_id)]))
            queue.drop_skipped(eval_id)
