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


def test_the_own_file_sample_scores_each_row(tmp_path):
    summary, rewards = run_sample(tmp_path, "dataset.toml", "Bogota, 80 legs, 0 degrees.")
    assert rewards == [1, 0, 0, 0, 1, 0]
    assert summary["rewards"] == {"correct": pytest.approx(2 / 6)}
