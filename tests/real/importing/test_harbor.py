"""A job that Harbor itself runs, with its terminus-2 agent in Podman, imports with Harbor's own figures."""

import json
import os
import subprocess

import pytest

from tests.endpoint import Endpoint, Fault, Reply, Tokens
from tests.harbor.folders import TASKS, copy_task
from tests.real.harbor.test_harbor import BASE, by_name, configure, logged
from tests.real.installs import virtualenv
from tests.support import KEY

pytestmark = pytest.mark.usefixtures("offline")

PASS, FAIL = "echo hello > hello.txt", "echo bye > hello.txt"
VALUE = "the value of a variable"


@pytest.fixture(scope="session")
def harbor():
    return virtualenv("harbor", python="3.12") / "bin" / "harbor"


def terminus_script():
    """Runs the command in the instruction. One task loses its key, and one overflows, which starts a summary."""
    overflows = [Fault.overflow()]

    def script(call):
        if call.turn == 1 and "# refused" in call.prompt:
            return Fault.status(401)
        if call.turn == 1 and "# overflows" in call.prompt and overflows:
            return overflows.pop()
        # The agent does not wait for a command to end, so the model goes on until it sees that one has.
        is_done = any("ended-42" in message["text"] for message in call.messages)
        typed = {
            "keystrokes": f"{FAIL if FAIL in call.prompt else PASS}; echo ended-$((6*7))\n",
            "duration": 0.5,
        }
        action = {
            "analysis": "Easy.",
            "plan": "Write.",
            "commands": [] if is_done else [typed],
            "task_complete": is_done,
        }
        return Reply(json.dumps(action), usage=Tokens(input=100 + call.number, output=10, cache_read=7))

    return script


def test_a_real_job_imports_with_harbors_scores_and_tokens(harbor, podman, project):
    project.env |= podman.env
    tasks = project.path / "tasks"
    texts = {
        "passes": PASS,
        "fails": FAIL,
        "refused": f"{PASS} # refused",
        "overflows": f"{PASS} # overflows",
    }
    for name, text in texts.items():
        copy_task(tasks / name, files={"task.toml": BASE, "instruction.md": text})
    with Endpoint(terminus_script(), key=KEY) as model:
        agent = {
            "name": "terminus-2",
            "model_name": "openai/gpt-4o-mini",
            "env": {"SETTING": VALUE},
            "kwargs": {"api_base": model.url, "record_terminal_session": False},
        }
        config = {
            "job_name": "job",
            "jobs_dir": str(project.path),
            "environment": {"import_path": "podman_environment:PlainPodman"},
            "datasets": [{"path": str(tasks)}],
            "agents": [agent],
        }
        env = {
            "HARBOR_TELEMETRY": "0",
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",
            "OPENAI_API_KEY": KEY,
            "PYTHONPATH": str(TASKS.parent),
        }
        command = [harbor, "run", "--yes", "--config", project.write("job.json", json.dumps(config))]
        subprocess.run(command, env=os.environ | env, stdin=subprocess.DEVNULL, check=True)
    stats = json.loads((project.path / "job/result.json").read_text())["stats"]
    [reported] = stats["evals"].values()

    summary = project.vftui("import", "job", "-o", "out", "--json").json
    rollouts = by_name(project)
    assert {name: one["reward"] for name, one in rollouts.items()} == {
        "passes": 1, "fails": 0, "refused": None, "overflows": 1,
    }  # fmt: skip
    scored = {one["info"]["harbor"]["trial"]: one["reward"] for one in rollouts.values() if not one["error"]}
    by_value = reported["reward_stats"]["reward"]
    assert scored == {trial: float(value) for value, trials in by_value.items() for trial in trials}
    assert summary["reward"]["mean"] == pytest.approx(reported["metrics"][0]["mean"])
    assert summary["task_metrics"]["values"] == {"solved": reported["metrics"][0]}
    assert (
        list(reported["exception_stats"]) == [rollouts["refused"]["error"]["type"]] == ["AuthenticationError"]
    )
    assert (rollouts["fails"]["cause"], logged(rollouts["fails"], "verifier")) == (
        "wrong",
        "hello.txt holds: bye\n",
    )
    assert "compaction" in {node.get("label") for node in rollouts["overflows"]["nodes"]}

    usage, served = summary["usage"]["agent"], model.tally
    fresh, cached, output = (usage[f"{name}_tokens"] for name in ("input", "cache_read", "output"))
    assert (fresh + cached, cached, output) == tuple(
        stats[f"n_{name}_tokens"] for name in ("input", "cache", "output")
    )
    assert (usage["calls"], fresh, cached, output) == (
        served.calls,
        served.input,
        served.cache_read,
        served.output,
    )
    assert usage["cost_usd"] == pytest.approx(stats["cost_usd"])
    stored = (project.path / "out/run.db").read_bytes()
    assert KEY.encode() not in stored and VALUE.encode() not in stored

    with Endpoint(PASS, key=KEY) as model:
        configure(project, model, tasks, exclude=["refused", "overflows"])
        assert project.run(out="own").code == 0
    compared = project.vftui("compare", "out", "own", "--json").json
    assert (compared["pairing"]["rule"], compared["counts"]["paired"], compared["counts"]["won"]) == (
        "name",
        2,
        1,
    )
