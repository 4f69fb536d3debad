"""A run with another run's replies compares models by what the replies cost, and bills only its own calls."""

import csv
import io
import json

import pytest
from typer.testing import CliRunner

from tests.resume.support import (
    CALL_USD,
    JUDGED,
    ON_HOST,
    SHELL_TASKS,
    budget,
    fork,
    regrade,
    rescore,
    resume,
    start,
    three_notes,
)
from tests.support import PRICE
from vftui.cli.main import build_app
from vftui.core.errors import InputError
from vftui.store.reader import RunReader

# A rollout has four calls of the agent and one of the judge. The dear model's cost ten times as much.
DEAR, CHEAP = 41 * CALL_USD, 5 * CALL_USD


def vftui(*arguments):
    result = CliRunner().invoke(build_app(), list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def costs(run, field):
    rows = json.loads(vftui("table", run.folder.path, "--json"))["rows"]
    return {row["model"]: cell[field] for row in rows for cell in row["cells"].values()}


def full_costs(run):
    judges = costs(run, "judging_cost_usd")
    return {model: cost + judges[model] for model, cost in costs(run, "model_cost_usd").items()}


def other_judge(name):
    return f"--taskset.task.judges.0.model={name}", f"--taskset.task.judges.0.price={json.dumps(PRICE)}"


@pytest.fixture
def source(project, endpoint):
    endpoint.script = lambda call: "Verdict: yes" if "judge" in call.model else three_notes(call)
    dear = {"model": "dear", "client": {"price": {key: 10 * each for key, each in PRICE.items()}}}
    models = [dear, {"model": "cheap"}]
    path = project.config(endpoint, SHELL_TASKS, harness=ON_HOST, num_tasks=2, models=models, taskset=JUDGED)
    path.write_text(path.read_text().replace('model = "test-model"\n', ""))
    return start(project)


def test_a_chain_of_rescorings_and_regrades_counts_each_reply_and_the_last_judge_once(project, source):
    first = rescore(project, *other_judge("judge-2"), budget(30), out="first")
    second = rescore(project, *other_judge("judge-3"), run="first", out="second")
    third = regrade(project, run="second", out="third", where="task:e2-0-0")
    for run, own in ((first, CALL_USD), (second, CALL_USD), (third, 0)):
        assert run.code == 0
        each = {"dear": DEAR - CALL_USD, "cheap": CHEAP - CALL_USD}
        assert costs(run, "model_cost_usd_a_rollout") == pytest.approx(each)
        assert costs(run, "judging_cost_usd") == pytest.approx(dict.fromkeys(each, 2 * CALL_USD))
        assert full_costs(run) == pytest.approx(costs(source, "cost_usd"))
        assert costs(run, "cost_usd_a_rollout") == pytest.approx({"dear": own, "cheap": own})
        assert run.json["usage"]["agent"]["calls"] == 0
        assert run.json["inherited_usage"]["cost_usd"] == pytest.approx(2 * (DEAR + CHEAP) - 4 * own)
        with RunReader(run.folder) as reader:
            each = [row.full_spend.cost_usd for row in reader.rollouts()]
        assert sorted(each) == pytest.approx([CHEAP, CHEAP, DEAR, DEAR])
    assert "inherited_usage" not in source.json


def test_every_format_shows_the_models_cost_apart_from_the_judges_and_names_what_the_run_spent(
    project, source
):
    path = rescore(project, *other_judge("judge-2")).folder.path
    vftui("export", path, "-o", page := project.path / "report.html")
    tables = vftui("report", path), vftui("table", path, "--format", "md"), page.read_text()
    for shown in tables:
        assert "$0.0160" in shown and "$0.0004" in shown and "This run itself spent $0.0008." in shown
    assert "$0.0080 a rollout" in page.read_text() and "$0.0184" in page.read_text()
    compared = vftui("compare", f"{path}:dear", f"{path}:cheap")
    assert "$0.0080" in compared and compared.count("is a rescoring of") == 1
    assert vftui("report", path, "--by", "eval").split()[-2:] == ["$0.0160", "$0.0004"]
    assert "scored again" in vftui("show", path, "0-0").splitlines()[0]
    rows = csv.DictReader(io.StringIO(vftui("table", path, "--format", "csv")))
    assert sorted(float(row["model_cost_usd"]) for row in rows) == pytest.approx(
        [8 * CALL_USD, 80 * CALL_USD]
    )


def test_a_fork_costs_its_kept_turns_and_its_new_ones(project, source):
    run = fork(project, rollout="e2-0-0", turn=2)
    assert full_costs(run) == pytest.approx({"cheap": CHEAP})
    assert costs(run, "cost_usd") == pytest.approx({"cheap": CHEAP - 2 * CALL_USD})


def test_replies_that_a_resume_replays_are_not_counted_again(project, source):
    assert start(project, budget(30), out="cut").json["stop_reason"] == "budget"
    run = resume(project, budget(1000), out="cut")
    assert full_costs(run) == pytest.approx(costs(run, "cost_usd")) and "inherited_usage" not in run.json


def test_a_config_that_lacks_a_model_of_the_run_is_told_both_ways_out(project, endpoint, source):
    path = project.config(endpoint, SHELL_TASKS, harness=ON_HOST, num_tasks=2, taskset=JUDGED)
    with pytest.raises(
        InputError, match=r"no eval 'dear'.*`resume --add-model` added. Or leave the config out"
    ):
        rescore(project, str(path))
