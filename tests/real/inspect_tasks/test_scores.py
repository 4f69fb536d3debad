import shutil

import pytest

from tests.endpoint import Reply
from tests.real.inspect_tasks.support import TASKS, assert_alike
from tests.support import wait_for
from vftui.core.traces.task_metrics import TaskMetrics


@pytest.fixture(autouse=True)
def _task_file(bench, project, endpoint):
    shutil.copy(TASKS / "own_metrics.py", project.path)
    endpoint.script = lambda call: "No idea." if "GRADE" in call.prompt else call.prompt


def flat(values):
    return {(name, key): value for name, own in values.items() for key, value in own.items()}


def test_the_metrics_are_inspects_own_also_over_a_stop_and_a_kill(bench, project, endpoint):
    theirs = bench.inspect("own_metrics.py@several")
    expected = TaskMetrics.of_inspect(theirs.report["results"]["scores"])
    assert expected.values["last_word (mean)"]["by_dataset"] == 24_036

    bench.configure("own_metrics.py@several")
    before = len(endpoint.calls)
    part = project.run("-c", "1", "--max-cost-usd", "0.002", out="part").json
    assert part["stop_reason"] == "budget"
    assert 0 < part["task_metrics"]["rollouts"] == part["rollouts"]["scored"] < 14
    echo, last = endpoint.script, len(endpoint.calls) + 1
    endpoint.script = lambda call: echo(call) if call.number < last else Reply("late", delay=600)
    resuming = project.start("resume", "part", "--json", "--max-cost-usd", "1")
    wait_for(lambda: len(endpoint.calls) > last, "the call that hangs", timeout=300)
    resuming.kill()
    resuming.wait()
    killed = project.vftui("report", "part", "--json").json
    assert killed["rollouts"]["scored"] > part["rollouts"]["scored"]
    assert killed["task_metrics"] is None
    endpoint.script = echo
    report = project.vftui("resume", "part", "--json", timeout=600).json

    ours = bench.ran(before, report, "part")
    del ours.requests[last - before]  # The call that hung was made again.
    # NaN is stored as text, and equals nothing.
    for values in theirs.scores.values():
        values["shape"] = {key: "NaN" if each != each else each for key, each in values["shape"].items()}
    assert_alike(ours, theirs)
    whole = ours.report["task_metrics"]
    assert flat(whole["values"]) == pytest.approx(flat(expected.values))
    assert (whole["rollouts"], whole["unscored"], whole["errors"]) == (16, expected.unscored, [])
    assert ours.report["rewards"] == {"last_word": 5 / 16}
    first = project.rollouts("part")[0]["info"]
    assert (first["given"], first["expected"]) == ("no", "yes")
    assert first["scorers"]["last_word"]["explanation"] == "it ends in no"


def test_failures_are_errors_and_the_reward_stays_the_same_value(bench, project, endpoint):
    began = bench.vftui("own_metrics.py@troubled", None, "-n", "1").report
    assert began["rewards"] == {"uneven/a": 1}
    # Every later sample puts `b` first.
    report = project.vftui("resume", "out", "--json", "-n", "8", "-c", "1", timeout=600).json
    assert (report["status"], report["rewards"], report["rollouts"]["scored"]) == (
        "finished",
        {"uneven/a": 1},
        5,
    )
    errors = [each["error"] for each in project.rollouts()[2:5]]
    assert [each["type"] for each in errors] == ["TaskError", "JudgeError", "TaskError"]
    assert "uneven/a is 'maybe'" in errors[2]["message"]
    assert report["task_metrics"] == {
        "values": {"uneven": {"counted": 5}},
        "rollouts": 7,
        "unscored": {"uneven": 2},
        "errors": ["broken of uneven failed: ZeroDivisionError: division by zero"],
        "reported_by": None,
    }

    calls = len(endpoint.calls)
    other = project.vftui("rescore", "out", "--json", "--taskset.reward", "uneven/b", timeout=600).json
    assert (other["rewards"], other["rollouts"]["scored"]) == ({"uneven/b": 0}, 6)
    assert other["task_metrics"] == report["task_metrics"] | {
        "values": {"uneven": {"counted": 6}},
        "unscored": {"uneven": 1},
    }
    source = project.path / "own_metrics.py"
    source.write_text(source.read_text().replace("1 / 0", "1 / 4").replace('else 1, "b"', 'else 0.5, "b"'))
    refused = project.vftui("rescore", "out", timeout=600)
    assert (refused.code, "vftui regrade" in refused.stderr) == (2, True)
    regraded = project.vftui("regrade", "out", "--json", "--taskset.reward", "uneven/a", timeout=600).json
    assert regraded["rewards"] == {"uneven/a": 0.5}
    assert regraded["task_metrics"]["values"] == {"uneven": {"broken": 0.25, "counted": 5}}
    assert len(endpoint.calls) == calls


def test_a_wrong_reward_is_refused_or_stops_the_run_at_its_first_sample(bench, project, endpoint):
    bench.configure("own_metrics.py@headlined")
    refused = project.run("--taskset.reward", "shap")
    assert (refused.code, "Did you mean 'shape'?" in refused.stderr, endpoint.calls) == (2, True, [])
    stopped = project.run("--taskset.reward", "shape/wrds", "-c", "1", "-n", "3")
    assert (stopped.json["stop_reason"], len(endpoint.calls)) == ("bad_reward", 2)
    assert "Did you mean 'shape/words'?" in stopped.stderr

    report = project.vftui("resume", "out", "--json", "--taskset.reward", "None", "--rerun-changed").json
    assert report["rewards"] == {"shape/words": 3}
    # The grader gave no grade, which is no 0. So of the first sample's two calls, only that is made again.
    assert [report["usage"][role]["calls"] for role in ("agent", "judge")] == [3, 4]
    assert "model_graded_qa" not in report["metrics"]
    assert report["task_metrics"]["values"]["model_graded_qa"]["accuracy"] is None

    fork = project.vftui("fork", "out", "1-0", "--turn", "0", "--json", timeout=600).json
    assert (fork["rewards"], fork["task_metrics"]["rollouts"]) == ({"shape/words": 3}, 1)
