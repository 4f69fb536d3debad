"""The legacy taskset against v0 environments under the real verifiers 0.2.1."""

import json

import psutil
import pytest

from tests.endpoint import Fault, Reply, ToolUse
from tests.real.outside import installs
from tests.real.outside.support import AWKWARD, kill_at_call, rewards, run_sample
from tests.support import KEY, wait_for

pytestmark = pytest.mark.usefixtures("offline")


@pytest.fixture(scope="session")
def venv():
    return installs.verifiers_v0()


@pytest.fixture
def configure(venv, project, endpoint):
    """With verifiers' own keys for a v0 environment."""

    def write(*cases, in_groups=False, **keys):
        endpoint.script = script
        taskset = {"venv": venv, **keys.pop("taskset", {})}
        args = {"cases": cases, "in_groups": in_groups}
        project.config(endpoint, id=str(AWKWARD / "awkward_v0.py"), args=args, taskset=taskset, **keys)

    return write


def script(call):
    if call.prompt == "refused":
        return Fault.status(400)
    if call.prompt == "overflow" and call.turn:
        return Fault.overflow()
    if call.prompt in ("die", "look_around") and call.turn == 0:
        return Reply(tool_calls=[ToolUse(call.prompt)])
    if call.prompt == "endless" or "5" not in call.tool_results:
        return Reply(tool_calls=[ToolUse("add", {"a": 2, "b": 3})])
    return "Done."


def processes_of(report):
    """The names of the worker and what it started, found by label: a sandbox numbers them differently."""
    label = report["env"]["VFTUI_OWNER"]
    found = (process.info for process in psutil.process_iter(["name", "environ"]))
    return [each["name"] for each in found if (each["environ"] or {}).get("VFTUI_OWNER") == label]


def test_the_sample_scores_right_and_wrong_episodes(venv, project, endpoint):
    endpoint.script = lambda call: call.prompt if call.prompt == "drawer" else call.prompt[::-1]
    rollouts = run_sample(project, endpoint, "legacy.toml", "--taskset.venv", venv, out="out")
    assert rewards(rollouts) == [rollout["metrics"]["reversed_exactly"] for rollout in rollouts] == [1, 0, 1]
    assert [node["message"]["role"] for node in rollouts[0]["nodes"]] == ["system", "user", "assistant"]
    assert (
        sum(rollout["usage"]["agent"]["input_tokens"] for rollout in rollouts) == endpoint.tally.input == 300
    )
    assert {call.body.get("max_tokens") or call.body["max_completion_tokens"] for call in endpoint.calls} == {
        32
    }


def test_a_system_prompt_file_reaches_the_model(venv, project, endpoint):
    endpoint.script = "No."
    project.write("prompt.txt", "Be brief.")
    flags = ("--taskset.venv", venv, "--system-prompt-file", "prompt.txt", "-n1")
    run_sample(project, endpoint, "legacy.toml", *flags, out="out")
    (call,) = endpoint.calls
    assert [message["text"] for message in call.messages] == ["Be brief.", call.prompt]


def test_a_system_prompt_file_that_the_environment_drops_is_an_error(configure, project):
    project.write("prompt.txt", "Be brief.")
    configure("a", "own prompt", system_prompt_file="prompt.txt")
    assert (project.run().code, rewards(project.rollouts())) == (1, [1, None])
    assert "never saw system_prompt_file" in project.rollouts()[1]["error"]["message"]


def test_limits_are_scored_and_failures_are_not(configure, project, endpoint):
    cases = ("endless", "overflow", "raise", "math", "refused", "die", "look_around")
    configure(*cases, max_turns=3, max_concurrent=1, taskset={"forward_env": ["WANTED", "JUDGE_KEY"]})
    project.env |= {"WANTED": "yes", "UNWANTED": "no", "JUDGE_KEY": "made-up-key-1234"}
    assert project.run().code == 1
    endless, overflow, raised, unverified, refused, died, after = rollouts = project.rollouts()
    assert rewards(rollouts) == [1, 0, None, None, None, None, 1], [rollout["error"] for rollout in rollouts]
    assert (endless["stop_condition"], overflow["stop_condition"]) == ("max_turns", "context_length")
    assert "the grader broke on [redacted]" in raised["error"]["message"]
    assert "Math verification failed" in unverified["error"]["message"]
    assert refused["error"]["type"] == "ProviderError"
    assert "process ended" in died["error"]["message"]
    report = json.loads(after["nodes"][2]["message"]["content"])
    env = report["env"]
    assert (env["WANTED"], "UNWANTED" in env, "TEST_KEY" in env, KEY in str(env)) == (
        "yes",
        False,
        False,
        False,
    )
    assert env["VFTUI_OWNER"].startswith(project.sql("SELECT owner FROM engines")[0][0])
    wait_for(lambda: not processes_of(report), "the worker and its daemon to end", timeout=10)


def test_ray_workers_use_the_venv_in_place_and_get_its_variables(configure, project):
    configure("look_around", taskset={"forward_env": ["WANTED"]}, executor={"type": "ray"})
    project.env["WANTED"] = "yes"
    result = project.run()
    assert result.code == 0, result.stderr
    (rollout,) = project.rollouts()
    report = json.loads(rollout["nodes"][2]["message"]["content"])
    assert (rollout["reward"], report["env"]["WANTED"]) == (1, "yes")


@pytest.mark.parametrize("runtime", ["auto", "subprocess"])
def test_what_the_model_wrote_reaches_the_host_only_under_subprocess(venv, project, endpoint, runtime):
    code = project.path / "awkward_v0.py"
    code.write_text((AWKWARD / code.name).read_text())
    folder = project.path.parent
    files = [
        project.path / "beside",
        folder / "named",
        folder / "mounted",
        project.path / ".env",
        folder / "other",
    ]
    for file in files:
        file.write_text(f"{file.name}\n")
    command = f"cat {' '.join(map(str, files))}; ls out/run.db; echo 1 > own && echo wrote; echo 1 > beside"
    endpoint.script = lambda call: (
        Reply(tool_calls=[ToolUse("shell", {"command": command})]) if not call.turn else "."
    )
    args = {"cases": ["a"], "data": "../named"}
    chosen = {"mounts": [str(folder / "mounted")]} if runtime == "auto" else {"type": runtime}
    taskset = {"id": "legacy", "env_id": str(code), "venv": venv, "args": args}
    project.config(endpoint, taskset=taskset, harness={"runtime": chosen})
    result = project.run()
    assert result.code == 0, project.rollouts()[0]["error"]
    on_the_host = runtime == "subprocess"
    private = [".env", "other", "out/run.db"] if on_the_host else []
    assert endpoint.calls[1].last.split() == ["beside", "named", "mounted", *private, "wrote"]
    assert ((project.path / "own").exists(), files[0].read_text() == "1\n") == (on_the_host, on_the_host)


@pytest.mark.parametrize("runtime", ["auto", "subprocess"])
def test_a_killed_run_leaves_no_process_and_resumes_from_its_replies(venv, project, endpoint, runtime):
    endpoint.script = script
    taskset = {"id": "legacy", "env_id": str(AWKWARD / "awkward_v0.py"), "venv": venv}
    taskset |= {"args": {"cases": ["look_around"]}, "extra_env_kwargs": {"max_turns": 3}}
    project.config(endpoint, taskset=taskset, harness={"runtime": {"type": runtime}})
    kill_at_call(project, endpoint, 3)
    report = json.loads(endpoint.calls[1].last)
    wait_for(
        lambda: set(processes_of(report)) <= {"sleep"},
        "the worker to end with its engine",
        timeout=30,
    )
    assert project.vftui("resume", "out").code == 0
    (rollout,) = project.rollouts()
    # The first tool reports the new worker's label, so the model is asked again from there.
    assert (rollout["reward"], [call["replayed"] for call in rollout["calls"]]) == (1, [True, False, False])
    assert not processes_of(report)


def test_a_replay_asks_the_model_again_only_where_a_user_turn_differs(configure, project, endpoint):
    configure("password", "steady")
    endpoint.script = lambda call: call.last if call.turn else script(call)
    assert (project.run().code, len(endpoint.calls)) == (0, 4)
    result = project.vftui("resume", "out", "--timeout.rollout", "600", "--rerun-changed", "--json")
    assert (result.code, rewards(project.rollouts())) == (0, [1, 1])
    assert (result.json["rollouts"]["diverged"], len(endpoint.calls)) == (1, 5)


@pytest.mark.parametrize(
    ("flags", "words"),
    [((), "is group-scored"), (("--id", "no-such-env"), "No module named 'no_such_env'")],
)
def test_refusals(configure, project, endpoint, flags, words):
    configure("a", in_groups=True)
    result = project.run(*flags)
    assert (result.code, endpoint.calls) == (2, [])
    assert words in result.stderr
