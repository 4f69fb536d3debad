"""Only the set-up has the network. The "internet" is a server on a spare address in the test's own namespace."""

import http.server
import json
import os
import threading

import pytest

import vftui as vf
from tests.endpoint import Endpoint, Reply, ToolUse
from tests.harbor.folders import copy_task
from tests.real.containers import BASE
from tests.real.needs import run
from tests.runtimes.conformance import placement, started  # noqa: F401
from tests.support import KEY
from vftui.runtimes.network import NOTICE
from vftui.runtimes.sandbox import setup_proxy
from vftui.runtimes.sandbox.runtime import SandboxConfig, SandboxRuntime

ADDRESS = "192.0.2.10"

# With "serve", it is a server that fetches for whoever asks.
PROBE = """
import http.server, json, os, sys, urllib.request

def fetch(url, proxies=None):
    try:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler(proxies))
        return opener.open(url, timeout=20).read().decode()
    except OSError:
        return "nothing"

class Lender(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(f"lent {fetch(os.environ['OUTSIDE'])}".encode())

if sys.argv[1] == "serve":
    server = http.server.HTTPServer(("127.0.0.1", 8111), Lender)
    os.fork() and os._exit(0)
    server.serve_forever()
outside = os.environ["OUTSIDE"]
found = [fetch(outside), fetch("http://localhost:8111")]
if sys.argv[1] == "agent":
    found.append(fetch(outside, {"http": "http://127.0.0.1:PORT"}))
    body = {"model": "m", "messages": [{"role": "user", "content": json.dumps(found)}]}
    headers = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers))
print(json.dumps(found))
""".replace("PORT", str(setup_proxy.PORT))
TASKS = """
import json, os
import verifiers.v1 as vf

class T(vf.Task):
    def runtime_env(self):
        return {"OUTSIDE": os.environ["OUTSIDE"]}

    async def setup(self, trace, runtime):
        await runtime.write("probe.py", PROBE.encode())
        await runtime.run(["sh", "-c", "python3 probe.py serve > /dev/null 2>&1"], {})
        trace.info["setup"] = json.loads((await runtime.run(["python3", "probe.py", "look"], {})).stdout)

    @vf.reward
    async def look(self, trace, runtime):
        trace.info["scoring"] = json.loads((await runtime.run(["python3", "probe.py", "look"], {})).stdout)
        return 1

class Set(vf.Taskset):
    def load(self):
        return [T(vf.TaskData(prompt="go", FIELDS))]
""".replace("PROBE", repr(PROBE))


@pytest.fixture
def outside(offline):
    """The server's URL. At /stream it says hello, and then keeps the connection open."""
    done = threading.Event()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"hello" if self.path[0] == "/" else f"as a proxy for {self.path}".encode())
            if self.path == "/stream":
                done.wait()

    run("ip", "address", "add", f"{ADDRESS}/32", "dev", "lo")
    with http.server.ThreadingHTTPServer(("0.0.0.0", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://{ADDRESS}:{server.server_port}"
        done.set()
        server.shutdown()


def play(project, outside, fields, harness):
    project.env |= {k: v for k, v in os.environ.items() if k.startswith(("CONTAINERS", "DOCKER"))}
    project.env["OUTSIDE"] = outside
    with Endpoint("noted", key=KEY) as model:
        project.config(model, TASKS.replace("FIELDS", fields), harness=harness)
        result = project.run()
    assert result.code == 0, result.stdout + result.stderr
    [rollout], [call] = project.rollouts(), model.calls
    assert rollout["info"]["setup"] == ["hello", "lent hello"]
    assert rollout["info"]["scoring"] == ["nothing", "lent nothing"]
    assert not [file for file in (project.path / "out").rglob("*.*") if outside.encode() in file.read_bytes()]
    return call


@pytest.mark.parametrize("kind", ["auto", "container"])
def test_the_agent_reaches_the_proxy_and_the_setups_server_but_not_the_network(
    project, outside, compose_engine, kind
):
    table = {"type": kind, "image": BASE} if kind == "container" else {}
    harness = {"id": "command", "command": ["python3", "probe.py", "agent"], "runtime": table}
    call = play(project, outside, "network_allow=[]", harness)
    assert json.loads(call.prompt) == ["nothing", "lent nothing", "nothing"]


def test_the_runtimes_table_can_restrict_and_the_model_is_told(project, outside):
    call = play(project, outside, "system_prompt='Be brief.'", {"id": "null", "runtime": {"block": ["*"]}})
    assert call.messages[0]["text"] == f"Be brief.\n\n{NOTICE}"
    assert project.rollouts()[0]["task"]["data"]["system_prompt"] == "Be brief."


def test_a_current_packages_setup_has_the_network_by_default(project, outside):
    assert [each["role"] for each in play(project, outside, "", {"id": "null"}).messages] == ["user"]


async def test_a_connection_from_the_setup_is_ended_and_the_network_can_come_back(started, outside):  # noqa: F811
    runtime = await started(SandboxRuntime(SandboxConfig(allow=[]), placement()))
    tunnel = await runtime.open_process(["curl", "-sN", "--proxytunnel", f"{outside}/stream"])
    assert await anext(tunnel.stdout) == b"hello"
    await runtime.prepare_execution([])
    await tunnel.wait()
    on_the_host = ["curl", "-s", outside.replace(ADDRESS, "127.0.0.1")]
    assert (await runtime.run(on_the_host, setup_proxy.VARIABLES)).stdout == ""
    await runtime.prepare_execution(None)
    assert (await runtime.run(on_the_host)).stdout == "hello"


async def test_a_setup_that_cannot_use_the_proxy_is_an_error_and_older_code_has_no_network(started, outside):  # noqa: F811
    failures = []
    runtime = await started(SandboxRuntime(SandboxConfig(allow=[]), placement(fail=failures.append)))
    with pytest.raises(vf.SandboxError, match=r'Network is unreachable.*"container"'):
        await runtime.run(["python3", "-c", f"import socket; socket.create_connection(({ADDRESS!r}, 80))"])
    assert len(failures) == 1
    plain = await started(SandboxRuntime(SandboxConfig(), placement()))
    assert (await plain.run(["curl", "-s", outside], setup_proxy.VARIABLES)).stdout == ""


async def test_the_setup_goes_through_the_users_own_proxy(started, outside):  # noqa: F811
    os.environ["http_proxy"] = outside
    runtime = await started(SandboxRuntime(SandboxConfig(allow=[]), placement()))
    assert (await runtime.run(["curl", "-s", "http://a.test/b"])).stdout == "as a proxy for http://a.test/b"


JUDGE = """
import os, subprocess

subprocess.run(["python3", "probe.py", "agent"], env=os.environ | {"OUTSIDE": "URL"}, check=True)
open("/tmp/verdict.json", "w").write(VERDICT)
"""


def test_a_judge_in_the_solvers_sandbox_has_its_own_files_and_no_network(project, outside):
    verdict = json.dumps({"verdicts": [{"name": "solved", "reason": "Fine.", "verdict": "yes"}]})
    project.write("judge.py", JUDGE.replace("URL", outside).replace("VERDICT", repr(verdict)))
    project.env["OUTSIDE"] = outside
    judge = {"harness": {"id": "command", "command": ["python3", "judge.py"]}}
    with Endpoint(verdict, key=KEY) as model:
        env = {"id": "shared-agentic-judge", "judge": judge}
        project.config(model, TASKS.replace("FIELDS", "network_allow=[]"), harness={"id": "null"}, env=env)
        result = project.run()
    assert [rollout["reward"] for rollout in project.rollouts()] == [1], result.stdout + result.stderr
    assert json.loads(model.calls[-1].prompt) == ["nothing", "lent nothing", "nothing"]


HARBOR_PACKAGE = """
import verifiers.v1 as vf
from verifiers.v1.tasksets.harbor import HarborConfig, HarborEnv, HarborTask, HarborTaskset

class Mine(HarborTask):
    async def setup(self, runtime):
        await super().setup(runtime)
        await runtime.write("/app/given", b"set up,")

    async def stage_verifier(self, trace, runtime):
        await runtime.write("/staged", b"staged,")

class Set(HarborTaskset, vf.Taskset[Mine, HarborConfig]):
    pass

__all__ = ["Set", "HarborEnv"]
"""


def test_a_harbor_subclass_grades_apart_with_the_network_that_its_agent_lacks(
    project, outside, compose_engine
):
    settings = (
        "artifacts = ['/app/made']\n[verifier]\nenvironment_mode = 'separate'\n"
        f"[environment]\ndocker_image = '{BASE}'\nworkdir = '/app'"
    )
    found = f"$(cat /app/made /staged; curl -s {outside})"
    test = f'[ "{found}" = "set up,staged,hello" ] && echo 1 > /logs/verifier/reward.txt'
    folder = copy_task(project.path / "one", files={"task.toml": settings, "tests/test.sh": test})
    work = Reply(tool_calls=[ToolUse("bash", {"command": f"(cat given; curl -s {outside}) > made"})])
    project.env |= compose_engine.env
    with Endpoint(lambda call: "Done." if call.turn else work, key=KEY) as model:
        project.config(
            model, HARBOR_PACKAGE, taskset={"path": str(folder)}, env={"agent": {"runtime": {"allow": []}}}
        )
        result = project.run()
    assert [rollout["reward"] for rollout in project.rollouts()] == [1], result.stdout + result.stderr
