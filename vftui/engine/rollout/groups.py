"""Holds the rollouts of a task with group rewards until all are there, then scores them together."""

from collections import defaultdict
from functools import partial

from vftui.core.errors import GroupError, RolloutError, TaskError
from vftui.core.timing import Phase
from vftui.engine.context import RunContext
from vftui.engine.rollout.episode_run import EpisodeRun
from vftui.engine.rollout.finalizing import finalize


class Groups:
    """The episodes that have arrived, for each group that is not yet whole."""

    def __init__(self, context: RunContext) -> None:
        self._context = context
        self._arrived: defaultdict[tuple[int, int] | range, list[EpisodeRun]] = defaultdict(list)

    def waiting(self) -> list[EpisodeRun]:
        arrived = (member for members in self._arrived.values() for member in members)
        return [member for member in arrived if member.awaits_group]

    def disband(self, key: tuple[int, int]) -> None:
        self._arrived.pop(key, None)

    async def join(self, episode: EpisodeRun) -> None:
        """Add an episode that has run. The last to arrive scores the group, so none holds a place just to wait."""
        job = episode.job
        key = job.group or job.group_key
        members = self._arrived[key]
        members.append(episode)
        if len(members) < (len(job.group) if job.group else job.plan.config.num_rollouts):
            return
        members.sort(key=lambda member: member.job.rollout_id)
        failure = _missing_member(members) or (
            None if episode.ran_on_a_server else await self._score(members)
        )
        if episode.is_superseded or (failure and self._context.gate.stop_of(job.plan.id)):
            return
        # One of them may have been cancelled meanwhile. Nothing is awaited from here, so all commit together.
        failure = failure or _missing_member(members)
        for member in [member for member in self._arrived.pop(key, ()) if member.awaits_group]:
            if failure:
                member.fail(failure)
            else:
                member.finish(Phase.SUCCESS)

    async def _score(self, members: list[EpisodeRun]) -> RolloutError | None:
        job, runs = members[0].job, [member.runs[0] for member in members]
        limit = ("timeout.scoring", job.plan.config.timeout.scoring or job.task.data.timeout.scoring)
        work = partial(job.task.score_group, [run.trace for run in runs])
        try:
            await finalize(self._context, job, runs, work, TaskError, "group scoring", limit)
        except RolloutError as error:
            return error
        return None


def _missing_member(members: list[EpisodeRun]) -> GroupError | None:
    lost = next((member for member in members if not member.awaits_group), None)
    return GroupError(f"rollout {lost.job.name} of its group ended in '{lost.phase}'") if lost else None
