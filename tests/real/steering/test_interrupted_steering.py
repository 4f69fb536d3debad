"""Interventions that a kill or a finish cuts into, and those on agents that have no shell tool of their own."""

import threading

import pytest

from tests.real.harnesses.test_agents import configure, installed, solve, solved  # noqa: F401
from tests.real.steering.test_stepping_in import (  # noqa: F401
    HINT,
    PLACES,
    TASKS,
    awaits,
    bash,
    ctl,
    endpoint,
    kinds,
    launch,
)
from tests.support import stalling, wait_for
from tests.ui.pseudo_terminal import OnTerminal


def regraded(project, *flags):
    result = project.vftui("regrade", "out", "--json", "-o", "again", *flags)
    assert result.code == 0, result.stderr
    return result.json


def test_a_kill_during_a_shell_or_after_a_denial_loses_neither(project, endpoint):  # noqa: F811
    commands, go_on = ["echo a >> notes", "rm notes"], threading.Event()
    endpoint.script = stalling(lambda call: bash(commands[call.turn]) if call.turn < 2 else "Done.", 2, go_on)
    project.config(endpoint, TASKS, approve=["bash"], **PLACES["subprocess"])
    running = launch(project)
    awaits(project, "echo a")
    with OnTerminal(project, "shell", "out", "0-0") as terminal:
        terminal.shows(r"[#$] $")
        terminal.type("sleep 0.5; echo b-$((1 + 1)) | tee -a notes\r").shows("b-2")
        running.kill()
        project.finish(running)
        assert terminal.process.wait(60) == 2
    running = project.start("resume", "out", "--json")
    wait_for(lambda: project.sql("SELECT 1 FROM rollouts WHERE attempt = 2"))
    awaits(project, "echo a")
    ctl(project, "allow", "0-0")
    awaits(project, "rm notes")
    ctl(project, "deny", "0-0", "- keep the notes", "-h")
    wait_for(lambda: len(endpoint.calls) == 3)
    running.kill()
    project.finish(running)
    go_on.set()
    assert project.vftui("resume", "out", "--approve", "[]").code == 0
    assert (project.rollouts()[0]["reward"], kinds(project)) == (2, ["shell", "allow", "deny"])
    assert endpoint.calls[-1].last.endswith("Reason: - keep the notes -h")


def test_after_a_finish_the_users_shell_still_counts_and_the_waiting_reply_does_not(project, endpoint):  # noqa: F811
    endpoint.script = lambda call: bash("echo a >> notes")
    project.config(endpoint, TASKS, approve=["bash"], **PLACES["subprocess"])
    running = launch(project)
    awaits(project, "echo a")
    with OnTerminal(project, "shell", "out", "0-0") as terminal:
        terminal.shows(r"[#$] $")
        ctl(project, "allow", "0-0")
        ctl(project, "finish", "0-0")
        terminal.type("seq 10 >> notes; exit\r")
        assert terminal.process.wait(60) == 0
    for summary in (project.finish(running).json, regraded(project)):
        assert (summary["reward"]["mean"], summary["stop_conditions"]) == (10, {"finished_by_user": 1})


@pytest.mark.usefixtures("installed")
@pytest.mark.parametrize("agent", ["terminus-2", "mini-swe-agent"])
def test_a_message_reaches_an_agent_in_python_and_its_regrade(project, endpoint, configure, agent):  # noqa: F811
    endpoint.script = stalling(solve, 0, go_on := threading.Event())
    configure(agent)
    running = launch(project)
    wait_for(lambda: endpoint.calls, timeout=300)
    ctl(project, "say", "0-0", HINT)
    go_on.set()
    rollout = solved(project, project.finish(running))
    places = [[at for at, m in enumerate(call.messages) if HINT in m["text"]] for call in endpoint.calls]
    assert places == [[], *[[len(endpoint.calls[1].messages) - 1]] * (len(places) - 1)]
    summary = regraded(project)
    assert (rollout["num_branches"], summary["reward"]["mean"], summary["rollouts"]["steered"]) == (1, 1, 1)
    assert len(endpoint.calls) == len(places)
