"""Inspect tasks in containers.

Inspect's own Docker sandbox refuses Podman, as too old a Docker. So for the comparison Inspect itself runs inside the
task's image, with its local sandbox.
"""

import shlex
from pathlib import Path

from tests.endpoint import Reply, ToolUse
from tests.real.containers import BARE, BASE
from tests.real.inspect_tasks.support import TASKS, Bench, assert_alike

INTERFACES = "import socket; print(socket.if_nameindex())"
TOOL_CALLS = {
    "services": [ToolUse("bash", {"command": "(cat /srv/word; curl -fsS vault:8000/secret) | tee answer"})],
    "dockerfile": [
        ToolUse("bash", {"command": "cat /word /missing"}),
        ToolUse("python", {"code": INTERFACES}),
        ToolUse("text_editor", {"command": "create", "path": "/opt/draft", "file_text": "made\n"}),
        ToolUse("bash", {"command": "cp /opt/draft answer"}),
    ],
    "removed_program": [ToolUse("bash", {"command": "rm /tmp/.vftui-programs/python"})],
    "has_python": [],
    "inline": [ToolUse("python", {"code": INTERFACES})],
}


def play(call):
    for use in TOOL_CALLS[call.prompt][call.turn : call.turn + 1]:
        return Reply(tool_calls=[ToolUse(use.name, use.arguments, f"call-{call.turn}")])
    return "Done."


def inside_the_image(bench, podman):
    """A bench whose Inspect runs in a container of the task's Dockerfile."""
    podman("build", "--tag", "reference", TASKS / "containers/built")
    python = (bench.venv / "bin/python").resolve().parents[1]
    words = ["podman", "run", "--rm", "--network=host", "--env=TEST_*"]
    words += [
        f"--volume={folder}:{folder}:ro" for folder in (bench.venv, python, TASKS) if folder != Path("/usr")
    ]
    words += [f"--volume={bench.project.home}:{bench.project.home}", "reference", f"{bench.venv}/bin/inspect"]
    program = bench.project.write("wrapped/bin/inspect", f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
    program.chmod(0o755)
    return Bench(program.parents[1], bench.project, bench.endpoint)


def test_tools_in_containers_have_inspects_requests_and_scores(compose_engine, bench):
    bench.project.env |= compose_engine.env
    bench.endpoint.script = play
    task = f"{TASKS}/containers/task.py"

    ours = bench.vftui(task)

    found = {each["task"]["data"]["id"]: each["error"] or each["reward"] for each in bench.project.rollouts()}
    assert "only-built-here is marked as local" in found.pop("unbuilt")["message"]
    assert found == {"services": 1, "dockerfile": 1, "inline": 0}
    assert sum("[(1, 'lo')]" in call.last for call in bench.endpoint.calls) == 2
    assert compose_engine.leftovers() == []

    # One container cannot stand for several services.
    ours.requests = [body for body in ours.requests if body["messages"][0]["content"] != "services"]
    del ours.scores["services", 1], ours.scores["unbuilt", 1]
    flags = ("--sandbox", "local", "--sample-id", "dockerfile,inline")
    assert_alike(ours, inside_the_image(bench, compose_engine).inspect(task, None, *flags))


def test_python3_serves_as_python_and_a_model_that_removes_it_is_scored(podman, bench):
    bench.project.env |= podman.env
    bench.endpoint.script = play
    names = ["has_python", "removed_program"]

    ran = bench.vftui(
        f"{TASKS}/sandbox_cases.py@cases", {"names": names}, harness={"runtime": {"image": BASE}}
    )

    assert ran.scores == {("has_python", 1): {"check": True}, ("removed_program", 1): {"check": False}}


def test_a_runtime_with_no_python_is_found_before_any_call(podman, bench):
    bench.project.env |= podman.env

    bench.vftui(
        f"{TASKS}/sandbox_cases.py@cases", {"names": ["remote"]}, harness={"runtime": {"image": BARE}}
    )

    [rollout] = bench.project.rollouts()
    assert (rollout["reward"], bench.endpoint.calls) == (None, [])
    assert "runtime has no `python`" in rollout["error"]["message"]
