"""`watch` in a process of its own, on a real pseudo-terminal."""

import contextlib
import signal
import sys

import pytest

from tests.ui.pseudo_terminal import OnTerminal
from vftui.core.errors import StoreError
from vftui.core.timing import Phase
from vftui.store.run_folders.folder import RunFolder
from vftui.ui.app import watch

PROGRAM = """
import sys
from pathlib import Path
from vftui.store.run_folders.folder import RunFolder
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


@pytest.fixture
def start(new_run, project):
    with contextlib.ExitStack() as stack:

        def started(fault=""):
            run = new_run(1)
            run.rollout(0).reach(Phase.RUNNING, "\x1b]0;title\x07")
            program = (sys.executable, "-c", PROGRAM.format(fault=fault))
            terminal = stack.enter_context(OnTerminal(project, run.commit().folder.path, program=program))
            assert "\x1b]0;title" not in terminal.shows("␛]0;title␇").string
            return terminal

        yield started


def test_a_lost_terminal_leaves_the_run_alone(start, project):
    terminal = start()
    terminal.hang_up()
    assert terminal.process.wait(60) == 0
    assert (project.path / "left").read_text() == "DETACH"


def test_sigterm_restores_the_terminal_and_stops_the_run(start, project):
    terminal = start()
    terminal.process.send_signal(signal.SIGTERM)
    assert "\x1b[?1049l" in terminal.shows("the summary").string
    assert terminal.process.wait(60) == 0
    assert (project.path / "left").read_text() == "STOP"


def test_a_crash_is_raised_without_local_variables(start):
    terminal = start(FAULT)
    drawn = terminal.type("?").shows("'a fault in the app'").string
    assert terminal.process.wait(60) == 1
    assert "\x1b[?1049l" in drawn and "plantedplanted" not in drawn


def test_a_damaged_run_is_refused_before_the_app_starts(tmp_path):
    (tmp_path / "run.db").write_text("not a database, " * 100)
    with pytest.raises(StoreError, match="is damaged"):
        watch(RunFolder(tmp_path))
