"""`run_uv_script` with the real uv and a real dependency."""

import asyncio
import os
import shutil
import subprocess
from pathlib import Path

import pytest

import vftui as vf
from tests.real.installs import uv
from tests.real.needs import require
from tests.runtimes.test_subprocess import make_runtime, runtime, started  # noqa: F401
from vftui.runtimes.scripts import own_programs_folder

# ruff: noqa: F811

SCRIPT = """\
# /// script
# dependencies = ["tomli-w==1.2.0"]
# ///
import pathlib, shutil, sys, tomli_w
pathlib.Path(sys.argv[1]).write_text(tomli_w.dumps({"own": shutil.which("python").startswith(sys.prefix)}))
print(sys.prefix)
sys.exit(3)
"""


def installer_env(home, *programs):
    settings = {name: value for name, value in os.environ.items() if name.startswith(("UV_", "PIP_"))}
    path = ":".join([*(str(Path(program).parent) for program in programs), "/usr/bin", "/bin"])
    return settings | {"HOME": str(home), "XDG_CACHE_HOME": str(home / "a cache"), "PATH": path}


async def test_scripts_with_the_same_text_share_an_environment(runtime, tmp_path):
    env = installer_env(tmp_path, uv())
    results = await asyncio.gather(*(runtime.run_uv_script(SCRIPT, [f"out {n}"], env) for n in range(4)))
    assert {(result.exit_code, result.stdout) for result in results} == {(3, results[0].stdout)}
    assert await runtime.read("out 3") == b"own = true\n"
    assert (await runtime.run_uv_script(b"print(6 * 7)", env=env)).stdout == "42\n"
    with pytest.raises(vf.SandboxError, match="cannot prepare a uv script"):
        await runtime.run_uv_script(SCRIPT.replace("==1.2.0", "==0.0.0"), env=env)


async def test_a_runtime_without_uv_gets_it_from_pip(runtime, tmp_path):
    pythons = [folder + "/python3" for folder in os.get_exec_path() if shutil.which("python3", path=folder)]
    with_pip = [
        p for p in pythons if subprocess.run([p, "-c", "import pip"], capture_output=True).returncode == 0
    ]
    require(with_pip, "no python3 on the PATH has pip")
    env = installer_env(tmp_path, with_pip[0])
    if shutil.which("uv", path=f"{env['PATH']}:{own_programs_folder()}"):
        pytest.skip("uv is installed beside Python, so it cannot be hidden")
    assert (await runtime.run_uv_script("print(6 * 7)", env=env)).stdout == "42\n"
    assert (tmp_path / "a cache/vftui/bin/uv").is_file()
