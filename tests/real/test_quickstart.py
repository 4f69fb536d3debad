"""The quickstart config, from the command line, on the real model."""

import json
import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.real.installs import HUB_CACHE, hub_model
from tests.real.needs import CHECKOUT, run
from tests.real.processes import background, still_running, wait_until

VFTUI = Path(sys.executable).with_name("vftui")
COMMAND = (VFTUI, "run", CHECKOUT / "sample_configs" / "quickstart.toml", "--no-ui", "--json")

pytestmark = pytest.mark.usefixtures("offline")


@pytest.fixture(scope="session")
def downloaded():
    hub_model("HuggingFaceTB/SmolLM2-360M-Instruct")


@pytest.fixture
def engine(downloaded, offline, tmp_path):
    """A run in progress, and the processes under it once the model listens."""
    os.environ["HF_HUB_CACHE"] = str(HUB_CACHE)
    with background(*COMMAND, cwd=tmp_path, stdout=subprocess.PIPE) as process:

        def serving():
            assert process.poll() is None
            children = psutil.Process(process.pid).children(recursive=True)
            listening = {c.pid for c in psutil.net_connections() if c.status == psutil.CONN_LISTEN}
            return children if any(child.pid in listening for child in children) else None

        yield process, wait_until(serving, "the model to be served")


def test_some_answers_are_right_and_some_wrong_and_no_process_is_left(engine, tmp_path):
    process, children = engine
    summary = json.loads(process.stdout.read())
    assert process.wait() == 0
    wait_until(lambda: not still_running(children), "the model's processes to end", seconds=10)

    total = summary["rollouts"]["total"]
    assert summary["rollouts"]["scored"] == total
    assert 0.25 <= summary["reward"]["mean"] <= 0.9
    usage = summary["usage"]["agent"]
    assert (usage["calls"], usage["unmetered_calls"]) == (total, 0)
    assert usage["input_tokens"] > 20 * total
    assert usage["output_tokens"] > 3 * total

    rollouts = [json.loads(line) for line in run(VFTUI, "export", summary["path"], cwd=tmp_path).splitlines()]
    assert {rollout["reward"] for rollout in rollouts} == {0, 1}
    assert all(rollout["last_reply"] for rollout in rollouts)


def test_killing_the_run_ends_the_model(engine):
    process, children = engine
    process.kill()
    wait_until(lambda: not still_running(children), "the model's processes to end", seconds=20)
