"""`vftui serve`. Starting a process is the slow part, so each test puts one server through a good deal."""

import asyncio
import hashlib
import json
import signal

import msgpack
import pytest

from tests.endpoint import Endpoint, Fault, Reply
from tests.support import KEY, wait_for
from tests.training.serving import TASKS, Client, doubling, start_server
from vftui.analysis.results import summarise
from vftui.config.reading.load import load_config
from vftui.control.launch import EngineSpec
from vftui.core.errors import InputError
from vftui.engine.open import StartupCallbacks, open_engine
from vftui.engine.resume.open import ResumedRun
from vftui.store.reader import RunReader
from vftui.store.run_folders.folder import RunFolder
from vftui.training.serve.protocol import is_loopback
from vftui.training.serve.server import ServedRun, open_server

OTHER_KEY = "sk-other-0123456789abcdef"

ENDLESS = """
import itertools, pathlib, time
import vftui as vf

class Echo(vf.Task):
    @vf.reward
    async def said(self, trace):
        return float(trace.last_reply == "yes")

class Endless(vf.Taskset[Echo]):
    INFINITE = True

    def load(self):
        for idx in itertools.count():
            while idx == 50 and not pathlib.Path("go-on").exists():
                time.sleep(0.01)
            assert idx < 60, "out of ideas"
            yield Echo(vf.TaskData(idx=idx, prompt=f"Task {idx}"), self.config.task)
"""


def refusal(reply):
    assert reply["success"] is False
    return reply["error"]


def test_rollouts_groups_and_refusals(project, endpoint):
    endpoint.script = doubling
    with Endpoint(doubling, key=OTHER_KEY) as other, Endpoint(doubling) as stranger:
        allowed = {"clients": [{"base_url": other.url, "api_key_var": "OTHER_KEY"}]}
        project.config(endpoint, TASKS, taskset={"grouped": True}, sampling={"top_p": 0.5}, serve=allowed)
        server = start_server(
            project, "-c", "2", env={"OTHER_KEY": OTHER_KEY, "SECRET": "sk-secret-0123456789"}
        )
        with Client(server.address, endpoint) as client:
            assert "warning" not in server.said
            assert client.frames(client.send("health")) == [{"success": True, "error": None}]
            info = client.ask("info")
            assert (info["num_tasks"], info["requires_group_scoring"]) == (5, True)

            for index in (-1, 5, 2**63):
                assert "from 0 to 4" in refusal(client.ask("run_group", task_idx=index, n=2))
            for bad, named in [({"task_idx": "0"}, "task_idx"), ({"n": 0}, "n:"), ({"n": 10**9}, "n:")]:
                assert named in refusal(client.ask("run_group", **{"task_idx": 0, "n": 2} | bad))
            for frames in [
                (),
                (b"info",),
                (b"info", b"\xc1"),
                (b"info", msgpack.packb([])),
                (b"\xff", b"\x80"),
            ]:
                assert refusal(client.reply(client.send_frames(*frames)))
            assert "run_group" in refusal(client.ask("run_rollout", task_idx=0))
            kind, reply = client.frames(client.send("run", task_data={"idx": 0}))
            assert (kind, "--protocol 0.4" in refusal(reply)) == (b"reply", True)
            for asked in [
                {"base_url": stranger.url, "api_key_var": "TEST_KEY"},
                {"base_url": stranger.url},
                {"base_url": other.url, "api_key_var": "TEST_KEY"},
                {"base_url": endpoint.url, "api_key_var": "SECRET"},
                {"base_url": endpoint.url, "headers_from_env": {"x-leak": "SECRET"}},
                {"base_url": endpoint.url, "type": "train"},
            ]:
                assert "config" in refusal(client.ask("run_group", task_idx=0, n=2, client=asked))
            assert not endpoint.calls and not other.calls and not stranger.calls

            # Two groups of one task at once, each larger than the cap or as large, and one that fails.
            theirs = {"base_url": f"{other.url}/", "api_key_var": "OTHER_KEY"}
            sampling = {"temperature": 0.25, "top_p": None, "extra_body": {"top_k": 3}}
            sent = [
                client.send("run_group", task_idx=0, n=3),
                client.send("run_group", task_idx=0, n=2, client=theirs, model="step-7", sampling=sampling),
                client.send("run_group", task_idx=3, n=2),
            ]
            three, two, failed = (client.reply(request)["traces"] for request in sent)
    assert [trace["rewards"] for trace in three] == [{"correct": 2, "size": 3}] * 3
    assert [trace["rewards"] for trace in two] == [{"correct": 2, "size": 2}] * 2
    assert [(trace["rewards"], trace["errors"][0]["type"]) for trace in failed] == [({}, "TaskError")] * 2
    assert {(c.model, c.body["temperature"], c.body["top_k"], c.body.get("top_p")) for c in other.calls} == {
        ("step-7", 0.25, 3, None)
    }
    assert {call.headers["authorization"] for call in other.calls} == {f"Bearer {OTHER_KEY}"}
    assert {call.headers["authorization"] for call in endpoint.calls} == {f"Bearer {KEY}"}

    with RunReader(RunFolder(project.path / "served")) as reader:
        summary = summarise(reader)
        assert (summary.run.status, summary.rollouts.scored, summary.rollouts.errored) == ("running", 5, 2)
        assert sorted(row.name for row in reader.rollouts()) == [
            *(f"10-{n}" for n in range(5)),
            "13-0",
            "13-1",
        ]
    server.send_signal(signal.SIGINT)
    result = project.finish(server)
    assert (result.code, "Traceback" in result.stderr) == (130, False)

    async def resume():
        async with open_engine(
            ResumedRun(EngineSpec(resume=str(project.path / "served"))), StartupCallbacks()
        ):
            pass

    with pytest.raises(InputError, match="made by `vftui serve`, so it cannot be resumed"):
        asyncio.run(resume())


def test_under_a_budget_a_model_with_no_price_is_refused(project, endpoint):
    endpoint.script = doubling
    project.config(endpoint, TASKS, max_cost_usd=1)
    with Client(start_server(project).address, endpoint) as client:
        assert "no price for 'step-7'" in refusal(client.ask("run_rollout", task_idx=0, model="step-7"))
        assert endpoint.calls == []
        assert client.ask("run_rollout", task_idx=0, model="test-model")["success"]


def test_an_infinite_taskset_with_protocol_0_4(project, endpoint):
    async def script(call):
        if call.model == "missing":
            return Fault.status(404)
        return Reply("yes", delay=600 if call.model == "slow" else 0)

    endpoint.script = script
    project.config(endpoint, ENDLESS)
    server = start_server(project, "--protocol", "0.4")
    with Client(server.address, endpoint) as client:

        def run(idx, **keys):
            return client.send("run", task_data={"idx": idx, "prompt": f"Task {idx}", "name": None}, **keys)

        def episode(request):
            (first, delta), (second, reply) = client.frames(request), client.frames(request)
            assert (first, second, reply["traces"][0]["nodes"]) == (b"delta", b"reply", len(delta["nodes"]))
            return reply["head"], delta["set"]

        assert client.ask("info")["num_tasks"] is None
        far = run(55)
        head, trace = episode(run(7))  # While the taskset is stuck on the way to the far one.
        expected = hashlib.sha256(json.dumps({"idx": 7, "prompt": "Task 7"}).encode()).hexdigest()
        assert (head["task"]["hash"], head["ok"], trace["rewards"]["said"]["score"]) == (expected, True, 1)
        project.write("go-on", "")
        assert episode(far)[0]["ok"]
        assert "to 999999" in refusal(client.reply(run(1_000_000)))
        assert "out of ideas" in refusal(client.reply(run(70)))
        assert "differs" in refusal(client.ask("run", task_data={"idx": 1, "prompt": "Something else"}))

        # It would stop a run, but here it is only one client's mistake.
        head, trace = episode(run(1, model="missing"))
        assert (head["ok"], head["errors"][0]["type"], trace["rewards"]) == (False, "ProviderError", {})
        assert all(episode(run(2, model=f"step-{step}"))[0]["ok"] for step in range(12))

        slow = run(3, model="slow")
        wait_for(lambda: endpoint.in_flight)
        assert client.ask("cancel", request_id=slow)["cancelled"] is True
        assert "cancelled" in refusal(client.reply(slow))
        assert client.ask("cancel", request_id=slow)["cancelled"] is False
        wait_for(lambda: project.sql("SELECT 1 FROM rollouts WHERE phase = 'cancelled'", "served"))

        calls, left = len(endpoint.calls), run(4, model="slow")
        wait_for(lambda: len(endpoint.calls) > calls)
        server.send_signal(signal.SIGTERM)
        wait_for(lambda: project.sql("SELECT 1 FROM run WHERE stop_reason = 'SIGTERM'", "served"))
        assert "stopping" in refusal(client.reply(run(5)))
        server.send_signal(signal.SIGINT)
        assert "stopping" in refusal(client.reply(left))
    assert project.finish(server).code == 143
    assert project.sql("SELECT status FROM run", "served") == [("stopped",)]


@pytest.mark.parametrize(
    ("keys", "address", "protocol", "problem"),
    [
        ({}, "127.0.0.1:5000", "0.2", "not an address"),
        ({}, "tcp://127.0.0.1:port", "0.2", "cannot listen"),
        ({"taskset": {"grouped": True}}, "tcp://127.0.0.1:0", "0.4", "no groups"),
        ({"executor": {"type": "ray"}}, "tcp://127.0.0.1:0", "0.2", "runs its rollouts itself"),
        (
            {"serve": {"clients": [{"api_key_var": "TEST_KEY"}]}},
            "tcp://127.0.0.1:0",
            "0.2",
            "needs a base_url",
        ),
    ],
)
async def test_a_refusal_leaves_no_run(project, endpoint, keys, address, protocol, problem):
    config = load_config(project.config(endpoint, TASKS, output_dir="served", **keys))
    with pytest.raises(InputError, match=problem):
        async with open_server(ServedRun(config, address, protocol), StartupCallbacks()):
            pass
    assert not (project.path / "served").exists()


def test_only_loopback_goes_without_a_warning():
    assert all(map(is_loopback, ["tcp://127.0.0.1:1", "tcp://[::1]:1", "ipc:///tmp/server"]))
    assert not any(map(is_loopback, ["tcp://0.0.0.0:1", "tcp://[::]:1", "tcp://192.0.2.1:1"]))
