"""Inspect's own readers accept what `vftui export --format inspect` writes, and find the run's figures in it."""

import pytest

from tests.endpoint import Endpoint
from tests.episodes.quiz import configure
from tests.importing.inspect_logs.support import awkward_run, tokens_in_inspect, tokens_in_vftui
from tests.real.isolation import loopback_only
from tests.support import Project

RUNS = {"all.eval": "all:a", "all.json": "all:a", "wrong.eval": "all:a", "episodes.eval": "out"}


@pytest.fixture(scope="module")
def exported(under_inspect, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("export"))
    awkward_run(project.path / "all")
    with loopback_only():
        with Endpoint("") as endpoint:
            configure(project, endpoint)
            assert project.run().code == 0
        summaries = {}
        for name, run in RUNS.items():
            where = ["--where", "reward<1"] * (name == "wrong.eval")
            done = project.vftui("export", run, "--format", "inspect", "-o", name, *where)
            assert done.code == 0, done.stderr
            summaries[name] = project.vftui("report", run, "--json", *where).json
        assert project.vftui("export", "all", "--format", "inspect", "-o", "logs/").code == 0
        return summaries, under_inspect("read_logs.py", project.path, "logs", *RUNS)


@pytest.mark.parametrize("name", RUNS)
def test_inspect_reads_the_same_mean_counts_and_tokens(exported, name):
    summary, read = exported[0][name], exported[1]["logs"][name]
    log, counts = read["log"], summary["rollouts"]
    first = log["results"]["scores"][0]
    assert (first["name"], first["metrics"]["mean"]["value"]) == ("reward", summary["reward"]["mean"])
    assert read["header"]["results"] == log["results"]
    assert (log["results"]["total_samples"], log["results"]["completed_samples"]) == (
        counts["total"],
        counts["scored"],
    )
    assert tokens_in_inspect([log["stats"]]) == tokens_in_inspect(log["samples"]) == tokens_in_vftui(summary)
    assert tokens_in_inspect(read["summaries"]) == tokens_in_vftui(summary)
    rewards = [each["scores"]["reward"]["value"] for each in log["samples"] if each["scores"]]
    assert sum(rewards) / counts["scored"] == pytest.approx(summary["reward"]["mean"])
    assert read["streamed"] == read["dumped"] == len(read["summaries"]) == len(log["samples"])


def test_inspect_computes_the_same_mean_from_the_samples(exported):
    summaries, read = exported
    for name in ("wrong.eval", "episodes.eval"):
        assert read["logs"][name]["recomputed"]["reward"] == pytest.approx(summaries[name]["reward"]["mean"])


@pytest.mark.parametrize("name", ["all.eval", "all.json"])
def test_a_transcript_has_each_call_with_its_request_and_each_tool(exported, name):
    log = exported[1]["logs"][name]["log"]
    sample = log["samples"][0]
    shown = [each for each in sample["events"] if not each["event"].startswith("span")]
    assert [each["event"] for each in shown] == ["model", "tool", "model", "model", "score", "score"]
    first, tool, second, judge = shown[:4]
    assert [each["role"] for each in second["input"]] == ["system", "user", "assistant", "tool"]
    assert first["output"]["choices"][0]["message"]["content"][0]["type"] == "reasoning"
    assert (tool["function"], tool["result"]) == ("python", "320.0\n")
    assert (judge["role"], judge["input"][0]["content"], judge["output"]["completion"]) == (
        "judge",
        "Right?",
        "yes",
    )
    assert (sample["target"], sample["scores"]["reward"]["answer"]) == ("320", "320")
    assert log["status"] == "cancelled"


def test_a_folder_has_a_log_for_each_eval_which_inspect_lists_and_tabulates(exported):
    read = exported[1]
    assert [each["task"] for each in read["listed"]] == ["gsm8k"] * 2
    evals = sorted((each["model"], each["score_headline_value"]) for each in read["tables"]["evals"])
    assert evals == [("a", pytest.approx(exported[0]["all.eval"]["reward"]["mean"])), ("b", 1)]
    assert len(read["tables"]["samples"]) == len(read["logs"]["all.eval"]["log"]["samples"]) + 1
    assert read["tables"]["messages"] and read["tables"]["events"]
