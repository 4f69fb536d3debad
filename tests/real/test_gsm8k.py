import json

import pytest

from tests.support import data_file
from tests.tasksets.test_samples import run_sample


def test_gsm8k_agrees_with_the_published_marks(tmp_path):
    data = data_file(".").resolve()
    lines = (data / "gsm8k-175b-verification.jsonl").read_bytes().splitlines()
    published = [json.loads(line) for line in lines]
    solutions = {row["question"]: row["solution"] for row in published}

    summary, rewards = run_sample(
        tmp_path,
        "gsm8k.toml",
        lambda call: solutions[call.prompt],
        "--taskset.path",
        data / "gsm8k-test.jsonl",
    )

    assert rewards == [float(row["is_correct"]) for row in published]
    assert (sum(rewards), summary["rollouts"]["scored"]) == (742, 1319)
    assert summary["reward"]["mean"] == pytest.approx(742 / 1319)
