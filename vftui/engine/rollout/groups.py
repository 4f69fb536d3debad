"""Holds the rollouts of a task with group rewards until all are there, then scores them together."""

from collections import defaultdict

from vftui.core.clock import OutOfTime
from vftui.core.errors import GroupError, RolloutError, TaskError, blame
from vftui.core.timing import Phase
from vftui.engine.context import RunContext
from vftui.engine.rollout.episode import Attempt
from vftui.engine.rollout.outcome import check_judges
from vftui.tasks.judges.context import JudgeContext, judging


class Groups:
    def __init__(self, context: RunContext) -> None:
        self._context = context
        self._arrived: defaultdict[int | range, list[Attempt]] = defaultdict(list)

    def waiting(self, task_id: int) -> list[Attempt]:
        arrived = (member for members in self._arrived.values() for member in members)
        return [member for member in arrived if member.job.task_id == task_id and member.awaits_group]

    def disband(self, task_id: int) -> None:
        self._arrived.pop(task_id, None)

    async def join(self, attempt: Attempt) -> None:
        """The last member to arrive scores the group, so no member holds a slot just to wait."""
        job = attempt.job
        key = job.group or job.task_id
        members = self._arrived[key]
        members.append(attempt)
        if len(members) < (len(job.group) if job.group else self._context.plan.config.num_rollouts):
            return
        members.sort(key=lambda member: member.job.rollout_id)
        failure = _missing_member(members) or (
            None if attempt.ran_on_a_server else await self._score(members)
        )
        if attempt.superseded or (failure and self._context.gate.stop):
            return
        # One of them may have been cancelled meanwhile. Nothing is awaited from here, so all commit together.
        failure = failure or _missing_member(members)
        for member in [member for member in self._arrived.pop(key, ()) if member.awaits_group]:
            if failure:
                member.fail(failure)
            else:
                member.finish(Phase.SUCCESS)

    async def _score(self, members: list[Attempt]) -> RolloutError | None:
        task, callers = members[0].job.task, [member.caller for member in members]
        limit = self._context.plan.config.timeout.scoring or task.data.timeout.scoring
        for caller in callers:
            caller.clock = callers[0].clock
        try:
            with judging(JudgeContext(self._context.connections, callers)):
                async with callers[0].clock.limit(limit):
                    with blame(TaskError, "group scoring"):
                        await task.score_group([member.trace for member in members])
                        for member in members:
                            member.trace.check_scores()
                            check_judges(member.trace)
        except OutOfTime as error:
            return TaskError(f"group scoring {error}. timeout.scoring sets the limit")
        except RolloutError as error:
            return error
        return None


def _missing_member(members: list[Attempt]) -> GroupError | None:
    lost = next((member for member in members if not member.awaits_group), None)
    return GroupError(f"rollout {lost.job.name} of its group ended in '{lost.phase}'") if lost else None
