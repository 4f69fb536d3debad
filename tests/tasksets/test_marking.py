"""What `dataset` chooses by default, and the keys that change how it asks and marks."""

import json

import pytest

from tests.providers.test_older_runs import as_the_first_release_stored_it
from tests.resume.support import JUDGED, rescore, resume, start
from tests.support import PRICE
from tests.tasksets.marking import mark, select
from vftui.core.errors import InputError


@pytest.fixture
def rows(tmp_path):
    def write(*rows, name="rows.jsonl"):
        (tmp_path / name).write_text("".join(json.dumps(row) + "\n" for row in rows))
        return tmp_path / name

    return write


def test_the_five_line_eval_marks_sentences_and_counts_no_answer_apart(project, endpoint):
    replies = {"a": "The answer is **4**.", "b": "It comes to 7.", "c": "I'm sorry, I can't help.", "d": "４"}
    endpoint.script = lambda call: replies[call.prompt]
    project.write("q.csv", "question,answer\n" + "".join(f"{name},4\n" for name in replies))
    project.config(endpoint, taskset={"id": "dataset", "path": "q.csv", "prompt_field": "question"})
    shown = " ".join(project.vftui("run", "config.toml", "-o", "out").stdout.split())
    assert "no answer 25.0%" in shown and 'match = "numeric"' in shown
    assert 'match = "numeric"' in (project.path / "out/config.toml").read_text()
    again = resume(project)
    assert (again.json["reward"]["mean"], again.json["no_answer"], again.json["match"]) == (
        0.5,
        0.25,
        "numeric",
    )
    assert (again.notices, len(endpoint.calls)) == ([], 4)


@pytest.mark.parametrize(
    ("taskset", "metrics"),
    [({"id": "dataset", "prompt_field": "question"}, {}), ({"id": "gsm8k"}, {"numeric": 1})],
)
def test_judges_alone_give_the_reward(project, endpoint, taskset, metrics):
    endpoint.script = lambda call: "Verdict: yes" if call.model == "judge" else "It is 4."
    project.write("q.csv", "question,answer\n2 + 2?,4\n")
    judges = [{"id": "reference", "model": "judge", "price": PRICE}]
    project.config(endpoint, taskset={**taskset, "path": "q.csv", "task": {"judges": judges}})
    summary = start(project).json
    assert (summary["rewards"], summary["metrics"]) == ({"reference": 1}, metrics)
    assert resume(project).notices == []


@pytest.mark.parametrize(
    ("row", "reply", "named", "metrics"),
    [
        ({"answer": "Paris"}, "It is Paris.", {}, {"text": 1}),
        ({"answer": "Paris"}, "It is Paris.", {"metrics": ["exact"]}, {"text": 1, "exact": 0}),
        ({"answer": "Paris"}, "It is Paris.", {"match": "none"}, {}),
        ({"answer": "B", "choices": ["Lyon", "Paris"]}, "B", {}, {"choice": 1}),
    ],
)
def test_the_chosen_matcher_becomes_a_metric_when_a_config_adds_a_judge(
    project, endpoint, row, reply, named, metrics
):
    endpoint.script = lambda call: "Verdict: yes" if call.model == "judge" else reply
    project.write("q.jsonl", json.dumps({"prompt": "Which city?", **row}))
    taskset = {"id": "dataset", "path": "q.jsonl"}
    project.config(endpoint, taskset=taskset)
    start(project)
    project.config(endpoint, taskset=taskset | JUDGED | named)
    summary = rescore(project, str(project.path / "config.toml")).json
    assert (summary["rewards"], summary["metrics"]) == ({"reference": 1}, metrics)
    assert resume(project, out="again").json["metrics"] == metrics
    twice = project.vftui("rescore", "again", "config.toml", "-o", "twice", "--json")
    assert twice.json["metrics"] == metrics


def test_a_dry_run_shows_the_matcher_and_an_answer_of_each_form(project, endpoint):
    answers = ["Paris", "Rome", "New York", "Oslo", "25%", "Bern", "1969-07-20"]
    project.write("q.csv", "prompt,answer\n" + "".join(f"Q,{answer}\n" for answer in answers))
    project.config(endpoint, taskset={"id": "dataset", "path": "q.csv"})
    shown = project.vftui("run", "config.toml", "--dry-run").stdout.partition("# Marking: ")[2].splitlines()
    assert shown[0].startswith('match = "text"')
    assert shown[1:] == ["#   task 0: Paris", "#   task 4: 25%", "#   task 6: 1969-07-20"]


async def test_further_matchers_stay_out_of_the_reward(rows):
    (task,) = select(rows({"prompt": "Who?", "answer": "Marie Curie"}), metrics=["f1", "exact"])
    trace = await mark(task, "Answer: Pierre Curie")
    assert (trace.rewards, trace.metrics) == ({"correct": 0}, {"f1": 0.5, "exact": 0, "no_answer": 0})


async def test_extract_reads_a_format_of_ones_own(rows):
    (task,) = select(rows({"prompt": "?", "answer": 12}), extract=r"RESULT=(\S+)")
    traces = [
        await mark(task, reply) for reply in ("RESULT=3 RESULT=12\nAnswer: 9", "RESULT=9", "Answer: 12")
    ]
    assert [(trace.reward, trace.metrics["no_answer"]) for trace in traces] == [(1, 0), (0, 0), (0, 1)]


async def test_json_is_compared_as_a_value_or_by_a_schema(rows):
    (task,) = select(rows({"prompt": "?", "answer": {"a": 1, "b": [2]}}), match="json")
    replies = ['Here:\n```json\n{"b": [2.0], "a": 1}\n```', '{"a": true, "b": [2]}', "No."]
    assert [(await mark(task, reply)).reward for reply in replies] == [1, 0, 0]
    (task,) = select(rows({"prompt": "?"}), schema={"type": "object", "required": ["a"]})
    assert [(await mark(task, reply)).reward for reply in ('{"a": 5}', '{"b": 5}')] == [1, 0]


def test_examples_come_as_turns_and_never_hold_the_task_itself(rows):
    path = rows(*({"prompt": f"Q{n}", "answer": n, "topic": n % 2} for n in range(6)))

    def said(**fewshot):
        first = select(path, fewshot={"path": str(path), **fewshot})[0]
        return [f"{message.role[0]}:{message.content}" for message in first.data.prompt]

    assert said(n=2) == ["u:Q1", "a:1", "u:Q2", "a:2", "u:Q0"]
    assert said(n=1, same="topic", reply_field="prompt") == ["u:Q2", "a:Q2", "u:Q0"]
    with pytest.raises(InputError, match=r"fewshot\.n is 6, but its source has 5 examples"):
        said(n=6)


def test_a_run_from_the_first_release_keeps_its_order_of_choices_and_its_lists(project, endpoint):
    endpoint.script = "Answer: A"
    lines = [{"prompt": f"Q{n}", "c": ["red", "blue", "green"], "answer": ["red", "blue"]} for n in range(9)]
    project.write("q.jsonl", "\n".join(map(json.dumps, lines)))
    old = {"shuffle_choices": False, "answers": "any"}
    taskset = {"id": "dataset", "path": "q.jsonl", "choices_field": "c", "match": "choice", **old}
    project.config(endpoint, taskset=taskset, num_tasks=4)
    start(project)
    as_the_first_release_stored_it(project, "shuffle_choices = false", 'answers = "any"')
    assert (resume(project, "--num_tasks=9").json["reward"]["mean"], len(endpoint.calls)) == (1, 9)
