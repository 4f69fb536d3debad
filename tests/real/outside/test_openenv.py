"""The openenv taskset against OpenEnv's own server."""

import asyncio
import json
import re
import time

import pytest

from tests.endpoint import Reply, ToolUse
from tests.real.outside import installs
from tests.real.outside.support import AWKWARD, SAMPLES, kill_at_call, rewards, run_sample, serving
from tests.support import wait_for

pytestmark = pytest.mark.usefixtures("offline")

STEPS = {"id": "openenv", "base_url": "http://127.0.0.1:8010/steps"}


@pytest.fixture(scope="session")
def python():
    return installs.openenv()


@pytest.fixture
def server(python, offline):
    with serving(python, AWKWARD / "awkward_openenv.py", port=8010) as process:
        yield process


def bisect(call):
    low, high = 1, int(re.search(r"1 to (\d+)", call.prompt)[1])
    for message in call.messages:
        middle = (low + high) // 2
        if "Higher" in message["text"]:
            low = middle + 1
        elif "Lower" in message["text"]:
            high = middle - 1
    return f'I will try:\n```json\n{{"number": {(low + high) // 2}}}\n```'


def test_the_sample_scores_right_and_wrong_episodes(python, project, endpoint):
    with serving(python, SAMPLES / "environments/openenv_server.py", port=8001):
        endpoint.script = bisect
        right = run_sample(project, endpoint, "openenv.toml", out="right")
        endpoint.script = "0"
        wrong = run_sample(project, endpoint, "openenv.toml", out="wrong")
        endpoint.script = "I would rather not."
        (invalid,) = run_sample(project, endpoint, "openenv.toml", "-n1", "-r1", "--max-turns=50", out="bad")
    assert (rewards(right), rewards(wrong)) == ([1] * 6, [0] * 6)
    assert {rollout["stop_condition"] for rollout in right + wrong} == {"openenv_done"}
    assert (invalid["reward"], invalid["stop_condition"]) == (0, "too_many_invalid_actions")
    assert "not a valid action: number: " in endpoint.calls[-1].last
    # With the server gone, the stored score still stands.
    assert project.vftui("rescore", "right", "--json", "-o", "again").json["reward"]["mean"] == 1


def test_a_full_server_is_waited_for_off_the_clock(server, project, endpoint):
    released = []

    async def script(call):
        while not released:
            await asyncio.sleep(0.02)
        return "42"

    endpoint.script = script
    project.config(endpoint, taskset=STEPS, num_rollouts=4, timeout={"setup": 3})
    process = project.start("run", "config.toml", "-o", "out")
    queued = "SELECT count(*) FROM rollouts WHERE note LIKE 'queued%'"
    wait_for(lambda: endpoint.calls and project.sql(queued) == [(3,)], "three rows to show the queue")
    # Longer than the setup limit, and than the server waits for a pong.
    time.sleep(4)
    impatient = project.run("-r1", "--taskset.task.queue-timeout=0.2", out="impatient")
    released.append(True)
    assert project.finish(process).code == 0
    assert (rewards(project.rollouts()), endpoint.peak_in_flight) == ([0.5] * 4, 1)
    assert impatient.code == 1
    assert "stayed full" in project.rollouts("impatient")[0]["error"]["message"]


def test_a_failing_server_is_an_error_and_never_a_zero(server, project, endpoint):
    project.config(endpoint, taskset=STEPS | {"task": {"request_timeout": 3}}, timeout={"rollout": 2})
    failures = {
        "raise": "the game broke",
        "misbuild": "done: Input should be a valid boolean",
        "mistype": "text: Input should be a valid string",
        "omit": "text: Field required",
        "hang": "did not answer in 3s",
        "die": "closed",
    }
    for action, words in failures.items():
        endpoint.script = action
        assert project.run(out=action).code == 1
        (rollout,) = project.rollouts(action)
        assert rollout["reward"] is None
        assert words in rollout["error"]["message"]


def test_an_action_of_the_wrong_type_is_the_models_mistake(server, project, endpoint):
    endpoint.script = lambda call: ['{"text": 7}', "{}", "42"][call.turn]
    project.config(endpoint, taskset=STEPS)
    assert project.run().code == 0
    (rollout,) = project.rollouts()
    assert (rollout["reward"], rollout["metrics"]["invalid_actions"]) == (0.5, 2)


def test_a_tool_style_environment(server, project, endpoint):
    def script(call):
        assert (call.tools, "Open the safe." in call.prompt) == (["read_note", "unlock"], True)
        if call.turn < 2:
            return Reply(
                tool_calls=[ToolUse("unlock", {"code": "?"}) if call.turn == 0 else ToolUse("read_note")]
            )
        # The second comes after the end, and must not be paid for.
        return Reply(tool_calls=[ToolUse("unlock", {"code": int(call.last) + off})] * 2)

    endpoint.script = script
    project.config(endpoint, taskset={"id": "openenv", "base_url": "ws://127.0.0.1:8010/tools/"})
    for off, reward in ((0, 1), (1, 0)):
        assert project.run(out=f"out{off}").code == 0
        (rollout,) = project.rollouts(f"out{off}")
        assert (rollout["reward"], rollout["stop_condition"], rollout["num_turns"]) == (
            reward,
            "openenv_done",
            3,
        )


def test_a_subclass_written_for_verifiers(server, project, endpoint):
    tasks = """
        import verifiers.v1 as vf
        from verifiers.v1.tasksets.openenv import OpenEnvConfig, OpenEnvTask, OpenEnvTaskset

        class EchoConfig(OpenEnvConfig):
            env: str = "someone/echo"

        class Echo(OpenEnvTaskset, vf.Taskset[OpenEnvTask, EchoConfig]):
            pass
    """
    endpoint.script = "42"
    project.config(
        endpoint, tasks, taskset={"base_url": STEPS["base_url"], "task": {"user": {"colocated": True}}}
    )
    assert project.run().json["rewards"] == {"openenv_reward": 0.5}
    assert json.loads(endpoint.calls[0].prompt).keys() == {"observation", "action_schema"}


@pytest.mark.parametrize("forgetful", [False, True])
def test_resume_replays_an_episode_only_if_it_repeats(server, project, endpoint, forgetful):
    endpoint.script = lambda call: "42" if call.turn == 2 else "again"
    project.config(endpoint, taskset=STEPS | {"resets": [{"forgetful": forgetful}]})
    kill_at_call(project, endpoint, 3)
    result = project.vftui("resume", "out", "--json")
    (rollout,) = project.rollouts()
    assert (result.code, rollout["reward"], result.json["rollouts"]["diverged"]) == (0, 1.5, forgetful)
    assert [call["replayed"] for call in rollout["calls"]] == [True, not forgetful, False]
    # The model was shown what the environment said this time.
    assert endpoint.calls[-1].messages[2]["text"] == rollout["nodes"][2]["message"]["content"]
