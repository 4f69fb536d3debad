"""A task denies some of a real agent's parallel calls, and then all of a reply's."""

from dataclasses import replace

import pytest

from tests.endpoint import Endpoint
from tests.real.containers import BASE
from tests.real.harnesses.test_agents import configure, installed, shell, solved  # noqa: F401
from tests.support import KEY

GUARD = """
    @vf.intercept
    def guard(self, call: vf.ToolCall):
        return "Not here." if "spoil" in call.arguments else None

    @vf.reward
"""
SPOIL = "echo spoilt >> answer.txt"


@pytest.fixture
def endpoint(offline):
    with Endpoint("Done.", key=KEY) as endpoint:
        yield endpoint


@pytest.mark.usefixtures("installed")
@pytest.mark.parametrize(("agent", "dialect"), [("codex", "responses"), ("claude-code", "messages")])
def test_a_real_agent_runs_only_the_calls_that_are_allowed(project, endpoint, configure, agent, dialect):  # noqa: F811
    turns = [[SPOIL, "echo 42 >> answer.txt; echo written", SPOIL], [SPOIL]]

    def script(call):
        if call.turn == len(turns):
            return "Done."
        replies = [shell(call, command) for command in turns[call.turn]]
        return replace(replies[0], tool_calls=[reply.tool_calls[0] for reply in replies])

    endpoint.script = script
    configure(agent, data={"image": BASE})
    tasks = project.path / "my_tasks.py"
    tasks.write_text(tasks.read_text().replace("\n    @vf.reward\n", GUARD))
    rollout = solved(project, project.run("--client.dialect", dialect))
    first, allowed, *others = endpoint.calls[-1].tool_results
    assert ([first, *others], "written" in allowed) == (["Not here."] * 3, True)
    assert (rollout["num_branches"], len(rollout["request_rewrites"])) == (1, 3)
