import datetime
import gzip
import io
import json
import logging
import os
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
import xlsxwriter
from pydantic import ValidationError

from tests.support import ROOT, data_file
from vftui.core.errors import InputError
from vftui.tasksets.dataset import download as progress
from vftui.tasksets.dataset import rows as decoding
from vftui.tasksets.dataset.config import DatasetConfig
from vftui.tasksets.dataset.formats import workbooks
from vftui.tasksets.dataset.rows import read_rows
from vftui.tasksets.dataset.taskset import DatasetTaskset

ROWS = [
    {"prompt": 'Café, "x";\ny\u2028z', "answer": 0, "topic": "a"},
    {"prompt": "Two?", "answer": 2.5, "topic": "b"},
]
CLEAN = [{"idx": idx, **row, "answer": str(row["answer"])} for idx, row in enumerate(ROWS)]
CSV = 'prompt,answer,topic\n"Café, ""x"";\ny\u2028z",0,a\nTwo?,2.5,b\n'
CASES = ROOT / "tests/cases/files"
COLUMNS = {"columns": ["prompt", "answer", "topic"]}
BARE = CSV.partition("\n")[2]
CELLS = [list(ROWS[0]), *(list(row.values()) for row in ROWS)]


def workbook(*, hidden=(), edit=None, **sheets):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"in_memory": True}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, cells in enumerate(rows):
                sheet.write_row(number, 0, cells)
            if name in hidden:
                sheet.hide()
        if edit:
            edit(book, sheet)
    return file.getvalue()


def zipped(parts):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return file.getvalue()


def rows_in(path, **keys):
    return list(read_rows(DatasetConfig(path=str(path), **keys)))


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


@pytest.fixture
def read(tmp_path):
    def read(content, name="a.csv", **keys):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return rows_in(tmp_path / name, **keys)

    return read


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
    "mac.jsonl": (jsonl(*ROWS).replace("\n", "\r"), {}),
    "mac.csv": (CSV.replace("\n", "\r"), {}),
    "titled.csv": ("My questions,,\n\n" + CSV.replace("prompt,answer", "Prompt , ANSWER"), {}),
    "semicolons.csv": ('sep=;\nprompt;answer;topic;\n"Café, ""x"";\ny\u2028z";0;a;\nTwo?;2.5;b;\n', {}),
    "tabs.tsv": ('prompt\tanswer\ttopic\n"Café, ""x"";\ny\u2028z"\t0\ta\nTwo?\t2.5\tb', {}),
    "wide.txt": (CSV.encode("utf-16"), {"format": "csv", "encoding": "utf-16"}),
    "unicode.txt": (CSV.encode("utf-16"), {}),
    "wide.jsonl.gz": (gzip.compress(jsonl(*ROWS).encode("utf-32")), {}),
    "wide.json": (json.dumps(ROWS, ensure_ascii=False).encode("utf-16-be"), {}),
    "joined.jsonl": ("".join("\ufeff" + jsonl(row) for row in ROWS), {}),
    "joined.csv": (CSV.replace("Two?", "\ufeffPrompt,answer,topic\nTwo?"), {}),
    "bare.csv": (BARE, COLUMNS),
    "bare.tab": ('\n"Café, ""x"";\ny\u2028z"\t0\ta\t\nTwo?\t2.5\tb\t\n', COLUMNS),
    "not-bare.csv": ("A title\n" + CSV.replace("prompt", "Prompt "), COLUMNS),
    "clean.xlsx": (workbook(Sheet1=CELLS, Sheet2=[]), {}),
    "titled.xlsm": (workbook(S=[[], ["", "A title"], [], *(["", *row] for row in CELLS), [], ["", " "]]), {}),
    "noted.xlsx": (workbook(Notes=[["Read me"]], Old=CELLS[:2], New=CELLS, hidden=["Old"]), {}),
    "named.xlsx": (workbook(Old=CELLS[:2], New=CELLS), {"sheet": "new"}),
    "bare.xlsx": (workbook(Notes=[["Read me"]], S=CELLS[1:]), COLUMNS),
    "not-bare.xlsx": (workbook(S=CELLS), COLUMNS),
    "packed.xlsx.gz": (gzip.compress(workbook(S=CELLS)), {}),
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
    (
        "a.csv",
        "prompt,answer\nq,1\né,2".encode("cp1252"),
        {"encoding": "utf-8"},
        ":3: not utf-8 text.*encoding",
    ),
    ("a.csv", CSV.encode("utf-16"), {"encoding": "utf-8"}, "not utf-8 text.*utf-16"),
    ("a.csv.gz", gzip.compress(CSV.encode())[:-12], {}, "incomplete gzip"),
    ("a.docx", "PK", {}, "cannot tell the format"),
    ("a.csv", workbook(S=CELLS), {}, "does not look like text.*spreadsheetml.*taskset.format"),
    ("a.csv", BARE, {}, r"a\.csv:1: .*no header row.*taskset\.columns"),
    ("a.csv", BARE, {"columns": ["prompt", "answer"]}, "has 3 cells, but taskset.columns names 2"),
    ("a.csv", "q,1\n", COLUMNS, "has 2 cells, but taskset.columns names 3"),
    ("a.csv", BARE, {"columns": ["q", "answer", "t"]}, "taskset.columns: there is no field 'prompt'"),
    ("a.csv", "answer,prompt,topic\n1,q,a\n", COLUMNS, ":1: this row is a header"),
    ("a.csv", "Price?;2,5\n", {"columns": ["prompt", "answer"]}, "',' or ';'. Set taskset.delimiter"),
    ("a.tsv", 'prompt\tanswer\n"Hi" is how long?\t2\n', {}, ":2: .*taskset.quotes = false"),
    ("a.csv", CSV, {"sheet": "S"}, "has no sheets"),
    ("a.jsonl", GOOD, COLUMNS, "Remove taskset.columns"),
    ("a.xlsx", "PK", {}, "not a readable workbook"),
    ("a.xls", CSV, {}, 'not a readable workbook.*format = "csv"'),
    ("a.xlsx", zipped({"word/document.xml": "<a/>"}), {}, "is not a readable workbook"),
    ("a.xlsx", workbook(S=[]), {}, "xlsx has no rows"),
    ("a.xlsx", workbook(S=CELLS[1:]), {}, r"a\.xlsx \(S\), row 1: .*taskset\.columns"),
    ("a.xlsx", workbook(A=CELLS, N=[["n"]], B=CELLS), {}, "several sheets have .* one of: A, B"),
    ("a.xlsx", workbook(A=[["a"]], B=[["b"]]), {}, "no sheet has the columns prompt.* one of: A, B"),
    (
        "a.xlsx",
        workbook(N=[["Read me"]], Quiz=[["Title"], ["prompt", "Right"]]),
        {},
        r"\(Quiz\), row 2: .*no field 'answer'.*Found: prompt, Right.*answer_field.*sheets are: N, Quiz",
    ),
    ("a.xlsx", workbook(Test=CELLS), {"sheet": "Tests"}, "Did you mean 'Test'"),
    ("a.xlsx", workbook(S=[*CELLS, [], ["Total", 2.5]]), {}, "row 5: this looks like a row of totals"),
]


@pytest.mark.parametrize(("name", "content", "keys", "message"), REFUSED, ids=[case[3] for case in REFUSED])
def test_a_bad_file_is_refused_by_its_cause(load, name, content, keys, message):
    with pytest.raises(InputError, match=message):
        load(content, name, **keys)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"encoding": "base64"}, "text encoding"),
        ({"columns": ["a", "a"]}, "names 'a' twice"),
    ],
)
def test_keys_that_cannot_work_are_refused(keys, message):
    with pytest.raises(ValidationError, match=message):
        DatasetConfig(path="a.csv", **keys)


def test_only_the_rows_taken_are_read(load):
    assert len(load(GOOD * 5 + "broken", num_tasks=5)) == 5


@pytest.mark.parametrize(
    ("name", "content"),
    [
        *(
            ("a.jsonl", f"{GOOD}{bad}\n{GOOD}")
            for bad in ("{oops", "[1]", "7", '{"a": ' + "[" * 300 + "]" * 300 + "}")
        ),
        ("a.json", json.dumps([ROWS[1], 7, ROWS[1]])),
        *(
            ("a.csv", f"prompt,answer\nTwo?,2\n{bad}\nTwo?,2\n")
            for bad in ("a, b,1", "Total,2", '"Hi" is how long?,2')
        ),
    ],
    ids=lambda value: value[-24:],
)
def test_the_fault_of_one_row_stays_with_that_row(read, name, content):
    before, bad, after = read(content, name)
    assert (before.error, after.error, after.values["prompt"]) == (None, None, "Two?")
    assert str(bad.error).startswith(f"{bad.where}: ")


def test_a_quote_that_hides_where_rows_start_is_a_fault_of_the_file(read):
    with pytest.raises(InputError, match=":2: a quoted cell"):
        read('prompt,answer\n"a "b" c\nd",1\nq,2\n')


def test_a_row_says_what_parts_its_cells(read):
    assert read("prompt;answer\nq;1\n")[0].delimiter == ";"
    assert read(workbook(S=CELLS), "a.xlsx")[0].delimiter == ""
    assert read(GOOD, "a.jsonl")[0].delimiter is None


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1252", "“What’s ½ of £5?” – Zoë"),
        ("mac_roman", "Où est le théâtre à Noël ?"),
        ("cp850", "Wie groß ist die Fläche? Zwölf Äpfel"),
        ("cp1250", "Ile jabłek zostało? Żółć gęś"),
        ("cp1251", "Какая столица России?"),
        ("cp932", "りんごは何個ありますか。C:\\a ~"),
        ("gbk", "中国的首都是哪里?"),
        ("cp949", "한국의 수도는 어디입니까?"),
        ("utf-16", "日本の首都は?"),
    ],
)
def test_another_encoding_is_found_and_named(read, caplog, encoding, text):
    content = f"prompt,answer\r\n{text},1\r\n".encode(encoding)
    assert read(content)[0].values["prompt"] == text
    (warning,) = caplog.messages
    assert "a.csv is read as " in warning
    assert text[:6] in warning
    assert read(content, encoding=encoding)[0].values["prompt"] == text
    assert caplog.messages == [warning]


@pytest.mark.parametrize("before", [0, 8000])
@pytest.mark.parametrize("text", ["é", "😀", "東京", "1+AOkA6QDp-", "~{<:Ky~}"])
def test_utf_8_is_never_taken_for_something_else(read, caplog, before, text):
    rows = read("prompt,answer\n" + "How many metres is the track?,1200\n" * before + f"q,{text}")
    assert (rows[-1].values["answer"], caplog.messages) == (text, [])


def test_a_page_in_a_prompt_does_not_change_the_text(read):
    text = "<meta charset='shift_jis'> a\\b ~"
    assert read(f"prompt,answer\n{text},1\n")[0].values["prompt"] == text


def test_an_accent_far_into_a_file_is_read_or_refused_but_never_lost(read, monkeypatch):
    text = "prompt,answer\n" + "How many metres is the track?,1200\n" * 8000 + "Café?,1\n"
    assert read(text.encode("cp1252"))[-1].values["prompt"] == "Café?"
    monkeypatch.setattr(decoding, "EXAMINED_BYTES", 1000)
    assert read(text)[-1].values["prompt"] == "Café?"
    with pytest.raises(InputError, match=r":8002: not utf-8 text.*taskset\.encoding"):
        read(text.encode("cp1252"))


def test_a_pipe_is_read(tmp_path):
    os.mkfifo(pipe := tmp_path / "a.csv")
    threading.Thread(target=pipe.write_bytes, args=(CSV.encode(),), daemon=True).start()
    assert data_of(select(pipe)) == CLEAN


@pytest.mark.parametrize("name", ["cp1252.csv", "unicode.txt"])
def test_what_excel_saves_needs_no_setting(name):
    assert [
        (task.data.prompt, task.data.answer) for task in select(CASES / name, prompt_field="question")
    ] == [
        ("What does a pen cost in €? Café", "2.5"),
        ("How many metres is the track?", "1200"),
    ]


EXAM = {"choices_field": list("ABCD"), "match": "choice"}
EXAM_COLUMNS = ["prompt", *"ABCD", "answer"]


def test_a_table_with_no_header_runs_once_its_columns_are_named():
    with pytest.raises(InputError, match=r"no header row.*taskset\.columns"):
        select(CASES / "headerless.csv", **EXAM)
    tasks = select(CASES / "headerless.csv", columns=EXAM_COLUMNS, **EXAM)
    assert [task.data.answer for task in tasks] == ["B", "C"]


def test_real_tables_with_no_header():
    exam = rows_in(data_file("mmlu-anatomy-test.csv"), columns=EXAM_COLUMNS, **EXAM)
    sums = rows_in(data_file("mgsm-de.tsv"), columns=["prompt", "answer"])
    assert (len(exam), {row.values["answer"] for row in exam}) == (135, set("ABCD"))
    assert (len(sums), sums[2].values["answer"], sums[2].delimiter) == (250, "70000", "\t")
    assert not any(row.error for row in exam + sums)


@pytest.mark.parametrize(
    ("content", "first"),
    [
        ("Red, or blue?\t1\n", "Red, or blue?"),
        ("Red, or blue?;1\nGreen?;2\n", "Red, or blue?"),
        ('He said "no"\t1\nA 5" nail\t2\n', 'He said "no"'),
        ('"' + "a\tb\n" * 30 + '",1\n', "a\tb\n" * 30),
    ],
    ids=["tab", "semicolon", "plain quotes", "long cell"],
)
def test_the_delimiter_is_found_with_no_header(read, content, first):
    assert read(content, columns=["prompt", "answer"])[0].values == {"prompt": first, "answer": "1"}


def test_a_cell_of_a_workbook_is_the_text_that_a_person_would_type(read):
    cases = [
        (18.0, None, "18"),
        (0.7 + 0.1, None, "0.8"),
        (-0.00005, None, "-0.00005"),
        (1.6e-19, None, "1.6e-19"),
        (6.02e23, None, "6.02e+23"),
        (1234567890123456, None, "1234567890123456"),
        (1200.5, "#,##0.00", "1200.5"),
        (0.5, "0%", "50%"),
        (0.07, "0.00%", "7%"),
        (-0.125, "0%;[Red]-0%", "-12.5%"),
        (12, "0%", "1200%"),
        (2 / 3, "0.0%", "66.7%"),
        (25, '0"%"', "25"),
        ("n/a", "0%", "n/a"),
        ("007", None, "007"),
        (False, None, "FALSE"),
        (datetime.date(2024, 4, 3), "d-mmm", "2024-04-03"),
        (datetime.datetime(2024, 4, 3, 9, 30), "yyyy-mm-dd hh:mm", "2024-04-03T09:30:00"),
        (datetime.time(9, 30), "hh:mm", "09:30:00"),
        (1.5, "[h]:mm", "36:00:00"),
        ('<c t="e">', None, '<c t="e">'),
    ]

    def edit(book, sheet):
        for number, (value, style, _) in enumerate(cases, 1):
            sheet.write_row(number, 0, ["q", value], style and book.add_format({"num_format": style}))
        for number, result in enumerate([2, "#N/A", "#DIV/0!"], len(cases) + 1):
            sheet.write(number, 0, "q")
            sheet.write_formula(number, 1, "=A1", None, result)

    rows = read(workbook(S=[["prompt", "answer"]], edit=edit), "a.xlsx")
    assert [row.values["answer"] for row in rows] == [*(case[2] for case in cases), "2", "#N/A", "#DIV/0!"]


def test_a_formula_in_a_percent_cell_is_a_percentage(read):
    def edit(book, sheet):
        sheet.write_formula("B2", "=1/4", book.add_format({"num_format": 9}), 0.25)

    (row,) = read(workbook(S=[["prompt", "answer"], ["q"]], edit=edit), "a.xlsx")
    assert row.values["answer"] == "25%"


def test_a_cell_merged_over_rows_belongs_to_each(read):
    cells = [[], ["", *CELLS[0]], ["", "a", 1], ["", "b", 2], [], ["", "c", 3]]
    rows = read(workbook(S=cells, edit=lambda _, sheet: sheet.merge_range("D3:D5", "sums")), "a.xlsx")
    assert [row.values["topic"] for row in rows] == ["sums", "sums", ""]


def ods_cell(text, attributes=""):
    return (
        f'<table:table-cell office:value-type="string"{attributes}><text:p>{text}</text:p></table:table-cell>'
    )


def ods_row(*cells, attributes=""):
    return f"<table:table-row{attributes}>{''.join(cells)}</table:table-row>"


def ods(**sheets):
    tables = (
        f'<table:table table:name="{name}">{"".join(rows)}</table:table>' for name, rows in sheets.items()
    )
    parts = {
        "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
        "META-INF/manifest.xml": "<manifest:manifest/>",
        "content.xml": f"<office:spreadsheet>{''.join(tables)}</office:spreadsheet>",
    }
    return zipped(parts)


def test_an_open_document_sheet(read):
    rows = [
        ods_row(ods_cell("prompt"), ods_cell("answer")),
        ods_row(ods_cell("a"), '<table:table-cell office:value-type="float" office:value="18"/>'),
        ods_row(ods_cell("b"), ods_cell("#N/A", ' office:string-value="" calcext:value-type="error"')),
        ods_row(
            ods_cell("c"),
            '<table:table-cell office:value-type="percentage" office:value="0.333333333333333">'
            "<text:p>33,3 %</text:p></table:table-cell>",
        ),
    ]
    assert [row.values["answer"] for row in read(ods(S=rows), "a.ods")] == ["18", "#N/A", "33.3%"]


def test_a_cell_merged_over_rows_belongs_to_each_in_an_open_document_sheet(read):
    margin, covered = '<table:table-cell table:number-columns-repeated="2"/>', "<table:covered-table-cell/>"
    notes = [ods_row(margin, margin, ods_cell("note", ' table:number-rows-spanned="9"'))]
    rows = [
        ods_row(margin, attributes=' table:number-rows-repeated="2"'),
        ods_row(margin, ods_cell("prompt"), ods_cell("answer"), ods_cell("topic")),
        ods_row(margin, ods_cell("a"), ods_cell("yes", ' table:number-rows-spanned="3"'), ods_cell("one")),
        ods_row(margin, ods_cell("b"), covered, ods_cell("two", ' table:number-rows-spanned="2"')),
        ods_row(margin, ods_cell("c"), covered, covered),
        ods_row(margin, ods_cell("d"), ods_cell("no")),
    ]

    found = [(row.values["answer"], row.values["topic"]) for row in read(ods(Notes=notes, S=rows), "a.ods")]

    assert found == [("yes", "one"), ("yes", "two"), ("yes", "two"), ("no", "")]


def test_a_workbook_that_unpacks_to_too_much_is_refused(read, monkeypatch):
    monkeypatch.setattr(workbooks, "MAX_UNPACKED_BYTES", 1 << 20)
    with pytest.raises(InputError, match="unpacks to over 1 MB"):
        read(zipped({"xl/sharedStrings.xml": " " * (2 << 20)}), "a.xlsx")


SENTIMENT = {"_type": "ClassLabel", "names": ["negative", "positive"]}


@pytest.fixture
def read_labelled(tmp_path):
    pyarrow = pytest.importorskip("pyarrow", reason="needs the data extra")
    parquet = pytest.importorskip("pyarrow.parquet")

    def read(rows, features, **keys):
        table = pyarrow.Table.from_pylist([{"prompt": "q", **row} for row in rows])
        noted = {"huggingface": json.dumps({"info": {"features": features}})}
        parquet.write_table(table.replace_schema_metadata(noted), tmp_path / "a.parquet")
        return rows_in(tmp_path / "a.parquet", **keys)

    return read


def test_labels_arrive_as_their_names_at_any_depth(read_labelled):
    features = {
        "answer": SENTIMENT,
        "tags": {"_type": "List", "feature": SENTIMENT},
        "spans": [{"kind": SENTIMENT, "at": {"_type": "Value", "dtype": "int64"}}],
        "old": {"_type": "Sequence", "feature": {"kind": SENTIMENT}},
        "unused": SENTIMENT,
    }
    stored = {
        "answer": 1,
        "tags": [0, 1],
        "spans": [{"kind": 0, "at": 1}],
        "old": {"kind": [1]},
        "unused": -1,
    }
    (row,) = read_labelled([stored], features)
    assert row.values == {
        "prompt": "q",
        "answer": "positive",
        "tags": ["negative", "positive"],
        "spans": [{"kind": "negative", "at": 1}],
        "old": {"kind": ["positive"]},
        "unused": -1,
    }
    assert (row.values["answer"].number, row.error) == (1, None)


@pytest.mark.parametrize(
    ("hidden", "feature"),
    [(-1, SENTIMENT), ([-1], [SENTIMENT]), (-1.0, {"_type": "Value"}), ("", {"_type": "Value"})],
)
def test_hidden_labels_are_refused_only_if_they_are_used(read_labelled, hidden, feature):
    rows, features = [{"answer": hidden}] * 2, {"answer": feature}
    with pytest.raises(InputError, match=r"the labels are hidden.*'answer'.*Set taskset\.path"):
        read_labelled(rows, features)
    assert [row.error for row in read_labelled(rows, features, match="none")] == [None, None]


def test_one_missing_label_is_the_fault_of_its_row(read_labelled):
    missing, there = read_labelled([{"answer": -1}, {"answer": 0}], {"answer": SENTIMENT})
    assert "row 1: field 'answer' is -1, so it has no label" in str(missing.error)
    assert (there.values["answer"], there.error) == ("negative", None)


def test_parquet(load, tmp_path):
    pyarrow = pytest.importorskip("pyarrow", reason="needs the data extra")
    parquet = pytest.importorskip("pyarrow.parquet")
    rows = [{**row, "day": datetime.date(2024, 1, 2)} for row in ROWS]
    parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / "a.parquet")
    assert data_of(select(tmp_path / "a.parquet")) == [{**row, "day": "2024-01-02"} for row in CLEAN]
    with pytest.raises(InputError, match="not a readable Parquet file"):
        load("text", "b.parquet")


def test_a_url_is_downloaded_once(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(progress, "_REPORT_SECONDS", 0)
    caplog.set_level(logging.INFO, "vftui.progress")
    monkeypatch.setenv("VFTUI_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (tmp_path / "a.csv").write_bytes(b"prompt,answer\nold,1\n")
    (tmp_path / "page.csv").write_bytes(b"\n<!DOCTYPE html><html>")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        site = f"http://127.0.0.1:{server.server_port}"
        url = f"{site}/a.csv?download=1"
        select(url)
        assert caplog.messages == [f"downloading {site}/a.csv", f"downloading 0.0/0.0 MB of {site}/a.csv"]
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
