"""Every format holds every trace of an episode."""

import csv
import io
import json

import pytest

import vftui as vf
from tests.episodes.quiz import CALLS, configure
from tests.resume.support import CALL_USD, start
from vftui.analysis.export.records import FORMATS, atif_files
from vftui.compat.traces import trace_lines
from vftui.store.reader import RunReader

TRACES = [
    ("setter", True, "test-model", 3.5),
    ("solver", True, "test-model", 6.25),
    ("solver", True, "test-model", 0.25),
    ("host", False, "host", 24),
]
REWARD = (3.5 + 6.25 + 0.25) / 3


def test_each_format_gives_each_trace_with_its_role_model_and_scores(project, endpoint):
    configure(project, endpoint)
    run = start(project)
    with RunReader(run.folder) as reader:
        written = {name: b"".join(FORMATS[name](reader, None)) for name in ("jsonl", "csv", "atif")}
        folders = [name for name, _ in atif_files(reader, None)]
        episodes = [json.loads(line) for line in trace_lines(reader, None)]
    records, atif = ([json.loads(line) for line in written[name].splitlines()] for name in ("jsonl", "atif"))

    def facts(traces):
        return [(each["agent"], each["trainable"], each["model"], each["reward"]) for each in traces]

    assert [(each["reward"], facts(each["traces"])) for each in records] == [(REWARD, TRACES)] * 2
    assert [each["task"] and each["task"]["type"] for each in records[0]["traces"]] == [
        None,
        "Question",
        "Question",
        "Chat",
    ]
    assert facts(each["extra"] for each in atif) == TRACES * 2
    assert [each["agent"]["model_name"] for each in atif[:4]] == [model for _, _, model, _ in TRACES]
    assert (len({each["session_id"] for each in atif}), len(set(folders))) == (2, 8)
    assert sorted(
        (each["agent"]["name"], each["agent"]["trainable"], each["agent"]["config"]["model"])
        for each in episodes[0]["traces"]
    ) == sorted(each[:3] for each in TRACES)
    assert [each.agent.name for each in vf.open_run(run.folder.path).traces()] == [t[0] for t in TRACES] * 2

    rows = list(csv.DictReader(io.StringIO(written["csv"].decode("utf-8-sig"))))
    assert [(row["trace.agent"], row["trace.model"], float(row["trace.reward"])) for row in rows] == [
        (role, model, reward) for role, _, model, reward in TRACES * 2
    ]
    assert [row["trace.rewards.effort"] for row in rows[:4]] == ["", "", "", "22.0"]

    pytest.importorskip("pandas")
    table = vf.open_run(run.folder.path).to_pandas()
    assert (table["reward"].mean(), table["id"].nunique()) == (pytest.approx(run.json["reward"]["mean"]), 2)
    assert [table[name].sum() for name in ("cost_usd", "trace.cost_usd")] == [
        pytest.approx(2 * CALLS * CALL_USD)
    ] * 2
    assert table[table["trace.trainable"]]["trace.reward"].mean() == pytest.approx(REWARD)
