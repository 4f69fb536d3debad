"""An agent's servers live until grading however it ended, and its foreground commands do not."""

import asyncio
import os
import shutil

import psutil
import pytest

import vftui as vf
from tests.endpoint import Endpoint, Reply, ToolUse
from tests.harbor.folders import copy_task
from tests.in_process import run_in_process, until
from tests.real import agents
from tests.real.containers import BASE
from tests.real.needs import require
from tests.real.processes import still_running
from tests.resume.support import tell
from tests.runtimes.conformance import sleepers, unique_seconds
from tests.support import KEY

# Its output is not redirected, so it logs each request to whatever started it.
SERVER = "setsid nohup python3 -m http.server 8080 --bind 127.0.0.1"
FETCH = "curl -sS -o /dev/null http://127.0.0.1:8080"
READY = f"until {FETCH}; do sleep 0.1; done"
# An outside agent that runs each command that the model gives it, and does not leave when the model is gone.
AGENT = """
import json, os, subprocess, sys, time, urllib.request
messages = [{"role": "user", "content": sys.stdin.read()}]
while True:
    body = json.dumps({"model": "m", "messages": messages}).encode()
    headers = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    try:
        url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
        reply = json.load(urllib.request.urlopen(urllib.request.Request(url, body, headers)))["choices"][0]["message"]
    except OSError:
        time.sleep(600)
    if not (calls := reply.get("tool_calls")):
        break
    subprocess.run(json.loads(calls[0]["function"]["arguments"])["command"], shell=True)
    messages += [reply, {"role": "tool", "tool_call_id": calls[0]["id"], "content": "ok"}]
"""
RUNTIMES = {
    "subprocess": {"type": "subprocess"},
    "sandbox": {"type": "sandbox"},
    "container": {"type": "container", "image": BASE, "network": False},
}
CASES = [
    *((runtime, harness, "harness_timeout") for runtime in RUNTIMES for harness in ("bash", "command")),
    ("container", "bash", "agent_completed"),
    ("container", "command", "agent_crashed"),
    ("sandbox", "bash", "finished_by_user"),
    ("sandbox", "command", "max_turns"),
    ("subprocess", "command", "finished_by_user"),
]


def mentioning(word):
    return [p for p in psutil.process_iter(["cmdline"]) if word in (p.info["cmdline"] or ())]


@pytest.mark.parametrize(("runtime", "harness", "stop"), CASES)
async def test_a_server_is_there_to_be_graded(podman, tmp_path, runtime, harness, stop):
    require(shutil.which("bwrap"), "bubblewrap is needed: apt install bubblewrap")
    os.environ["TEST_KEY"] = KEY
    mark = unique_seconds()
    then = {"agent_completed": "", "max_turns": "", "agent_crashed": "kill -SEGV $PPID"}.get(
        stop, f"sleep {mark}"
    )
    holds, servers = [], []

    class Serve(vf.Task):
        async def setup(self, runtime):
            async def hold_the_clock():
                with runtime.placement.pause_timeout():
                    await until(lambda: sleepers(mark))

            if stop == "harness_timeout":
                holds.append(asyncio.create_task(hold_the_clock()))

        @vf.reward
        async def only_the_server_is_left(self, runtime):
            await until(lambda: not mentioning(mark), "the agent and its command to be gone", timeout=20)
            servers.extend(mentioning(f"/{mark}"))
            return (await runtime.run(["sh", "-c", f"{FETCH} && {FETCH}"])).exit_code == 0

    async def finish(engine):
        if stop == "finished_by_user":
            await until(lambda: sleepers(mark))
            await tell(engine, "finish", "0-0")

    def script(call):
        use = ToolUse("bash", {"command": f"{SERVER} --directory /{mark} & {READY}; {then}"})
        return "Done." if call.tool_results else Reply(tool_calls=[use])

    table = {"id": harness, "runtime": RUNTIMES[runtime]}
    table |= {"command": ["python3", "-c", AGENT, mark]} if harness == "command" else {}
    keys = {"max_turns": {"max_turns": 1}, "harness_timeout": {"timeout": {"rollout": 0.5}}}.get(stop, {})
    with Endpoint(script) as endpoint:
        run = await run_in_process(tmp_path, endpoint, task=Serve, harness=table, watch=finish, **keys)
    assert (run.trace.stop_condition, run.trace.reward) == (stop, 1), run.trace.logs
    assert len(servers) == 1
    await until(lambda: not still_running(servers), "the server to end")


@pytest.fixture(scope="session")
def codex():
    agents.install()


def test_a_server_of_real_codex_outlives_its_time_limit_and_its_crash(codex, podman, project):
    ends = {"late": "sleep 600", "crashed": "kill -KILL $PPID"}
    # Codex closes the output of a command that has ended, so a server that logs there fails even while Codex runs.
    commands = [
        "setsid nohup python3 -m http.server 8081 &",
        f"setsid nohup python3 -m http.server 8080 > /dev/null 2>&1 & {READY}; "
        "until curl -s 127.0.0.1:8081; code=$?; [ $code != 7 ]; do sleep 0.1; done; echo curl-$code",
    ]

    def script(call):
        ending = next(command for name, command in ends.items() if f"Be {name}." in str(call.messages))
        arguments = {"cmd": [*commands, ending][call.turn], "yield_time_ms": 30_000}
        return Reply(tool_calls=[ToolUse("exec_command", arguments)])

    passes = f"{FETCH} && pgrep -f 'http.server 8081' && ! pgrep -x codex && ! pgrep -xf 'sleep 600'"
    verifier = f"{passes}; echo $((! $?)) > /logs/verifier/reward.txt"
    for name, seconds in (("late", 20), ("crashed", 600)):
        settings = f"[environment]\ndocker_image = '{BASE}'\n[agent]\ntimeout_sec = {seconds}"
        files = {"task.toml": settings, "instruction.md": f"Be {name}.", "tests/test.sh": verifier}
        copy_task(project.path / "tasks" / name, files=files)
    project.env |= podman.env | {"XDG_CACHE_HOME": str(agents.CACHE_HOME)}
    with Endpoint(script, key=KEY) as endpoint:
        project.config(
            endpoint, taskset={"id": "harbor", "path": "tasks"}, harness=agents.AGENTS["old-codex"]
        )
        project.run()
    found = {(one["stop_condition"], one["reward"]) for one in project.rollouts()}
    assert found == {("harness_timeout", 1), ("agent_crashed", 1)}
    fetches = [call.tool_results[1] for call in endpoint.calls if call.turn == 2]
    assert ["curl-52" in text for text in fetches] == [True, True], "an empty reply, while Codex was alive"
