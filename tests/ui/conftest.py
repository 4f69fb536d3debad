import pytest

from tests.ui.runs import StoredRun, fill_with_every_phase


@pytest.fixture(autouse=True)
def colour(monkeypatch):
    monkeypatch.delenv("NO_COLOR", raising=False)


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
