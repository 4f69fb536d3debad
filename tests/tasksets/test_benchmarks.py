"""The benchmarks, on made-up rows in each source's own layout. tests/real has the published ones."""

import csv
import io
import json

import pytest

from tests.resume.support import resume, start
from tests.support import ROOT
from tests.tasksets.marking import mark
from vftui.config.reading.arguments import config_from_arguments
from vftui.core.errors import InputError
from vftui.core.files import cache_folder
from vftui.core.text import digest
from vftui.plugins import registry
from vftui.plugins.benchmarks import BENCHMARKS


def table(*rows):
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue()


GPQA = table(
    ["Pre-Revision Question", "Question", "Correct Answer", *(f"Incorrect Answer {n}" for n in (1, 2, 3)),
     "Record ID", "High-level domain", "Question Writer"],
    *(["Old?", f"Gas {n}?\n", "argon\n", "iron", "salt", "wax", f"rec{n}", "Chemistry", "X"] for n in range(12)),
)  # fmt: skip
CHOICES = ["iron", "argon", "salt", "wax"]
LAYOUTS = [
    ("gsm8k", "a.jsonl", {"question": "Eggs?", "answer": "9 left\n9*2=18\n#### 1,800"}, "Answer: 1800", 2),
    ("math500", "a.jsonl", {"problem": "x?", "answer": r"\frac12", "subject": "Algebra"}, r"\boxed{0.5}", "Algebra"),
    ("aime", "a.jsonl", {"ID": "2024-II-4", "Problem": "n?", "Answer": 33}, r"\boxed{033}", 2024),
    ("aime", "a.csv", "id,Problem,Answer,Year\n3,n?,070,2025\n", "ANSWER: 70", 2025),
    ("mmlu", "a.jsonl", {"question": "Gas?", "subject": "x", "choices": CHOICES, "answer": 1}, "Answer: B", "x"),
    ("mmlu", "high_school_physics_test.csv", "Gas?,1,2,3,4,C\n", "Answer: C", "high_school_physics"),
    ("mmlu-pro", "a.jsonl", {"question": "Gas?", "options": CHOICES, "answer": "B", "category": "x"}, "(B)", "x"),
    ("gpqa", "a.csv", GPQA, "The answer is argon.", "Chemistry"),
]  # fmt: skip


def load(name, *flags):
    config = config_from_arguments([name, "-m", "m", *map(str, flags)]).taskset
    return config, registry.resolve(registry.TASKSET, config.id)(config).select()


@pytest.mark.parametrize(
    ("name", "file", "content", "reply", "group"), LAYOUTS, ids=[each[0] for each in LAYOUTS]
)
async def test_a_local_copy_is_asked_marked_and_grouped(tmp_path, name, file, content, reply, group):
    (tmp_path / file).write_text(content if isinstance(content, str) else json.dumps(content))
    config, (task, *_) = load(name, "--taskset.path", tmp_path / file)
    assert (config.protocol, getattr(task.data, BENCHMARKS[name].by)) == (f"{name}/1", group)
    assert [(await mark(task, said)).reward for said in (reply, "Answer: 5")] == [1, 0]


def test_gpqa_hides_which_choice_is_right(tmp_path):
    (tmp_path / "a.csv").write_text(GPQA)
    _, tasks = load("gpqa", "--taskset.path", tmp_path / "a.csv")
    assert len({task.data.answer for task in tasks}) > 2
    assert all(f"{task.data.answer}. argon\n" in task.data.prompt for task in tasks)


def test_bbh_takes_a_copy_of_the_repository_or_a_part_of_it(tmp_path):
    for folder in ("bbh", "cot-prompts"):
        (tmp_path / folder).mkdir()
    for name in ("navigate", "snarks"):
        (tmp_path / f"bbh/{name}.json").write_text(
            '{"canary": "x", "examples": [{"input": "Go?", "target": "No"}]}'
        )
        (tmp_path / f"cot-prompts/{name}.txt").write_text(f"canary\n-----\nQ: {name} {{x}}\nA: Yes.")
    for path, flags, names in (
        (tmp_path, [], ["navigate", "snarks"]),
        (tmp_path / "bbh", ["--taskset.subtasks", '["snarks"]'], ["snarks"]),
        (tmp_path / "bbh/navigate.json", [], ["navigate"]),
    ):
        _, tasks = load("bbh", "--taskset.path", path, *flags)
        assert [task.data.subtask for task in tasks] == names
        assert f"\n\nQ: {names[0]} {{x}}\nA: Yes.\n\nQ: Go?\n" in tasks[0].data.prompt
        assert "canary" not in tasks[0].data.model_dump_json()


def test_simpleqa_tells_a_wrong_answer_from_none_and_gives_the_f_score(project, endpoint):
    verdicts = {"a": "correct", "b": "**Incorrect**", "c": "NOT_ATTEMPTED", "d": "Not attempted."}

    def script(call):
        if "<reference>" not in call.prompt:
            return "Perhaps Oslo."
        return "It is correct to ask.\nVerdict: " + verdicts[call.prompt.partition("<question>\n")[2][0]]

    endpoint.script = script
    metadata = "{'topic': 'Art', 'answer_type': 'Place', 'urls': ['x']}"
    project.write(
        "q.csv", table(["metadata", "problem", "answer"], *([metadata, name, "Oslo"] for name in verdicts))
    )
    project.config(endpoint, taskset={"id": "simpleqa", "path": "q.csv"})
    summary = start(project).json
    assert (summary["reward"]["mean"], summary["metrics"]) == (
        0.25,
        {"incorrect": 0.25, "not_attempted": 0.5},
    )
    assert (summary["f_score"], summary["protocol"]) == (pytest.approx(1 / 3), "simpleqa/1")
    assert {rollout["task"]["data"]["topic"] for rollout in project.rollouts()} == {"Art"}
    assert (resume(project).json["f_score"], len(endpoint.calls)) == (summary["f_score"], 8)


def test_a_changed_key_shows_in_the_protocol(tmp_path):
    (tmp_path / "a.csv").write_text("question,answer\nOne?,1\nTwo?,2\n")
    flags = ["--taskset.path", tmp_path / "a.csv", "--taskset.fewshot.path", tmp_path / "a.csv"]
    assert load("gsm8k", *flags, "--taskset.fewshot.n", 1)[0].protocol == "gsm8k/1+fewshot"
    with pytest.raises(InputError, match="has only gsm8k/1"):
        load("gsm8k", "--taskset.protocol", "gsm8k/2")


def test_a_source_that_has_changed_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("VFTUI_HOME", str(tmp_path))
    url = config_from_arguments(["gpqa", "-m", "m"]).taskset.path
    copy = cache_folder() / "datasets" / digest(url.encode()).hex()
    copy.parent.mkdir(parents=True)
    copy.write_text(GPQA)
    with pytest.raises(InputError, match="not the file that gpqa/1 was made for"):
        load("gpqa")


def test_every_benchmark_is_listed_and_in_the_manual(project):
    project.write("mmlu.py", "")
    listed = {each["name"]: each for each in project.vftui("tasksets", "--json").json}
    assert {"gsm8k", "vftui/mmlu", "dataset"} <= listed.keys() and "mmlu" not in listed
    manual = (ROOT / "docs/reference/benchmarks.md").read_text()
    for name, benchmark in BENCHMARKS.items():
        protocol = config_from_arguments([f"vftui/{name}", "-m", "m"]).taskset.protocol
        assert f"| `{name}` | {benchmark.tasks:,}" in manual and f"`{protocol}`" in manual
