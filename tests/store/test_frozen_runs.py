"""frozen/ holds runs of each format, with what the vftui that wrote them reported. Never regenerate or edit them.

Those whose names start with 1 were written by commit 2a04437. All are runs of frozen/my_tasks.py.
"""

import csv
import io
import json
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from typer.testing import CliRunner

from tests.endpoint import Reply, ToolUse
from tests.resume.support import resume
from tests.store.test_format_1 import as_far_as
from tests.ui.driving import names, opened, paste, settle, text
from vftui.analysis.results import summarise
from vftui.cli.main import build_app
from vftui.store.migrate import migrate
from vftui.store.reader import RunReader
from vftui.store.run_folders.folder import RunFolder
from vftui.store.schema import FORMAT_VERSION, creation_script

FROZEN = Path(__file__).with_name("frozen")
OF_FORMAT_1 = ["1-crashed", "1-branched", "1-rescored", "1-served"]


@pytest.fixture(autouse=True)
def _copy(project, monkeypatch):
    shutil.copytree(FROZEN, project.path, dirs_exist_ok=True)
    monkeypatch.chdir(project.path)


def vftui(*arguments):
    result = CliRunner().invoke(build_app(), list(arguments), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def check_reports(name):
    then = json.loads(Path(name, "summary.json").read_text())
    assert as_far_as(json.loads(vftui("report", name, "--by", "subject", "--json")), then) == then
    for file, form in (("export", "jsonl"), ("atif", "atif"), ("verifiers", "verifiers")):
        then = [json.loads(line) for line in Path(name, f"{file}.jsonl").read_text().splitlines()]
        now = [json.loads(line) for line in vftui("export", name, "--format", form).splitlines()]
        assert as_far_as(now, then) == then, form
    tables = vftui("export", name, "--format", "csv"), Path(name, "export.csv").read_text()
    now, then = (list(csv.reader(io.StringIO(table))) for table in tables)
    added = [name for name in now[0] if name not in then[0]]
    assert added == ["run", "eval", "model", "taskset", "steered", "cause"]
    assert [
        [cell for name, cell in zip(now[0], row, strict=True) if name not in added] for row in now
    ] == then


def stored_bytes(name):
    return {path.name: path.read_bytes() for path in Path(name).glob("run.db*") if "shm" not in path.name}


def schema_of(connection):
    rows = connection.execute("SELECT name, sql FROM sqlite_master").fetchall()
    return {name: connection.execute(f"PRAGMA table_info({name})").fetchall() for name, _ in rows}


def doubling(call):
    if call.model == "judge":
        return "Verdict: yes"
    number = int(call.prompt.split()[1])
    if call.turn == 0:
        return Reply(tool_calls=[ToolUse(call.tools[0], {"number": number})])
    return f"The double is {number * 2}."


@pytest.mark.parametrize("name", [*OF_FORMAT_1, "2-episodes"])
def test_a_run_reports_what_it_did_and_is_left_as_it_was(name):
    before = stored_bytes(name)
    check_reports(name)
    assert stored_bytes(name) == before


@pytest.mark.parametrize("name", OF_FORMAT_1)
def test_a_migration_changes_no_result_and_gives_the_tables_of_a_new_run(name):
    migrate(Path(name, "run.db"))
    check_reports(name)
    with closing(sqlite3.connect(f"{name}/run.db")) as migrated, closing(sqlite3.connect("")) as new:
        new.executescript(creation_script())
        assert schema_of(migrated) == schema_of(new)
        assert migrated.execute("PRAGMA user_version").fetchall() == [(FORMAT_VERSION,)]
        assert migrated.execute("PRAGMA foreign_key_check").fetchall() == []


def test_two_old_runs_compare_as_they_did():
    # Of all that was reported, only this warning's words have changed.
    was, is_now = (
        "and time are those of the scoring alone",
        "includes the replies, but its total time does not",
    )
    then = json.loads(Path("1-compare.json").read_text().replace(was, is_now))
    now = json.loads(vftui("compare", "1-crashed", "1-rescored", "--json"))
    assert as_far_as(now, then) == then


def test_an_old_run_takes_filters():
    report = json.loads(
        vftui("report", "1-branched", "--where", "subject=even time<60 double", "--by", "given", "--json")
    )
    groups = [(group["value"], group["rollouts"]["scored"]) for group in report["groups"]]
    assert groups == [("The double is 0.", 2), ("The double is 5.", 2)]


async def test_an_old_run_opens_in_the_app_which_goes_on_once_it_is_migrated(project):
    class Old:
        folder = RunFolder(project.path / "1-branched")

    async with opened(Old, (140, 40)) as pilot:
        assert len(names(pilot)) == 8 and "reward  0.667" in text(pilot)
        await pilot.press("enter")
        await settle(pilot)
        assert "Say hello." in text(pilot)
        await pilot.press("escape")
        migrate(Old.folder.database)
        await paste(pilot, "/is:failed")
        assert (
            sorted(names(pilot)) == ["1-0", "1-1", "2-0", "2-1", "3-0", "3-1"]
            and not pilot.app.watched.problem
        )


def test_resuming_a_crashed_run_migrates_it_and_replays_its_replies(project, endpoint):
    endpoint.script = doubling
    flags = [f"--taskset.id={project.path}/my_tasks.py", f"--client.base-url={endpoint.url}"]
    with pytest.raises(Exception, match="has changed"):
        resume(project, *flags, "--model=other", out="1-crashed")
    assert project.sql("PRAGMA user_version", "1-crashed") == [(1,)]

    with RunReader(RunFolder(project.path / "1-crashed")) as watching:
        run = resume(project, *flags, out="1-crashed")
        assert summarise(watching).to_json() == run.json
    assert project.sql("PRAGMA user_version", "1-crashed") == [(FORMAT_VERSION,)]
    assert (run.json["rollouts"]["scored"], run.json["rollouts"]["errored"]) == (6, 2)
    # Both rollouts of task 2 were killed in their second turn. Only that turn and their verdicts are asked for.
    assert (
        sorted((call.model, call.turn) for call in endpoint.calls)
        == [("judge", 0)] * 2 + [("test-model", 1)] * 2
    )
    assert [[call.replayed for call in trace.calls] for trace in run.traces[4:6]] == [[True, False]] * 2
    assert [row.reward for row in run.rows[:4]] == [1, 1, 0.7, 0.7]


@pytest.mark.parametrize("name", ["1-crashed", "1-branched"])
def test_a_kill_during_a_migration_leaves_the_run_as_it_was(name):
    program = f"""
import os, sqlite3
from pathlib import Path
from vftui.store.migrate import migrate

def connect(*arguments, real=sqlite3.connect, **options):
    connection = real(*arguments, **options)
    connection.execute("PRAGMA cache_size=1")  # So that the changes reach the disk before the commit.
    connection.set_trace_callback(lambda sql: "DROP TABLE old_calls" in sql and os.kill(os.getpid(), 9))
    return connection

sqlite3.connect = connect
migrate(Path("{name}/run.db"))
"""
    before = stored_bytes(name)
    assert subprocess.run([sys.executable, "-c", program]).returncode == -signal.SIGKILL
    assert stored_bytes(name) != before
    check_reports(name)
    migrate(Path(name, "run.db"))
    check_reports(name)
