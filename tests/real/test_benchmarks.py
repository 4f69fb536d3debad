"""Published replies, served back to the benchmarks that run by name, get their published marks."""

import gzip
import json
from collections import Counter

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
    assert {rollout["task"]["subject"] for rollout in rollouts} == {"anatomy"}
