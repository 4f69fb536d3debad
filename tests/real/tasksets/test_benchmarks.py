"""Published replies, served back to the benchmarks that run by name, get their published marks."""

import gzip
import json
import re
import shutil
from collections import Counter

import pytest

from tests.real.needs import require
from tests.support import ROOT, data_file

# The rows of MMLU-Pro, by question_id, whose mark differs from that of the authors' `pred`.
MMLU_PRO_READ = json.loads((ROOT / "tests/cases/mmlu-pro-differences.json").read_text())


def lines_of(name):
    data = data_file(name).read_bytes()
    return [
        json.loads(line) for line in (gzip.decompress(data) if name.endswith(".gz") else data).splitlines()
    ]


def run(project, endpoint, target, path, replies, *flags):
    """Gives `replies` in the order of the tasks, and returns the rollouts in that order."""
    waiting = iter(replies)
    endpoint.script = lambda call: next(waiting)
    client = ("-m", "m", "--client.base-url", endpoint.url, "--client.api-key-var", "TEST_KEY", "-c", "1")
    result = project.vftui(
        "run", target, "--taskset.path", data_file(path), *client, "--json", "-o", "out", *flags, timeout=900
    )
    assert result.code == 0, result.stderr
    return sorted(project.rollouts(), key=lambda rollout: rollout["task"]["idx"])


def rewards(rollouts):
    return [rollout["reward"] for rollout in rollouts]


def test_gsm8k_agrees_with_the_published_marks(project, endpoint):
    published = lines_of("gsm8k-175b-verification.jsonl")
    sample = ROOT / "sample_configs/gsm8k.toml"
    rollouts = run(project, endpoint, sample, "gsm8k-test.jsonl", [row["solution"] for row in published])
    assert rewards(rollouts) == [float(row["is_correct"]) for row in published]
    assert sum(rewards(rollouts)) == 742


def test_working_with_no_marked_answer_is_followed_to_its_end(project, endpoint):
    working = [re.sub(r"<<.*?>>|####.*", "", row["answer"]) for row in lines_of("gsm8k-test.jsonl")]
    assert sum(rewards(run(project, endpoint, "gsm8k", "gsm8k-test.jsonl", working))) >= 1306


def test_bbh_gives_the_published_figures(project, endpoint):
    published = sorted(lines_of("bbh/codex-cot-replies.jsonl.gz"), key=lambda row: row["task"])
    rollouts = run(project, endpoint, "bbh", "bbh", [row["reply"] for row in published])
    right = Counter()
    for row, rollout, call in zip(published, rollouts, endpoint.calls, strict=True):
        assert row["question"] in call.prompt and call.prompt.count("So the answer is") == 4
        right[row["task"]] += rollout["reward"]
    assert {task: round(count / 2.5, 1) for task, count in right.items()} == {
        "boolean_expressions": 92.8,
        "date_understanding": 87.2,
        "dyck_languages": 56.8,
        "object_counting": 93.2,
    }


def test_each_math500_solution_matches_its_own_answer(project, endpoint):
    rows = lines_of("math500.jsonl.gz")
    rollouts = run(project, endpoint, "math500", "math500.jsonl.gz", [row["solution"] for row in rows])
    assert rewards(rollouts) == [1] * 500


def test_mmlu_pro_differs_from_its_authors_only_in_rows_that_were_read(project, endpoint):
    name = "mmlu-pro-llama-3.1-8b.jsonl.gz"
    rows = lines_of(name)
    rollouts = run(project, endpoint, "mmlu-pro", name, [row["generated_text"] for row in rows])
    differing = {
        str(row["question_id"]): reward
        for row, reward in zip(rows, rewards(rollouts), strict=True)
        if reward != (row["pred"] == row["answer"])
    }
    assert differing == {key: row["reward"] for key, row in MMLU_PRO_READ.items()}


def test_mmlu_reads_a_table_as_first_published(project, endpoint):
    rollouts = run(project, endpoint, "mmlu", "mmlu-anatomy-test.csv", ["I would say **A**."] * 135)
    text = data_file("mmlu-anatomy-test.csv").read_text()
    assert sum(rewards(rollouts)) == sum(line.endswith(",A") for line in text.splitlines()) > 0
    assert {rollout["task"]["data"]["subject"] for rollout in rollouts} == {"anatomy"}


ADD = "def add(a, b):\n    return a + b\n"
CODE_REPLIES = [
    (f"Here you are:\n\n```python\n{ADD}```\n\nUse it so:\n\n```python\nprint(add(1, 2))\n```", 1),
    (f"<think>```python\ndef add(a, b): return 0\n```</think>\n```\n{ADD}", 1),
    ("1. The code:\n\n   ```python\n   def add(a, b):\n       return a + b\n   ```", 1),
    (
        "```python\nimport operator\n```\nThen:\n```python\ndef add(a, b):\n    return operator.add(a, b)\n```",
        1,
    ),
    (f"```python\nfrom __future__ import annotations\n{ADD}if __name__ == '__main__':\n    input()\n```", 1),
    (f"```python\n{ADD}print('x' * 500_000)\n```", 1),
    (ADD, 1),
    ("```python\ndef add(a, b):\n    return a - b\n```", 0),
    ("```python\nimport os\ndef add(a, b):\n    os._exit(0)\n```", 0),
    ("```python\ndef add(a, b):\n    raise SystemExit\n```", 0),
    ("```python\ndef add(a, b):\n    while True: pass\n```", 0),
    ("I'm sorry, I can't help with that.", 0),
]
BODIES = [("    total = a + b\n    return total", 1), ("```python\ntotal = a + b\nreturn total\n```", 1)]
HUMANEVAL = {
    "prompt": 'def add(a, b):\n    """The sum."""\n',
    "entry_point": "add",
    "canonical_solution": "    return a + b\n",
    "test": "def check(candidate):\n    assert candidate(1, 2) == 3\n",
}
MBPP = {
    "prompt": "Add.",
    "code": ADD,
    "test_imports": ["import math"],
    "test_list": ["assert math.isclose(add(1, 2), 3)"],
}


@pytest.mark.parametrize(
    ("name", "row", "cases"), [("humaneval", HUMANEVAL, CODE_REPLIES + BODIES), ("mbpp", MBPP, CODE_REPLIES)]
)
def test_code_is_found_in_any_reply_and_passes_only_by_its_tests(project, endpoint, name, row, cases):
    require(shutil.which("bwrap"), "bubblewrap is needed: apt install bubblewrap")
    path = project.write(
        "rows.jsonl", "\n".join(json.dumps({"task_id": 11 + n, **row}) for n in range(len(cases)))
    )
    rollouts = run(project, endpoint, name, path, [reply for reply, _ in cases], "--taskset.timeout", 5)
    assert rewards(rollouts) == [reward for _, reward in cases]
    assert sum(rollout["metrics"]["no_answer"] for rollout in rollouts) == 1
    assert 'type = "sandbox"' in (project.path / "out/config.toml").read_text()
    assert project.vftui("validate", name, "--taskset.path", path, "-n", 2).code == 0
