"""Artifacts, patches, users and variables, in real runtimes."""

import io
import tarfile

import pytest

import vftui as vf
from tests.endpoint import Endpoint, Reply, ToolUse
from tests.real.containers import BASE
from tests.runtimes.conformance import placement, started  # noqa: F401
from tests.support import KEY
from vftui.core.task_data import Artifact
from vftui.core.traces.trace import TraceTask
from vftui.runtimes.sandbox.runtime import SandboxConfig, SandboxRuntime
from vftui.runtimes.subprocess import SubprocessConfig, SubprocessRuntime

pytestmark = pytest.mark.usefixtures("offline")


@pytest.fixture
async def sandbox(offline, started):  # noqa: F811
    return await started(SandboxRuntime(SandboxConfig(), placement()))


async def shell(runtime, script):
    result = await runtime.run(["sh", "-ec", script])
    assert result.exit_code == 0, result.stderr
    return result.stdout.split()


async def test_artifacts_replace_their_paths_in_another_runtime(sandbox):
    await shell(
        sandbox,
        "mkdir -p out/cache /logs/artifacts; echo a > out/a; echo b > /logs/artifacts/b; echo c > other; "
        "head -c 9000000 /dev/zero > out/cache/big; ln -s a out/near; ln -s /tests/key out/far; mkfifo out/pipe",
    )
    wanted = [Artifact(source="out/", exclude=["cache"]), Artifact(source="/gone", required=False)]
    collected = await vf.collect(sandbox, wanted, max_bytes=100_000)
    assert list(collected) == [vf.ARTIFACTS_DIR, "/workspace/out", "/gone"]
    async with vf.provision_runtime(vf.RuntimeConfig(type="sandbox"), env={"A": "set"}) as fresh:
        await shell(fresh, "mkdir out; touch out/stale /gone")
        await vf.restore(fresh, collected)
        seen = await shell(fresh, "ls . out; cat out/near /logs/artifacts/b; test ! -e /gone; echo $A")
    assert seen == [".:", "out", "out:", "a", "near", "a", "b", "set"]
    assert not await fresh.alive()
    with pytest.raises(vf.TaskError, match=r"/workspace/out, the artifacts are over 100,000 bytes"):
        await vf.collect(sandbox, [Artifact(source="out")], max_bytes=100_000)
    with pytest.raises(vf.TaskError, match="/gone is required"):
        await vf.collect(sandbox, [Artifact(source="/gone")])


async def test_nothing_is_restored_outside_its_path_or_on_the_host(sandbox, started):  # noqa: F811
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        archive.addfile(tarfile.TarInfo("tests/test.sh"))
    await shell(sandbox, "touch /out")
    for collected, problem in (
        ({"/out": packed.getvalue()}, "holds /tests/test.sh"),
        ({"/out": b"no archive"}, "cannot be read"),
        ({"/out": None, "/": None}, "below /"),
    ):
        with pytest.raises(vf.TaskError, match=problem):
            await vf.restore(sandbox, collected)
    await shell(sandbox, "test -e /out")
    host = await started(SubprocessRuntime(SubprocessConfig(), placement()))
    with pytest.raises(vf.SandboxError, match="this machine's own"):
        await vf.restore(host, {str(host.workdir / "out"): None})


async def test_a_patch_has_the_agents_commits_and_new_files_and_leaves_the_index(sandbox):
    commit = "git -c user.name=a -c user.email=a@a.test commit -qam next"
    assert await vf.resolve_head(sandbox) == ""
    await shell(sandbox, f"git init -q; echo one > a; git add a; {commit}; echo x > shipped")
    base, shipped = await vf.resolve_head(sandbox), await vf.snapshot_untracked(sandbox)
    await shell(
        sandbox, f"echo two > a; {commit}; echo new > b; git add b; echo é > é; touch .git/index.lock"
    )
    trace = vf.Trace(task=TraceTask("Task", vf.TaskData()))
    await vf.capture_patch(trace, sandbox, base, write_path="/logs/artifacts/p.diff", ignore=shipped)
    added = [line for line in trace.info["patch"].splitlines() if line.startswith("+")]
    assert added == ["+++ b/a", "+two", "+++ b/b", "+new", "+++ b/é", "+é"]
    assert (await sandbox.read("/logs/artifacts/p.diff")).decode() == trace.info["patch"]
    assert await shell(sandbox, "git diff --cached --name-only; rm -r .git") == ["b"]
    await vf.capture_patch(trace, sandbox, base)
    assert "not a git repository" in trace.info["patch_error"]


WHO = """
import os
import vftui as vf

class Tools(vf.Toolset[vf.ToolsetConfig]):
    @vf.tool
    async def bash(self, command: str) -> str:
        "Runs a command."
        return os.environ["GIVEN"] + " " + (await self.runtime.run(["sh", "-c", command])).stdout

class Config(vf.TaskConfig):
    tools: vf.ToolsetConfig = vf.ToolsetConfig(colocated=True)

class T(vf.Task[vf.TaskData, vf.State, Config]):
    TOOLS

    def runtime_env(self):
        return {"GIVEN": "given"}

    async def setup(self, runtime):
        if self.data.agent_user:
            await runtime.run(["useradd", "--create-home", "dev"])

    @vf.reward
    async def as_root(self, runtime):
        return (await runtime.run(["sh", "-c", "echo $GIVEN $(id -u)"])).stdout == f"given {os.getuid()}\\n"

class Set(vf.Taskset[T]):
    def load(self):
        return [T(vf.TaskData(prompt="go", agent_user=user)) for user in USERS]
"""


def ask(project, command, users, tools, harness):
    def script(call):
        return "done" if call.turn else Reply(tool_calls=[ToolUse(call.tools[0], {"command": command})])

    with Endpoint(script, key=KEY) as model:
        project.config(model, WHO.replace("USERS", repr(users)).replace("TOOLS", tools), harness=harness)
        project.run()
    assert project.rollouts()[0]["reward"] == 1
    return [result.strip() for call in model.calls for result in call.tool_results]


def test_the_agent_works_as_its_user_and_the_task_does_not(project, podman):
    project.env |= podman.env
    harness = {"id": "bash", "runtime": {"image": BASE}}
    assert ask(project, "echo $GIVEN $(id -un) $HOME", ["dev", "ghost"], "", harness) == [
        "given dev /home/dev"
    ]
    assert "the image has no such user" in project.rollouts()[1]["error"]["message"]


@pytest.mark.parametrize("runtime", ["auto", "subprocess"])
def test_a_colocated_tool_and_its_commands_get_the_variables(project, runtime):
    harness = {"id": "null", "runtime": runtime}
    assert ask(project, "echo $GIVEN", [None], "tools = (Tools,)", harness) == ["given given"]
