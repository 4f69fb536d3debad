"""The bundled envs that need containers, under verifiers 0.4.0 and under vftui, both with Podman."""

import shutil
import uuid

import pytest

from tests.real.containers import BASE

ROLE = {"harness": {"id": "runs_the_reply"}}
IN_PODMAN = {**ROLE, "runtime": {"type": "podman", "image": BASE}}
RUBRIC = """
criteria = [{name = "right", text = "The total is right.", weight = 3},
            {name = "tidy", text = "Nothing else is left.", choices = ["no", "partly", "yes"]}]
"""
VERDICTS = """echo '{"verdicts": [{"name": "right", "reason": "r", "verdict": "%s"},
{"name": "tidy", "reason": "r", "verdict": "%s"}]}' > /tmp/verdict.json"""


@pytest.fixture
def both(both, podman):
    # verifiers would wait ten seconds for each container to exit politely. It also leaves one running.
    label = f"parity={uuid.uuid4().hex}"
    wrapper = f"""#!/bin/sh
case $1 in
  rm) shift; set -- rm --time=0 "$@" ;;
  run) shift; set -- run --label {label} "$@" ;;
esac
exec {shutil.which("podman")} "$@"
"""
    (program := both.project.write("bin/podman", wrapper)).chmod(0o755)
    both.shared_variables = podman.env
    both.variables = both.variables | {"PATH": f"{program.parent}:{both.variables['PATH']}:/usr/sbin:/sbin"}
    yield both
    for container in podman("ps", "--all", "--quiet", "--filter", f"label={label}").split():
        podman("rm", "--force", "--time=0", container)


def script(call):
    if call.model == "agent":
        return f"echo {call.prompt.split()[-1]} > /app/total; touch /app/scratch"
    read = "grep -q 'touch /app/scratch' /tmp/trace.json && test -f /app/total || exit"
    return f"{read}\nif test -e /app/scratch; then {VERDICTS % ('yes', 'partly')}; else {VERDICTS % ('yes', 'yes')}; fi"


@pytest.mark.parametrize(("env", "scores"), [("agentic-judge", [1]), ("shared-agentic-judge", [0.875])])
def test_an_agent_judges(both, env, scores):
    rubric = both.project.write("rubric.toml", RUBRIC)
    table = {
        "id": env,
        "taskset": {"id": "written_total"},
        "solver": IN_PODMAN,
        "judge": {**ROLE, "model": "judge"},
        "task": {"rubric": str(rubric)},
        "score": {"task_weight": 0.5, "judge_weight": 2},
    }
    ours = both(lambda: script, {"env": table}, "-n", "1", worded_alike=lambda call: call.model == "agent")
    assert (ours.scores("judge", "solver"), ours.scores("total", "solver")) == (scores, [1])


def test_an_isolated_verifier(both):
    ours = both(
        lambda: script,
        {"env": {"id": "isolated-verifier", "taskset": {"id": "written_total"}, "agent": IN_PODMAN}},
    )
    assert ours.scores("total") == [0, 1]
    assert [trace["metrics"] for trace in ours.traces()] == [{"entries": 1, "scratch": 0, "staged": 1}] * 2
