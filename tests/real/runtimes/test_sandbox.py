import gzip
import json
import shutil
from pathlib import Path

import pytest

import vftui as vf
from tests.real.needs import require
from tests.real.runtimes.isolated import *  # noqa: F403
from tests.runtimes.conformance import *  # noqa: F403
from tests.runtimes.conformance import placement
from tests.support import ROOT, data_file
from vftui.runtimes.sandbox.runtime import SandboxConfig, SandboxRuntime


@pytest.fixture(autouse=True)
def _bubblewrap(offline):
    require(shutil.which("bwrap"), "bubblewrap is needed: apt install bubblewrap")


@pytest.fixture
def make_runtime():
    return lambda placement: SandboxRuntime(SandboxConfig(), placement)


@pytest.fixture
def runtime_table():
    return {"type": "sandbox"}


@pytest.fixture
def leftovers():
    return lambda uid: []


@pytest.fixture
def kill_runtime():
    return lambda runtime, inside: inside.parent().kill()


async def test_the_system_is_read_only_and_a_private_folder_in_it_is_covered(make_runtime, started):
    covered = Path("/usr/share/doc")
    assert list(covered.iterdir())
    runtime = await started(make_runtime(placement(hidden=(covered, Path("/usr"), Path("/")))))
    assert "Read-only" in (await runtime.run(["touch", "/usr/bin/vftui-test"])).stderr
    result = await runtime.run(
        ["sh", "-c", f"ls -A {covered}; ls /etc/shadow; grep CapEff /proc/self/status"]
    )
    assert result.stdout.split() == ["CapEff:", "0" * 16]


@pytest.mark.parametrize("workdir", ["/usr/src/app", "/usr/local", "/dev/work"])
async def test_a_working_folder_inside_the_system_is_refused(make_runtime, started, workdir):
    with pytest.raises(vf.SandboxError, match="part of the read-only system"):
        await started(make_runtime(placement(needs=vf.RuntimeNeeds(workdir=workdir))))


async def test_a_link_cannot_lead_a_read_or_a_write_out(runtime, tmp_path):
    outside = tmp_path / "outside"
    outside.write_text("private")
    await runtime.run(["ln", "-s", str(outside), "answer"])
    with pytest.raises(FileNotFoundError):
        await runtime.read("answer")
    with pytest.raises(OSError, match="answer"):
        await runtime.write("answer", b"changed")
    assert outside.read_text() == "private"


def test_humaneval_scores_164_on_the_canonical_solutions_and_0_on_empty_ones(project, endpoint):
    path = data_file("HumanEval.jsonl.gz")
    problems = [json.loads(line) for line in gzip.decompress(path.read_bytes()).splitlines()]

    def canonical(call):
        [problem] = [problem for problem in problems if f"\n{problem['prompt']}```" in call.prompt]
        return problem["canonical_solution"]

    flags = [
        "-m",
        "m",
        "--taskset.path",
        path,
        "--client.base-url",
        endpoint.url,
        "--client.api-key-var",
        "TEST_KEY",
    ]
    for out, endpoint.script, passed in (("right", canonical, 164), ("empty", "", 0)):
        summary = project.vftui(
            "run", ROOT / "sample_configs/humaneval.toml", "--json", "-o", out, *flags
        ).json
        assert (summary["rollouts"]["scored"], summary["reward"]["mean"] * 164) == (164, passed)
        assert 'type = "sandbox"' in (project.path / out / "config.toml").read_text()
