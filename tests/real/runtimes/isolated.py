"""What the sandbox and a container with no network must both do, beyond tests/runtimes/conformance.py.

A module imports these tests and gives the fixtures `make_runtime`, `runtime_table` and `leftovers`.
"""

import asyncio
import json
import os
import signal
import socket
import subprocess
import time

import psutil
import pytest

import vftui as vf
from tests.real.processes import still_running
from tests.runtimes.conformance import sleepers, unique_seconds
from tests.support import KEY, VFTUI, wait_for

AGENT = """
    import json, os, socket, subprocess, sys, urllib.request

    def reaches(port):
        try:
            socket.create_connection(("127.0.0.1", port), 5).close()
        except OSError:
            return False
        return True

    orders = json.load(sys.stdin)
    environments = subprocess.run("cat /proc/[0-9]*/environ", shell=True, capture_output=True).stdout
    found = {
        "files": [path for path in orders["files"] if os.path.exists(path)],
        "ports": [port for port in orders["ports"] if reaches(port)],
        "key": orders["key"][::-1].encode() in environments,
        "own_key": os.environ["OPENAI_API_KEY"].encode() in environments,
        "can_edit_itself": os.access(__file__, os.W_OK),
    }
    body = {"model": "m", "messages": [{"role": "user", "content": json.dumps(found)}]}
    headers = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers))
"""
ONE_PROMPT = """
    import vftui as vf

    class T(vf.Task):
        @vf.reward
        async def done(self):
            return 1

    class Set(vf.Taskset):
        def load(self):
            return [T(vf.TaskData(idx=0, prompt=PROMPT))]
"""


def configure(project, endpoint, runtime_table, prompt, command, **keys):
    project.env |= {
        name: value for name, value in os.environ.items() if name.startswith(("CONTAINERS", "DOCKER"))
    }
    harness = {"id": "command", "command": command, "runtime": runtime_table}
    project.config(endpoint, ONE_PROMPT.replace("PROMPT", repr(prompt)), harness=harness, **keys)


def test_the_home_the_key_and_the_hosts_loopback_are_out_of_reach(project, endpoint, runtime_table):

    (project.home / "planted.txt").write_text("private")
    project.write("agent.py", AGENT)
    files = [project.home / "planted.txt", project.path / "my_tasks.py", project.path / "out/run.db"]
    endpoint.script = "noted"
    with socket.create_server(("127.0.0.1", 0)) as server:
        ports = [server.getsockname()[1], int(endpoint.url.split(":")[2].split("/")[0])]
        orders = json.dumps({"files": list(map(str, files)), "ports": ports, "key": KEY[::-1]})
        # On the bare host the same agent finds them all, so it does know how to look.
        for out, table in (("bare", {"type": "subprocess"}), ("out", runtime_table)):
            configure(project, endpoint, table, orders.replace("/out/", f"/{out}/"), ["python3", "agent.py"])
            result = project.run(out=out)
            assert result.code == 0, result.stdout
    bare, isolated = (json.loads(call.prompt) for call in endpoint.calls)
    assert (len(bare["files"]), bare["ports"], bare["key"], bare["can_edit_itself"]) == (3, ports, True, True)
    assert isolated == {"files": [], "ports": [], "key": False, "own_key": True, "can_edit_itself": False}


@pytest.mark.parametrize("ending", ["timeout", "cancel", "double ctrl-c", "sigkill"])
def test_no_ending_leaves_a_process_or_a_container(project, endpoint, runtime_table, leftovers, ending):
    seconds = unique_seconds()
    script = f"setsid sleep {seconds} & env -i sleep {seconds}"
    configure(project, endpoint, runtime_table, "go", ["sh", "-c", script])
    flags = ["--harness.calls-model=false", *["--timeout.rollout=8"] * (ending == "timeout")]
    process = project.start("run", "config.toml", "-o", "out", *flags)
    wait_for(lambda: len(sleepers(seconds)) == 2, "the agent to start")
    family = psutil.Process(process.pid).children(recursive=True)
    if ending == "cancel":
        assert project.vftui("ctl", "out", "cancel", "0-0").code == 0
    elif ending == "double ctrl-c":
        process.send_signal(signal.SIGINT)
        time.sleep(0.1)
        process.send_signal(signal.SIGINT)
    elif ending == "sigkill":
        process.kill()
        process.wait()
        assert project.vftui("resume", "out", "--rerun-changed", "--timeout.rollout", "1").code == 0
    assert (
        project.finish(process).code
        == {"timeout": 0, "cancel": 1, "double ctrl-c": 130, "sigkill": -9}[ending]
    )
    assert (sleepers(seconds), leftovers(project.sql("SELECT uid FROM run")[0][0])) == ([], [])
    wait_for(lambda: not still_running(family), "the engine's children to end", timeout=10)
    assert not list((project.home / "tmp").glob("vftui-*"))


async def test_a_dead_runtime_is_not_a_failed_command(runtime, kill_runtime):
    assert (await runtime.run(["sh", "-c", "kill -9 -1; kill -9 1; kill -INT 1; exit 125"])).exit_code
    assert (await runtime.run(["true"])).exit_code == 0
    seconds = unique_seconds()
    running = asyncio.create_task(runtime.run(["sleep", seconds]))
    while not sleepers(seconds):
        await asyncio.sleep(0.05)
    kill_runtime(runtime, sleepers(seconds)[0])
    for work in (running, runtime.run(["true"]), runtime.read("anything")):
        with pytest.raises(vf.SandboxError, match="has died"):
            await work


def test_debug_opens_a_shell(project, endpoint, runtime_table):
    configure(project, endpoint, runtime_table, "go", ["true"])
    outer, inner = os.openpty()
    pipes = {"stdin": inner, "stdout": inner, "stderr": inner}
    with subprocess.Popen(
        [VFTUI, "debug", "config.toml", "--shell"], cwd=project.path, env=project.env, **pipes
    ) as debug:
        os.close(inner)
        shown = b""
        for wanted, keys in (
            (b"leaves it", b""),
            (b"# ", b"test -t 0 && echo $((6 * 7))x\n"),
            (b"42x", b"exit\n"),
            (b"  ok", b""),
        ):
            while wanted not in shown.replace(b"$ ", b"# "):
                shown += os.read(outer, 4096)
            os.write(outer, keys)
    os.close(outer)
    assert debug.returncode == 0
