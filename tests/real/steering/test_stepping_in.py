"""Stepping in on real agents, in each runtime and on Ray, with the `vftui` commands."""

import json

import pytest

from tests.endpoint import Endpoint, Reply, ToolUse
from tests.real.containers import BASE
from tests.real.harnesses.test_agents import configure, installed, shell, solved  # noqa: F401
from tests.support import KEY, wait_for
from tests.ui.pseudo_terminal import OnTerminal

HINT = "Mind the name of the file, please."
TASKS = """
    import vftui as vf

    class T(vf.Task):
        @vf.reward
        async def lines(self, runtime):
            return len((await runtime.run(["cat", "notes"])).stdout.splitlines())

    class Set(vf.Taskset):
        def load(self):
            return [T(vf.TaskData(idx=0, prompt="Keep notes."))]
"""
PLACES = {
    "subprocess": {"harness": {"id": "bash", "runtime": "subprocess"}},
    "auto": {"harness": {"id": "bash"}},
    "container": {"harness": {"id": "bash", "runtime": {"type": "container", "image": BASE}}},
    "ray": {"harness": {"id": "bash"}, "executor": {"type": "ray"}},
}


@pytest.fixture
def endpoint(offline):
    with Endpoint(key=KEY) as endpoint:
        yield endpoint


def bash(command):
    return Reply("On it.", tool_calls=[ToolUse("bash", {"command": command})])


def ctl(project, *words):
    result = project.vftui("ctl", "out", *words)
    assert result.code == 0, result.stderr
    return result.stdout


def awaits(project, words):
    query = f"SELECT error FROM rollouts WHERE note LIKE 'awaits approval%{words}%' OR error IS NOT NULL"
    assert wait_for(lambda: project.sql(query), f"a held call with {words}", timeout=180) == [(None,)]


def kinds(project):
    query = "SELECT name FROM annotations a JOIN rollouts r ON a.attempt = r.attempt ORDER BY a.created"
    return [name for (name,) in project.sql(query)]


def launch(project):
    return project.start("run", "config.toml", "--json", "-o", "out")


@pytest.mark.usefixtures("installed")
@pytest.mark.parametrize(
    "agent, dialect",
    [("codex", "responses"), ("old-codex", "chat"), ("claude-code", "messages"), ("claude-code", "chat")],
)
def test_a_message_and_a_denial_reach_a_real_agent_and_stay(project, endpoint, configure, agent, dialect):  # noqa: F811
    commands = ["echo 42 > draft.txt", "rm draft.txt", "cp draft.txt answer.txt", "ls"]
    endpoint.script = lambda call: shell(call, commands[call.turn]) if call.turn < 4 else "Done."
    configure(agent)
    flags = ("--approve", '["bash"]', "--client.dialect", dialect)
    running = project.start("run", "config.toml", "--json", "-o", "out", *flags)
    awaits(project, "echo 42")
    ctl(project, "say", "0-0", HINT)
    ctl(project, "allow", "0-0")
    awaits(project, "rm draft")
    assert "rm draft.txt" in ctl(project, "held")
    ctl(project, "deny", "0-0", "The draft is needed.")
    awaits(project, "cp draft")
    running.kill()
    project.finish(running)
    running = project.start("resume", "out", "--json")
    wait_for(lambda: project.sql("SELECT 1 FROM rollouts WHERE attempt = 2"))
    for command in ("cp draft", '"ls'):
        awaits(project, command)
        ctl(project, "allow", "0-0")
    result = project.finish(running)
    rollout = solved(project, result)
    assert [call.turn for call in endpoint.calls] == [0, 1, 2, 3, 4]
    for call in endpoint.calls[1:]:
        texts = [message["text"] for message in call.messages if message["role"] != "system"]
        [place] = [at for at, text in enumerate(texts) if HINT in text]
        assert place == [m["role"] for m in call.messages if m["role"] != "system"].index("tool") + 1
    assert all("The draft is needed." in call.tool_results[1] for call in endpoint.calls[2:])
    parents = [node["parent"] for node in rollout["nodes"]]
    assert len(set(parents)) == len(parents), "the trace has one branch"
    assert kinds(project) == ["say", "allow", "deny", "allow", "allow"]


@pytest.mark.usefixtures("installed")
@pytest.mark.parametrize("agent", ["codex", "claude-code"])
def test_finish_stops_a_real_agent_in_mid_command_and_grades_its_work(project, endpoint, configure, agent):  # noqa: F811
    commands = ["echo 42 > answer.txt", "sleep 600; rm answer.txt"]
    endpoint.script = lambda call: shell(call, commands[min(call.turn, 1)])
    configure(agent)
    running = launch(project)
    wait_for(lambda: project.sql("SELECT 1 FROM rollouts WHERE turns = 2"), timeout=300)
    assert "Finishing 0-0" in ctl(project, "finish", "0-0")
    assert project.finish(running).code == 0
    [rollout] = project.rollouts()
    assert (rollout["reward"], rollout["stop_condition"]) == (1, "finished_by_user")


@pytest.mark.parametrize("place", PLACES)
def test_every_intervention_works_and_is_replayed(project, endpoint, podman, place):
    commands = ["echo first > notes", "rm notes", "cat notes", "echo last >> notes", "sleep 600"]
    endpoint.script = lambda call: bash(commands[call.turn])
    project.env |= podman.env
    project.config(endpoint, TASKS, approve=["bash"], **PLACES[place])
    running = launch(project)
    awaits(project, "echo first")
    ctl(project, "allow", "0-0")
    awaits(project, "rm notes")
    ctl(project, "say", "0-0", *HINT.split())
    ctl(project, "deny", "0-0")
    awaits(project, "cat notes")
    with OnTerminal(project, "shell", "out", "0-0", size=(91, 33)) as terminal:
        terminal.shows(r"[#$] $")
        terminal.type("stty size; echo mine-$((1 + 1)) | tee -a notes\r").shows(r"33 91\s+mine-2")
        ctl(project, "allow", "0-0")
        wait_for(lambda: project.sql("SELECT 1 FROM rollouts WHERE note = 'a shell is open'"))
        terminal.type("echo more-$((1 + 2)) | tee -a notes\r").shows("more-3")
        terminal.type("exit\r")
        assert terminal.process.wait(60) == 0
    awaits(project, "echo last")
    assert endpoint.calls[3].last == "first\nmine-2\nmore-3\n", "the agent waited for the shell"
    assert endpoint.calls[2].last == HINT
    ctl(project, "stop")
    assert project.finish(running).code == 3
    running = project.start("resume", "out", "--json")
    wait_for(lambda: project.sql("SELECT 1 FROM rollouts WHERE attempt = 2"))
    awaits(project, "echo last")
    ctl(project, "allow", "0-0")
    awaits(project, "sleep 600")
    ctl(project, "allow", "0-0")
    ctl(project, "finish", "0-0")
    summary = project.finish(running).json
    [rollout] = project.rollouts()
    assert (rollout["reward"], rollout["stop_condition"], len(endpoint.calls)) == (4, "finished_by_user", 5)
    assert kinds(project) == ["allow", "say", "deny", "shell", "allow", "allow", "allow", "finish"]
    assert summary["rollouts"]["steered"] == 1
    assert "mine-2" in project.vftui("show", "out", "0-0").stdout


def test_a_shell_holds_the_clock_and_closes_when_its_terminal_is_gone(project, endpoint):
    endpoint.script = lambda call: "Done." if call.turn else bash("echo a >> notes")
    # The engine waits 10 s for a terminal that has gone, which is more than the rollout has.
    project.config(endpoint, TASKS, approve=["bash"], timeout={"rollout": 8}, **PLACES["subprocess"])
    running = launch(project)
    awaits(project, "echo a")
    with OnTerminal(project, "shell", "out", "0-0") as terminal:
        terminal.shows(r"[#$] $")
        terminal.type("echo b-$((1 + 1)) | tee -a notes; sleep 600\r").shows("b-2")
        ctl(project, "allow", "0-0")
    assert project.finish(running).code == 0
    [rollout] = project.rollouts()
    assert (rollout["reward"], rollout["stop_condition"]) == (2, "agent_completed")


@pytest.mark.parametrize("place", ["subprocess", "container"])
def test_a_password_that_is_typed_in_a_shell_is_not_stored(project, endpoint, podman, place):
    endpoint.script = lambda call: "Done." if call.turn else bash("echo a >> notes")
    project.env |= podman.env
    project.config(endpoint, TASKS, approve=["bash"], **PLACES[place])
    running = launch(project)
    awaits(project, "echo a")
    command = "read -sp $'\\nPass''word: ' word; echo got-${#word}\r"
    with OnTerminal(project, "shell", "out", "0-0") as terminal:
        terminal.shows(r"[#$] $")
        terminal.type(command).shows("Password: ")
        terminal.type("tulip").type("bulbs\r").shows(r"(?s)got-10.*[#$] $")
        terminal.type("exit\r")
        assert terminal.process.wait(60) == 0
    ctl(project, "allow", "0-0")
    assert project.finish(running).code == 0
    [(text, detail)] = project.sql("SELECT text, detail FROM annotations WHERE name = 'shell'")
    assert "".join(keys for _, keys in json.loads(detail)["keys"]) == f"{command}\rexit\r"
    assert "tulip" not in text
