import datetime
import gzip
import json
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
from pydantic import ValidationError

from vftui.core.errors import InputError
from vftui.tasksets.dataset.config import DatasetConfig
from vftui.tasksets.dataset.taskset import DatasetTaskset

ROWS = [
    {"prompt": 'Café, "x";\ny\u2028z', "answer": 0, "topic": "a"},
    {"prompt": "Two?", "answer": 2.5, "topic": "b"},
]
CLEAN = [{"idx": idx, **row, "answer": str(row["answer"])} for idx, row in enumerate(ROWS)]
CSV = 'prompt,answer,topic\n"Café, ""x"";\ny\u2028z",0,a\nTwo?,2.5,b\n'


def jsonl(*rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def select(path, num_tasks=None, shuffle=False, **keys):
    return DatasetTaskset(DatasetConfig(path=str(path), **keys)).select(num_tasks, shuffle)


def data_of(tasks):
    return [task.data.model_dump(mode="json", exclude_defaults=True) for task in tasks]


@pytest.fixture
def load(tmp_path):
    def load(content, name="rows.jsonl", **keys):
        content = jsonl(content) if isinstance(content, dict) else content
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return select(tmp_path / name, **keys)

    return load


SAVED = {
    "clean.jsonl": (jsonl(*ROWS), {}),
    "windows.JSONL": ("\ufeff" + jsonl(*ROWS).replace("\n", "\r\n\r\n"), {}),
    "packed.jsonl.gz": (gzip.compress(jsonl(*ROWS).encode()), {}),
    "lines.json": (jsonl(*ROWS), {}),
    "list.json": (json.dumps(ROWS, indent=2), {}),
    "wrapped.json": (json.dumps({"version": 1, "data": ROWS}), {}),
    "splits.json": (json.dumps({"train": [{}], "test": ROWS}), {"split": "test"}),
    "clean.csv": (CSV, {}),
    "excel.csv": ("\ufeff" + CSV.replace("\n", "\r\n") + ",,\r\n", {}),
    "spaced.csv": (CSV.replace(",2.5,b", ", 2.5 , b "), {}),
    "mac.csv": (CSV.replace("\n", "\r"), {}),
    "titled.csv": ("My questions,,\n\n" + CSV.replace("prompt,answer", "Prompt , ANSWER"), {}),
    "semicolons.csv": ('sep=;\nprompt;answer;topic;\n"Café, ""x"";\ny\u2028z";0;a;\nTwo?;2.5;b;\n', {}),
    "tabs.tsv": ('prompt\tanswer\ttopic\n"Café, ""x"";\ny\u2028z"\t0\ta\nTwo?\t2.5\tb', {}),
    "wide.txt": (CSV.encode("utf-16"), {"format": "csv", "encoding": "utf-16"}),
}


@pytest.mark.parametrize("name", SAVED)
def test_every_way_of_saving_gives_the_same_tasks(load, name):
    content, keys = SAVED[name]
    assert data_of(load(content, name, **keys)) == CLEAN


GOOD = jsonl(ROWS[1])
REFUSED = [
    ("a.jsonl", GOOD + "\n{oops\n", {}, r"a\.jsonl:3: not valid JSON"),
    ("a.jsonl", "[" * 100_000, {}, "nested too deeply"),
    ("a.jsonl", "\n", {}, "has no rows"),
    ("a.json", '[\n{"a": 1},\n{"a" 2}]', {}, r"a\.json:3: not valid JSON"),
    ("a.json", json.dumps({"train": ROWS, "test": ROWS}), {}, "one of: train, test"),
    ("a.csv", CSV + "Total,2.5,\n", {}, ":5: this looks like a row of totals"),
    ("a.csv", CSV + "a, b,1,c\n", {}, ":5: this row has 4 cells"),
    ("a.csv", CSV + '"open,1,c\nq,2,c\n', {}, ":5: a quoted cell"),
    ("a.csv", "prompt,answer,answer\nq,1,2\n", {}, "two columns are named 'answer'"),
    ("a.csv", "question;answer\nq;1\n", {}, "Found: question, answer"),
    ("a.csv", "prompt,answer\nq,1\né,2".encode("cp1252"), {}, ":3: not utf-8 text.*encoding"),
    ("a.csv", CSV.encode("utf-16"), {}, "not utf-8 text.*utf-16"),
    ("a.csv.gz", gzip.compress(CSV.encode())[:-12], {}, "incomplete gzip"),
    ("a.xlsx", "PK", {}, "cannot tell the format"),
]


@pytest.mark.parametrize(("name", "content", "keys", "message"), REFUSED, ids=[case[3] for case in REFUSED])
def test_a_bad_file_is_refused_by_its_cause(load, name, content, keys, message):
    with pytest.raises(InputError, match=message):
        load(content, name, **keys)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"encoding": "base64"}, "text encoding"),
    ],
)
def test_keys_that_cannot_work_are_refused(keys, message):
    with pytest.raises(ValidationError, match=message):
        DatasetConfig(path="a.csv", **keys)


def test_only_the_rows_taken_are_read(load):
    assert len(load(GOOD * 5 + "broken", num_tasks=5)) == 5


def test_parquet(load, tmp_path):
    pyarrow = pytest.importorskip("pyarrow", reason="needs the data extra")
    parquet = pytest.importorskip("pyarrow.parquet")
    rows = [{**row, "day": datetime.date(2024, 1, 2)} for row in ROWS]
    parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / "a.parquet")
    assert data_of(select(tmp_path / "a.parquet")) == [{**row, "day": "2024-01-02"} for row in CLEAN]
    with pytest.raises(InputError, match="not a readable Parquet file"):
        load("text", "b.parquet")


def test_a_url_is_downloaded_once(tmp_path, monkeypatch):
    monkeypatch.setenv("VFTUI_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (tmp_path / "a.csv").write_bytes(b"prompt,answer\nold,1\n")
    (tmp_path / "page.csv").write_bytes(b"\n<!DOCTYPE html><html>")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        site = f"http://127.0.0.1:{server.server_port}"
        url = f"{site}/a.csv?download=1"
        select(url)
        (tmp_path / "a.csv").write_bytes(CSV.encode())
        assert select(url)[0].data.prompt == "old"
        assert data_of(select(url, refresh=True)) == CLEAN
        for name, message in (("gone.csv?token=x", r"gone\.csv: HTTP 404"), ("page.csv", "is a web page")):
            with pytest.raises(InputError, match=message):
                select(f"{site}/{name}")
        server.shutdown()
    with pytest.raises(InputError, match="cannot download"):
        select(url, refresh=True)
    assert data_of(select(url)) == CLEAN
