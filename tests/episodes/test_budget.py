"""One budget holds over the calls of all roles, wherever in an episode it runs out."""

import pytest

from tests.endpoint import Reply
from tests.episodes.quiz import CALLS, TASKS, configure, edited, reply, traces
from tests.resume.support import CALL_USD, budget, resume, start

# It would score an episode without the agents that the budget cut off, and hides whatever is raised.
CARELESS = edited(
    "        solved = await asyncio.gather(*map(agents.solver.run, made))\n",
    "        solved = await asyncio.gather(*map(agents.solver.run, made), return_exceptions=True)\n",
    TASKS + "\n    def complete(self, episode): return True\n",
)


def paid(run):
    return round(run.json["usage"]["agent"]["cost_usd"] / CALL_USD, 6)


@pytest.mark.parametrize("at_once", [pytest.param(1, marks=pytest.mark.long), 2])
def test_a_stop_at_any_call_leaves_the_episode_unfinished_and_nothing_is_paid_twice(
    project, endpoint, at_once
):
    configure(project, endpoint, CARELESS, env={"max_concurrent_agents": at_once}, num_tasks=1)
    # Between the solvers, in the middle of the host's turn, and between its turns.
    for calls in (2, 4, 5):
        run = (resume if calls > 2 else start)(project, budget(calls))
        assert (run.code, run.json["stop_reason"], run.json["rollouts"]["unfinished"]) == (3, "budget", 1)
        assert (paid(run), len(endpoint.calls)) == (calls, calls)
    run = resume(project, budget(CALLS))
    assert (run.code, paid(run), len(endpoint.calls)) == (0, CALLS, CALLS)
    assert traces(project, "out", "reward") == [[[3.5], [6.25], [0.25], [24]]]


@pytest.mark.long
def test_many_agents_at_once_do_not_pass_the_budget(project, endpoint):
    configure(project, endpoint, env={"max_concurrent_agents": 8, "solvers": 8}, num_rollouts=4)
    endpoint.script = lambda call: Reply("yes", delay=0.05) if "#" in call.prompt else reply(call)
    run = start(project, budget(40))
    assert (run.json["stop_reason"], run.json["rollouts"]["errored"]) == ("budget", 0)
    assert (paid(run), len(endpoint.calls)) == (40, 40)
    run = resume(project, budget(1000))
    assert (run.json["rollouts"]["scored"], paid(run), len(endpoint.calls)) == (8, 8 * 25, 8 * 25)
