import sqlite3
from contextlib import closing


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
