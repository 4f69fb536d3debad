"""What vftui refuses of an Inspect task, and of its name and arguments."""

import re
from contextlib import closing

import pytest

from tests.endpoint import Reply, ToolUse
from tests.real.inspect_tasks.support import TASKS
from tests.real.isolation import loopback_only
from tests.real.needs import CHECKOUT
from vftui.core.child.process import SCRIPT_RUNNER, ChildProcess

FILE = TASKS / "obstacles.py"


@pytest.fixture(scope="module")
def load(inspect_venv, tmp_path_factory):
    """Gives what the worker's own modules say against a task, or None."""
    home = tmp_path_factory.mktemp("home")
    with loopback_only():
        argv = [inspect_venv / "bin/python", "-IB", SCRIPT_RUNNER, TASKS / "try_loading.py"]
        process = ChildProcess(argv, {"HOME": str(home)}, home)

    def load(task, **args):
        process.send(task=str(task), args=args)
        return process.receive()["said"]

    with closing(process):
        process.send(folder=str(CHECKOUT / "vftui/tasksets/inspect/worker"))
        yield load


@pytest.mark.parametrize(
    ("case", "named"),
    [
        ("no_scorer", "has no scorer"),
        ("source", "(SampleSource)"),
        ("early_stopping", "(early_stopping)"),
        ("checkpoint", "(checkpoint)"),
        ("cost_limit", "(cost_limit)"),
        ("approval", '(approval "human")'),
        ("late_approval", '(approval "human")'),
        ("agents_approval", '(approval "human")'),
        ("review", '(review "human")'),
        ("human", "(human_cli)"),
        ("ask_user", "(ask_user)"),
        ("nested", "(ask_user)"),
    ],
)
def test_what_cannot_work_is_refused_by_name(load, case, named):
    said = load(f"{FILE}@having", case=case)
    assert said.startswith("Refusal: 'having' ")
    assert named in said


@pytest.mark.parametrize("case", ["plain", "automatic_approval", "no_checkpoint", "other_tools"])
def test_what_only_resembles_that_is_not(load, case):
    assert load(f"{FILE}@having", case=case) is None


@pytest.mark.parametrize(
    ("task", "args", "message"),
    [
        (
            FILE,
            {},
            "has 2 tasks, and an eval runs one. Name one of: obstacles.py@having, obstacles.py@asks_later.",
        ),
        (f"{FILE}@havin", {}, "has no task 'havin'. Its tasks are: having, asks_later."),
        (f"{FILE}@many", {}, "'many' is a @task_source"),
        (f"{FILE}@having", {}, "needs a value for 'case'. Its parameters are: case, words='Hello'."),
        (f"{FILE}@asks_later", {"level": 2}, "has no parameter 'level'. It has no parameters."),
        ("inspect_evals/gsm8k", {"shots": 2}, "has no parameter 'shots'. Its parameters are: fewshot=10, "),
        ("inspect_evals/gms8k", {}, "The closest: inspect_evals/gsm8k"),
        ("inspect_evals/mmlu", {}, "The closest: inspect_evals/mmlu_0_shot, inspect_evals/mmlu_5_shot"),
        ("ifeval", {}, "The closest: inspect_evals/ifeval"),
        (TASKS / "try_loading.py", {}, "has no task. Mark a function"),
    ],
)
def test_a_wrong_name_or_argument_is_refused_with_the_right_ones(load, task, args, message):
    said = load(task, **args)
    assert said.startswith("Refusal: ")
    assert message in said


def test_a_syntax_error_is_not_taken_for_a_file_with_no_task(load, tmp_path):
    (file := tmp_path / "broken.py").write_text("@task\ndef mine(:\n")
    assert re.match(r"SyntaxError: .*broken\.py, line 2", load(file))


def test_a_person_who_is_asked_only_as_a_sample_runs_makes_an_error(bench):
    bench.endpoint.script = Reply(tool_calls=[ToolUse("think", {"thought": "x"})])
    bench.configure(f"{FILE}@asks_later")
    refused = bench.project.run()
    assert (refused.code, bench.endpoint.calls) == (2, [])
    assert "(max_samples). Pass -c 1 " in refused.stderr

    assert bench.vftui(f"{FILE}@asks_later", None, "-c", "1").scores == {("1", 1): None}
    assert "the task asks a person" in str(bench.project.rollouts()[0]["error"])
