"""Forks and regrades of real agents' rollouts."""

import re
import threading

import pytest

from tests.endpoint import Endpoint, Reply, ToolUse
from tests.real.harnesses.test_agents import configure, endpoint, finish, installed, shell, solve  # noqa: F401
from tests.support import KEY, stalling, wait_for

pytestmark = pytest.mark.usefixtures("installed", "podman")
# ruff: noqa: F811


def ten_turns(call):
    """Each of the first eight turns makes a file and lists them all. The ninth answers, wrongly unless told."""
    if call.turn < 8:
        return shell(call, f"touch step-{call.turn}; echo $(ls)")
    is_told = any("It is 42." in message["text"] for message in call.messages)
    return shell(call, f"echo {42 if is_told else 41} >answer.txt") if call.turn == 8 else finish(call)


def steps_in(text):
    return sorted(int(number) for number in re.findall(r"step-(\d)", text))


@pytest.mark.parametrize("agent", ["codex", "bash"])
def test_a_fork_at_turn_5_of_10_makes_no_call_for_the_first_five_and_finds_their_files(
    project, endpoint, configure, agent
):
    endpoint.script = ten_turns
    configure(agent)
    assert (project.run().json["reward"]["mean"], len(endpoint.calls)) == (0, 10)
    endpoint.calls.clear()

    result = project.vftui("fork", "out", "0-0", "--turn", 5, "--say", "It is 42.", "-o", "fork", "--no-ui")
    assert [call.turn for call in endpoint.calls] == [5, 6, 7, 8, 9], result.stderr
    assert endpoint.calls[0].last == "It is 42."
    assert steps_in(endpoint.calls[1].last) == [0, 1, 2, 3, 4, 5]
    [rollout] = project.rollouts("fork")
    assert [call["replayed"] for call in rollout["calls"]] == 5 * [True] + 5 * [False]
    assert "0-0 in out, after 5 of 10 turns" in result.stdout and "diverged" not in result.stdout
    assert re.search(r"source 0-0 +0\.000 +10\nfork 0-0 +1\.000 +10 +\$0\.0010", result.stdout), result.stdout


@pytest.mark.parametrize(("agent", "dialect"), [("codex", "responses"), ("claude-code", "messages")])
def test_a_killed_fork_to_another_model_and_dialect_resumes(project, endpoint, configure, agent, dialect):
    with Endpoint(solve, key=KEY, dialects=(dialect,)) as native:
        configure(agent)
        assert project.run("--client.base-url", native.url, "--client.dialect", dialect).code == 0
    killed = threading.Event()
    endpoint.script = stalling(solve, turn=2, until=killed)
    client = "--client.base-url", endpoint.url, "--client.dialect", "chat", "--client.api-key-var", "TEST_KEY"
    process = project.start("fork", "out", "0-0", "--turn", 1, "-m", "other", *client, "-o", "fork")
    wait_for(lambda: len(endpoint.calls) == 2 or process.poll() is not None, "the second call", timeout=300)
    process.kill()
    assert project.finish(process).code == -9
    killed.set()
    summary = project.vftui("resume", "fork", "--json").json
    assert [(call.model, call.turn) for call in endpoint.calls] == [("other", 1), ("other", 2), ("other", 2)]
    assert (summary["reward"]["mean"], summary["origin"]["forked_from"]["turn"]) == (1, 1)


@pytest.mark.parametrize("agent", ["codex", "claude-code"])
def test_a_mended_test_script_and_image_give_the_true_grade_with_no_call(project, endpoint, configure, agent):
    def script(call):
        return solve(call) if call.turn else shell(call, "mktemp; echo 42 >draft.txt")

    endpoint.script = script
    configure(agent)
    folder = project.path / "tasks/product"
    check = "test $(cat /app/answer.txt) = $(cat /expected) && r=1; echo ${r:-0} >/logs/verifier/reward.txt"
    project.write("tasks/product/tests/test.sh", f"#!/bin/bash\n{check.replace('answer', 'anwser')}\n")
    dockerfile = (folder / "environment/Dockerfile").read_text()
    (folder / "environment/Dockerfile").write_text(f"{dockerfile}RUN echo 41 >/expected\n")
    assert project.run().json["reward"]["mean"] == 0
    calls = len(endpoint.calls)

    project.write("tasks/product/tests/test.sh", f"#!/bin/bash\n{check}\n")
    (folder / "environment/Dockerfile").write_text(f"{dockerfile}RUN echo 42 >/expected\n")
    result = project.vftui("regrade", "out", "--where", "is:failed", "-o", "again", env={"TEST_KEY": ""})
    [rollout] = project.rollouts("again")
    assert (result.code, rollout["reward"], len(endpoint.calls)) == (0, 1, calls), result.stderr
    assert "1 rollout got other results" in result.stdout and "1  higher than before" in result.stdout


def test_codex_types_into_a_command_that_has_a_new_id_in_the_regrade(project, endpoint, configure):
    def script(call):
        if call.turn == 0:
            waits = {"cmd": "read answer; echo $answer >answer.txt", "tty": True, "yield_time_ms": 300}
            return Reply(tool_calls=[ToolUse("exec_command", waits)])
        if call.turn == 1:
            session = int(re.search(r"session ID (\d+)", call.tool_results[-1])[1])
            typed = {"session_id": session, "chars": "42\n", "yield_time_ms": 20_000}
            return Reply(tool_calls=[ToolUse("write_stdin", typed)])
        return "Done."

    endpoint.script = script
    configure("codex")
    assert project.run().json["reward"]["mean"] == 1
    summary = project.vftui("regrade", "out", "--json").json
    assert (summary["reward"]["mean"], len(endpoint.calls)) == (1, 3)


def test_a_timeout_is_regraded_at_the_same_place(project, endpoint, configure):
    commands = "echo 42 >answer.txt", "test -e /quick || sleep 600", "rm answer.txt"
    endpoint.script = lambda call: shell(call, commands[call.turn])
    configure("bash")
    assert project.run("--timeout.rollout", 8).json["stop_conditions"] == {"harness_timeout": 1}
    with (project.path / "tasks/product/environment/Dockerfile").open("a") as file:
        file.write("RUN touch /quick\n")
    summary = project.vftui("regrade", "out", "--json").json
    assert (summary["reward"]["mean"], summary["stop_conditions"]) == (1, {"harness_timeout": 1})
    assert len(endpoint.calls) == 2
