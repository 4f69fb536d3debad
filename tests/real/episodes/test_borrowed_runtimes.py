"""A role that works in another's runtime loses none of its own protections."""

import pytest

from tests.endpoint import Endpoint
from tests.support import KEY

TASKS = """
import vftui as vf

class Set(vf.Taskset):
    def load(self):
        return [vf.Task(vf.TaskData(prompt="go"))]

class Roles(vf.EnvConfig):
    lender: vf.AgentConfig = vf.AgentConfig()
    borrower: vf.AgentConfig = vf.AgentConfig()

class Lends(vf.Env[Roles]):
    async def run(self, task, agents):
        async with agents.lender.provision(task) as box:
            await agents.borrower.run(task, runtime=box)
"""
PROGRAM = {"id": "command", "command": ["true"], "calls_model": False}
OFFLINE = {"runtime": {"type": "sandbox", "network": False}}


@pytest.mark.parametrize(
    ("lender", "borrower", "problem"),
    [
        ({"runtime": {"type": "sandbox", "network": True}}, OFFLINE, "may not have the network"),
        ({"runtime": "subprocess"}, {"harness": "bash"}, "on this machine itself"),
        ({}, {"runtime": "sandbox", "harness": PROGRAM}, "on this machine itself"),
        ({"runtime": "sandbox"}, OFFLINE, None),
    ],
)
def test_a_runtime_that_protects_less_is_refused(project, offline, lender, borrower, problem):
    with Endpoint(key=KEY) as model:
        project.config(model, TASKS, env={"lender": lender, "borrower": borrower})
        project.run()
    [error] = [rollout["error"] for rollout in project.rollouts()]
    if problem:
        assert (error["type"], problem in error["message"], model.calls) == ("EnvError", True, [])
    else:
        assert (error, len(model.calls)) == (None, 1)
