"""`run --from RUN --where FILTER`"""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

import vftui as vf
from tests.evals.grid import write_sums
from tests.resume.support import rescore, resume, start
from tests.support import solve
from vftui.config.select import FoundTasks, SelectConfig, pack_places
from vftui.core.errors import InputError

FAILED = ["--from=first", "--where=is:failed"]


def weak_on_thirds(call):
    """The model `test-model` fails where the first number is a multiple of 3."""
    number = int(call.prompt.rpartition("What is ")[2].split()[0])
    return str(number + (2 if call.model == "test-model" and number % 3 == 0 else 1))


def refs(run):
    return sorted(int(row.task_ref) for row in run.rows)


@pytest.fixture
def sums(project, endpoint, monkeypatch):
    """A run `first` of 12 rows, of which 0, 3, 6 and 9 failed. The config takes only 2, shuffled."""
    monkeypatch.chdir(project.path)
    endpoint.script = weak_on_thirds
    table = write_sums(project, "sums", 12)
    project.config(endpoint, taskset=table, num_tasks=2, shuffle=True)
    start(project, "-n=12", out="first")
    return table


def test_the_failed_tasks_run_with_another_model_and_prompt_and_compare_pairs_them(project, sums, vftui):
    reworded = "--taskset.prompt-template=Think. {question}"
    run = start(project, *FAILED, "-m=strong", "--taskset.prompt-field=None", reworded)
    assert (refs(run), run.json["reward"]["mean"]) == ([0, 3, 6, 9], 1)
    assert "chosen from first by 'is:failed', so the mean is not that of the whole taskset" in run.notices[-1]
    assert run.json["selection"] == {
        "run": str(project.path / "first"),
        "where": "is:failed",
        "tasks": 4,
        "missing": 0,
    }
    assert "only tasks of first that match 'is:failed', so not the whole taskset" in vftui("report", "out")
    compared = json.loads(vftui("compare", "first", "out", "--json"))
    assert (compared["counts"]["won"], compared["counts"]["only_b"]) == (4, 0)
    changed = [change["key"] for change in compared["config_changes"]]
    assert [key for key in changed if key.startswith("select.")] == ["select.from_run", "select.where"]

    whole = json.loads(vftui("run", "config.toml", "--from", "first", "--dry-run", "--json"))
    some = json.loads(
        vftui("run", "config.toml", "--from", "first", "--where", "kind:odd", "--dry-run", "--json")
    )
    assert (whole["tasks"], some["tasks"]) == (12, 6)


def test_the_selection_outlives_the_run_that_it_came_from(project, sums):
    first = start(project, "--from=last", "--where=is:failed", "-n=2")
    assert len(refs(first)) == 2
    shutil.rmtree(project.path / "first")
    assert refs(resume(project)) == refs(first)
    assert refs(resume(project, "-n=100")) == [0, 3, 6, 9]
    assert refs(rescore(project, "config.toml")) == [0, 3, 6, 9]
    assert refs(start(project, config="out/config.toml", out="repeated")) == [0, 3, 6, 9]
    with pytest.raises(InputError, match="choose the tasks of a new run"):
        resume(project, "--where=is:passed")

    write_sums(project, "sums", 13, first=-1)
    with pytest.raises(InputError, match="cannot go on as it is"):
        resume(project)
    with pytest.raises(InputError, match="no longer has the tasks that were chosen from first"):
        start(project, "-n=1", config="out/config.toml", out="shifted")


def test_rows_are_found_where_they_now_are_and_those_that_are_gone_are_named(project, sums):
    header, *rows = (project.path / "sums.csv").read_text().splitlines()
    project.write("sums.csv", "\n".join([header, *reversed(rows[:6] + rows[7:]), rows[3]]))
    run = start(project, *FAILED)
    assert sorted(trace.task.data.prompt for trace in run.traces) == [f"What is {n} + 1?" for n in (0, 3, 9)]
    assert "left out: 1 task chosen from first, which sums no longer has" in run.notices[0]
    assert run.notices[0].endswith("(6).")


def test_what_cannot_be_selected_is_refused_before_any_call(project, endpoint, sums):
    write_sums(project, "other", 12, first=100)
    calls = len(endpoint.calls)
    for flags, said in [
        (["--where=is:failed"], "Name that with --from RUN"),
        (["--from=nowhere"], "--from: there is no run 'nowhere'"),
        (["--from=first", "--where=reward>5"], "first has no rollout that matches 'reward>5'"),
        (["--from=first", "--where=rewrad>5"], "--where: .* Did you mean 'reward'"),
        ([*FAILED, "--taskset.path=other.csv"], "the config has none of the tasks"),
    ]:
        with pytest.raises(InputError, match=said):
            start(project, *flags)
    assert len(endpoint.calls) == calls
    assert not (project.path / "out").exists()


def test_a_run_with_no_sources_is_paired_by_its_data(project, sums):
    with closing(sqlite3.connect(project.path / "first/run.db")) as connection, connection:
        connection.execute("UPDATE tasks SET source = NULL")
    run = start(project, *FAILED, "--taskset.system-prompt=Be brief.")
    assert refs(run) == [0, 3, 6, 9]
    assert "found by their prompt" in run.notices[0]


def test_each_taskset_takes_its_own_tasks_from_the_evals_that_are_named(project, endpoint, monkeypatch):
    monkeypatch.chdir(project.path)
    endpoint.script = weak_on_thirds
    tasksets = [write_sums(project, "low", 4), write_sums(project, "easy", 2, first=100)]
    project.config(endpoint, taskset={}, tasksets=tasksets, models=["test-model", "strong"])
    start(project, out="first")
    run = start(project, *FAILED)
    assert [(each["name"], each["rollouts"]["total"]) for each in run.json["evals"]] == [
        ("test-model,low", 2),
        ("strong,low", 2),
    ]
    assert "the evals of easy" in run.notices[0]
    assert len(resume(project).rows) == 4
    with pytest.raises(InputError, match="has no rollout that matches"):
        start(project, "--from=first:strong", "--where=is:failed", out="none")
    project.config(endpoint, taskset=tasksets[1])
    assert "left out: 4 chosen tasks of low" in start(project, "--from=first", out="one").notices[0]


def test_an_infinite_taskset_from_python(project, endpoint, monkeypatch):
    monkeypatch.chdir(project.path)
    endpoint.script = lambda call: solve(call) if "+" in call.prompt else "no idea"
    project.config(endpoint, num_tasks=10)
    failed = [int(row.task_ref) for row in start(project, out="first").rows if not row.reward]
    run = vf.run("config.toml", from_run=project.path / "first", where="is:failed", output_dir="out")
    assert 0 < len(failed) == run.summary()["rollouts"]["total"] < 10
    assert [idx for (idx,) in project.sql("SELECT idx FROM tasks")] == failed


def test_a_taskset_that_loads_in_another_order_each_time_is_refused(project, endpoint, monkeypatch):
    monkeypatch.chdir(project.path)
    tasks = """
        import pathlib, vftui as vf

        class Tasks(vf.Taskset):
            def load(self):
                with pathlib.Path("loads").open("a") as file:
                    file.write("x")
                    turn = file.tell()
                return [vf.Task(vf.TaskData(idx=n % 3, prompt=f"What is {n % 3} + 1?")) for n in range(turn, turn + 3)]
    """
    project.config(endpoint, tasks)
    start(project, out="first")
    with pytest.raises(InputError, match="another order each time it is loaded"):
        start(project, "--from=first", "--where=task:1")


def test_a_large_selection_is_small_in_a_config_and_an_edit_of_it_is_refused():
    places = {place * 7919 % 100_000 for place in range(30_000)}
    table = {"run": "/a", "tasks": len(places), "places": pack_places(places)}
    assert len(table["places"]) < 20_000
    matches = SelectConfig(from_run="/a", found=FoundTasks(**table)).by_place().include.matcher()
    assert {place for place in range(100_000) if matches(place, None, "")} == places
    with pytest.raises(ValueError, match="has been edited"):
        FoundTasks(**table | {"places": table["places"][5:]})


def test_no_test_is_made_against_the_run_whose_results_chose_the_tasks(project, sums, vftui):
    for out, where in (("failed", "is:failed"), ("odd", "kind:odd task:3")):
        start(project, "--from=first", f"--where={where}", "-m=strong", out=out)
    start(project, *FAILED, out="again")
    unfair = json.loads(vftui("compare", "first", "failed", "--by", "kind", "--json"))
    assert (unfair["counts"]["won"], unfair["p_value"], unfair["reward"]["ci95"]) == (4, None, None)
    assert {group["p_value"] for group in unfair["groups"]} == {None}
    assert "+1.000  not tested" in vftui("compare", "first", "failed")
    assert 'type="cannot_tell" message="one run' in vftui("compare", "failed", "first", "--format", "junit")
    assert "could not be tested against 1 eval" in vftui("table", "first", "failed")
    for pair in (("first", "odd"), ("again", "failed")):
        assert json.loads(vftui("compare", *pair, "--json"))["p_value"] is not None
