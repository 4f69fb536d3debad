"""The private copy that a sandboxed task writes to is removed after a kill, and not before."""

import subprocess
import sys

COPYING = """
import sys
from pathlib import Path
from vftui.tasksets.hosting.sandbox import Program, Sandbox

folder, sandbox = Path(sys.argv[1]), Sandbox(None, [], ())
program = Program(name="x", python=Path(sys.executable), script=folder / "task.py", forward_env=(), project=folder)
assert sandbox.copy_for(program, folder / "written")
print(sandbox.copies[folder], flush=True)
input()
"""


def test_clean_removes_a_copy_only_once_its_process_is_dead(project):
    (folder := project.path / "task").mkdir()
    (folder / "task.py").write_text("")
    argv = [sys.executable, "-c", COPYING, folder]
    with subprocess.Popen(argv, env=project.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        copy = project.path / process.stdout.readline().decode().strip()
        assert project.vftui("clean").stdout == "Nothing was left behind.\n"
        assert (copy / "task.py").exists()
        process.kill()
    assert project.vftui("clean").stdout == "Removed 1 leftover.\n"
    assert not list((project.home / "tmp").iterdir())
