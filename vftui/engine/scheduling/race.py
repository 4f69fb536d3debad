"""Runs a race: stops each eval that is clearly beaten on its taskset, and the last one that is left."""

import asyncio
import logging
import time
from collections import defaultdict

from vftui.analysis.present.roles import ONE_MODEL
from vftui.analysis.ranking.race import Bounds, RaceTest
from vftui.core.traces.trace import SAME_WITHIN
from vftui.engine.plan.plan import EvalPlan
from vftui.engine.scheduling.scheduler import Scheduler
from vftui.store import lifecycle
from vftui.store.queries import scheduling
from vftui.store.reader import RunReader
from vftui.store.rows import BEATEN, WON
from vftui.store.writer import Writer

log = logging.getLogger(__name__)

_LOOK_SECONDS = 0.05


class _CalledOff(Exception):
    """A reward makes the test void."""


class Race:
    """Decides from the stored rows alone, so a resume can take it up. A stopped eval finishes what it has begun."""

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
        self._scored_models = {eval_id: set[str]() for eval_id in self._plans}
        self._seen = -1

    async def start(self) -> None:
        """Take up the decisions of earlier engines, before any rollout starts."""
        beaten = [info.id for info in self._reader.info().evals if info.stop_reason == BEATEN]
        for test in self._tests:
            test.left.difference_update(beaten)
        await self._stop(dict.fromkeys(beaten, BEATEN) | self._decide())

    async def follow(self) -> None:
        pause = _LOOK_SECONDS
        while self._tests:
            await asyncio.sleep(pause)
            began = time.thread_time()
            decided = self._decide()
            # Deciding takes at most a tenth of the engine's time.
            pause = max(_LOOK_SECONDS, 9 * (time.thread_time() - began))
            await self._stop(decided)

    def _decide(self) -> dict[int, str]:
        """The evals that are now to stop, each with its reason."""
        decided: dict[int, str] = {}
        if self._seen == (seen := self._reader.last_change()):
            return decided
        self._seen = seen
        for test in list(self._tests):
            try:
                ahead = {eval_id: self._read_new_tasks(test, eval_id) for eval_id in test.left}
            except _CalledOff as error:
                log.warning("%s", error)
                self._tests.remove(test)
                continue
            for loser, winner in test.drop_beaten(ahead).items():
                log.info("race: %s has beaten %s", self._plans[winner].name, self._plans[loser].name)
                decided[loser] = BEATEN
            if len(test.left) < 2:
                self._tests.remove(test)
                decided |= dict.fromkeys(test.left, WON)
        return decided

    def _read_new_tasks(self, test: RaceTest, eval_id: int) -> list[Bounds]:
        """Add the tasks up to the first that has not ended, since quick ones are not typical. Returns the rest."""
        plan, ahead = self._plans[eval_id], list[Bounds]()
        (low, high), after = plan.config.reward_range, self._read_up_to[eval_id]
        last_begun = self._scheduler.queue.last_task_taken(eval_id)
        while not (ahead and after >= last_begun) and (
            tasks := scheduling.task_results(self._reader, eval_id, after)
        ):
            self._check_one_model(plan, tasks[0][0], tasks[-1][0])
            for after, is_open, rollouts, scored, total, least, most in tasks:
                if scored and not low - SAME_WITHIN <= least <= most <= high + SAME_WITHIN:
                    raise _CalledOff(
                        f"the race on {plan.spec.taskset} is called off: {least if least < low else most:g} "
                        "is outside reward_range. To race its evals, stop the run, and resume it with "
                        "--reward-range '[LEAST, MOST]'."
                    )
                known = (total - scored * low) / (high - low)
                reward = known / rollouts, (known + rollouts - scored) / rollouts
                if ahead or is_open:
                    ahead.append(reward)
                else:
                    test.add(eval_id, reward)
                    self._read_up_to[eval_id] = after
        return ahead

    def _check_one_model(self, plan: EvalPlan, first_task: int, last_task: int) -> None:
        """Call the race off if a reward is a mean over several models, where one's gain hides another's loss.

        Only the stored traces say whose reward it is.
        """
        if len({agent.config.model for agent in plan.agents.values()}) < 2:
            return
        models, roles = (
            self._scored_models[plan.id],
            scheduling.rewarded_roles(self._reader, plan.id, first_task, last_task),
        )
        models.update(agent.config.model for role, agent in plan.agents.items() if role in roles)
        if len(models) > 1:
            raise _CalledOff(
                f"the race on {plan.spec.taskset} is called off: the reward of {plan.name} is a mean over "
                f"{' and '.join(sorted(models))}. {ONE_MODEL}"
            )

    async def _stop(self, reasons: dict[int, str]) -> None:
        if not reasons:
            return
        queue = self._scheduler.queue
        with self._scheduler.held():
            await self._writer.transact()
            rest = [scheduling.not_begun(self._reader, each, queue.last_task_taken(each)) for each in reasons]
            stops = [(reason, eval_id) for eval_id, reason in reasons.items()]
            await self._writer.transact(*map(lifecycle.skip, rest), (lifecycle.SET_EVAL_STOP, stops))
            for eval_id in reasons:
                queue.drop_skipped(eval_id)
