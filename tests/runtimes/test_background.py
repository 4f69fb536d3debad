import pytest

import vftui as vf
from tests.runtimes.test_subprocess import is_gone, runtime  # noqa: F401
from tests.support import wait_for

# ruff: noqa: F811


async def test_a_background_program_logs_and_ends_with_the_runtime(runtime):
    program = ["sh", "-c", 'echo "$$ $1 $A" >&2; exec sleep 600', "sh", "$HOME;"]
    await runtime.run_background(program, {"A": "b"}, "logs/a b.log")
    pid, *words = wait_for((runtime.workdir / "logs/a b.log").read_text).split()
    assert words == ["$HOME;", "b"]
    assert not is_gone(pid)
    await runtime.stop()
    wait_for(lambda: is_gone(pid))


async def test_a_missing_background_program_is_named(runtime):
    with pytest.raises(vf.SandboxError, match="there is no program 'no-such-program'"):
        await runtime.run_background(["no-such-program"], {}, "log")
