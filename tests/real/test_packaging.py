"""vftui installed as users install it, away from the checkout and with no extras."""

import fcntl
import json
import os
import pty
import re
import select
import struct
import subprocess
import sys
import termios

import pytest

from tests.endpoint import Endpoint
from tests.real.installs import uv
from tests.real.needs import CHECKOUT, run
from tests.real.processes import background, wait_until

pytestmark = pytest.mark.usefixtures("offline")

_ESCAPES = re.compile(r"\x1b\[[0-9;?<>=]*[ -/]*[@-~]")
_ALTERNATE_SCREEN = "\x1b[?1049h"


def wheel(folder):
    # With no flags, uv builds the wheel from the source archive, so both are checked.
    run(uv(), "build", "--out-dir", folder, CHECKOUT)
    return next(folder.glob("*.whl"))


def git_url(folder):
    run("git", "clone", "--quiet", CHECKOUT, folder / "repository")
    return f"git+{(folder / 'repository').as_uri()}"


@pytest.fixture(scope="session", params=[wheel, git_url])
def installed(request, tmp_path_factory):
    """The folder of a new environment that holds vftui."""
    folder = tmp_path_factory.mktemp(request.param.__name__)
    environment = folder / "environment"
    run(uv(), "venv", "--python", sys.executable, environment, cwd=folder)
    pins = ("--constraints", CHECKOUT / "constraints.txt")
    run(uv(), "pip", "install", "--python", environment, *pins, request.param(folder), cwd=folder)
    return environment


def add_up(call):
    return str(sum(map(int, re.findall(r"\d+", call.prompt))))


def test_it_runs_an_eval_under_the_dashboard(installed, tmp_path):
    vftui = installed / "bin" / "vftui"
    keyboard, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 30, 120, 0, 0))
    os.environ.update(TERM="xterm-256color", COLORTERM="truecolor", DUMMY_KEY="dummy")
    drawn = bytearray()

    def screen():
        while select.select([keyboard], [], [], 0)[0]:
            drawn.extend(os.read(keyboard, 65536))
        return drawn.decode(errors="replace")

    def shows_the_end():
        text = _ESCAPES.sub("", screen())
        assert app.poll() is None, text[-3000:]
        return "finished" in text and "passed" in text

    with (
        Endpoint(add_up) as endpoint,
        os.fdopen(keyboard, "wb", buffering=0) as keys,
        os.fdopen(terminal, "wb") as tty,
    ):
        (tmp_path / "eval.toml").write_text(
            f'model = "adder"\nnum_tasks = 5\n'
            f'client = {{ base_url = "{endpoint.url}", api_key_var = "DUMMY_KEY" }}\n'
            f'taskset = {{ id = "arithmetic", operators = ["+"] }}\n'
        )
        with background(vftui, "run", "eval.toml", cwd=tmp_path, stdin=tty, stdout=tty, stderr=tty) as app:
            wait_until(shows_the_end, "the dashboard to show the finished run")
            keys.write(b"q")
            wait_until(lambda: screen() and app.poll() is not None, "the dashboard to close")
    assert app.returncode == 0
    assert _ALTERNATE_SCREEN in drawn.decode(errors="replace")
    summary = json.loads(run(vftui, "report", "last", "--json", cwd=tmp_path))
    assert (summary["rollouts"]["scored"], summary["reward"]["mean"]) == (5, 1)


def test_every_theme_is_installed(installed):
    (themes,) = installed.glob("lib/*/site-packages/vftui/themes")
    expected = {path.name for path in (CHECKOUT / "themes").iterdir() if path.is_file()}
    assert expected
    assert {path.name for path in themes.iterdir() if path.is_file()} == expected


def test_a_local_model_without_the_extra_gives_the_install_command(installed, tmp_path):
    command = (installed / "bin" / "vftui", "run", CHECKOUT / "sample_configs" / "quickstart.toml")
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 2
    assert "pip install '.[local]'" in " ".join(done.stderr.split())
    assert "Traceback" not in done.stderr
