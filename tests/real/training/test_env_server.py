"""`vftui serve`, asked by verifiers' own EnvClient."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.endpoint import Reply
from tests.endpoint.tokens import TokenEndpoint, save_tokenizer
from tests.real.installs import virtualenv
from tests.support import KEY, scrubbed_env, wait_for
from tests.training.exactness import assert_exact
from tests.training.serving import TASKS, doubling, start_server
from tests.training.test_server_executor import lasting, results

pytestmark = pytest.mark.usefixtures("offline")


@pytest.fixture(scope="session")
def pythons():
    return {
        "0.2": virtualenv("verifiers") / "bin" / "python",
        "0.4": virtualenv("verifiers-0.4") / "bin" / "python",
    }


@pytest.fixture
def peer(pythons, project, offline):
    """Runs env_clients.py under that version of verifiers, with the plugin where it can import it."""

    def run(version, *arguments, stdin=lambda: ""):
        project.write("plugin/vftui_served.py", project.vftui("serve", "--plugin").stdout)
        with subprocess.Popen(
            [pythons[version], "-P", Path(__file__).with_name("env_clients.py"), *arguments],
            env=scrubbed_env(offline, PYTHONPATH=str(project.path / "plugin")),
            cwd=offline,
            text=True,
            **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE),
        ) as process:
            try:
                stdout, stderr = process.communicate(stdin(), timeout=300)
            finally:
                process.kill()
        assert process.returncode == 0, stderr[-4000:]
        return json.loads(stdout)

    return run


@pytest.fixture
def model(offline):
    with TokenEndpoint(doubling, key=KEY) as endpoint:
        yield endpoint


def asked(model, kind="eval"):
    return json.dumps({"type": kind, "base_url": model.url, "api_key_var": "TEST_KEY"})


def doubling_in_tokens(call):
    number = int(call.text.partition("user\nDouble ")[2][:2])
    if call.turn == 0:
        use = json.dumps({"name": "doubler_double", "arguments": {"number": number}})
        return f"<think>\nok\n</think>\n\n<tool_call>\n{use}\n</tool_call>"
    return "0" if number == 11 else call.text.rpartition("<tool_response>")[2].split()[0]


def training_config(project, model):
    model.script = doubling_in_tokens
    tokenizer = save_tokenizer(project.path / "tokenizer")
    client = {"type": "train", "renderer": "qwen3", "renderer_model_name": tokenizer}
    project.config(model, TASKS, client=client)


@pytest.mark.parametrize(
    ("version", "task", "rewards"), [("0.2", "by_index", [2, 0, 0, 2, 2]), ("0.4", "by_data", [2, 0, 0, 2])]
)
def test_env_client_gets_rewards_and_tokens(peer, project, model, version, task, rewards):
    training_config(project, model)
    server = start_server(project, "--protocol", version)
    got = peer(version, task, server.address, asked(model, "train"))
    traces = got["traces"]
    assert got["info"] == [5, False]
    assert [trace["reward"] for trace in traces] == rewards
    assert [trace["errors"] for trace in traces[:3]] == [[], [], ["TaskError"]]
    assert got["refused"].startswith("there is no task 5" if version == "0.2" else "task_data differs")
    assert version == "0.2" or got["ok"] == [True, True, False, True]
    assert_exact([sample for trace in traces for sample in trace["samples"]], model.generations)
    assert {(g.body["model"], g.body["sampling_params"]["temperature"]) for g in model.generations} == {
        ("policy", 0.7)
    }
    if version == "0.2":
        exported = project.vftui("export", "served", "--format", "verifiers").stdout
        loaded = peer("0.2", "load", stdin=lambda: exported)
        assert sorted(loaded, key=json.dumps) == sorted(traces, key=json.dumps)


def test_the_plugin_lists_an_infinite_taskset_and_a_cancel_lands(peer, project, endpoint):
    solve = endpoint.script
    endpoint.script = lambda call: Reply(solve(call), delay=600 if call.model == "slow" else 0)
    project.config(endpoint, taskset={"id": "arithmetic"})
    server = start_server(project, "--protocol", "0.4")
    got = peer("0.4", "by_data", server.address, asked(endpoint))
    assert (got["info"], [trace["reward"] for trace in got["traces"]]) == ([300, True], [1, 1, 1])

    def once_it_runs():
        return wait_for(lambda: endpoint.in_flight) and "\n"

    assert peer("0.4", "cancel", server.address, asked(endpoint), stdin=once_it_runs) is True
    wait_for(lambda: project.sql("SELECT 1 FROM rollouts WHERE phase = 'cancelled'", "served"))


def test_verifiers_loads_an_export_with_images_thinking_and_a_judge(peer, project, endpoint):
    tasks = """
    import vftui as vf

    IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA", "detail": "low"}}

    class Data(vf.TaskData):
        answer: str = "a dot"

    class Look(vf.Task[Data]):
        pass

    class Pictures(vf.Taskset[Look]):
        def load(self):
            prompt = [{"role": "user", "content": [{"type": "text", "text": "What is it?"}, IMAGE]}]
            return [Look(Data(idx=0, prompt=prompt, timeout={"boot": 60}), self.config.task)]
    """
    endpoint.script = lambda call: Reply("Verdict: yes", reasoning="Hm.")
    judges = [{"id": "reference", "model": "judge"}]
    project.config(endpoint, tasks, client={"dialect": "messages"}, taskset={"task": {"judges": judges}})
    assert project.run().code == 0
    exported = project.vftui("export", "out", "--format", "verifiers").stdout
    [trace] = peer("0.2", "load", stdin=lambda: exported)
    assert (trace["reward"], trace["reply"]) == (1, "Verdict: yes")


def test_an_eval_through_the_server_equals_a_local_one(project, model):
    training_config(project, model)
    server = start_server(project)
    flags = ("-r", "2", "-c", "1", "-s", "--sampling.max-tokens", "200")
    local = project.run(*flags, out="local")
    model.generations.clear()  # Its log-probabilities go by the number of the call.
    remote = project.run(
        *flags, "--executor.type", "server", "--executor.address", server.address, out="remote"
    )
    assert (remote.code, results(remote.json)) == (local.code, results(local.json))
    assert local.json["rollouts"]["scored"] == 8
    # The training client makes up the ids of tool calls anew in each run.
    ours, theirs = (lasting(project.rollouts(out), "tool_call_id") for out in ("local", "remote"))
    assert theirs == ours
    query = "SELECT tokens FROM nodes ORDER BY rollout_id, number"
    assert project.sql(query, "remote") == project.sql(query, "local") != []


def test_an_open_address_is_warned_of(project, endpoint):
    """In this namespace, every interface is only the loopback."""
    project.config(endpoint)
    assert "there is no authentication" in start_server(project, address="tcp://0.0.0.0:0").said
