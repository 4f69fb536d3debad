"""The small replies and files in tests/cases, each with the result that a person would give."""

import json
from collections import Counter

import pytest

from tests.support import ROOT
from tests.tasksets.marking import mark, select
from vftui.core.errors import InputError
from vftui.tasks.judges.reference import read_choice
from vftui.tasks.judges.rubric import read_criteria, read_grades

CASES = ROOT / "tests/cases"
FILES = CASES / "files"
ANSWERS = [json.loads(line) for line in (CASES / "answers.jsonl").read_text().splitlines()]
CORRECT_FIRST = {
    "prompt_field": "Question",
    "answer_field": "Correct Answer",
    "choices_field": ["Correct Answer", *(f"Incorrect Answer {n}" for n in (1, 2, 3))],
}


@pytest.mark.parametrize("case", ANSWERS, ids=[case["kind"] for case in ANSWERS])
async def test_a_reply_gets_the_mark_that_a_person_gives(case, tmp_path):
    reply = case["reply"]
    if case["match"] == "rubric":
        assert read_grades(reply, read_criteria(CASES / "rubric.toml", {})) == {"tone": case["want"]}
    elif case["want"] is None:
        with pytest.raises(ValueError, match="no verdict"):
            read_choice(reply, ("yes", "no"))
    elif case["match"] == "reference":
        assert read_choice(reply, ("no", "yes")) == ("no", "yes")[case["want"]]
    else:
        row = {"prompt": "Which is it?", **{key: case[key] for key in ("answer", "choices") if key in case}}
        (tmp_path / "a.jsonl").write_text(json.dumps(row))
        keys = {"choices_field": "choices"} if "choices" in case else {}
        (task,) = select(tmp_path / "a.jsonl", match=case["match"], **keys)
        assert (await mark(task, reply)).reward == case["want"]


@pytest.mark.parametrize(
    ("name", "keys", "right", "wrong"),
    [
        ("fr.csv", {"prompt_field": "question"}, ["1200 m", "It costs 18,450.50."], ["200", "450.5"]),
        ("de.csv", {"prompt_field": "question", "decimal": ","}, ["1200"], ["1,2"]),
        ("de.csv", {"prompt_field": "question", "decimal": "."}, ["1.2"], ["1200"]),
        ("list-in-a-cell.csv", {}, ["NYC", "It is Roma."], ["York", "Milan"]),
        ("choices-list-in-a-cell.csv", {}, ["The sky is blue."], ["B"]),
        ("trailing-separator.csv", {"answer_separator": ";"}, ["Roma"], ["Milan"]),
        ("message-with-name.jsonl", {"prompt_field": "input", "answer_field": "ideal"}, ["Four."], ["2"]),
    ],
)
async def test_a_file_is_read_as_it_was_meant(name, keys, right, wrong):
    for task, good, bad in zip(select(FILES / name, **keys), right, wrong, strict=True):
        assert [(await mark(task, reply)).reward for reply in (good, bad)] == [1, 0]


@pytest.mark.parametrize(
    ("name", "keys", "message"),
    [
        ("de.csv", {"prompt_field": "question"}, r"de\.csv:2.*decimal"),
        ("de.csv", {"prompt_field": "question", "match": "numeric"}, r"de\.csv:2.*decimal"),
        ("date.csv", {"prompt_field": "question"}, r"date\.csv:2.*spreadsheet"),
        ("date.csv", {"prompt_field": "question", "match": "numeric"}, r"date\.csv:2.*spreadsheet"),
        ("excluded-bad-row.csv", {}, r"row\.csv:3.*empty"),
    ],
)
def test_an_ambiguous_file_is_refused_by_its_cause(name, keys, message):
    with pytest.raises(InputError, match=message):
        select(FILES / name, **keys)


def test_an_excluded_row_is_not_checked(project, endpoint):
    taskset = {"id": "dataset", "path": str(FILES / "excluded-bad-row.csv")}
    endpoint.script = lambda call: "I make it 3."
    project.config(endpoint, taskset=taskset, select={"exclude": {"idx": [1]}})
    assert project.run().code == 0
    assert sorted((r["task"]["idx"], r["reward"]) for r in project.rollouts()) == [(0, 0), (2, 1)]


async def test_always_saying_a_is_no_better_than_chance(tmp_path):
    header = (FILES / "correct-column-first.csv").read_text().splitlines()[0]
    rows = [f"What is {n} squared?," + ",".join(f"{n * n + k} units" for k in range(4)) for n in range(400)]
    (tmp_path / "a.csv").write_text("\n".join([header, *rows]))
    tasks = select(tmp_path / "a.csv", **CORRECT_FIRST)
    assert all(80 <= count <= 120 for count in Counter(task.data.answer for task in tasks).values())
    assert 80 <= sum([(await mark(task, "Answer: A")).reward for task in tasks]) <= 120
    assert all([(await mark(task, f"It is {n * n} units.")).reward for n, task in enumerate(tasks)])
    assert [task.data.prompt for task in select(tmp_path / "a.csv", **CORRECT_FIRST)] == [
        task.data.prompt for task in tasks
    ]
    kept = select(tmp_path / "a.csv", shuffle_choices=False, **CORRECT_FIRST)
    assert {task.data.answer for task in kept} == {"A"}


def test_a_field_in_doubled_braces_is_refused_with_the_fix():
    with pytest.raises(ValueError, match=r"Write \{body\}"):
        select(FILES / "fr.csv", prompt_template="{language}: {{ body }}")


async def test_a_list_of_letters_needs_all_or_any(tmp_path):
    path = tmp_path / "a.jsonl"
    path.write_text(
        json.dumps({"prompt": "Primes?", "choices": ["two", "four", "five"], "answer": ["A", "C"]})
    )
    with pytest.raises(InputError, match=r'"all".*"any"'):
        select(path)
    replies = ["Answer: A", "Answer: A, C", "**C** and **A**", "Answer: A, B, C", "Answer: B"]
    for answers, marks in (("all", [0, 1, 1, 0, 0]), ("any", [1, 0, 0, 0, 0])):
        (task,) = select(path, answers=answers)
        assert [(await mark(task, reply)).reward for reply in replies] == marks
