"""The worker's life: a killed run, a worker that dies, a task that has changed, and what is refused."""

import json
import shutil

import psutil
import pytest

from tests.endpoint import Fault
from tests.real.inspect_tasks.support import TASKS
from tests.real.outside.support import kill_at_call
from tests.support import KEY, wait_for

WORDS = "apple brook cedar delta ember fjord grove heath"
PNG = bytes.fromhex(
    "89504e470d0a1a0a0000000d49484452000000010000000108060000001f15c489"
    "0000000d49444154789c63f8cfc0f01f00050001ff89993d1d0000000049454e44ae426082"
)


def workers_of(project):
    """The worker and all that it started. A sandbox numbers them differently, so they are found by their folder."""
    found = psutil.process_iter(["cwd", "environ"])
    inside = (each for each in found if each.info["cwd"] == str(project.path))
    return [
        each for each in inside if (each.info["environ"] or {}).get("VFTUI_OWNER", "").startswith("inspect-")
    ]


def test_a_killed_run_resumes_without_paying_again_and_a_changed_task_is_noticed(bench):
    project, endpoint = bench.project, bench.endpoint
    shutil.copy(TASKS / "by_chance.py", project.path)
    for name, text in {"data/words.csv": WORDS, "data/notes/first": "one", "prompt.md": "{prompt}"}.items():
        project.write(name, text)
    bench.configure("by_chance.py@by_chance", max_concurrent=1)
    endpoint.script = lambda call: "It is one of A, B, C, D, E, F, G and H."

    kill_at_call(project, endpoint, 12)
    wait_for(lambda: not workers_of(project), "the worker to end")
    summary = project.vftui("resume", project.path / "out", "-c", "8", "--json", cwd=project.home).json

    rollouts = project.rollouts()
    assert [rollout["reward"] for rollout in rollouts] == [1] * 16, summary
    bodies = [json.dumps(call.body["messages"]) for call in endpoint.calls]
    assert (len(bodies), len(set(bodies))) == (33, 32)  # Only the call that was cut off is made again.
    for rollout in rollouts:
        assert f"Epoch {int(rollout['id'][-1]) + 1}." in rollout["nodes"][0]["message"]["content"]
    assert len({call.last for call in endpoint.calls if call.turn}) == 16
    assert [rollout["task"]["data"]["prompt"] for rollout in rollouts[::2]] != [
        f"Say {w}." for w in WORDS.split()
    ]

    assert not (project.path / "data/generated.txt").exists()

    project.write("data/words.csv", WORDS.replace("cedar", "cider"))
    project.write("data/notes/first", "two")
    project.write("prompt.md", "Please: {prompt}")
    refused = project.vftui("resume", "out", "-r", "3")
    assert refused.code == 2
    assert "taskset.code" in refused.stderr
    assert "2 tasks" in refused.stderr
    assert len(endpoint.calls) == 33
    assert not workers_of(project)


def test_what_goes_wrong_in_the_worker_is_an_error_and_the_next_sample_runs(bench):
    project, endpoint = bench.project, bench.endpoint
    errors = {
        "fails_at_once": "the task's solver failed: KeyError('no such template')",
        "refused": "400",
        "scorer_raises": "the task's scorer failed: ZeroDivisionError('nothing to divide by')",
        "dies_solving": "Inspect's worker ended with status 137",
        "dies_scoring": "Inspect's worker ended with status 0",
    }
    stops = {"picture": "agent_completed", "talks_on": "max_turns"}
    project.write(".env", f"OPENAI_API_KEY={KEY}\nOTHER_KEY={KEY}")
    (project.path / "dot.png").write_bytes(PNG)
    shutil.copy(TASKS / "awkward.py", project.path)
    endpoint.script = lambda call: Fault.status(400) if call.prompt == "refused" else "Here is my answer."

    cases = ["picture", *errors, "talks_on", "dies_for_good", "cannot_start", "left"]
    ran = bench.vftui("awkward.py", {"cases": cases}, max_concurrent=1, max_turns=3)

    rollouts = {rollout["task"]["data"]["id"]: rollout for rollout in project.rollouts()}
    assert (ran.report["stop_reason"], rollouts["left"]["error"]) == ("runtime", None)
    for case, message in errors.items():
        assert rollouts[case]["reward"] is None
        assert message in rollouts[case]["error"]["message"]
    assert rollouts["refused"]["error"]["type"] == "ProviderError"
    assert {case: (rollouts[case]["reward"], rollouts[case]["stop_condition"]) for case in stops} == {
        case: (1, stop) for case, stop in stops.items()
    }
    assert [call.messages[0]["images"] for call in endpoint.calls if call.prompt == "picture"] == [1]
    seen = json.loads(rollouts["talks_on"]["info"]["scorers"]["looks_around"]["explanation"])
    assert not {"TEST_KEY", "OTHER_KEY"} & seen["env"].keys()
    assert KEY not in seen["env"].values()
    assert "dot.png" in seen["files"]
    assert not {".env", "out"} & {*seen["files"]}
    assert not workers_of(project)


def test_a_solver_has_its_own_time_whatever_blocks_the_worker_and_a_bare_worker_reads_no_env_file(bench):
    project = bench.project
    project.write(".env", f"OPENAI_API_KEY={KEY}\nOTHER_KEY={KEY}")
    bench.endpoint.script = "Here is my answer."

    args = {"cases": ["never_ends", "bystander", "blocks", "stuck"], "seconds": 8}
    bench.vftui(TASKS / "awkward.py", args, taskset={"worker": "subprocess"}, timeout={"scoring": 30})

    rollout, bystander, blocks, stuck = project.rollouts()
    assert [(each["reward"], each["stop_condition"]) for each in (bystander, blocks)] == [
        (1, "agent_completed")
    ] * 2
    assert "the task's code had blocked it for 30s" in stuck["error"]["message"]
    assert (rollout["reward"], rollout["stop_condition"]) == (1, "harness_timeout")
    seen = json.loads(rollout["info"]["scorers"]["looks_around"]["explanation"])
    assert ".env" in seen["files"]
    assert not {"TEST_KEY", "OTHER_KEY"} & seen["env"].keys()
    assert KEY not in seen["env"].values()
    assert not workers_of(project)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--harness.id", "bash"], "the inspect taskset and the inspect harness go only with each other"),
        (["--system-prompt-file", "config.toml"], "writes its own prompts"),
        (["--env.id", "best-of-n"], "takes no [env]"),
        (["--taskset.id", "inspect"], "name the task too"),
        (["--taskset.id", "inspect:gone.py@task"], "gone.py"),
    ],
)
def test_what_cannot_apply_to_an_inspect_task_is_refused(bench, flags, message):
    bench.configure("inspect_evals/gsm8k")
    result = bench.project.run(*flags)
    assert (result.code, bench.endpoint.calls) == (2, [])
    assert message in result.stderr
