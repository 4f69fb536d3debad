"""Scores several traces against each other: an episode's by its env, and a group's by its task's group rewards."""

from collections.abc import Awaitable, Callable

from vftui.core.clock import OutOfTime
from vftui.core.errors import RolloutError, blame
from vftui.engine.context import Job, RunContext
from vftui.engine.rollout.agent_run import AgentRun
from vftui.engine.rollout.outcome import check_judges
from vftui.tasks.judges.context import JudgeContext, judging


async def finalize(
    context: RunContext,
    job: Job,
    runs: list[AgentRun],
    work: Callable[[], Awaitable[object]],
    blamed: type[RolloutError],
    what: str,
    limit: tuple[str, float | None],
) -> None:
    """Do `work`, with its judges' calls billed to the runs. `limit` is a config key and its seconds."""
    callers = [run.caller for run in runs]
    for caller in callers:
        caller.share_clock(callers[0])
    try:
        with judging(JudgeContext(context.clients, job.plan.config, callers)):
            async with callers[0].clock.limit(limit[1]):
                with blame(blamed, what):
                    await work()
                    for trace in (run.trace for run in runs if run.trace.ok):
                        trace.check_scores()
                        check_judges(trace)
    except OutOfTime as error:
        raise blamed(f"{what} {error}. {limit[0]} sets the limit") from None
