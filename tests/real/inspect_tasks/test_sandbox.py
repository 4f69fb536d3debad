"""Inspect tasks whose sandbox is vftui's own."""

import gzip
import json

import pytest

from tests.endpoint import Reply, ToolUse
from tests.real.inspect_tasks.support import TASKS, assert_alike
from tests.support import data_file

LACKS = "the task's scorer runs `absent-runner`, which its sandbox runtime lacks"
# The reward, or a part of the error.
OUTCOMES = {
    "conformance": 1,
    "long_output": 1,
    "partial_output": 1,
    "files_and_setup": 1,
    "editor_and_session": 1,
    "remote": 1,
    "no_network": 1,
    "models_typo": 0,
    "models_program": 0,
    "unbuilt_solution": 0,
    "missing_program": LACKS,
    "missing_in_a_shell": LACKS,
    "missing_in_a_script": LACKS,
    "failed_setup": "no such package",
    "other_user": "the task acts as the user 'postgres'",
    "dead_runtime": "memory",
    "connection": "no connection()",
}
TOOL_CALLS = {
    "editor_and_session": [
        ToolUse("text_editor", {"command": "create", "path": "/tmp/made.txt", "file_text": "edited\n"}),
        ToolUse("bash_session", {"action": "type_submit", "input": "echo and typed >> /tmp/made.txt"}),
    ],
}


def play(call):
    if calls := TOOL_CALLS.get(call.prompt, [])[call.turn : call.turn + 1]:
        return Reply(tool_calls=calls)
    return "pyhton -V" if call.prompt.startswith("models_") else "```absent-runner\nUse absent-runner.\n```"


def test_humaneval_has_inspects_requests_and_scores(bench):
    text = gzip.decompress(data_file("HumanEval.jsonl.gz").read_bytes()).decode()
    rows = [json.loads(line) for line in text.splitlines()]
    bench.project.write("openai/openai_humaneval/test.jsonl", text)

    def half_right(call):
        [(place, row)] = [
            (place, row) for place, row in enumerate(rows) if call.prompt.endswith(row["prompt"])
        ]
        return f"```python\n{row['prompt']}{'    raise ValueError' if place % 2 else row['canonical_solution']}\n```"

    bench.endpoint.script = half_right

    ours = bench.vftui("inspect_evals/humaneval")

    rewards = {each["task"]["data"]["id"]: each["reward"] for each in bench.project.rollouts()}
    assert rewards == {f"HumanEval/{place}": 1 - place % 2 for place in range(164)}
    assert 'type = "sandbox"' in (bench.project.path / "out/config.toml").read_text()
    assert_alike(ours, bench.inspect("inspect_evals/humaneval", {"sandbox": "local"}))


def test_the_models_failures_are_scored_and_the_runtimes_are_errors(bench):
    bench.endpoint.script = play

    runtime = {"memory": 0.8}
    bench.vftui(f"{TASKS}/sandbox_cases.py@cases", {"names": list(OUTCOMES)}, harness={"runtime": runtime})

    found = {}
    for rollout in bench.project.rollouts():
        name, message = rollout["task"]["data"]["id"], (rollout["error"] or {}).get("message", "")
        is_expected = (
            isinstance(wanted := OUTCOMES[name], str) and wanted in message.partition("Traceback")[0]
        )
        found[name] = wanted if is_expected else message or rollout["reward"]
    assert found == OUTCOMES
    assert "failed_setup" not in {call.prompt for call in bench.endpoint.calls}


def test_a_local_scorer_that_lacks_a_package_of_inspects_environment_is_an_error(bench):
    bench.endpoint.script = play

    names = ["has_python", "unwritten_module", "installed_package"]
    bench.vftui(f"{TASKS}/sandbox_cases.py@cases", {"names": names, "kind": "local"})

    rollouts = bench.project.rollouts()
    assert [each["reward"] for each in rollouts] == [1, 0, None]
    assert "imports `inspect_ai`, which Inspect's environment has" in rollouts[2]["error"]["message"]


@pytest.mark.parametrize(
    ("connects", "why"),
    [
        (False, "cluster cannot run: it is of the type 'k8s'"),
        (True, "its connection(), which vftui does not"),
    ],
)
def test_what_cannot_work_is_refused_before_any_call(bench, connects, why):
    bench.configure(f"{TASKS}/sandbox_cases.py@elsewhere", {"connects": connects})

    result = bench.project.run()

    assert (result.code, bench.endpoint.calls) == (2, [])
    assert why in result.stderr
