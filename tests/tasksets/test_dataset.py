import base64
import json

import pytest
from pydantic import ValidationError

from tests.tasksets.marking import select
from vftui.core.errors import InputError
from vftui.core.messages import images_of
from vftui.core.text import content_key
from vftui.engine.plan.task_cache import entry_of
from vftui.tasks.decorators import handlers
from vftui.tasks.judges.base import field_text
from vftui.tasksets.dataset.config import DatasetConfig

ROWS = [
    {"prompt": 'Café, "x";\ny\u2028z', "answer": 0, "topic": "a"},
    {"prompt": "Two?", "answer": 2.5, "topic": "b"},
]
CLEAN = [{"idx": idx, **row, "answer": str(row["answer"])} for idx, row in enumerate(ROWS)]
CSV = 'prompt,answer,topic\n"Café, ""x"";\ny\u2028z",0,a\nTwo?,2.5,b\n'
PNG = b"\x89PNG\r\n\x1a\npixels"


def jsonl(*rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def data_of(tasks):
    return [task.data.model_dump(mode="json", exclude_defaults=True) for task in tasks]


@pytest.fixture
def load(tmp_path):
    def load(content, name="rows.jsonl", **keys):
        content = jsonl(content) if isinstance(content, dict) else content
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return select(tmp_path / name, **keys)

    return load


GOOD = jsonl(ROWS[1])
CHOICE = {"match": "choice", "choices_field": "c"}
REFUSED = [
    ("a.jsonl", GOOD + '{"prompt": "q"}', {}, r"a\.jsonl:2: there is no field 'answer'"),
    ("a.jsonl", GOOD, {"answer_field": "anwser"}, "Did you mean 'answer'"),
    *[
        ("a.jsonl", GOOD + f'{{"prompt": "q", "answer": {blank}}}', {}, ":2: field 'answer' .*empty")
        for blank in ('""', '" "', "null", "NaN", "[]", '["a", ""]')
    ],
    ("a.jsonl", {"prompt": " ", "answer": 1}, {}, ":1: field 'prompt' is empty"),
    ("a.jsonl", {"prompt": "q", "answer": {"text": "a"}}, {}, r"as in answer\.text"),
    ("a.jsonl", {"prompt": "q", "answer": "many"}, {"match": "numeric"}, "no clear last number"),
    ("a.jsonl", {"prompt": "q", "answer": "Paris"}, {"match": "choice"}, "names no choice"),
    ("a.jsonl", {"prompt": "q", "answer": 1, "c": ["1", "2"]}, CHOICE, "choice_answer"),
    ("a.jsonl", {"prompt": "q", "answer": "A", "c": ["B", "A"]}, CHOICE, "fits two choices"),
    ("a.jsonl", {"prompt": "q", "answer": "C", "c": ["x", "y"]}, CHOICE, "choices are A to B"),
    ("a.jsonl", {"prompt": [{"role": "user"}], "answer": 1}, {}, "bad chat message: content"),
    (
        "a.jsonl",
        {"prompt": [{"role": "assistant", "content": "1"}], "answer": 1},
        {},
        "ends with an assistant",
    ),
    ("a.jsonl", {"prompt": "q", "answer": 1, "i": "a.jsonl"}, {"image_field": "i"}, "should be a PNG"),
    ("a.csv", CSV + "q,,c\n", {}, r"a\.csv:5: field 'answer' is empty"),
    ("a.csv", CSV + "q,#N/A,c\n", {}, "spreadsheet's error"),
    ("a.csv", CSV + "q,(12),c\n", {"match": "numeric"}, "sign is unclear"),
    ("a.csv", CSV + "q,NaN,c\n", {}, ":5: field 'answer' is 'NaN'"),
    ("a.csv", CSV + "q,12-,c\n", {"match": "numeric"}, "sign is unclear"),
    ("a.csv", "prompt;answer\nq;3,500\n", {"match": "numeric"}, ":2: field 'answer' is '3,500'.*decimal"),
]


@pytest.mark.parametrize(("name", "content", "keys", "message"), REFUSED, ids=[case[3] for case in REFUSED])
def test_a_bad_file_is_refused_by_its_cause(load, name, content, keys, message):
    with pytest.raises(InputError, match=message):
        load(content, name, **keys)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"prompt_field": "q", "prompt_template": "{q}"}, "not both"),
        ({"prompt_template": "Hello"}, "names no field"),
        ({"prompt_template": '{q} as {"a": 1}'}, "plain braces"),
    ],
)
def test_keys_that_cannot_work_are_refused(keys, message):
    with pytest.raises(ValidationError, match=message):
        DatasetConfig(path="a.csv", **keys)


def test_idx_is_the_place_in_the_file(load):
    tasks = load(jsonl(*({"prompt": str(n), "answer": False} for n in range(20))), num_tasks=6, shuffle=True)
    places = [task.data.idx for task in tasks]
    assert places == [int(task.data.prompt) for task in tasks] != sorted(places)
    assert tasks[0].data.answer == "false"


@pytest.mark.parametrize("value", ["root", [], None])
def test_a_column_named_like_a_field_of_verifiers_04_keeps_its_name_and_sets_nothing(load, value):
    settings = {
        "agent_user": None,
        "network_allow": ["*"],
        "network_block": [],
        "artifact_max_bytes": 32 << 20,
    }
    columns = dict.fromkeys([*settings, "id", "skills", "artifacts"], value)
    [task] = load(json.dumps({"prompt": "Hi", "answer": "Ho", **columns}))
    assert entry_of(task).key == content_key({"prompt": "Hi", "answer": "Ho", **columns})
    assert {name: getattr(task.data, name) for name in settings} == settings
    assert (task.data.skill_sources(), task.data.declared_artifacts()) == ([], [])
    assert task.with_data(network_allow=[]).data.network_allow == []
    if value:
        assert field_text(task.data, "agent_user", "answer_field") == value


def test_other_columns_never_become_task_settings_and_are_safe_json(load):
    row = r'{"prompt": "\ud800", "answer": 1, "image": "cat.png", "idx": 9, "row_idx": 8, "score": NaN}'
    assert data_of(load(row)) == [
        {
            "idx": 0,
            "prompt": "\ufffd",
            "answer": "1",
            "row_image": "cat.png",
            "row_row_idx": 9,
            "row_idx": 8,
            "score": None,
        }
    ]


def test_templates_read_nested_fields_and_leave_values_alone(load):
    row = {"q": {"parts": ["{n}"]}, "n": 0, "gold": {"text": ["a", "b"]}}
    (task,) = load(row, prompt_template=r"{q.parts.0} {n} {{x}} \boxed{}", answer_field="gold.text")
    assert (task.data.prompt, task.data.answer) == (r"{n} 0 {x} \boxed{}", ["a", "b"])


def test_match_none_needs_no_answer_and_gives_no_reward(load):
    (task,) = load({"prompt": "q"}, match="none")
    assert handlers(task, "reward") == []
    assert load({"prompt": "q", "gold": "x"}, match="none", answer_field="gold")[0].data.answer == "x"


@pytest.mark.parametrize(
    ("row", "keys"),
    [
        ({"c": ["x", "y"], "answer": "(b)"}, {}),
        ({"c": ["x", "y"], "answer": "y"}, {}),
        ({"c": ["x", "y"], "answer": 1}, {"choice_answer": "index"}),
        ({"c": ["x", "y"], "answer": 2}, {"choice_answer": "number"}),
        ({"c": {"text": ["x", "y"], "label": ["1", "2"]}, "answer": "2"}, {}),
        ({"A": "x", "B": "y", "C": "", "answer": "B"}, {"choices_field": ["A", "B", "C"]}),
    ],
)
def test_choices_are_lettered_however_they_are_stored(load, row, keys):
    (task,) = load({"prompt": "q", **row}, **CHOICE | keys)
    assert task.data.prompt.startswith("q\n\nA. x\nB. y\n\n")
    assert task.data.answer == "B"


def test_chat_messages_take_an_image_from_beside_the_file(load, tmp_path):
    (tmp_path / "dot.png").write_bytes(PNG)
    chat = [{"role": "system", "content": "s"}, {"role": "user", "content": "u"}]
    (task,) = load({"prompt": chat, "answer": 1, "image": "dot.png"}, image_field="image")
    assert (task.data.prompt_text, task.data.image) == ("s\n\nu", None)
    assert images_of(task.data.prompt[1].content) == [
        f"data:image/png;base64,{base64.b64encode(PNG).decode()}"
    ]
