"""The legacy taskset against v0 environments under the real verifiers 0.2.1."""

import json

import psutil
import pytest

from tests.endpoint import Fault, Reply, ToolUse
from tests.real.installs import virtualenv
from tests.real.outside_support import AWKWARD, kill_at_call, rewards, run_sample
from tests.support import KEY, wait_for

pytestmark = pytest.mark.usefixtures("offline")


@pytest.fixture(scope="session")
def venv():
    return str(virtualenv("verifiers", "verifiers==0.2.1"))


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


def have_ended(report):
    def runs(pid):
        try:
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return [not runs(pid) for pid in report["pids"]]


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
    wait_for(lambda: all(have_ended(report)), "the worker and its daemon to end", timeout=10)


def test_ray_workers_use_the_venv_in_place_and_get_its_variables(configure, project):
    configure("look_around", taskset={"forward_env": ["WANTED"]}, executor={"type": "ray"})
    project.env["WANTED"] = "yes"
    result = project.run()
    assert result.code == 0, result.stderr
    (rollout,) = project.rollouts()
    report = json.loads(rollout["nodes"][2]["message"]["content"])
    assert (rollout["reward"], report["env"]["WANTED"]) == (1, "yes")


def test_a_killed_run_leaves_no_process_and_resumes_from_its_replies(configure, project, endpoint):
    configure("look_around", extra_env_kwargs={"max_turns": 3})
    kill_at_call(project, endpoint, 3)
    report = json.loads(endpoint.calls[1].last)
    wait_for(lambda: have_ended(report)[0], "the worker to end with its engine", timeout=30)
    assert project.vftui("resume", "out").code == 0
    (rollout,) = project.rollouts()
    assert (rollout["reward"], [call["replayed"] for call in rollout["calls"]]) == (1, [True, True, False])
    assert have_ended(report) == [True, True]


@pytest.mark.parametrize(
    ("flags", "words"),
    [((), "is group-scored"), (("--id", "no-such-env"), "No module named 'no_such_env'")],
)
def test_refusals(configure, project, endpoint, flags, words):
    configure("a", in_groups=True)
    result = project.run(*flags)
    assert (result.code, endpoint.calls) == (2, [])
    assert words in result.stderr
