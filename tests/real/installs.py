"""Cached installs of other people's programs and models.

These need the network, so call them from session-scoped fixtures, which pytest sets up before `offline`:

    @pytest.fixture(scope="session")
    def peer():
        return virtualenv("peer", python="3.12") / "bin" / "some-peer"

Put `some-peer==1.2.3` in constraints/peer.in, and `make constraints` pins all that it needs in constraints/peer.txt.
"""

import functools
import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.real.needs import CACHE, CHECKOUT, cached, require, run

HUB_CACHE = CACHE / "hub"
"""Where `hub_model` keeps models. With HF_HUB_CACHE set to it, vftui finds them offline."""


@functools.cache
def uv():
    """The path of a copy of uv in the cache. Other cached folders run it, and they outlive this checkout."""
    found = run(sys.executable, CHECKOUT / "scripts" / "find_uv.py").strip()

    def build(folder):
        folder.mkdir()
        shutil.copy(found, folder / "uv")

    return str(cached("uv", run(found, "--version"), build) / "uv")


def pinned(name):
    """The lines of constraints/NAME.txt: a version for each package of that environment."""
    return (Path(__file__).with_name("constraints") / f"{name}.txt").read_text().splitlines()


def install_exactly(pins, *options):
    """Install `pins` ("name==version") and nothing else, so that a new release of a dependency changes no test."""
    assert all("==" in pin for pin in pins), "pin each package, or the cache hides what is being tested"
    run(uv(), "pip", "install", "--no-deps", *options, *pins, cwd=CACHE)


def virtualenv(name, *pins, python=None, compiled=True):
    """The folder of an environment with just `pins`, or else `pinned(name)`, on `python` ("3.12") or this one.

    A sandbox cannot write bytecode, so each start there would compile all that it imports. Pass `compiled=False`
    for an environment that is started only once or twice.
    """
    pins = pins or pinned(name)

    def build(folder):
        run(
            uv(),
            "venv",
            "--no-project",
            "--python",
            find_python(python) if python else sys.executable,
            folder,
        )
        bytecode = "--compile-bytecode" if compiled else "--no-compile-bytecode"
        install_exactly(pins, bytecode, "--python", folder / "bin" / "python")

    return cached(name, (pins, python or sys.version), build)


def inspect():
    """The environment with Inspect and inspect-evals that vftui makes for itself, made by vftui's own code."""
    from vftui.tasksets.inspect.environment import OWN_NAME

    def build(folder):
        settings = (f"VFTUI_HOME={folder}", f"PATH={Path(uv()).parent}:{os.environ['PATH']}")
        code = "from vftui.tasksets.inspect.environment import own_python; own_python()"
        run("env", *settings, sys.executable, "-c", code, cwd=CHECKOUT)

    return cached("inspect-home", OWN_NAME, build) / "cache" / "inspect" / OWN_NAME


def find_python(version):
    """An interpreter of that version: one already installed, else conda-forge's."""
    command = [uv(), "python", "find", "--no-project", "--system", "--no-python-downloads", version]
    found = subprocess.run(command, capture_output=True, text=True)
    if found.returncode == 0:
        return found.stdout.strip()
    return conda_forge("python", f"python={version}") / "bin" / "python"


def conda_forge(name, *specs):
    """The prefix of an environment with `specs` ("name=version=build") in it. Programs are in its bin/."""

    def build(folder):
        require(shutil.which("micromamba"), f"micromamba is needed to install {name}")
        channel = ("--override-channels", "--channel", "conda-forge")
        run(
            "micromamba",
            "create",
            "--yes",
            "--root-prefix",
            CACHE / "mamba",
            "--prefix",
            folder,
            *channel,
            *specs,
        )

    return cached(name, specs, build)


def hub_model(hub_id):
    """The folder of a model from the Hugging Face hub."""
    code = (
        "import sys; from vftui.clients.local.download import fetch; "
        "print(fetch(sys.argv[1], lambda text: None))"
    )
    settings = (f"HF_HUB_CACHE={HUB_CACHE}", "HF_HUB_DISABLE_TELEMETRY=1")
    return Path(run("env", *settings, sys.executable, "-c", code, hub_id).strip())
