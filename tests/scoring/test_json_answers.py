import json

import pytest
from pydantic import BaseModel

from tests.endpoint import Endpoint
from vftui.core.errors import InputError
from vftui.tasks.answers.json_answers import find_json, load_schema, read_object, same_json


@pytest.mark.parametrize(
    ("reply", "value"),
    [
        (" 42 ", 42),
        ("null", None),
        ('{"a": "</think> ```"}', {"a": "</think> ```"}),
        ('<think>{"a": 0}</think>\n"text"', "text"),
        ('Draft:\n```json\n{"a": 1}\n```\nFinal:\n```\n{"a": 2}\n```\nNot {"a": 3}.', {"a": 2}),
        ("Here:\r\n```json\r\ntrue\r\n```", True),
        ('```python\nprint({"a": 1})\n```\nIt prints {"a": 2}', {"a": 2}),
        ('Sure! ```json {"a": 1}```', {"a": 1}),
        ('It\'s {"a": 1}, or rather {"a": {"b": [2, "}"]}}.', {"a": {"b": [2, "}"]}}),
        ('{"a": 1} as in [1] and [2, 3].\n\n[1] Smith', {"a": 1}),
        ('{"a": 1}\nSource: [1]', {"a": 1}),
        ("Per [1], the answer is [2, 3], see [4].", [2, 3]),
        ("Sorting gives [1, 2, 3].", [1, 2, 3]),
        ("From [3, 1] we get\n[1, 3]\n", [1, 3]),
        ('On [0, 1) and {x}, :[ we get {"a": 1} from x[0] or {}', {"a": 1}),
        ('答案是["甲"]。', ["甲"]),
        (
            'Here: {"a": "x", "b": ["it\'s", "# //", "\\"]"], "c": -1}',
            {"a": "x", "b": ["it's", "# //", '"]'], "c": -1},
        ),
    ],
)
def test_the_json_that_a_reply_commits_to_is_found(reply, value):
    assert find_json(reply) == value


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "NaN",
        "{'a': [1, 2]}",
        '{"a": {"b": 1},}',
        '{a: {"b": 1}}',
        '{"a": {"b": 1}, "c": "cu',
        '```json\n[{"a": 1}, {"a": 2}\n```',
        '"a": {"b": 1}, "c": {"d": 2}}',
        '{"a": 1,} as in [1]',
        '<think>{"a": 1}',
        "[" * 5000 + "]" * 5000,
    ],
    ids=lambda reply: reply[:30],
)
def test_no_piece_of_broken_json_is_taken(reply):
    with pytest.raises(ValueError, match="no complete JSON"):
        find_json(reply)


@pytest.mark.parametrize("piece", ['{"a":', "[", '{"a" x} ', '["a" ', "`", "{ ", "[1,", '{"a": /* '])
def test_a_long_reply_of_broken_json_has_no_answer(piece):
    with pytest.raises(ValueError, match="no complete JSON"):
        find_json(piece * (100_000 // len(piece)))


def test_json_is_compared_by_value():
    assert same_json({"a": [1, None], "b": "x"}, {"b": "x", "a": [1.0, None]})
    for a, b in (
        ([True], [1]),
        ({"a": 0}, {"a": False}),
        ([1, 2], [2, 1]),
        ("1", 1),
        ({}, []),
        ([1], [1, 1]),
    ):
        assert not same_json(a, b)


def test_a_schema_names_what_is_wrong_with_a_value(tmp_path):
    schema = {
        "properties": {"age": {"$ref": "#/$defs/n"}},
        "required": ["age"],
        "$defs": {"n": {"type": "integer"}},
    }
    (tmp_path / "s.json").write_text(json.dumps(schema))
    check = load_schema(tmp_path / "s.json")
    assert check({"age": 3}) is None
    assert check({"age": "3"}) == "$.age: '3' is not of type 'integer'"
    old = {"$schema": "http://json-schema.org/draft-07/schema#", "items": [{"type": "string"}]}
    assert load_schema(old)([1]) == "$[0]: 1 is not of type 'string'"


def test_a_bad_schema_is_refused(tmp_path):
    (tmp_path / "cut.json").write_text("{")
    with Endpoint("{}") as server:
        for schema, message in (
            (tmp_path / "absent.json", "cannot read"),
            (tmp_path / "cut.json", "not JSON"),
            ({"type": "strng"}, r"Correct it at \$\.type"),
            ({"items": {"$ref": "#/$defs/absent"}}, "not in it"),
            ({"items": {"$ref": f"{server.url}/models"}}, "nothing is fetched"),
        ):
            with pytest.raises(InputError, match=message):
                load_schema(schema)


class Score(BaseModel):
    score: int
    why: str = ""


def test_the_one_fitting_object_is_found():
    assert read_object('Sets like {"a": 1} or {1, 2}.\n```json\n{"score": 3}\n```', Score).score == 3
    for reply in ('{"score": 3', '{"score": 3} or {"score": 4}', '{"score": "high"}', '{"a":' * 5000):
        with pytest.raises(ValueError, match=r"JSON|more than one"):
            read_object(reply, Score)


@pytest.mark.parametrize(
    "reply",
    [
        r'{"why": "\sqrt{2} \frac{1}{2} \(x\) \underline{a} \u00e9\n\\n \"q\"", "score": 3}',
        "{'why': 'it's fine', 'score': 3, 'ok': True, 'more': None,}",
        '{"why": "says "hi", then "bye"", "score": 3}',
        '{"why": "uses "a", "b" and 5" nails", "score": 3}',
        '{\n// not 4\nscore: 3, /* or 5 */ "why": "http://a.example/#b" # done\n}',
        '{"why": "two\nlines"\n"score": 3.00}',
        "{“score”: 3}",
        '[{"score": 3}] [1]',
        '{"why": "it left a <think> tag", "score": 3}',
        'It wrote {"a": 1 and stopped.\n{"score": 3}',
        '<think>{"score": 1}</think>{"sco\u200bre": 3}',
    ],
)
def test_slips_of_punctuation_are_mended(reply):
    assert read_object(reply, Score).score == 3


@pytest.mark.parametrize(
    "reply",
    [
        '{"score": 3, "why": "cut',
        '```json\n{"score": 3,\n```',
        '{"all": [{"score": 3}, {"sco',
        '{"score": 3} No, wait: {"score": 4',
        '{"score": 3} No, wait: {"score": 4 or 5}',
        '{"score": 3, "score": 4}',
        '{"score": 3, "score": 4,}',
        '{"score": 3 or 4}',
        '{"score": 3-4}',
        '{"score": 3/10}',
        '{"score": 3?}',
        '{"score": 1,5}',
        '{"score": 1 0}',
        '{"score": 3, "why": }',
        '{"why": "it says ", "score": 9, "x": " to us", "score": 1,}',
    ],
)
def test_a_repair_never_makes_a_verdict(reply):
    with pytest.raises(ValueError, match="JSON"):
        read_object(reply, Score)
