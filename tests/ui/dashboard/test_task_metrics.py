import json

import pytest
from typer.testing import CliRunner

from tests.ui.driving import opened, paste, text
from vftui.cli.main import build_app
from vftui.core.traces.task_metrics import TaskMetrics
from vftui.store import lifecycle

SCORES = {"judge": {"value": "I", "answer": "7", "explanation": "<b>[red]too low"}}


@pytest.fixture
def run(new_run):
    run = new_run(2)
    run.rollout(0).answer().score(0, name="judge", scorers=SCORES)
    run.rollout(1).answer().score(1, name="judge", scorers=["a note of another taskset"])
    metrics = TaskMetrics(values={"judge": {"f1": 0.625, "<i>": None}}, rollouts=2, errors=["auc failed: no"])
    run.transact(lifecycle.save_task_metrics(1, metrics))
    return run.end()


def vftui(*arguments):
    result = CliRunner().invoke(build_app(), list(arguments), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_the_summary_and_the_reports_give_them_but_not_under_a_filter(run, tmp_path):
    path = str(run.folder.path)
    vftui("export", path, "-o", "report.html")
    page = (tmp_path / "report.html").read_text()
    for shown in (vftui("report", path), vftui("table", path, "--format", "md"), page):
        assert all(part in shown for part in ("f1 0.625", "own metrics, over 2 rollouts", "auc failed: no"))
    assert "&lt;b&gt;[red]too low" in page and "<i>" not in page
    assert "is the score `judge`" in vftui("report", path)
    assert json.loads(vftui("report", path, "--json"))["task_metrics"]["values"]["judge"]["f1"] == 0.625
    assert json.loads(vftui("report", path, "--json", "--where", "reward=1"))["task_metrics"] is None


async def test_the_app_shows_them_and_each_scorers_explanation(run):
    async with opened(run) as pilot:
        assert "1 failed  f1 0.625" in text(pilot) and "over 2 rollouts" in text(pilot)
        await paste(pilot, "i")
        assert "auc failed: no" in text(pilot)
        await paste(pilot, "\x1b\r2")
        assert "explanation  <b>[red]too low" in text(pilot)
