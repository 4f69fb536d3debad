"""The sample configs, through the real command line."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.endpoint import Endpoint

SAMPLES = Path(__file__).parents[2] / "sample_configs"


def vftui(folder, *arguments):
    command = [Path(sys.executable).with_name("vftui"), *arguments]
    env = {"HOME": str(folder), "PATH": os.defpath}
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def run_sample(folder, name, script, *overrides):
    """The summary, and each row's reward in the file's order."""
    with Endpoint(script) as endpoint:
        flags = ("--no-ui", "--json", "-m", "scripted", "--client.base-url", endpoint.url, *overrides)
        summary = json.loads(vftui(folder, "run", SAMPLES / name, *flags))
    rows = map(json.loads, vftui(folder, "export", summary["path"]).removesuffix("\n").split("\n"))
    return summary, [row["reward"] for row in sorted(rows, key=lambda row: row["task"]["idx"])]


def test_gsm8k_agrees_with_the_published_marks(tmp_path):
    if not os.environ.get("VFTUI_TEST_DATA"):
        pytest.skip("VFTUI_TEST_DATA does not name a folder with the GSM8K files")
    data = Path(os.environ["VFTUI_TEST_DATA"]).resolve()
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


def test_the_own_file_sample_scores_each_row(tmp_path):
    summary, rewards = run_sample(tmp_path, "dataset.toml", "Bogota, 80 legs, 0 degrees.")
    assert rewards == [1, 0, 0, 0, 1, 0]
    assert summary["rewards"] == {"correct": pytest.approx(2 / 6)}
