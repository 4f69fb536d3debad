"""The nemo-gym taskset against resources servers that NeMo Gym bundles."""

import json
import re
import sys
import threading
from pathlib import Path

import pytest

from tests.endpoint import Reply, ToolUse
from tests.real.outside import installs
from tests.real.outside.support import AWKWARD, SAMPLES, kill_at_call, rewards, run_sample, serving
from tests.support import stalling, wait_for

pytestmark = pytest.mark.usefixtures("offline")


@pytest.fixture(scope="session")
def python():
    return installs.nemo_gym()


@pytest.fixture
def gym(python, project, endpoint):
    """Writes a config for a bundled server and its first bundled row, and gives the server to enter."""

    def serve(name):
        (rows,) = python.parent.parent.glob(
            f"lib/*/site-packages/resources_servers/{name}/data/example.jsonl"
        )
        taskset = {"id": "nemo-gym", "dataset": str(rows), "task": {"resources_url": "http://127.0.0.1:8002"}}
        project.config(endpoint, taskset=taskset, num_tasks=1)
        return serving(python, SAMPLES / "environments/nemo_gym_server.py", name, port=8002)

    return serve


def counting(off):
    def script(call):
        if call.turn == 0:
            mistakes = [ToolUse("verify"), ToolUse("increment_counter", {"count": "many"})]
            return Reply(reasoning="Look first.", tool_calls=[*mistakes, ToolUse("get_counter_value")])
        if call.turn == 1:
            unknown, invalid, counter = call.tool_results
            assert ("unknown tool" in unknown, "valid integer" in invalid) == (True, True)
            count = int(re.search(r"\d+", call.prompt)[0]) - json.loads(counter)["count"] + off
            return Reply(tool_calls=[ToolUse("increment_counter", {"count": count})])
        return "Done."

    return script


def solve_the_bundled_row(call):
    return (
        Reply(tool_calls=[ToolUse("increment_counter", {"count": call.turn + 1})]) if call.turn < 2 else "6"
    )


def test_a_server_with_tools_and_sessions(gym, project, endpoint):
    with gym("example_session_state_mgmt") as server:
        # All at once, so that a shared cookie would mix their counters.
        for off, reward in ((0, 1), (1, 0)):
            endpoint.script = counting(off)
            assert (
                rewards(run_sample(project, endpoint, "nemo_gym.toml", "-r3", out=f"off{off}"))
                == [reward] * 9
            )

        endpoint.script = solve_the_bundled_row
        kill_at_call(project, endpoint, 2)
        assert project.vftui("resume", "out").code == 0
        (resumed,) = project.rollouts()
        assert (resumed["reward"], [call["replayed"] for call in resumed["calls"]]) == (
            1,
            [True, False, False],
        )

        def script(call):
            server.kill()
            server.wait()
            return "Done."

        endpoint.script = script
        assert project.run(out="dead").code == 1
    (dead,) = project.rollouts("dead")
    assert (dead["reward"], dead["error"]["phase"]) == (None, "finalize")
    assert project.vftui("rescore", "off0", "--json", "-o", "again").json["reward"]["mean"] == 1


@pytest.mark.parametrize(
    ("port", "turn", "words"), [(8002, 2, "went down"), (8003, 2, "lost this"), (8003, 1, "lost this")]
)
def test_a_restart_between_two_requests_is_an_error_and_never_a_zero(
    gym, project, endpoint, port, turn, words
):
    restarted = threading.Event()
    endpoint.script = stalling(solve_the_bundled_row, turn=turn, until=restarted)
    url = ("--taskset.task.resources-url", f"http://127.0.0.1:{port}")
    with serving(sys.executable, AWKWARD / "reverse_proxy.py", "8002", port=8003):
        with gym("example_session_state_mgmt"):
            running = project.start("run", "config.toml", "-o", "out", *url)
            wait_for(lambda: len(endpoint.calls) == turn + 1, "the held call")
        with gym("example_session_state_mgmt"):
            restarted.set()
            project.finish(running)
            (rollout,) = project.rollouts()
            assert rollout["reward"] is None
            assert words in rollout["error"]["message"]
            assert project.vftui("resume", "out").code == 0
    assert (rewards(project.rollouts()), len(endpoint.calls)) == ([1], 3)


def test_the_mcp_variant(gym, project, endpoint):
    with gym("example_mcp_weather"):
        for city, reward in (("Paris", 1), ("Rome", 0)):
            asking = Reply(tool_calls=[ToolUse("get_weather", {"city": city})])
            endpoint.script = lambda call, asking=asking: call.last if call.turn else asking
            assert project.run(out=city).code == 0
            (rollout,) = project.rollouts(city)
            assert (rollout["reward"], rollout["metrics"]["tool_call_seen"]) == (reward, reward)
            assert rollout["last_reply"].startswith(f"The weather in {city} is")


def test_a_server_that_grades_the_reply(gym, project, endpoint):
    with gym("mcqa"):
        for letter, reward in (("B", 1), ("C", 0)):
            endpoint.script = f"\\boxed{{{letter}}}"
            assert project.run(out=letter).json["reward"]["mean"] == reward
    # It keeps no sessions, so the wrong answer is not verified again.
    assert (Path.home() / "server-8002.log").read_text().count("POST /verify") == 2


def test_a_gymnasium_server_is_refused(gym, project, endpoint):
    with gym("blackjack"):
        result = project.run()
    assert (result.code, "Gymnasium-style" in result.stderr, endpoint.calls) == (2, True, [])
