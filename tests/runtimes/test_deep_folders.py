import io
import os
import tarfile
from pathlib import PurePosixPath

import pytest

import vftui as vf
from tests.endpoint import Reply, ToolUse
from tests.support import wait_for
from vftui.runtimes.artifacts.archives import only_declared
from vftui.runtimes.work_folders import folder_bytes, remove_folder

DIG = """python3 -c 'import os
for _ in range(1500): os.mkdir("deep"); os.chdir("deep")'"""


def dig(top, levels):
    here = os.open(top, os.O_RDONLY)
    for _ in range(levels):
        os.mkdir("d", dir_fd=here)
        here, above = os.open("d", os.O_RDONLY, dir_fd=here), here
        os.close(above)
    return here


def test_a_deep_folder_is_measured_and_removed_and_no_link_is_followed(tmp_path):
    top, kept = tmp_path / "top", tmp_path / "kept"
    top.mkdir()
    kept.mkdir()
    (kept / "file").write_bytes(os.urandom(1 << 20))
    bottom = dig(top, 5000)
    os.symlink(kept, "link", dir_fd=bottom)
    empty = folder_bytes(top)
    for name in ("one", "same"):
        os.link(kept / "file", name, dst_dir_fd=bottom)
    assert empty >= 5000 * 4096 and 1 << 20 <= folder_bytes(top) - empty < 2 << 20
    os.fchmod(bottom, 0)
    os.close(bottom)
    (top / "d").chmod(0o500)
    remove_folder(top)
    assert [path.name for path in tmp_path.rglob("*")] == ["kept", "file"]


@pytest.mark.long
def test_resume_clean_and_the_end_of_a_run_remove_a_deep_folder(project, endpoint):
    def script(call):
        if not call.turn:
            return Reply(tool_calls=[ToolUse("bash", {"command": DIG})])
        return Reply("done", delay=600 if len(endpoint.calls) < 4 else 0)

    endpoint.script = script
    project.config(endpoint, num_tasks=1, harness={"id": "bash", "runtime": "subprocess"})
    for calls, words in ((2, ("run", "config.toml", "-o", "out")), (3, ("resume", "out"))):
        process = project.start(*words)
        wait_for(lambda: len(endpoint.calls) == calls or process.poll() is not None)  # noqa: B023
        process.kill()
        assert project.finish(process).code == -9
        assert list(project.home.glob("tmp/vftui-*/0-0/deep/deep"))
    assert project.vftui("clean", "out").code == 0
    assert not list(project.home.glob("tmp/vftui-*"))
    assert project.vftui("resume", "out", "--json").json["rollouts"]["scored"] == 1
    assert not list(project.home.glob("tmp/vftui-*"))


def test_deep_artifacts_are_refused_at_a_stated_limit():
    def archive(levels):
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w") as target:
            target.addfile(tarfile.TarInfo("/".join(["out"] * levels)))
        return packed.getvalue()

    wanted = {PurePosixPath("out"): ["*.tmp"]}
    assert only_declared(archive(128), wanted)[1] == []
    with pytest.raises(vf.TaskError, match="over 128 levels deep"):
        only_declared(archive(1500), wanted)
