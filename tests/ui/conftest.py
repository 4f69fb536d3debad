import contextlib

import psutil
import pytest
from textual.notifications import Notification

from tests.endpoint import Reply
from tests.ui.driving import until_idle
from tests.ui.runs import Clock, StoredRun, fill_with_every_phase
from vftui.store.run_folders.folder import RunFolder
from vftui.ui.app import VftuiApp
from vftui.ui.widgets import bars as key_bar


@pytest.fixture(autouse=True)
def colour(monkeypatch):
    monkeypatch.delenv("NO_COLOR", raising=False)


@pytest.fixture(autouse=True)
def lasting_messages(monkeypatch):
    """On a busy machine a toast, or an answer in the key bar, would go before the test had read it."""
    monkeypatch.setattr(Notification, "time_left", 600)
    monkeypatch.setattr(key_bar, "_ANSWER_SECONDS", 600)


@pytest.fixture(autouse=True)
def exact_waits(monkeypatch):
    """Textual takes the app for idle after a moment with little CPU time, which a busy machine also gives it."""
    for module in ("app", "pilot"):
        monkeypatch.setattr(f"textual.{module}.wait_for_idle", until_idle)


@pytest.fixture
def looks_the_same(snap_compare):
    """After a deliberate change: `pytest tests/ui --snapshot-update`, and look at the new pictures."""

    def compare(folder, size, theme, prepare, clock=None):
        app = VftuiApp(folder, clock or Clock())
        app.theme = theme  # Before it starts, so that it is styled and drawn only once.
        return snap_compare(app, terminal_size=size, run_before=prepare)

    return compare


@pytest.fixture
def new_run(tmp_path, monkeypatch):
    """Makes live runs, whose paths read `runs/run-N` on the screen."""
    monkeypatch.chdir(tmp_path)
    runs = []

    def make(*sizes, **options):
        runs.append(StoredRun(tmp_path / "runs" / f"run-{len(runs)}", *sizes, **options))
        return runs[-1]

    yield make
    for run in runs:
        run.close()


@pytest.fixture
def every_phase(new_run):
    return fill_with_every_phase(new_run(8, 2))


@pytest.fixture
def engines_end(project):
    yield
    for (pid,) in project.sql("SELECT pid FROM engines"):
        with contextlib.suppress(psutil.NoSuchProcess):
            if RunFolder(project.path / "out").is_live() and psutil.Process(pid).cwd() == str(project.path):
                psutil.Process(pid).kill()


@pytest.fixture
def slow_reply():
    """Streams for minutes, or ends at once when its `chunk_delay` is set to 0."""
    return Reply("Let me think" + " m" * 990, chunk_delay=0.2)
