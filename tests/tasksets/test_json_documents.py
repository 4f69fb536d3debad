import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vftui.core.errors import InputError
from vftui.tasksets.dataset.config import DatasetConfig
from vftui.tasksets.dataset.formats import json_files as json_reader
from vftui.tasksets.dataset.formats.json_files import json_rows
from vftui.tasksets.dataset.taskset import DatasetTaskset

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)
ROWS = st.lists(st.dictionaries(st.text(), VALUES, max_size=3), min_size=1, max_size=4)


@given(ROWS, st.floats(), st.sampled_from([None, 1]), st.integers(1, 40), st.booleans())
def test_rows_are_the_same_wherever_the_reads_end(rows, number, indent, size, wrapped):
    document = {"version": number, "tags": [1, {}], "rows": rows, "more": {"a": [{}]}} if wrapped else rows
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_reader, "_READ_CHARS", size)
        read = json_rows(io.StringIO(json.dumps(document, indent=indent)), "a.json", None)
        assert [row.values for row in read] == rows


@pytest.mark.parametrize("ending", ['{"a": 1}', '{"a": 1},]', '{"a": tru}]', '{"a": "x', "{} {}]", "{}] x"])
@pytest.mark.parametrize("between", [",\n", ", "])
def test_a_fault_far_into_a_document_is_placed_as_a_whole_parse_would(ending, between):
    text = "[" + (json.dumps({"prompt": "x" * 1000}) + between) * 200 + ending
    with pytest.raises(json.JSONDecodeError) as whole:
        json.loads(text)
    # Python 3.13 points at a trailing comma, and earlier ones at the bracket after it.
    column = r"\d+" if ",]" in ending else whole.value.colno
    with pytest.raises(
        InputError, match=rf"^a\.json:{whole.value.lineno}: not valid JSON: .*column {column},"
    ):
        next(json_rows([text], "a.json", None))


@pytest.mark.parametrize(("name", "form"), [("a.jsonl", "%s\n"), ("a.json", '{"rows": [%s]}')])
def test_a_row_may_nest_as_deeply_as_the_limit(tmp_path, name, form):
    def load(depth):
        deep = "[" * (depth - 1) + "1" + "]" * (depth - 1)
        (tmp_path / name).write_text(form % f'{{"prompt": "p", "answer": "a", "deep": {deep}}}')
        [task] = DatasetTaskset(DatasetConfig(path=str(tmp_path / name))).select()
        return json.dumps(task.data.deep) == deep

    assert load(200)
    for depth in (201, 250, 600, 100_000):
        with pytest.raises(
            InputError, match=r"a\.json.*1: .*nested too deeply, past the limit of 200 levels"
        ):
            load(depth)
