"""Real agents in real containers, against an endpoint that speaks only Chat Completions."""

import json
import threading

import psutil
import pytest
import tomli_w

from tests.endpoint import Endpoint, Fault, Reply, ToolUse
from tests.real import agents
from tests.real.containers import BARE, BASE
from tests.real.processes import still_running
from tests.support import KEY, ROOT, stalling, wait_for
from vftui.analysis.export.records import attempts
from vftui.store.reader import RunReader
from vftui.store.run_folders.folder import RunFolder

pytestmark = pytest.mark.usefixtures("installed", "podman")

INSTRUCTION = "Write the product of 6 and 7 to answer.txt."
FIRST, SECOND = (
    "echo $((6 * 7)) > draft.txt; echo wrote-$(cat draft.txt); date +%s.%N; ls -l",
    "mv draft.txt answer.txt",
)
OWN_TASKS = """
    import vftui as vf

    class Vault(vf.Toolset):
        @vf.tool
        def unlock(self, word: str) -> str:
            "Gives the code."
            return f"code-{word[::-1]}"

    class T(vf.Task):
        tools = TOOLS

        @vf.reward
        async def answer(self, runtime):
            return (await runtime.run(["cat", "answer.txt"])).stdout == "42\\n"

    class Set(vf.Taskset):
        def load(self):
            return [T(vf.TaskData(idx=0, **DATA))]
"""


@pytest.fixture(scope="session")
def installed():
    agents.install()


@pytest.fixture
def endpoint(offline):
    with Endpoint(solve, key=KEY, dialects=("chat",)) as endpoint:
        yield endpoint


@pytest.fixture
def configure(project, endpoint, podman):
    """A Harbor task, in an image without Python; with `data`, a task of the test's own."""
    project.env |= podman.env | {"XDG_CACHE_HOME": str(agents.CACHE_HOME)}

    def configure(agent, data=None, tools="()", user=None, **keys):
        tables = {"harness": agents.AGENTS.get(agent, {"id": agent} if agent else {}) | keys, "max_turns": 12}
        if data is not None:
            source = OWN_TASKS.replace("TOOLS", tools).replace("DATA", repr({"prompt": INSTRUCTION} | data))
            return project.config(endpoint, source, **tables)
        project.write("tasks/product/instruction.md", INSTRUCTION)
        settings = {"environment": {"allow_internet": False}, "agent": {"user": user} if user else {}}
        project.write("tasks/product/task.toml", tomli_w.dumps(settings))
        project.write("tasks/product/environment/Dockerfile", f"FROM {BARE}\nWORKDIR /app\nRUN chmod 777 .\n")
        check = "cat /app/answer.txt | grep -cx 42 > /logs/verifier/reward.txt"
        project.write("tasks/product/tests/test.sh", f"#!/bin/bash\n{check}\n")
        return project.config(endpoint, taskset={"id": "harbor", "path": "tasks"}, **tables)

    return configure


def shell(call, command, **reply):
    """A reply that runs `command`, in the way of whichever agent is asking."""
    for tool, argument in (("exec_command", "cmd"), ("Bash", "command"), ("bash", "command")):
        if tool in call.tools:
            return Reply("Next.", "Thinking.", [ToolUse(tool, {argument: command})], **reply)
    return Reply(typed(command), **reply)


def typed(command=None):
    commands = [{"keystrokes": f"{command}\n", "duration": 1}] if command else []
    return json.dumps(
        {"analysis": "Seen.", "plan": "Go on.", "commands": commands, "task_complete": not command}
    )


def finish(call):
    if call.tools == ["bash"]:
        return shell(call, "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT")
    return "Done." if call.tools else typed()


def solve(call):
    return shell(call, (FIRST, SECOND)[call.turn]) if call.turn < 2 else finish(call)


def everything(call):
    return "\n".join(message["text"] for message in call.messages)


def solved(project, result=None):
    result = result or project.run()
    [rollout] = project.rollouts()
    assert (rollout["error"], rollout["stop_condition"], rollout["reward"]) == (None, "agent_completed", 1)
    assert result.code == 0, result.stderr
    return rollout


def stored_trace(project):
    with RunReader(RunFolder(project.path / "out")) as reader:
        [attempt] = attempts(reader)
    return attempt.trace


def labels(rollout):
    return [node.get("label") for node in rollout["nodes"] if node["sampled"]]


@pytest.mark.parametrize("agent", [*agents.AGENTS, "bash"])
def test_a_harbor_task_is_solved_in_one_branch(project, endpoint, configure, agent):
    configure(agent)
    rollout = solved(project)
    assert (rollout["num_branches"], rollout["num_turns"]) == (1, len(endpoint.calls))
    assert "wrote-42" in everything(endpoint.calls[1])
    assert {call.model for call in endpoint.calls} == {"test-model"}


@pytest.mark.parametrize("agent", ["codex", "claude-code", "terminus-2"])
def test_an_agent_works_as_the_tasks_user(project, endpoint, configure, agent):
    endpoint.script = lambda call: solve(call) if call.turn else shell(call, f"echo as-$(whoami); {FIRST}")
    configure(agent, user="daemon")
    solved(project)
    assert "as-daemon" in everything(endpoint.calls[1])


def test_a_task_with_an_image_gets_bash_by_default(project, endpoint, configure):
    configure(None, {"image": BARE})
    solved(project)
    assert endpoint.calls[0].tools == ["bash", "edit"]


@pytest.mark.parametrize("agent", ["bash", "codex", "mini-swe-agent"])
def test_a_container_that_dies_is_an_error_and_not_a_zero(project, endpoint, configure, podman, agent):
    def script(call):
        if call.turn == 1:
            podman("kill", *podman.containers(project.sql("SELECT uid FROM run")[0][0]))
        return solve(call)

    endpoint.script = script
    configure(agent)
    assert project.run().code == 1
    [rollout] = project.rollouts()
    assert (rollout["reward"], rollout["error"]["type"], rollout["error"]["phase"]) == (
        None,
        "SandboxError",
        "running",
    )


@pytest.mark.parametrize(
    ("agent", "settings"),
    [("codex", {"sandbox_mode": "nonsense"}), ("terminus-2", {"parser_name": "nonsense"})],
)
def test_an_agent_that_cannot_start_says_why(project, endpoint, configure, agent, settings):
    configure(agent, {}, settings=settings)
    assert project.run().code == 1
    trace = stored_trace(project)
    assert (trace.error.type, endpoint.calls) == ("HarnessError", [])
    assert any(entry.source == "stderr" and "nonsense" in entry.text for entry in trace.logs)


@pytest.mark.parametrize("sample", ["bash", "codex", "claude_code", "terminus_2", "mini_swe_agent"])
def test_the_samples_run(project, endpoint, configure, sample):
    def script(call):
        return finish(call) if call.turn else shell(call, "cat logs/*.log | grep -c ERROR > answer.txt")

    endpoint.script = script
    flags = ("-n", 1, "-m", "scripted", "--client.base-url", endpoint.url, "--client.api-key-var", "TEST_KEY")
    solved(project, project.vftui("run", ROOT / f"sample_configs/{sample}.toml", "-o", "out", *flags))


@pytest.mark.parametrize("agent", ["codex", "old-codex", "claude-code"])
def test_a_tasks_tool_system_prompt_and_long_prompt_reach_the_model(project, endpoint, configure, agent):
    prompt = "/help --version 'a' \"$(b)\" \0 " + "é word" * 40_000

    def script(call):
        if call.turn == 0:
            [tool] = [name for name in call.tools if name.endswith("unlock")]
            return Reply(tool_calls=[ToolUse(tool, {"word": "abc"})])
        return shell(call, "echo 42 > answer.txt") if call.turn == 1 else "Done."

    endpoint.script = script
    data = {"prompt": prompt, "system_prompt": "Speak like a lighthouse.", "image": BASE}
    configure(agent, data, "(Vault,)", runtime={"network": False})
    assert solved(project)["num_branches"] == 1
    first = endpoint.calls[0]
    assert prompt in everything(first)
    assert any(m["role"] == "system" and "like a lighthouse" in m["text"] for m in first.messages)
    assert "code-cba" in endpoint.calls[1].tool_results[0]


@pytest.mark.parametrize("agent", ["codex", "old-codex", "claude-code", "terminus-2"])
def test_a_compaction_is_a_branch(project, endpoint, configure, agent):
    notes = "NOTES-17: the draft is written."
    if agent == "terminus-2":  # It counts tokens itself. Its compaction is a summary, questions and answers.
        filling = [lambda call: Fault.overflow(), *[lambda call: notes] * 3]
    else:
        filling = [
            lambda call: shell(call, FIRST, usage={"input": 99_000}),
            lambda call: f"<summary>{notes}</summary>",
        ]
    steps = (
        [lambda call: shell(call, FIRST)] * 2 + filling + [lambda call: shell(call, SECOND), finish, finish]
    )

    def script(call):
        return steps[call.number](call)

    endpoint.script = script
    configure(agent, context_window=100_000)
    rollout = solved(project)
    assert rollout["num_branches"] >= 2
    assert notes in everything(endpoint.calls[-1])
    assert set(labels(rollout)) == ({None} if agent == "old-codex" else {None, "compaction"})


@pytest.mark.parametrize("agent", ["codex", "claude-code"])
def test_a_subagent_is_a_branch(project, endpoint, configure, agent):
    brief = "You are the helper: write the draft."

    def script(call):
        if any(m["role"] == "user" and brief in m["text"] for m in call.messages):
            return "Drafted." if "wrote-42" in everything(call) else shell(call, FIRST)
        if call.turn == 0 and agent == "claude-code":
            use = ToolUse("Agent", {"description": "Draft", "prompt": brief, "run_in_background": False})
            return Reply(tool_calls=[use])
        if call.turn == 0:
            [tool] = [name for name in call.tools if name.endswith("spawn_agent")]
            return Reply(tool_calls=[ToolUse(tool, {"message": brief})])
        if call.turn == 1 and agent == "codex":
            [tool] = [name for name in call.tools if name.endswith("wait_agent")]
            return Reply(
                tool_calls=[ToolUse(tool, {"targets": [json.loads(call.tool_results[0])["agent_id"]]})]
            )
        return "Done." if SECOND in str(call.messages) else shell(call, SECOND)

    endpoint.script = script
    configure(agent, **({"multi_agent": True} if agent == "codex" else {}))
    rollout = solved(project)
    assert (rollout["num_branches"], labels(rollout).count("subagent"), rollout["last_reply"]) == (
        2,
        2,
        "Done.",
    )


@pytest.mark.parametrize("agent", agents.AGENTS)
def test_a_killed_rollout_resumes_and_pays_for_no_turn_twice(project, endpoint, configure, podman, agent):
    killed = threading.Event()
    endpoint.script = stalling(solve, turn=2, until=killed)
    configure(agent)
    process = project.start("run", "config.toml", "-o", "out")
    wait_for(lambda: len(endpoint.calls) == 3 or process.poll() is not None, "the third call", timeout=300)
    family = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    process.wait()
    killed.set()
    rollout = solved(project, project.vftui("resume", "out", "--json"))
    assert [call.turn for call in endpoint.calls][:4] == [0, 1, 2, 2]
    assert all(call.turn >= 2 for call in endpoint.calls[2:])
    assert [call["replayed"] for call in rollout["calls"]][:3] == [True, True, False]
    assert [node["change"] for node in rollout["nodes"] if node.get("change")] == []
    assert (rollout["num_branches"], podman.containers(project.sql("SELECT uid FROM run")[0][0])) == (1, [])
    wait_for(lambda: not still_running(family), "the first attempt's processes to end", timeout=10)


def test_only_a_real_difference_is_marked_in_a_resumed_codex_rollout(project, endpoint, configure):
    def script(call):
        commands = (FIRST, "mktemp", SECOND)
        if call.number == 3:
            process.kill()
        return shell(call, commands[call.turn]) if call.turn < 3 else finish(call)

    endpoint.script = script
    configure("codex", {})
    process = project.start("run", "config.toml", "-o", "out")
    assert project.finish(process).code == -9
    result = project.vftui("resume", "out", "--json")
    rollout = solved(project, result)
    assert [call["replayed"] for call in rollout["calls"]] == [True, True, False, False]
    results = [node for node in stored_trace(project).nodes if node.message.role == "tool"]
    assert [node.change for node in results] == [None, "diverged", None]
    assert result.json["rollouts"]["diverged"] == 1


@pytest.mark.parametrize(
    ("agent", "name", "tool"),
    [
        ("codex", "shell_tool", "exec_command"),
        ("old-codex", "shell_tool", "exec_command"),
        ("claude-code", "Bash", "Bash"),
    ],
)
def test_a_tool_can_be_disabled(project, endpoint, configure, agent, name, tool):
    endpoint.script = "I cannot."
    configure(agent, {}, disabled_tools=[name], runtime="sandbox")
    assert project.run().json["reward"]["mean"] == 0
    [call] = endpoint.calls
    assert call.tools
    assert tool not in call.tools


@pytest.mark.parametrize("agent", ["codex", "claude-code", "terminus-2"])
def test_an_agent_also_works_on_the_bare_host(project, configure, agent):
    configure(agent, {}, runtime="subprocess")
    solved(project)


@pytest.mark.parametrize("agent", ["codex", "claude-code", "terminus-2"])
def test_an_agent_runs_again_for_a_second_step(project, endpoint, configure, agent):
    def script(call):
        return finish(call) if call.turn else shell(call, SECOND if "Step two" in everything(call) else FIRST)

    endpoint.script = script
    configure(agent, {})
    steps = """tools = ()

        async def iter_steps(self, trace, runtime):
            yield vf.Step("Step one")
            yield vf.Step("Step two")
    """
    source = OWN_TASKS.replace("tools = TOOLS", steps).replace("DATA", repr({"prompt": INSTRUCTION}))
    project.config(endpoint, source, harness=agents.AGENTS[agent], max_turns=12)
    assert solved(project)["num_branches"] == 2


def test_a_driven_agent_that_never_asks_the_model_is_an_error(project, configure):
    configure("terminus-2", {}, settings={"max_turns": 0})
    assert project.run().code == 1
    assert "without calling the model" in stored_trace(project).error.message


@pytest.mark.parametrize(("agent", "dialect"), [("codex", "responses"), ("claude-code", "messages")])
def test_an_agents_own_dialect_is_relayed_under_the_models_name(project, configure, agent, dialect):
    with Endpoint(solve, key=KEY, dialects=(dialect,)) as native:
        configure(agent, {})
        rollout = solved(project, project.run("--client.base-url", native.url, "--client.dialect", dialect))
    assert rollout["num_branches"] == 1
    assert {call.requested_model for call in stored_trace(project).calls} == {"test-model"}


@pytest.mark.parametrize("agent", ["codex", "claude-code", "terminus-2"])
def test_an_agent_stopped_by_a_limit_is_scored(project, endpoint, configure, agent):
    configure(agent, {})
    assert project.run("--max-turns", 2).code == 0
    [rollout] = project.rollouts()
    assert (rollout["stop_condition"], rollout["reward"], len(endpoint.calls)) == ("max_turns", 1, 2)


@pytest.mark.parametrize("agent", ["codex", "claude-code", "bash"])
def test_a_resume_replays_a_compaction(project, endpoint, configure, agent):
    def script(call):
        if call.number < 3:
            return shell(call, FIRST, usage={"input": 99_000 if call.number == 2 else 100})
        if call.number == 5:
            process.kill()
        return {3: "<summary>The draft is written.</summary>", 4: shell(call, SECOND)}.get(
            call.number, "Done."
        )

    endpoint.script = script
    keys = {"compaction": {"summarize_at_tokens": 90_000}} if agent == "bash" else {"context_window": 100_000}
    configure(agent, {}, **keys)
    process = project.start("run", "config.toml", "-o", "out")
    assert project.finish(process).code == -9
    rollout = solved(project, project.vftui("resume", "out", "--json"))
    assert [call["replayed"] for call in rollout["calls"]] == [True] * 5 + [False]
    assert (len(endpoint.calls), labels(rollout)[3]) == (7, "compaction")


@pytest.mark.parametrize("agent", ["codex", "claude-code", "terminus-2", "mini-swe-agent"])
@pytest.mark.parametrize(
    ("provider", "model"),
    # For later GPT models, Codex has only a tool that takes JavaScript, which the script does not write.
    [("openai", "gpt-5.5"), ("anthropic", "claude-opus-5-5"), ("mistral", "magistral-medium-latest")],
)
def test_a_strict_provider_takes_what_an_agent_sends(project, configure, agent, provider, model):
    configure(agent)
    with Endpoint(solve, key=KEY, profile=provider) as strict:
        result = project.run("-m", model, "--client.base-url", strict.url, "--client.provider", provider)
    assert (strict.refused, result.json["reward"]["mean"]) == ([], 1), result.json["errors"]
    if provider == "anthropic":
        assert result.json["usage"]["agent"]["cost_usd"] == pytest.approx(strict.bill)
        assert strict.tally.cache_read > 0
