"""Every format names a row's origin, and Parquet and pandas hold the table of the CSV exactly."""

import csv
import io
import json
import sys
from contextlib import closing
from pathlib import Path

import pandas
import pyarrow.parquet
import pytest

import vftui as vf
from tests.endpoint import Reply
from tests.in_process import run_in_process
from tests.ui.runs import StoredRun, task_entry
from vftui.analysis.export import parquet
from vftui.core.errors import InputError
from vftui.core.messages import AssistantMessage
from vftui.core.traces.graph import MessageNode
from vftui.store import lifecycle
from vftui.store.reader import RunReader

EVALS = [
    {"model": model, "taskset": "sums", "variant": f"t={t}", "vary": {"sampling.temperature": t}}
    for model, t in (("a", 0), ("b", 0.7))
]
ORIGINS = [
    {"run": "pick", "eval": f"{each['model']},sums,{each['variant']}"}
    | {key: each[key] for key in ("model", "taskset", "vary")}
    for each in EVALS
]


@pytest.fixture
def pick(tmp_path, monkeypatch):
    """Two evals of two tasks, each with two rollouts that hold tokens."""
    monkeypatch.chdir(tmp_path)
    run = StoredRun(tmp_path / "runs" / "pick", 2, 2, evals=EVALS)
    tokens = {"token_ids": [1, 2], "mask": [False, True], "logprobs": [-0.5]}
    for eval_id, task, number in ((e, t, n) for e in (1, 2) for t in (0, 1) for n in (0, 1)):
        rollout = run.rollout(task, number, eval_id=eval_id)
        reply = MessageNode(parent=None, message=AssistantMessage(content="4"), sampled=True, tokens=tokens)
        rollout.trace.nodes.append(reply)
        rollout.score(number, given="4")
    return run.end().folder


def lines(vftui, *arguments):
    return [json.loads(line) for line in vftui("export", *arguments).splitlines()]


@pytest.mark.parametrize("form", ["jsonl", "train", "atif", "verifiers"])
def test_each_line_names_its_run_eval_and_model(pick, vftui, form):
    records = lines(vftui, "pick", "--format", form)
    if form in ("atif", "verifiers"):
        agents = [each["agent"].get("model_name") or each["agent"]["model"] for each in records]
        assert agents == ["a", "a", "b", "b"] * 2
        records = [each["extra"] if form == "atif" else each["info"]["vftui"] for each in records]
    first, second = ORIGINS
    assert [{key: each[key] for key in first} for each in records] == [first, first, second, second] * 2


def test_each_row_of_a_table_names_them_too(pick, vftui):
    vftui("export", "pick", "-o", "x.parquet", "--where", "rollout=0 task=0")
    text = vftui("export", "pick", "--format", "csv", "--where", "rollout=0 task=0").lstrip("\ufeff")
    as_csv, table = list(csv.DictReader(io.StringIO(text))), pyarrow.parquet.read_table("x.parquet")
    assert table.column_names == list(as_csv[0])
    for rows, temperatures in ((as_csv, ["0", "0.7"]), (table.to_pylist(), [0.0, 0.7])):
        assert [row["vary.sampling.temperature"] for row in rows] == temperatures
        for name in ("run", "eval", "model", "taskset"):
            assert [row[name] for row in rows] == [each[name] for each in ORIGINS]


def test_a_training_group_is_one_task_of_one_eval(pick, vftui):
    samples = lines(vftui, "pick", "--format", "train")
    assert [each["group"] for each in samples[::2]] == ["uid-1", "uid-e2-1", "uid-2", "uid-e2-2"]
    assert [each["group"] for each in samples[::2]] == [each["group"] for each in samples[1::2]]


def test_one_eval_of_a_run_exports_alone(pick, vftui):
    assert [each["model"] for each in lines(vftui, "pick:b")] == ["b"] * 4
    assert list(vf.open_run("pick:b").to_pandas()["model"]) == ["b"] * 4


async def test_a_line_holds_each_judges_prompt_and_verdict(tmp_path, endpoint):
    replies = iter([Reply("Hard to say."), Reply("It agrees.\nVerdict: yes", reasoning="Hm.")])
    endpoint.script = lambda call: next(replies) if call.model == "grader" else "Paris"
    (tmp_path / "rows.jsonl").write_text('{"prompt": "Capital of France?", "answer": "Paris"}')
    judges = [{"id": "reference", "name": "agrees", "model": "grader"}]
    taskset = {"id": "dataset", "path": str(tmp_path / "rows.jsonl"), "task": {"judges": judges}}
    run = await run_in_process(tmp_path, endpoint, taskset=taskset)
    [record] = vf.open_run(run.folder.path).rollouts()
    rejected, accepted = record["judges"]
    assert (rejected["verdict"], rejected["error"]["type"]) == ("Hard to say.", "JudgeError")
    assert accepted == {
        "name": "agrees",
        "model": "grader",
        "prompt": endpoint.calls[-1].body["messages"],
        "verdict": "It agrees.\nVerdict: yes",
        "reasoning": "Hm.",
        "error": None,
    }
    assert record["rewards"]["agrees"] == 1


@pytest.mark.parametrize(
    ("values", "kind", "written"),
    [
        ([1, None, 2**62 + 1], "int64", None),
        ([1, 2.5], "double", None),
        ([True, False], "bool", None),
        ([["a", "b"], []], "list<element: string>", None),
        (["=1+1", "a\0\x1b\r\nb", "", "🙂" * 40_000], "string", None),
        (["a", 1, True, ["b"]], "string", ["a", "1", "true", '["b"]']),
        ([True, 1], "string", ["true", "1"]),
        ([2**62 + 1, 0.5], "string", [str(2**62 + 1), "0.5"]),
        ([1, 2**70], "string", ["1", str(2**70)]),
        ([[1], [{"a": None}]], "string", ["[1]", '[{"a":null}]']),
    ],
    ids=range(10),
)
def test_a_column_has_the_type_that_holds_all_of_its_values(
    stored, vftui, monkeypatch, values, kind, written
):
    monkeypatch.setattr(parquet, "GROUP_BYTES", 1)  # No group sees the values of another.
    stored("a", [({"x": value, "n": n}, [1]) for n, value in enumerate(values)])
    vftui("export", "a", "-o", "x.parquet")
    file = pyarrow.parquet.ParquetFile("x.parquet")
    column = file.read()["task.data.x"]
    assert (str(column.type), column.to_pylist()) == (kind, written or values)
    assert file.num_row_groups == len(values)


def test_parquet_and_pandas_are_one_table_with_true_types(stored, vftui):
    stored("a", [({"n": 1}, [0.5]), ({"n": 2}, [None])], reply="=A1\x1b")
    vftui("export", "a", "-o", "x.bin", "--format", "parquet")
    pandas.testing.assert_frame_equal(vf.open_run("a").to_pandas(), pandas.read_parquet("x.bin"))
    scored, errored = pyarrow.parquet.read_table("x.bin").to_pylist()
    names = (
        "reward",
        "rewards.correct",
        "truncated",
        "output_tokens",
        "cost_usd",
        "last_reply",
        "error.type",
    )
    assert repr([scored[name] for name in names]) == repr([0.5, 0.5, False, 96, 0.0012, "=A1\x1b", None])
    assert (errored["reward"], errored["error.message"]) == (None, "no network")


def test_a_filter_that_keeps_nothing_gives_the_same_columns(stored, vftui):
    stored("a", [({"n": 1}, [1])])
    vftui("export", "a", "-o", "all.parquet")
    vftui("export", "a", "-o", "none.parquet", "--where", "reward<0")
    whole, empty = map(pyarrow.parquet.read_table, ("all.parquet", "none.parquet"))
    assert (empty.num_rows, empty.column_names) == (0, whole.column_names)
    assert empty.schema.field("reward") == whole.schema.field("reward")


def test_a_task_that_a_live_run_gains_meanwhile_cannot_break_a_columns_type(tmp_path):
    run = StoredRun(tmp_path / "run", 1, data=lambda n: {"x": 1})
    with closing(run), RunReader(run.folder) as reader:
        chunks = parquet.parquet_chunks(reader, None)
        added = lifecycle.add_tasks([(2, "1", task_entry(1, None, {"x": "one"}))])
        run.transact(*added, lifecycle.add_rollouts([(2, 1, 0)]))
        table = pyarrow.parquet.read_table(io.BytesIO(b"".join(chunks)))
    assert table["task.data.x"].to_pylist() == [1]


@pytest.mark.parametrize("absent", ["pyarrow", "pandas"])
def test_without_the_extra_the_error_names_it(stored, vftui, monkeypatch, absent):
    stored("a", [({}, [1])])
    monkeypatch.setitem(sys.modules, absent, None)
    with pytest.raises(InputError, match=r"to_pandas\(\) needs vftui's 'data' extra"):
        vf.open_run("a").to_pandas()
    if absent == "pyarrow":
        with pytest.raises(InputError, match="Parquet needs vftui's 'data' extra"):
            vftui("export", "a", "-o", "x.parquet")
        assert not list(Path().glob("*x.parquet*"))
