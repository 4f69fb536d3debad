"""`vftui resume`: which rollouts it runs again, and what it refuses."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.endpoint import Fault, Reply, Tokens
from tests.resume.support import ON_HOST, SHELL_TASKS, budget, resume, start, three_notes
from tests.support import solve
from vftui.core.errors import InputError

ENOUGH = budget(1000)
TASKS = """
import vftui as vf

class Word(vf.Task):
    @vf.reward
    async def length(self, trace):
        return 1

class Words(vf.Taskset[Word]):
    def load(self):
        return [Word(vf.TaskData(idx=idx, prompt=word)) for idx, word in enumerate("abcd")]
"""
GROUPS = """
import vftui as vf

class Alone(vf.Task):
    @vf.reward
    async def one(self):
        return 1

class Ranked(vf.Task):
    @vf.group_reward
    async def size(self, traces):
        return [len(traces)] * len(traces)

class Tasks(vf.Taskset):
    def load(self):
        return [Alone(vf.TaskData(idx=0, prompt="a")), Ranked(vf.TaskData(idx=1, prompt="b"))]
"""


def write_rows(project, questions):
    rows = [{"question": question, "answer": "1", "padding": "x" * 5000} for question in questions]
    project.write("rows.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    return {"id": "dataset", "path": "rows.jsonl", "prompt_field": "question", "answer_field": "answer"}


def test_only_errored_rollouts_run_again_and_history_stays(project, endpoint):
    endpoint.script = lambda call: Fault.status(400) if call.number % 3 == 1 else solve(call)
    project.config(endpoint, num_tasks=10, max_concurrent=1)
    assert start(project).json["rollouts"]["errored"] == 3
    scored = "SELECT * FROM rollouts WHERE phase = 'success' AND attempt = 1"
    before = project.sql(scored)
    endpoint.script = solve
    for _ in range(2):
        run = resume(project)
        assert (run.code, len(run.rows), len(endpoint.calls)) == (0, 10, 13)
    assert project.sql(scored) == before
    assert project.sql("SELECT phase FROM attempts") == [("error",)] * 3
    assert run.json["usage"]["agent"]["calls"] == 13


def test_edited_data_is_named_and_only_that_is_rerun(project, endpoint):
    endpoint.script = "1"
    project.config(endpoint, taskset=write_rows(project, "abcd"))
    start(project)
    write_rows(project, "zabXd")
    stored = (project.path / "out/run.db").read_bytes()
    with pytest.raises(InputError, match=r"2 tasks new \(idx 0, 3\)\n  data: 1 task gone \(idx 2\)"):
        resume(project)
    assert (project.path / "out/run.db").read_bytes() == stored
    run = resume(project, rerun_changed=True)
    assert sorted(call.prompt for call in endpoint.calls[4:]) == ["X", "z"]
    assert (run.json["rollouts"]["total"], run.json["usage"]["agent"]["calls"]) == (5, 6)
    assert resume(project).code == 0


def test_reordered_data_is_no_change_but_another_seed_is(project, endpoint):
    endpoint.script = "1"
    project.config(endpoint, taskset=write_rows(project, "abcdefgh"))
    start(project)
    write_rows(project, "hgfedcba")
    assert (resume(project).code, len(endpoint.calls)) == (0, 8)
    shutil.rmtree(project.path / "out")
    start(project, "--shuffle=true", "--num-tasks=3")
    with pytest.raises(InputError, match="data: "):
        resume(project, "--seed=1")


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        (["--model=other"], 'model: "test-model" → "other"'),
        (["--sampling.temperature=0.5"], "sampling.temperature: the default → 0.5"),
        (["--harness.id=command", '--harness.command=["true"]'], 'harness.id: "null" → "command"'),
        (["--num-rollouts=1"], "num_rollouts: 2 → 1"),
        (["--num-tasks=1"], "1 task gone"),
    ],
)
def test_a_changed_setting_is_named_and_refused(project, endpoint, flags, named):
    project.config(endpoint, num_rollouts=2)
    start(project, budget(1), "--max-concurrent=1")
    with pytest.raises(InputError) as refusal:
        resume(project, *flags)
    assert named in str(refusal.value)
    assert resume(project, ENOUGH, "--max-concurrent=9", "--retries.rollout.max-retries=2").code == 0


def test_another_model_gets_none_of_the_old_replies(project, endpoint):
    endpoint.script = lambda call: f"{call.model} {call.number}"
    project.config(endpoint, num_tasks=1, num_rollouts=4)
    start(project)
    run = resume(project, "--model=other", rerun_changed=True)
    assert sorted(trace.last_reply for trace in run.traces) == [f"other {number}" for number in range(4, 8)]


def test_changed_reward_code_is_named_and_scored_again_for_free(project, endpoint):
    endpoint.script = "fine"
    project.config(endpoint, TASKS)
    start(project)
    project.write("my_tasks.py", TASKS.replace("return 1", "return 1  # A comment is no change."))
    assert resume(project).code == 0
    project.write("my_tasks.py", TASKS.replace("return 1", "return 2"))
    with pytest.raises(InputError, match=r"my_tasks.py: Word.length changed"):
        resume(project)
    assert (resume(project, rerun_changed=True).json["reward"]["mean"], len(endpoint.calls)) == (2, 4)


def test_a_changed_step_is_asked_again(project, endpoint):
    step = (
        "async def iter_steps(self, trace, runtime):\n        yield vf.Step('Name one red fruit that we eat')"
    )
    source = TASKS.replace("@vf.reward", f"{step}\n\n    @vf.reward")
    endpoint.script = lambda call: call.prompt.split()[2]
    project.config(endpoint, source)
    start(project)
    project.write("my_tasks.py", source.replace("one red", "one yellow"))
    assert {trace.last_reply for trace in resume(project, rerun_changed=True).traces} == {"yellow"}


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_finished_run_grows(project, endpoint, shuffle):
    endpoint.script = "1"
    project.config(endpoint, taskset=write_rows(project, "abcdefgh"), num_tasks=2, shuffle=shuffle)
    start(project)
    run = resume(project, "--num-tasks=5", "--num-rollouts=2")
    assert (run.json["rollouts"]["scored"], len(endpoint.calls)) == (10, 10)


def test_a_group_is_scored_only_when_it_is_whole(project, endpoint):
    endpoint.script = "fine"
    project.config(endpoint, GROUPS, num_rollouts=3, max_concurrent=1)
    assert [row.reward for row in start(project, budget(5)).rows] == [1, 1, 1, None, None, None]
    assert [row.reward for row in resume(project, ENOUGH).rows] == [1, 1, 1, 3, 3, 3]
    grown = resume(project, "--num-rollouts=4")
    assert [row.reward for row in grown.rows] == [1] * 4 + [4] * 4
    assert ([row.attempt for row in grown.rows[:4]], len(endpoint.calls)) == ([1] * 4, 8)


def test_a_moved_run_resumes_from_anywhere(project, endpoint, tmp_path, monkeypatch):
    endpoint.script = "fine"
    monkeypatch.chdir(project.path)
    project.write("words.txt", "abcd")
    project.config(endpoint, TASKS.replace('"abcd"', 'open("words.txt").read()'), max_concurrent=1)
    start(project, budget(2))
    (project.path / "config.toml").unlink()
    (project.path / "out").rename(tmp_path / "moved run")
    result = project.vftui("resume", tmp_path / "moved run", ENOUGH, "--json", cwd=project.home)
    assert (result.code, result.json["rollouts"]["scored"], len(endpoint.calls)) == (0, 4, 4)


def test_moved_code_is_found_by_its_new_path(project, endpoint):
    endpoint.script = "fine"
    project.config(endpoint, TASKS, max_concurrent=1)
    start(project, budget(2))
    moved = project.write("elsewhere/my_tasks.py", TASKS)
    (project.path / "my_tasks.py").unlink()
    with pytest.raises(InputError, match=r"my_tasks\.py"):
        resume(project, ENOUGH)
    assert resume(project, ENOUGH, f"--taskset.id={moved}").code == 0


@pytest.mark.parametrize(
    ("policy", "attempt"),
    [
        ({}, 3),
        ({"include": ["TaskError"]}, 3),
        ({"include": ["ProviderError"]}, 1),
        ({"exclude": ["TaskError"]}, 1),
    ],
)
def test_rollouts_are_retried_by_error_type_without_new_calls(project, endpoint, policy, attempt):
    endpoint.script = "fine"
    retries = {"rollout": {"max_retries": 2, **policy}}
    project.config(endpoint, TASKS.replace("return 1", "return 1 / 0"), num_tasks=1, retries=retries)
    [row] = start(project).rows
    assert (row.error.type, row.attempt, row.resampled, len(endpoint.calls)) == (
        "TaskError",
        attempt,
        False,
        1,
    )


def test_a_price_given_later_prices_the_earlier_calls_and_the_budget_counts_them(project, endpoint):
    endpoint.script = Reply("1", usage=Tokens(input=100, output=10))
    project.config(endpoint, num_tasks=3, max_concurrent=1, client={"price": None})
    assert start(project).json["usage"]["agent"]["cost_usd"] is None
    price = ("--client.price.input=100", "--client.price.output=1000")
    run = resume(project, *price, "--num-tasks=9", "--max-cost-usd=0.08")
    assert (run.json["stop_reason"], len(endpoint.calls)) == ("budget", 4)
    assert run.json["usage"]["agent"]["cost_usd"] == pytest.approx(0.08)
    run = resume(project, "--client.price.input=0", "--max-cost-usd=1")
    assert run.json["usage"]["agent"]["cost_usd"] == pytest.approx(0.08 + 5 * 0.01)


def test_a_wrong_price_is_kept_with_a_warning_until_it_is_corrected(project, endpoint):
    endpoint.script = Reply("1", usage=Tokens(input=100, output=10))
    project.config(endpoint, num_tasks=4, max_concurrent=1, client={"price": {"input": 100, "output": 1000}})
    assert start(project, "--max-cost-usd=0.04").json["stop_reason"] == "budget"
    kept = resume(project, "--client.price.input=1", "--client.price.output=10")
    assert kept.notices == [
        "the old price still stands for 2 earlier calls. If it was wrong, resume with --reprice."
    ]
    assert (kept.code, kept.json["usage"]["agent"]["cost_usd"]) == (3, pytest.approx(0.04))
    assert resume(project, "--max-concurrent=2").notices == []
    corrected = project.vftui("resume", "out", "--reprice", "--json")
    assert (corrected.code, len(endpoint.calls), "warning" in corrected.stderr) == (0, 4, False)
    assert corrected.json["usage"]["agent"]["cost_usd"] == pytest.approx(4 * 0.0002)


def test_a_run_that_got_no_reply_takes_another_model_and_address(project, endpoint):
    endpoint.script = lambda call: solve(call) if call.model == "right" else Fault.status(404)
    project.config(endpoint)
    assert start(project).json["rollouts"]["scored"] == 0
    run = resume(
        project, "--model=right", f"--client.base-url={endpoint.url.replace('127.0.0.1', 'localhost')}"
    )
    assert (run.json["model"], run.json["rollouts"]["scored"]) == ("right", 2)
    assert run.notices == ["the config's client.price is that of test-model, so it is not used for right."]
    with pytest.raises(InputError, match="--rerun-changed"):
        resume(project, "--model=other")


def test_one_stored_reply_is_enough_to_refuse_another_model(project, endpoint):
    endpoint.script = three_notes
    project.config(endpoint, SHELL_TASKS, harness=ON_HOST, num_tasks=1)
    assert start(project, budget(1)).json["rollouts"]["unfinished"] == 1
    with pytest.raises(InputError, match="--rerun-changed"):
        resume(project, "--model=other")


def test_a_budget_says_when_it_cannot_count_another_models_calls(project, endpoint):
    project.config(endpoint, client={"price": None})
    start(project)
    flags = ("--model=other", "--client.price.input=1", "--client.price.output=1", "--max-cost-usd=1")
    with pytest.raises(InputError, match=f"vftui resume .*out {' '.join(flags)} --rerun-changed"):
        resume(project, *flags)
    assert (
        "max_cost_usd does not count 2 earlier calls with no known price."
        in resume(project, *flags, rerun_changed=True).notices
    )


def test_tasks_left_by_an_interrupted_resume_are_replaced(project, endpoint):
    project.config(endpoint, num_tasks=1)
    assert project.run().code == 0
    with closing(sqlite3.connect(project.path / "out/run.db")) as connection, connection:
        connection.execute("INSERT INTO tasks VALUES (1, 1, '1', 'stale', NULL, NULL, 'Task', NULL, '{}')")
    summary = project.vftui("resume", "out", "-n", 3, "--json").json
    assert (summary["rollouts"]["scored"], summary["reward"]["mean"]) == (3, 1)
    assert project.sql("SELECT ref FROM tasks WHERE key != 'stale'") == [("0",), ("1",), ("2",)]


def test_resume_takes_another_judge_without_the_old_ones_defaults(project, endpoint):
    project.write(
        "j.py", "import vftui as vf\nclass J(vf.Judge):\n    async def score(self, task, trace): return 0.25"
    )
    endpoint.script = "Verdict: yes"
    project.config(endpoint, num_tasks=1, taskset={"id": "arithmetic", "task": {"judges": ["reference"]}})
    assert project.run().json["reward"]["mean"] == 1
    flags = ["--taskset.task.judges.0.id", "j.py", "--rerun-changed", "--json"]
    assert project.vftui("resume", "out", *flags).json["reward"]["mean"] == 0.25
