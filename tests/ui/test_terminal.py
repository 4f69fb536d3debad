"""`watch` in a process of its own, on a real pseudo-terminal."""

import contextlib
import os
import pty
import select
import signal
import subprocess
import sys

import pytest

from vftui.core.errors import StoreError
from vftui.core.timing import Phase
from vftui.store.folder import RunFolder
from vftui.ui.app import watch

PROGRAM = """
import sys
from pathlib import Path
from vftui.store.folder import RunFolder
from vftui.ui import app
{fault}
leaving = app.watch(RunFolder(Path(sys.argv[1])))
print("the summary", flush=True)
Path("left").write_text(leaving.name)
"""
FAULT = """
def fault(self):
    key = "sk-" + "planted" * 2
    raise KeyError("a fault in the app")
app.VftuiApp.action_help = fault
"""


class Terminal:
    def __init__(self, run, home, fault=""):
        self.master, other_end = pty.openpty()
        self.output = b""
        self.process = subprocess.Popen(
            [sys.executable, "-c", PROGRAM.format(fault=fault), run.folder.path],
            **dict.fromkeys(("stdin", "stdout", "stderr"), other_end),
            env={"HOME": str(home), "TERM": "xterm-256color", "COLUMNS": "120", "LINES": "24"},
            start_new_session=True,
        )
        os.close(other_end)

    def read_until(self, wanted):
        while wanted not in self.output:
            assert select.select([self.master], [], [], 60)[0], self.output
            self.output += os.read(self.master, 65536)

    def hang_up(self):
        if self.master is not None:
            os.close(self.master)
            self.master = None

    def close(self):
        self.hang_up()
        self.process.kill()
        self.process.wait()


@pytest.fixture
def start(new_run, tmp_path):
    with contextlib.ExitStack() as stack:

        def started(fault=""):
            run = new_run(1)
            run.rollout(0).reach(Phase.RUNNING, "\x1b]0;title\x07")
            terminal = Terminal(run.commit(), tmp_path, fault)
            stack.callback(terminal.close)
            terminal.read_until("␛]0;title␇".encode())
            assert b"\x1b]0;title" not in terminal.output
            return terminal

        yield started


def test_a_lost_terminal_leaves_the_run_alone(start, tmp_path):
    terminal = start()
    terminal.hang_up()
    assert terminal.process.wait(60) == 0
    assert (tmp_path / "left").read_text() == "DETACH"


def test_sigterm_restores_the_terminal_and_stops_the_run(start, tmp_path):
    terminal = start()
    terminal.process.send_signal(signal.SIGTERM)
    terminal.read_until(b"the summary")
    assert terminal.process.wait(60) == 0
    assert b"\x1b[?1049l" in terminal.output
    assert (tmp_path / "left").read_text() == "STOP"


def test_a_crash_is_raised_without_local_variables(start):
    terminal = start(FAULT)
    os.write(terminal.master, b"?")
    terminal.read_until(b"'a fault in the app'")
    assert terminal.process.wait(60) == 1
    assert b"\x1b[?1049l" in terminal.output
    assert b"plantedplanted" not in terminal.output


def test_a_damaged_run_is_refused_before_the_app_starts(tmp_path):
    (tmp_path / "run.db").write_text("not a database, " * 100)
    with pytest.raises(StoreError, match="is damaged"):
        watch(RunFolder(tmp_path))
