import json
from pathlib import Path

import pytest

from vftui.core.errors import InputError
from vftui.core.text import clean, json_line


@pytest.mark.parametrize("name", ["x.arrow", "x.pdf", "x.md", "x.XLSX", "x.tsv", "x.csv.gz", "x.json"])
def test_a_suffix_of_another_format_is_refused_with_the_choices(stored, vftui, name):
    stored("a", [({}, [1.0])])
    with pytest.raises(InputError, match=r"does not write \.\w+ files.*\.jsonl.*\.csv"):
        vftui("export", "runs/a", "-o", name)
    assert not Path(name).exists()


def test_the_suffix_gives_the_format_unless_one_is_named(stored, vftui):
    stored("a", [({}, [1.0])])
    for name in ("x.CSV", "x.jsonl", "x.txt"):
        vftui("export", "runs/a", "-o", name)
    vftui("export", "runs/a", "-o", "x.json", "--format", "atif")
    assert Path("x.CSV").read_text("utf-8-sig").startswith('"id","task.idx"')
    assert [json.loads(Path(name).read_text())["reward"] for name in ("x.jsonl", "x.txt")] == [1, 1]
    assert json.loads(Path("x.json").read_text())["extra"]["reward"] == 1
    with pytest.raises(InputError, match=r"does not write \.xlsx"):
        vftui("export", "runs/a", "-o", "x.xlsx", "--format", "csv")


@pytest.mark.parametrize(("name", "form"), [("x.html", "jsonl"), ("x.parquet", "csv"), ("x.csv", "parquet")])
def test_a_name_must_not_promise_another_format_than_the_one_named(stored, vftui, name, form):
    stored("a", [({}, [1.0])])
    with pytest.raises(InputError, match=f"cannot hold --format {form}"):
        vftui("export", "runs/a", "-o", name, "--format", form)
    assert not Path(name).exists()


def test_a_line_escapes_exactly_the_characters_that_could_end_it_or_steer_a_terminal():
    text = "".join(map(chr, range(0x20, 0x2100)))
    line = json_line(text).decode()
    assert json.loads(line) == text
    assert sorted(map(ord, set(text) - set(line))) == [*range(0x7F, 0xA0), 0x2028, 0x2029]


def test_cleaning_finds_each_control_character_beside_other_text():
    for character in map(chr, range(0x10000)):
        assert clean(f"é{character}") == clean(f"é{character}\0")[:-1]
