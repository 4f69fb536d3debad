"""Kept files in each runtime, with Harbor, on Ray and through a rescore."""

import asyncio
import os
import shutil
import subprocess
import sys

import pytest

import vftui as vf
from tests.endpoint import Endpoint
from tests.files.kept import kept
from tests.harbor.folders import copy_task
from tests.in_process import run_in_process
from tests.real.containers import BASE
from tests.real.needs import require
from tests.real.ray.test_ray import cluster  # noqa: F401 - a fixture
from tests.support import KEY, VFTUI
from vftui.runtimes.execution.commands import CommandRuntime
from vftui.runtimes.trees import base
from vftui.store.connection import BatchConnection
from vftui.store.run_folders.folder import RunFolder

pytestmark = pytest.mark.usefixtures("offline")

ODD_NAMES = [
    b"\xff\xfe",
    b"new\nline",
    b"-rf",
    b"it's $(here) *",
    b"back\\tslash",
    b" ",
    b"\x81\x88\x1b[2J",
    b"x" * 255,
]
HOSTILE = f"""
import os, socket, subprocess, sys
for name in {ODD_NAMES}:
    open(name, "wb").write(name)
open("edited", "w").write("after")
os.remove("gone")
os.symlink(sys.argv[1], "link-out")
os.symlink(os.path.dirname(sys.argv[1]), "folder-out")
os.symlink("loop", "loop")
os.link("edited", "hard-link")
os.mkfifo("pipe")
socket.socket(socket.AF_UNIX).bind("socket")
open("sparse", "w").truncate(1 << 40)
open("huge", "wb").write(b"x" * (9 << 20))
open("locked", "w").write("locked")
os.chmod("locked", 0)
os.mkdir("crowd")
for number in range(3100):
    open(f"crowd/{{number}}", "w").close()
churn = "while True: open('churning', 'wb').write(b'x' * 3_000_000)"
subprocess.Popen([sys.executable, "-c", churn], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
while not os.path.exists("churning"):
    pass
for _ in range(3000):
    os.mkdir("deep")
    os.chdir("deep")
"""
ONLY_SH_AND_TAR = """
mkdir /opt/tools; cd /usr/bin; cp -P mv /opt/tools/move; PATH=/opt/tools
set --; for name in *; do case $name in sh|dash|tar) ;; *) set -- "$@" "$name";; esac; done
move -t /opt/tools -- "$@"
"""
RUNTIMES = {
    "subprocess": ({"type": "subprocess"}, ""),
    "sandbox": ({"type": "sandbox"}, "/workspace/"),
    "auto": ({}, ""),
    "container": ({"type": "container", "image": BASE}, "/app/"),
    "only-sh-and-tar": ({"type": "container", "image": BASE}, "/app/"),
}


@pytest.fixture
def endpoint(offline):
    os.environ["TEST_KEY"] = KEY
    with Endpoint("Done.", key=KEY) as serving:
        yield serving


@pytest.mark.parametrize("kind", RUNTIMES)
async def test_a_hostile_work_folder_is_kept_or_skipped(kind, tmp_path, endpoint, podman, monkeypatch):
    (private := tmp_path / "private").write_text("the host's own")
    settings, top = RUNTIMES[kind]
    monkeypatch.setattr(base, "MAX_ENTRIES", 3000)

    class Hostile(vf.Task):
        async def setup(self, runtime):
            for name in ("edited", "gone", "same"):
                await runtime.write(name, b"first")
            if kind == "only-sh-and-tar":
                assert (await runtime.run(["sh", "-ec", ONLY_SH_AND_TAR])).exit_code == 0

        async def iter_steps(self, trace, runtime):
            python = "/opt/tools/python3" if kind == "only-sh-and-tar" else "python3"
            result = await runtime.run([python, "-c", HOSTILE, str(private)])
            assert result.exit_code == 0, result.stderr
            yield vf.Step("Hi", None)

        @vf.reward
        async def still_works(self, runtime):
            return (await runtime.run(["sh", "-c", "test -p pipe"])).exit_code == 0

    run = await run_in_process(tmp_path, endpoint, task=Hostile, harness={"runtime": settings})
    assert run.trace.reward == 1
    found = {path.removeprefix(top): value for path, value in kept(run.folder).items()}
    change, content, _ = found.pop("churning")
    assert change == base.UNSTEADY or (change == "created" and not content.strip(b"x"))
    assert found == {
        **{os.fsdecode(name): ("created", name, None) for name in ODD_NAMES},
        "edited": ("changed", b"after", b"first"),
        "gone": ("deleted", None, b"first"),
        "link-out": ("created", bytes(private), None),
        "folder-out": ("created", bytes(tmp_path), None),
        "loop": ("created", b"loop", None),
        "hard-link": ("created", b"after", None),
        "locked": ("created", b"locked", None),  # Root reads anything.
        **dict.fromkeys(["pipe", "socket"], ("it is a pipe, a socket or a device", None, None)),
        **dict.fromkeys(["sparse", "huge"], ("it is over 8 MB", None, None)),
        "crowd/": ("it holds too many files to list", None, None),
        "deep/" * 64: ("it lies too deep", None, None),
    }


@pytest.mark.parametrize("kind", ["subprocess", "sandbox"])
def test_what_a_user_may_not_read_is_listed(kind, project, endpoint):
    require(shutil.which("setpriv"), "setpriv is needed: apt install util-linux")
    script = "mkdir shut; echo a > shut/a; echo b > locked; echo c > open; chmod 0 shut locked"
    project.config(
        endpoint,
        TASKS.replace('runtime.write("note", b"kept")', f'runtime.run(["sh", "-c", "{script}"])'),
        harness={"runtime": {"type": kind}},
    )
    # Without these two capabilities, permissions hold for root as for any user.
    words = [
        "setpriv",
        "--bounding-set=-dac_override,-dac_read_search",
        VFTUI,
        "run",
        "config.toml",
        "-o",
        "out",
    ]
    subprocess.run(words, cwd=project.path, env=project.env, capture_output=True, check=True)
    found = kept(RunFolder(project.path / "out"))
    assert {path.removeprefix("/workspace/"): change for path, (change, _, _) in found.items()} == {
        "open": "created",
        "locked": base.UNREADABLE,
        "shut/": base.UNREADABLE,
    }


async def test_harbors_logs_and_artifacts_are_kept_however_the_rollout_ends(tmp_path, endpoint, podman):
    def settings(workdir, more=""):
        return f"{more}\n[environment]\ndocker_image = '{BASE}'\nworkdir = '{workdir}'\n"

    marking = "echo graded > /etc/issue; echo $WORD > /logs/verifier/word; echo 1 > /logs/verifier/reward.txt"
    cases = {
        "root": (
            settings("/", "verifier.env.WORD = '${WORD}'"),
            "echo mine >> /etc/issue; touch /usr/lib/a",
            marking,
        ),
        "slow-verifier": (settings("/app", "verifier.timeout_sec = 2"), "touch a", "echo began; sleep 600"),
        "broken": (
            settings("/app", "artifacts = ['/etc/debian_version']"),
            "echo log > /logs/agent/log; exit 9",
            "",
        ),
    }
    for name, (toml, instruction, test) in cases.items():
        parts = {"task.toml": toml, "instruction.md": instruction, "tests/test.sh": test}
        copy_task(tmp_path / "tasks" / name, files=parts)
    answer = "mkdir out; echo 1 > out/answer.txt; touch out/b.tmp; echo 1 > /logs/verifier/planted"
    copy_task(tmp_path / "tasks/separate", "separate", {"instruction.md": answer})
    steps = {
        "steps/draft/instruction.md": "echo 1 | tee tidied both dropped; echo sesame > word; chmod 777 . both",
        "steps/sign/instruction.md": "echo 2 >> both; rm dropped",
        "tests/test.sh": "rm -f tidied; touch report; echo 1 > /logs/verifier/reward.txt",
    }
    copy_task(tmp_path / "tasks/steps", "steps", steps)

    async def agent(ctx, trace, runtime):
        await ctx.chat("Hi")
        if (await runtime.run(["sh", "-c", trace.task.data.prompt])).exit_code:
            raise vf.SandboxError("it broke")

    os.environ["WORD"] = "sesame"
    taskset = {"id": "harbor", "path": str(tmp_path / "tasks"), "allow_env": ["WORD"]}
    run = await run_in_process(tmp_path, endpoint, agent, taskset=taskset, max_concurrent=5)
    assert [row.phase for row in run.rows] == ["error", "success", "success", "error", "success"]
    broken, root, separate, slow, steps = (kept(run.folder, row.name) for row in run.rows)

    assert set(broken) == {"/logs/agent/log", "/etc/debian_version"}
    assert broken["/logs/agent/log"] == ("collected", b"log\n", None)
    change, content, original = root["/etc/issue"]
    assert (change, content) == ("changed", original + b"mine\n")
    assert root["/usr/lib/"][0] == "part of the system"
    assert {path: content for path, (_, content, _) in root.items() if content is not None} == {
        "/etc/issue": content,
        "/logs/verifier/reward.txt": b"1\n",
        "/logs/verifier/test-stdout.txt": b"",
        "/logs/verifier/word": b"[redacted]\n",
    }
    assert {path: change for path, (change, _, _) in separate.items()} == {
        "/app/out/answer.txt": "created",
        "/app/out/b.tmp": "created",
        "/logs/artifacts/hook.txt": "collected",
        "/logs/verifier/reward.json": "collected",
        "/logs/verifier/test-stdout.txt": "collected",
    }
    assert (slow["/app/a"][0], slow["/logs/verifier/test-stdout.txt"][1]) == ("created", b"began\n")
    assert {"/logs/verifier/draft/reward.txt", "/logs/verifier/sign/reward.txt"} < set(steps)
    assert {path: file for path, file in steps.items() if not path.startswith("/logs/")} == {
        "/app/tidied": ("created", b"1\n", None),
        "/app/both": ("created", b"1\n2\n", None),
        "/app/dropped": ("deleted", None, b"1\n"),
        "/app/word": ("created", b"[redacted]\n", None),
    }


@pytest.mark.parametrize("kind", ["sandbox", "container"])
@pytest.mark.parametrize("size", [1, 200_000])
async def test_keeping_leaves_the_time_that_a_file_was_last_read(kind, size, tmp_path, endpoint, podman):
    class Unread(vf.Task):
        async def setup(self, runtime):
            await runtime.write("old", b"x" * size)
            await runtime.run(["touch", "-ad", "@1000", "old"])

        @vf.reward
        async def last_read(self, runtime):
            return float((await runtime.run(["stat", "-c", "%X", "old"])).stdout)

    async def agent(ctx, runtime):
        await ctx.chat("Hi")
        await runtime.run(["sh", "-c", "printf y >> old"])

    settings, top = RUNTIMES[kind]
    run = await run_in_process(tmp_path, endpoint, agent, task=Unread, harness={"runtime": settings})
    assert run.trace.reward == 1000
    assert kept(run.folder) == {f"{top}old": ("changed", b"x" * size + b"y", b"x" * size)}


async def test_a_few_small_files_take_one_command_for_each_look(tmp_path, endpoint, podman, monkeypatch):
    parts = {
        "task.toml": f"[environment]\ndocker_image = '{BASE}'\nworkdir = '/app'\n",
        "tests/test.sh": "echo 1 > /logs/verifier/reward.txt",
    }
    copy_task(tmp_path / "tasks/small", files=parts)
    commands, read_output = [], CommandRuntime.read_output
    monkeypatch.setattr(
        CommandRuntime, "read_output", lambda *given: commands.append(given) or read_output(*given)
    )

    async def agent(ctx, runtime):
        await ctx.chat("Hi")
        await runtime.run(["sh", "-c", "echo 1 | tee a /logs/agent/b; ln -s a c"])

    run = await run_in_process(
        tmp_path, endpoint, agent, taskset={"id": "harbor", "path": str(tmp_path / "tasks")}
    )
    assert [content for _, content, _ in kept(run.folder).values()] == [b"1\n", b"a", b"1\n", b"1\n", b""]
    assert len(commands) == 4


async def test_a_slow_or_broken_tar_costs_no_time_and_no_score(tmp_path, endpoint, podman):
    parts = {
        "task.toml": f"[environment]\ndocker_image = '{BASE}'\nworkdir = '/app'\n",
        "tests/test.sh": "printf '#!/bin/sh\\nmkdir /slept && sleep 13; echo nonsense' > /usr/bin/tar\n"
        "echo 1 > /logs/verifier/reward.txt",
    }
    copy_task(tmp_path / "tasks/slow", files=parts)
    taskset = {"id": "harbor", "path": str(tmp_path / "tasks")}
    run = await run_in_process(tmp_path, endpoint, taskset=taskset, timeout={"scoring": 12})
    assert run.trace.reward == 1
    assert kept(run.folder)["/logs/verifier/reward.txt"] == (base.UNREADABLE, None, None)


async def test_large_files_of_many_rollouts_are_committed_a_batch_at_a_time(tmp_path, endpoint, monkeypatch):
    monkeypatch.setattr(base, "BATCH_BYTES", 400_000)
    sizes, commit, everyone = [], BatchConnection.commit_batch, asyncio.Barrier(6)

    async def measured(connection, steps):
        sizes.append(sum(len(v) for _, rows in steps for row in rows for v in row if isinstance(v, bytes)))
        await commit(connection, steps)

    async def agent(ctx, runtime):
        await ctx.chat("Hi")
        for name in "abc":
            await runtime.write(name, os.urandom(300_000))
        await everyone.wait()

    monkeypatch.setattr(BatchConnection, "commit_batch", measured)
    keys = {"harness": {"runtime": {"type": "subprocess"}}, "max_concurrent": 6}
    run = await run_in_process(tmp_path, endpoint, agent, prompts="123456", **keys)
    assert [len(kept(run.folder, row.name)) for row in run.rows] == [3] * 6
    assert 300_000 < max(sizes) < 400_000


TASKS = """
import vftui as vf

class Noted(vf.Task):
    async def iter_steps(self, trace, runtime):
        await runtime.write("note", b"kept")
        yield vf.Step(self.data.prompt, None)

    @vf.reward
    async def mark(self, trace):
        return 0.5

class Tasks(vf.Taskset[Noted]):
    def load(self):
        return [Noted(vf.TaskData(idx=0, prompt="Hi"))]
"""


def test_files_outlast_scoring_again_and_another_keep_pays_nothing(project, endpoint):
    project.config(endpoint, TASKS)
    assert project.run().code == 0
    calls = len(endpoint.calls)
    project.write("my_tasks.py", TASKS.replace("0.5", "0.75"))
    assert project.vftui("rescore", "out", "-o", "again", "--json").code == 0
    resumed = project.vftui("resume", "out", "--keep", "false", "--rerun-changed", "--json")
    assert (resumed.code, len(endpoint.calls)) == (0, calls), resumed.stderr
    for out in ("out", "again"):
        assert project.sql("SELECT reward, attempt FROM rollouts", out) == [(0.75, 2)]
        assert kept(RunFolder(project.path / out)) == {"note": ("created", b"kept", None)}


def test_a_single_turn_eval_imports_no_keeper_and_stores_no_row(project, endpoint):
    endpoint.script = "4"
    project.config(endpoint)
    words = [sys.executable, "-X", "importtime", "-m", "vftui", "run", "config.toml", "--no-ui", "-o", "out"]
    done = subprocess.run(
        words, cwd=project.path, env=project.env, capture_output=True, text=True, check=True
    )
    assert "vftui.engine.rollout.keeping" in done.stderr
    assert [name for name in ("engine.files", "runtimes.trees", "pathspec") if name in done.stderr] == []
    assert project.sql("SELECT count(*) FROM files") == [(0,)]


def test_a_worker_on_ray_sends_its_files(project, endpoint, cluster):  # noqa: F811
    project.config(endpoint, TASKS)
    assert project.run(*cluster.flags).code == 0
    assert project.vftui("files", "out", "0-0", "-o", "written").code == 0
    assert (project.path / "written/note").read_text() == "kept"
