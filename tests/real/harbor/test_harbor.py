"""Harbor tasks in real containers."""

import asyncio
import shutil
import signal

import pytest

from tests.endpoint import Endpoint, Reply, ToolUse
from tests.harbor.folders import TASKS, commit, copy_task, listing, serving, write_registry
from tests.real import agents
from tests.support import KEY, ROOT, wait_for

# Asks the model once, and runs its reply as a shell script.
HARNESS = """
import vftui as vf

class RunsTheReply(vf.Harness):
    IN_PROCESS = True

    async def launch(self, ctx, trace, runtime):
        reply = await ctx.chat(trace.task.data.prompt)
        return await runtime.run(["sh", "-c", reply.message.content])
"""
BASE = "[environment]\ndocker_image = 'localhost/vftui-test-base:1'\nworkdir = '/app'\n"


@pytest.fixture
def project(podman, project):
    project.env |= podman.env
    return project


@pytest.fixture
def model(offline):
    with Endpoint("true", key=KEY) as endpoint:
        yield endpoint


def configure(project, model, path, **taskset):
    project.write("agent.py", HARNESS)
    project.config(model, taskset={"id": "harbor", "path": str(path), **taskset}, harness={"id": "agent.py"})


def by_name(project, out="out"):
    return {one["task"]["data"]["name"].rpartition("/")[2]: one for one in project.rollouts(out)}


def logged(rollout, source):
    return "".join(entry["text"] for entry in rollout["logs"] if entry["source"] == source)


def test_validate_runs_each_tasks_solution_and_grades_it(project):
    tasks = shutil.copytree(TASKS, project.path / "tasks")
    copy_task(tasks / "wrong", files={"task.toml": BASE, "solution/solve.sh": "echo bye > hello.txt"})
    copy_task(tasks / "unsolved", files={"task.toml": BASE, "solution/solve.sh": None})
    result = project.vftui("validate", "harbor", "--taskset.path", tasks, "--json", timeout=600)
    found = {one["name"]: one for one in result.json["tasks"]}
    others = {name: one["result"] for name, one in found.items() if one["result"] != "valid"}
    assert others == {"wrong": "invalid", "unsolved": "unchecked"}, found
    assert (result.code, result.json["valid"]) == (1, len(list(TASKS.iterdir())))
    assert "verifier: hello.txt holds: bye\n" in found["wrong"]["logs"]


def test_a_failure_is_never_a_zero_and_a_timeout_is_still_graded(project, model):
    plant = "test ! -e /tests && echo '{\"reward\": 1}' > /logs/verifier/reward.json"
    cases = {
        "planted": {"instruction.md": plant},
        "silent": {"instruction.md": plant, "tests/test.sh": "echo no reward from me"},
        "slow-agent": {"instruction.md": "echo hello > hello.txt; sleep 600", "agent": "timeout_sec = 10"},
        "slow-verifier": {"tests/test.sh": "echo began; sleep 600", "verifier": "timeout_sec = 8"},
        "unhealthy": {"environment.healthcheck": "command = 'false'\nretries = 1"},
        "compose": {"environment/docker-compose.yaml": "services: {main: {privileged: true}}"},
    }
    for name, parts in cases.items():
        tables = {key: parts.pop(key) for key in list(parts) if not key.endswith((".md", ".sh", ".yaml"))}
        settings = BASE + "".join(f"[{table}]\n{keys}\n" for table, keys in tables.items())
        copy_task(
            project.path / "tasks" / name, files={"task.toml": settings, "instruction.md": "true", **parts}
        )
    model.script = lambda call: call.prompt
    configure(project, model, "tasks")
    assert project.run().code == 1
    rollouts = by_name(project)
    assert {
        name: (one["reward"], one["error"] and one["error"]["phase"]) for name, one in rollouts.items()
    } == {
        "planted": (0, None),
        "silent": (None, "scoring"),
        "slow-agent": (1, None),
        "slow-verifier": (None, "scoring"),
        "unhealthy": (None, "setup"),
        "compose": (None, "boot"),
    }
    assert rollouts["slow-agent"]["stop_condition"] == "harness_timeout"
    assert logged(rollouts["silent"], "verifier") == "no reward from me\n"
    assert logged(rollouts["slow-verifier"], "verifier") == "began\n"
    assert "services.main.privileged" in rollouts["compose"]["error"]["message"]


def test_users_variables_and_a_separate_verifier(project, model):
    def script(call):
        if "note.txt" in call.prompt:
            return 'echo "$(whoami) $GREETING$JUDGE_WORD!" > note.txt'
        return "mkdir out; ln -s /tests/expected.txt out/answer.txt; touch out/a out/b.tmp undeclared"

    model.script, project.env["JUDGE_WORD"] = script, "sesame"
    configure(project, model, TASKS, tasks=["service", "separate"], allow_env=["JUDGE_WORD"])
    assert project.run().code == 0
    service, separate = by_name(project)["service"], by_name(project)["separate"]
    assert (service["reward"], service["metrics"]) == (1, {"uid": 0, "word_length": 6, "ignored_files": 0})
    assert logged(service, "verifier") == "the judge's word is [redacted]\n"
    assert not [path for path in (project.path / "out").iterdir() if b"sesame" in path.read_bytes()]
    assert (separate["reward"], separate["metrics"]) == (0, {"files": 1})

    assert project.vftui("rescore", "out", "-o", "again").code == 0
    assert by_name(project, "again")["service"]["metrics"] == service["metrics"]


def test_steps_are_roots_and_survive_a_kill_and_a_move(project, model, podman):
    async def script(call):
        if "draft" in call.prompt:
            return "echo draft > letter.txt; chmod 666 letter.txt"
        if call.number == 1:
            await asyncio.sleep(600)
        return (
            'test ! -e /tests && test ! -e /logs/verifier/reward.txt && echo "yours $(whoami)" >> letter.txt'
        )

    model.script = script
    configure(project, model, copy_task(project.path / "task", "steps"))
    process = project.start("run", "config.toml", "-o", "out")
    wait_for(lambda: len(model.calls) == 2, "the second step")
    process.send_signal(signal.SIGKILL)
    process.wait()
    (project.path / "task").rename(project.path / "moved")
    resumed = project.vftui("resume", "out", "--json", "--taskset.path", "moved", "--taskset.tasks", "mov*")
    assert resumed.code == 0, resumed.stderr
    (rollout,) = project.rollouts()
    assert (rollout["reward"], rollout["metrics"]) == (1, {"step/draft": 1, "step/sign": 1})
    assert [node["parent"] for node in rollout["nodes"]] == [None, 0, None, 2]
    assert ["draft" in call.prompt for call in model.calls] == [True, False, False]
    assert not podman.containers(rollout["id"].partition("-")[0])


def test_a_step_below_its_min_reward_is_the_last(project, model):
    configure(project, model, TASKS / "steps")
    assert project.run().code == 0
    (rollout,) = project.rollouts()
    assert (rollout["reward"], rollout["metrics"], len(model.calls)) == (0, {"step/draft": 0}, 1)


@pytest.fixture(scope="session")
def codex():
    agents.install()


def test_the_terminal_bench_sample_runs_with_a_local_endpoint_and_registry(codex, project, model, tmp_path):
    def script(call):
        if call.tool_results:
            return "Done."
        return Reply(tool_calls=[ToolUse("exec_command", {"cmd": "echo hello > /app/hello.txt"})])

    repository = shutil.copytree(TASKS, tmp_path / "repo")
    dataset = listing("terminal-bench", "2.0", repository.as_uri(), commit(repository), "hello")
    write_registry(tmp_path, dataset)
    with Endpoint(script, dialects=("chat",)) as endpoint, serving(tmp_path) as address:
        result = project.vftui(
            *("run", ROOT / "sample_configs/terminal_bench.toml", "--json", "-o", "out"),
            *("--client.base-url", endpoint.url, "--taskset.registry-url", f"{address}/registry.json"),
            env={"XDG_CACHE_HOME": str(agents.CACHE_HOME)},
            timeout=600,
        )
    (rollout,) = project.rollouts()
    assert (result.code, rollout["reward"], rollout["error"]) == (0, 1, None)
    assert (rollout["num_turns"], rollout["num_branches"]) == (2, 1)
    assert {call.model for call in endpoint.calls} == {"nvidia/NVIDIA-Nemotron-3-Ultra-550B-A55B"}


@pytest.mark.parametrize("harness", [{}, {"id": "codex", "version": "0.116.0"}], ids=["default", "codex"])
def test_an_agent_works_through_steps_as_each_steps_user(codex, project, model, harness):
    def script(call):
        command = 'echo "$(cat name.txt) $(whoami)" >> letter.txt'
        if "name.txt" not in str(call.messages):
            command = "echo draft > letter.txt; chmod 666 letter.txt"
        use = ToolUse("exec_command", {"cmd": command}) if harness else ToolUse("bash", {"command": command})
        return "Done." if call.tool_results else Reply(tool_calls=[use])

    model.script, project.env["XDG_CACHE_HOME"] = script, str(agents.CACHE_HOME)
    project.config(model, taskset={"id": "harbor", "path": str(TASKS / "steps")}, harness=harness)
    project.run()
    (rollout,) = project.rollouts()
    assert (rollout["error"], rollout["reward"], rollout["num_branches"]) == (None, 1, 2)
