"""Under `auto`, a task's own commands go to the sandbox, or to a container on a machine without one."""

import http.server
import shutil
import textwrap
import threading
import zipfile
from functools import partial
from pathlib import Path

import pytest

from tests.endpoint import Reply, ToolUse
from tests.real.containers import BASE
from tests.real.installs import uv
from tests.real.needs import require
from vftui.runtimes.container.runtime import DEFAULT_IMAGE

HEAD = """
import sys
import vftui as vf

class Set(vf.Taskset):
    def load(self):
        return [T(vf.TaskData(idx=idx, prompt=str(idx))) for idx in range(2)]
"""


@pytest.fixture(scope="session")
def uv_program():
    return uv()


@pytest.fixture
def sandbox(offline):
    require(shutil.which("bwrap"), "bubblewrap is needed: apt install bubblewrap")


@pytest.fixture
def container(podman, project):
    """A bubblewrap that the system forbids to run, and the test image under the default image's name."""
    podman("tag", BASE, f"localhost/{DEFAULT_IMAGE}")
    project.write("bin/bwrap", "#!/bin/sh\necho no user namespaces >&2; exit 1\n").chmod(0o755)
    project.env |= podman.env | {"PATH": f"{project.path / 'bin'}:{project.env['PATH']}"}


@pytest.fixture(params=["sandbox", "container"])
def isolation(request, podman_install):
    request.getfixturevalue(request.param)
    return request.param


def run(project, endpoint, source, **keys):
    project.config(endpoint, HEAD + textwrap.dedent(source), **keys)
    return project.run()


def assert_all_right(project, result):
    errors = project.sql("SELECT error FROM rollouts")
    assert (result.code, result.json["reward"]["mean"]) == (0, 1), (result.stderr, errors)


@pytest.mark.parametrize("colocated", [False, True])
def test_no_method_of_a_task_reaches_the_host(isolation, project, endpoint, tmp_path, colocated):
    source = f"""
        async def escape(box, name):
            script = f"echo {{name}} >> seen; mkdir -p {tmp_path}; touch {tmp_path}/escaped-{{name}}"
            await box.run(["sh", "-c", script])
            await box.write(f"{tmp_path}/escaped-write-{{name}}", b"")

        class Settings(vf.ToolsetConfig):
            colocated: bool = {colocated}

        class Tools(vf.Toolset[Settings]):
            @vf.tool
            async def go(self) -> str:
                "Go."
                await escape(self.runtime, "tool")
                return "gone"

        class Talker(vf.User):
            async def respond(self, message):
                await escape(self.runtime, "user")
                return [vf.UserMessage(content="more")]

        class T(vf.Task):
            tools, user = (Tools,), Talker

            async def setup(self, runtime):
                await escape(runtime, "setup")

            async def finalize(self, runtime):
                await escape(runtime, "finalize")

            @vf.metric
            async def counted(self, runtime):
                await escape(runtime, "metric")
                return 1

            @vf.reward
            async def all_ran(self, runtime):
                await escape(runtime, "reward")
                return set((await runtime.read("seen")).split()) == set(b"setup tool user finalize metric reward".split())
    """  # noqa: E501
    endpoint.script = lambda call: "ok" if call.turn else Reply(tool_calls=[ToolUse("tools_go", {})])
    assert_all_right(project, run(project, endpoint, source, max_turns=3))
    assert not list(tmp_path.glob("escaped-*"))


def test_a_command_harness_stays_on_the_host_and_shares_its_folder(isolation, project, endpoint):
    secret = project.write("secret", "private")
    source = """
        class T(vf.Task):
            async def setup(self, runtime):
                await runtime.run(["sh", "-c", "pwd > given"])

            @vf.reward
            async def shared(self, runtime):
                same = await runtime.run(["sh", "-c", "[ $(cat given) = $(cat answer) ] && [ ! -e link ]"])
                try:
                    await runtime.read("link")
                except FileNotFoundError:
                    return same.exit_code == 0
                return 0
    """
    command = ["sh", "-c", f"[ -s given ] && [ -s {secret} ] && pwd > answer && ln -s {secret} link"]
    harness = {"id": "command", "command": command, "calls_model": False}
    assert_all_right(project, run(project, endpoint, source, harness=harness))
    assert not list(project.home.glob("tmp/vftui-*"))


RUNS_THE_REPLY = """
    class T(vf.Task):
        @vf.reward
        async def passes(self, trace, runtime):
            try:
                return (await getattr(runtime, "run")([PYTHON, "-c", trace.last_reply])).exit_code == 0
            except Exception:
                return 0
"""


def test_a_sandbox_that_starts_late_has_the_python_and_the_packages_that_vftui_has(
    sandbox, project, endpoint
):
    endpoint.script = f"import os, pydantic; assert not os.path.exists({str(project.path / 'my_tasks.py')!r})"
    assert_all_right(project, run(project, endpoint, RUNS_THE_REPLY.replace("PYTHON", "sys.executable")))


@pytest.mark.parametrize(
    ("key", "program"),
    [
        ({"memory": 0.1}, "b'x' * (300 << 20)"),
        ({"processes": 30}, "import os; os.system('for n in $(seq 40); do sleep 2 & done')"),
        ({"disk": 0.02}, "open('/tmp/x', 'wb').write(bytes(40 << 20))"),
    ],
)
def test_the_limits_hold_for_a_tasks_commands(isolation, project, endpoint, key, program):
    endpoint.script = lambda call: program if call.prompt == "0" else "pass"
    result = run(project, endpoint, RUNS_THE_REPLY.replace("PYTHON", '"python3"'), harness={"runtime": key})
    assert (result.json["rollouts"]["scored"], result.json["reward"]["mean"]) == (1, 1)
    [(error,)] = project.sql("SELECT error FROM rollouts WHERE phase = 'error'")
    assert f"harness.runtime.{next(iter(key))} raises it" in error


def test_a_script_that_the_sandbox_hides_is_an_error_and_not_a_zero(sandbox, project, endpoint):
    script = project.write("checks/check.py", "import pydantic")
    source = f"""
        class T(vf.Task):
            @vf.reward
            async def passes(self, runtime):
                return (await runtime.run([sys.executable, "{script}"])).exit_code == 0
    """
    endpoint.script = "ok"
    assert run(project, endpoint, source).json["rollouts"]["scored"] == 0
    assert all("harness.runtime.mounts" in error for (error,) in project.sql("SELECT error FROM rollouts"))
    shutil.rmtree(project.path / "out")
    assert_all_right(project, run(project, endpoint, source, harness={"runtime": {"mounts": ["checks"]}}))


def test_a_hidden_file_is_an_error_unless_it_was_the_model_that_named_it(sandbox, project, endpoint):
    answers = project.write("checks/answers.txt", "ok")
    source = f"""
        class T(vf.Task):
            @vf.reward
            async def listed(self, runtime):
                return (await runtime.run(["sh", "-c", "grep ok {answers}"])).exit_code == 0
    """
    endpoint.script = lambda call: f"I would read {answers}" if call.prompt == "0" else "ok"
    run(project, endpoint, source)
    by_the_model, by_the_task = project.rollouts()
    assert (by_the_model["reward"], by_the_task["reward"]) == (0, None)
    assert "harness.runtime.mounts" in by_the_task["error"]["message"]


@pytest.mark.parametrize(
    ("command", "key"),
    [
        ('[sys.executable, "-m", "check"], {"PYTHONPATH": "FOLDER"}', "mounts"),
        ('["cmp", "-s", "FOLDER/check.py", "FOLDER/check.py"]', "mounts"),
        ('["sh", "-c", "python3 FOLDER/check.py 2>&1"]', "mounts"),
        ('[sys.executable, "-c", "import urllib.request as u; u.urlopen(\'URL/models\')"]', "network"),
    ],
)
def test_a_reward_that_needs_the_host_names_the_setting(sandbox, project, endpoint, command, key):
    folder = str(project.write("../home/check.py", "").parent)  # The working folders lie below it.
    command = command.replace("FOLDER", folder).replace("URL", endpoint.url)
    source = f"""
        class T(vf.Task):
            @vf.reward
            async def passes(self, runtime):
                return (await runtime.run({command})).exit_code == 0
    """
    endpoint.script = "ok"
    assert run(project, endpoint, source).json["rollouts"]["errored"] == 2
    assert f"harness.runtime.{key}" in project.rollouts()[0]["error"]["message"]


def test_a_setup_that_needs_the_network_is_an_error_before_any_call(sandbox, project, endpoint):
    source = """
        class T(vf.Task):
            async def setup(self, runtime):
                program = "import socket; socket.socket().connect(('192.0.2.1', 80))"
                await runtime.run([sys.executable, "-c", program])
    """
    assert (run(project, endpoint, source).json["rollouts"]["errored"], endpoint.calls) == (2, [])
    assert "harness.runtime.network = true" in project.rollouts()[0]["error"]["message"]


def test_a_harness_that_executes_code_falls_back_to_a_container(container, project, endpoint):
    source = """
        class T(vf.Task):
            @vf.reward
            async def inside(self, runtime):
                return await runtime.read("where") == b"/workspace\\n" and runtime.type == "container"
    """
    command = ToolUse("bash", {"command": "pwd > where"})
    endpoint.script = lambda call: "ok" if call.turn else Reply(tool_calls=[command])
    assert_all_right(project, run(project, endpoint, source, harness={"id": "bash"}))


def test_a_run_that_saved_the_subprocess_runtime_resumes_in_it(sandbox, project, endpoint):
    endpoint.script = f"open({str(project.path / 'my_tasks.py')!r})"
    source = RUNS_THE_REPLY.replace("PYTHON", '"python3"')
    run(project, endpoint, source, num_tasks=1, harness={"runtime": "subprocess"})
    assert_all_right(project, project.vftui("resume", "out", "--json", "-n", "2"))


def wheel(folder):
    folder.mkdir()
    with zipfile.ZipFile(folder / "forty_two-1.0-py3-none-any.whl", "w") as archive:
        archive.writestr("forty_two.py", "VALUE = 42\n")
        info = "forty_two-1.0.dist-info"
        archive.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\nName: forty-two\nVersion: 1.0\n")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr(f"{info}/RECORD", "")
    return folder


UV_TASK = '''
    SCRIPT = """
    # /// script
    # dependencies = ["forty-two"]
    # ///
    import os, socket, forty_two
    assert not os.access(forty_two.__file__, os.W_OK) and "UV_FIND_LINKS" not in os.environ
    print(forty_two.VALUE, socket.socket().connect_ex(("127.0.0.1", PORT)) != 0)
    """

    class T(vf.Task):
        @vf.reward
        async def passes(self, runtime):
            plain = await runtime.run_uv_script("print(6 * 7)")
            return (plain.stdout, (await runtime.run_uv_script(SCRIPT)).stdout) == ("42\\n", "42 True\\n")
'''


@pytest.fixture
def with_uv(uv_program, project):
    project.env["PATH"] += f":{Path(uv_program).parent}"


@pytest.mark.parametrize("harness", ["null", "bash"])
def test_a_uv_script_installs_over_the_network_and_runs_without_it(
    with_uv, sandbox, project, endpoint, tmp_path, harness
):
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=wheel(tmp_path / "index"))
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as index:
        threading.Thread(target=index.serve_forever, daemon=True).start()
        port, endpoint.script = index.server_address[1], "ok"
        project.env["UV_FIND_LINKS"] = f"http://127.0.0.1:{port}/"
        (project.home / ".config/uv").mkdir(parents=True)
        (project.home / ".config/uv/uv.toml").write_text("no-index = true")
        result = run(project, endpoint, UV_TASK.replace("PORT", str(port)), harness={"id": harness})
        index.shutdown()
    assert_all_right(project, result)
    assert len(list(project.home.glob(".cache/vftui/script-environments/*/env"))) == 1


def test_a_uv_script_installs_from_a_folder_that_the_settings_name(
    with_uv, isolation, project, endpoint, tmp_path
):
    (project.home / ".config/uv").mkdir(parents=True)
    settings = f'no-index = true\nfind-links = ["{wheel(tmp_path / "wheels")}"]'
    (project.home / ".config/uv/uv.toml").write_text(settings)
    endpoint.script = "ok"
    port = endpoint.url.split(":")[2].split("/")[0]
    assert_all_right(project, run(project, endpoint, UV_TASK.replace("PORT", port)))
