"""Logs that Inspect wrote import with the scores and the token counts that Inspect reads in them."""

from pathlib import Path

import pytest

from tests.importing.inspect_logs.support import PIXEL, imported, tokens_in_inspect, tokens_in_vftui
from tests.real.importing.inspect_logs.conftest import reply
from tests.real.inspect_tasks.support import Bench
from vftui.core.errors import InputError

pytestmark = pytest.mark.usefixtures("logs", "offline")


def by_sample(records):
    return {(each["task"]["data"]["id"], each["rollout"] + 1): each for each in records}


@pytest.mark.parametrize("name", ["eval", "json", "agent", "retried", "edited"])
def test_the_scores_and_tokens_are_those_that_inspect_reports(logs, name, tmp_path):
    log = logs[name]
    summary, records = imported(log["path"].parent, tmp_path / "run")
    ours, results = by_sample(records), log["results"]
    assert len(ours) == len(records) == len(log["samples"]) == results["total_samples"]
    for sample in log["samples"]:
        own = ours[str(sample["id"]), sample["epoch"]]
        assert (own["error"] is None) == (sample["error"] is None)
        parts = ("value", "answer", "explanation")
        assert {name: list(map(score.get, parts)) for name, score in own["info"]["scorers"].items()} == {
            name: list(map(score.get, parts)) for name, score in sample["scores"].items()
        }
        assert tokens_in_vftui(own) == tokens_in_inspect([sample]) or "earlier_errors" in own["info"]
    assert summary["reward"]["mean"] == pytest.approx(results["scores"][0]["metrics"]["accuracy"]["value"])
    assert summary["rollouts"]["scored"] == results["completed_samples"]
    assert tokens_in_vftui(summary) == tokens_in_inspect([log["stats"]])
    assert tokens_in_vftui(summary, "judge") == tokens_in_inspect(
        [{"model_usage": log["stats"]["role_usage"]}]
    )


@pytest.mark.parametrize("name", ["eval", "json"])
def test_a_transcript_has_its_tools_reasoning_images_grader_limit_and_error(logs, name, tmp_path):
    summary, records = imported(logs[name]["path"], tmp_path / "run")
    ours = by_sample(records)
    first = ours["1", 1]
    system, user, asks, result, answer = (node["message"] for node in first["nodes"])
    assert (system["content"], user["content"]) == ("Use the tool.", first["task"]["data"]["prompt"])
    assert (asks["reasoning_content"], asks["tool_calls"][0]["arguments"]) == (
        "I should add.",
        '{"a":1,"b":2}',
    )
    assert (result["content"], answer["content"], first["num_branches"]) == ("3", "It is 3", 1)
    [judge] = first["judges"]
    assert (judge["name"], judge["verdict"]) == ("grader", "It is fine.\nGRADE: C")
    assert "It is 3" in judge["prompt"][0]["content"]
    assert first["task"]["data"]["metadata"] == {"level": "easy"}
    assert ours["negative", 1]["last_reply"] == "It is Error: a is negative"
    assert ours["negative", 1]["nodes"][3]["message"]["content"] == "Error: a is negative"
    assert ours["picture", 1]["nodes"][1]["message"]["content"][1]["image_url"]["url"] == PIXEL
    assert (ours["endless", 2]["stop_condition"], ours["endless", 2]["reward"]) == ("max_turns", 0)
    assert ours["fails", 1]["error"] == {
        "phase": "running",
        "type": "RuntimeError",
        "message": "the solver's own fault",
    }
    assert summary["task_metrics"]["values"]["style/short"] == {"mean": summary["metrics"]["style/short"]}


def test_the_answer_that_an_agent_submits_is_its_last_reply(logs, tmp_path):
    _, [record] = imported(logs["agent"]["path"], tmp_path / "run")
    assert (record["last_reply"].split()[-1], record["num_branches"], record["num_turns"]) == ("42", 1, 1)


@pytest.mark.parametrize(("name", "counts"), [("failed", (2, 1, 3)), ("running", (2, 0, 4))])
def test_samples_that_an_eval_did_not_finish_are_unfinished(logs, name, counts, tmp_path):
    summary, _ = imported(logs[name]["path"], tmp_path / "run")
    assert tuple(map(summary["rollouts"].get, ("scored", "errored", "unfinished"))) == counts
    assert (summary["status"], summary["reward"]["mean"]) == ("stopped", 1)


def test_a_log_without_samples_is_refused(logs, tmp_path):
    with pytest.raises(InputError, match="--no-log-samples"):
        imported(logs["bare"]["path"], tmp_path / "run")


def test_a_log_pairs_with_another_and_with_a_run_of_its_task(logs, inspect_venv, project, endpoint):
    endpoint.script = reply
    Bench(inspect_venv, project, endpoint).vftui(
        f"{Path(__file__).with_name('write_logs.py')}@sums", num_rollouts=1
    )
    for name in ("eval", "edited"):
        assert project.vftui("import", logs[name]["path"], "-o", name).code == 0
    edited, native = (project.vftui("compare", "eval", other, "--json").json for other in ("edited", "out"))
    for compared, won in ((edited, 1), (native, 0)):
        assert compared["pairing"]["rule"] == "source"
        same = {"paired": 5, "lost": 0, "unscored": 1, "only_a": 0, "only_b": 0}
        assert compared["counts"] == same | {"won": won, "tied": 5 - won}
