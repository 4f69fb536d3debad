"""An env behind `vftui serve`. tests/real/training/test_served_episodes.py asks it with verifiers' own client."""

import pytest

from tests.endpoint import Fault
from tests.episodes.quiz import CALLS, configure, edited, reply, traces
from tests.resume.support import rescore, start
from tests.training.serving import start_server
from tests.training.test_server_executor import lasting, results
from vftui.core.errors import InputError

pytestmark = pytest.mark.long


def test_protocol_0_2_and_a_prompt_search_refuse_an_env(project, endpoint):
    configure(project, endpoint)
    served = project.vftui("serve", "config.toml", "--address", "tcp://127.0.0.1:0")
    assert (served.code, "Use --protocol 0.4" in served.stderr) == (2, True)
    searched = project.vftui("gepa", "config.toml")
    assert (searched.code, "of an env (setter, solver, host)" in searched.stderr, endpoint.calls) == (
        2,
        True,
        [],
    )


def test_an_eval_through_a_server_stores_the_episodes_of_a_local_one(project, endpoint):
    # The solvers work at once, so they may end in another order in each of the two runs.
    tasks = edited("enumerate(solvers)", "enumerate(sorted(solvers, key=lambda each: each.task.data.prompt))")
    accepting = tasks + "\n    def complete(self, episode): return episode.task.data.idx == 0\n"
    configure(project, endpoint, accepting)
    endpoint.script = lambda call: Fault.status(400) if call.prompt.endswith("#1") else reply(call)
    server = start_server(project, "--protocol", "0.4")
    through = ["--executor.type=server", f"--executor.address={server.address}"]
    local, remote = start(project, out="local"), start(project, *through)
    assert [row.phase for row in remote.rows] == ["success", "error"]
    ours, theirs = (lasting(results(run.json), "phases", "running_split") for run in (local, remote))
    assert theirs == ours
    assert lasting(project.rollouts("out")) == lasting(project.rollouts("local"))

    rescore(project)
    assert (traces(project, "again"), len(endpoint.calls)) == (traces(project, "local"), 4 * CALLS)
    with pytest.raises(InputError, match=r"They differ in: env\.bonus"):
        start(project, *through, "--env.bonus=2", out="refused")
