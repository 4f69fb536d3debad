"""The guide "Evaluate a coding agent", run as it is written."""

import shlex

import pytest

from tests.docs.pages import blocks
from tests.endpoint import Endpoint
from tests.real import agents
from tests.real.containers import BASE
from tests.real.harnesses.test_agents import installed, shell  # noqa: F401

PAGE = "evaluate-a-coding-agent.md"
CHECK = "grep -cx 42 /app/answer.txt > /logs/verifier/reward.txt\n"


def write_task(project, name, instruction, test):
    project.write(f"tasks/{name}/instruction.md", instruction)
    project.write(f"tasks/{name}/task.toml", f"[environment]\ndocker_image = '{BASE}'\nworkdir = '/app'\n")
    project.write(f"tasks/{name}/solution/solve.sh", "echo 42 > /app/answer.txt\n")
    project.write(f"tasks/{name}/tests/test.sh", f"#!/bin/bash\n{test}")


def reply(call):
    """It gets the hard task wrong, until it is told to look again."""
    said = str(call.messages)
    if call.turn == 0:
        return shell(call, f"echo {41 if 'hard one' in said else 42} > answer.txt")
    return (
        shell(call, "echo 42 > answer.txt") if call.last == "Read the whole task again." else "It is written."
    )


@pytest.mark.usefixtures("installed")
def test_the_guide_ends_with_the_true_score(project, podman):
    project.env |= podman.env | {"XDG_CACHE_HOME": str(agents.CACHE_HOME)}
    easy = "Write 42 to answer.txt."
    write_task(project, "a-hard", "This is the hard one. Write six sevens to answer.txt.", CHECK)
    offline = "curl -LsSf http://127.0.0.1:9/install.sh | sh\nuvx pytest /tests\necho 0 > /logs/verifier/reward.txt\n"
    write_task(project, "b-offline", easy, offline)
    results = {}
    with Endpoint(reply) as endpoint:
        project.write("agent.toml", blocks(PAGE, "toml")[0].replace("http://127.0.0.1:8000/v1", endpoint.url))
        for line in "".join(blocks(PAGE, "sh")).splitlines():
            words = shlex.split(line)[1:]
            if words[0] == "regrade":
                write_task(project, "b-offline", easy, CHECK)
                paid = len(endpoint.calls)
            results[words[0]] = result = project.vftui(*words, timeout=600)
            print(f"$ {line}\n{result.stdout}{result.stderr}")
            assert result.code == (words in (["validate", "agent.toml"], ["run", "agent.toml"])), (
                result.stderr
            )
        assert len(endpoint.calls) == paid == 4 + 2 * 2
    assert "uvx: command not found" in results["validate"].stderr
    assert "with errors as zero" in results["run"].stdout
    assert [path.read_text() for path in (project.path / "made").rglob("answer.txt")] == ["41\n"]
    assert results["fork"].stdout.count("1.000") >= 2
    final = results["report"].json
    assert (final["reward"]["mean"], final["reward"]["mean_errors_as_zero"]) == (0.5, 0.5)
    assert [final["rollouts"][name] for name in ("errored", "steered", "resampled")] == [0, 0, 0]
