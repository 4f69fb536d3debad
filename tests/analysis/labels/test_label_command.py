"""`vftui label`, the files that it reads, and labels in exports."""

import csv
import io
import json
from pathlib import Path

import pytest
import xlsxwriter

import vftui as vf
from tests.ui.runs import StoredRun
from vftui.analysis.export.records import FORMATS
from vftui.core.errors import InputError
from vftui.core.timing import Phase
from vftui.store import annotations
from vftui.store.annotations import Annotation
from vftui.store.reader import RunReader


@pytest.fixture
def folder(stored):
    return stored("run", [({"n": n}, [1, 0]) for n in range(2)])


def said(run="run"):
    return [
        (each["label"], *(note["text"] for note in each["notes"])) for each in vf.open_run(run).rollouts()
    ]


def table(text):
    return list(csv.DictReader(io.StringIO(text.removeprefix("\ufeff"))))


def save(rows, name="labels.csv"):
    with Path(name).open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return name


def test_labels_and_notes_are_given_changed_and_taken_back(folder, vftui):
    vftui("label", "run", "0-0", "fail", "--note", "-1 is wrong")
    vftui("label", "run", "0-0", "--note", "twice")
    vftui("label", "run", "0-1", "-0.5")
    vftui("label", "run", "uid-1-0", "pass")
    vftui("label", "run", "1-0", "none")
    for bad, why in (
        (["1-1"], "a label or --note"),
        (["9-0", "pass"], "no rollout"),
        (["1-1", "ok"], "'ok'"),
    ):
        with pytest.raises(InputError, match=why):
            vftui("label", "run", *bad)
    with pytest.raises(InputError, match="empty"):
        vftui("label", "run", "1-1", "pass", "--note", " ")
    assert said() == [("fail", "-1 is wrong", "twice"), (-0.5,), (None,), (None,)]
    assert [each["reward"] for each in vf.open_run("run").rollouts()] == [1, 0, 1, 0]


def test_a_live_run_of_several_evals_is_labelled(tmp_path, vftui):
    run, path = StoredRun(tmp_path / "run", 2, evals=[{"model": "a"}, {"model": "b"}]), str(tmp_path / "run")
    run.rollout(0).answer().score(1)
    run.rollout(0, eval_id=2).answer().score(1)
    active = run.rollout(1).answer().reach(Phase.RUNNING)
    run.commit()
    vftui("label", f"{path}:b", "0-0", "fail")
    vftui("label", path, "1-0", "--note", "slow")
    with pytest.raises(InputError, match="another eval"):
        vftui("label", f"{path}:b", "uid-0-0", "pass")
    with pytest.raises(InputError, match="has not ended"):
        vftui("label", path, "1-0", "pass")
    active.score(0)
    run.end()
    assert said(path) == [(None,), ("fail",), (None, "slow"), (None,)]


@pytest.mark.parametrize(
    "content",
    [
        "rollout,label,note\n0-0,pass,\n0-1,0.5,café\n1-0,,\n0-0,pass,\n".encode(),
        "My labels\r\n\r\nNote ; LABEL ; Rollout\r\n;TRUE; 0-0\r\ncafé;0,5;0-1\r\n;;\r\n".encode("utf-8-sig"),
        "id\tlabel\tnote\nuid-0-0\tPass\nuid-0-1\t.5\tcafé".encode("utf-16"),
    ],
)
def test_a_file_is_read_as_people_save_it(folder, vftui, content, caplog):
    Path("labels.csv").write_bytes(content)
    vftui("label", "run", "--from", "labels.csv")
    assert said() == [("pass",), (0.5, "café"), (None,), (None,)] and "taskset." not in caplog.text


def test_a_workbook_is_read(folder, vftui):
    with xlsxwriter.Workbook("labels.xlsx") as book:
        sheet = book.add_worksheet()
        for place, row in enumerate([("rollout", "label"), ("0-0", True), ("0-1", 2)]):
            sheet.write_row(place, 0, row)
    vftui("label", "run", "--from", "labels.xlsx")
    assert said()[:2] == [("pass",), (2,)]


@pytest.mark.parametrize(
    ("content", "why"),
    [
        ("rollout,label\n0-0,pass\n0-1,good\n7-0,fail", r"csv:3: 'good' is not a label.*\n.*csv:4: .*'7-0'"),
        ("rollout,label\n0-0,pass\n0-0,fail", r"csv:3: .*another label at labels.csv:2"),
        ("rollout,label\n0-0,pass\n01-Jan,fail", "csv:3: .*into a date"),
        ("rollout,label\n0-0,pass\n1/1/2027,fail", "csv:3: .*into a date"),
        ("rollout,label\n0-0,pass\n,fail", "csv:3: .*no rollout's id"),
        ("rollout,label\n0-0,pass\n0-1,fail,x", "csv:3: this row has 3 cells"),
        ('rollout,label\n0-0,pass\n0-1,"fail\n1-0,pass', "csv:3: a quoted cell"),
        ("rollout,verdict\n0-0,pass", "csv:1: there is no field 'label'"),
        ("0-0,pass", "csv:1: there is no field 'label'"),
        ("task,label\n0-0,pass", "no column 'rollout'"),
        ("rollout,label\n0-0,", "has no labels"),
        ("\0\1\2" * 99, "labels.csv"),
    ],
)
def test_one_bad_row_stores_nothing_and_is_named(folder, vftui, content, why):
    Path("labels.csv").write_text(content)
    with pytest.raises(InputError, match=why) as error:
        vftui("label", "run", "--from", "labels.csv")
    assert said() == [(None,)] * 4 and "taskset" not in str(error.value)


def test_an_export_goes_out_and_comes_back_with_labels(folder, vftui):
    rows = table(vftui("export", "run", "--format", "csv"))
    assert "label" not in rows[0]
    vftui("label", "run", "--from", save([row | {"label": "fail", "note": "=1+1"} for row in rows]))
    assert said() == [("fail", "=1+1")] * 4

    rows = table(vftui("export", "run", "--format", "csv"))
    assert rows[0]["note"] == "'=1+1"
    rows[1] |= {"label": "pass", "note": f"{rows[1]['note']}\nmore"}
    for _ in range(2):
        vftui("label", "run", "--from", save(rows))
    assert said()[:3] == [("fail", "=1+1"), ("pass", "=1+1", "more"), ("fail", "=1+1")]


def test_with_no_terminal_a_review_is_a_table_without_scores(folder, vftui):
    rows = table(vftui("review", "run", "-n", "3", "--seed", "4"))
    assert set(rows[0]) == {
        "rollout",
        "label",
        "note",
        "prompt",
        "expected",
        "reply",
        "transcript",
        "attempt",
    }
    assert len(rows) == 3 and rows[0]["prompt"].startswith("A train") and rows[0]["reply"] == "320 km."
    vftui("label", "run", "--from", save([row | {"label": "pass"} for row in rows[:2]]))
    vftui("review", "run", "-o", "again.csv")
    again = table(Path("again.csv").read_text())
    assert again == [*(row | {"label": "pass"} for row in rows[:2]), rows[2]]
    assert json.loads(vftui("agree", "run", "--json"))["random_labels"] == 2
    with pytest.raises(InputError, match="may hold labels"):
        vftui("review", "run", "-o", "again.csv")


def test_every_export_has_labels_notes_scans_and_the_cause(folder, vftui):
    import pyarrow.parquet

    vftui("label", "run", "0-1", "0.5", "--note", "close")
    scan = {"kind": "scan", "name": "cheated", "value": True, "text": "It did.", "trace": 0, "node": 1}
    annotations.add(folder, [Annotation(rollout_id=2, attempt=1, author="m", **scan)])
    first, record, *_ = map(json.loads, vftui("export", "run").splitlines())
    assert (first["cause"], first["scans"], record["cause"], record["label"]) == (None, {}, "wrong", 0.5)
    assert record["scans"] == {
        "cheated": {"value": True, "reason": "It did.", "model": "m", "trace": 0, "node": 1}
    }
    cells = {"label": 0.5, "note": "close", "scans.cheated": True, "scans.cheated.reason": "It did."}
    cells["cause"] = "wrong"
    assert vf.open_run("run").to_pandas().iloc[1][list(cells)].to_dict() == cells
    row = table(vftui("export", "run", "--format", "csv"))[1]
    assert [row[name] for name in cells] == ["0.5", "close", "true", "It did.", "wrong"]

    with RunReader(folder) as reader:
        chunks = FORMATS["parquet"](reader, None)
        vftui("label", "run", "1-1", "pass")  # Too late for a column of numbers.
        written = pyarrow.parquet.read_table(io.BytesIO(b"".join(chunks)))
    assert written["label"].to_pylist() == [None, 0.5, None, None]
    assert list(vf.open_run("run").to_pandas()["label"].dropna()) == ["0.5", "pass"]


def test_a_note_that_was_made_longer_is_stored_as_written(folder, vftui):
    for note in ("Wrong", "Wrong unit, I thought", "Wrong\nWrong unit, I thought\nIt is fine"):
        vftui("label", "run", "--from", save([{"rollout": "0-0", "label": "pass", "notes": note}]))
    assert said()[0] == ("pass", "Wrong", "Wrong unit, I thought", "It is fine")
    with pytest.raises(InputError, match=r"is of another run.* remove 'b7e558841b-' from each id"):
        vftui("label", "run", "--from", save([{"rollout": "b7e558841b-1-0", "label": "pass"}]))
