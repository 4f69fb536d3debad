import asyncio
import sqlite3
import threading
from contextlib import ExitStack, closing

import psutil
import pytest

from tests.in_process import until
from tests.resume.support import budget, read, resume, start, tell
from tests.support import solve, wait_for
from vftui.core.errors import InputError, StoreError
from vftui.store.run_folders.lookup import find_run


def connect(project):
    path = project.path / "out/run.db"
    return closing(sqlite3.connect(path, isolation_level=None, timeout=60, check_same_thread=False))


@pytest.fixture
def go(endpoint):
    """The endpoint answers once this is set."""
    event = threading.Event()
    endpoint.script = lambda call: event.wait(90) and solve(call)
    yield event
    event.set()


def test_a_reader_never_blocks_the_writer(project, endpoint, go):
    async def watch(engine):
        with connect(project) as reader:
            reader.execute("BEGIN")
            reader.execute("SELECT * FROM rollouts").fetchone()
            go.set()
            await until(lambda: all(row.done for row in engine.reader.rollouts()))

    project.config(endpoint, num_tasks=64)
    assert start(project, watch=watch).json["rollouts"]["scored"] == 64


def is_waiting(project):
    return "another program has locked" in (project.path / "out/run.log").read_text()


def test_an_outside_write_lock_only_delays_the_run(project, endpoint, go):
    async def watch(engine):
        await until(lambda: endpoint.calls)
        with connect(project) as other:
            await asyncio.to_thread(other.execute, "BEGIN IMMEDIATE")
            go.set()
            await until(lambda: is_waiting(project))

    project.config(endpoint, num_tasks=64)
    run = start(project, watch=watch)
    assert (run.json["rollouts"]["scored"], len(endpoint.calls)) == (64, 64)
    assert "another program has locked" in run.notices[0]


@pytest.mark.long
def test_a_lock_that_is_never_released_does_not_hang_a_stop(project, endpoint, go):
    async def watch(engine):
        await until(lambda: endpoint.calls)
        await asyncio.to_thread(other().execute, "BEGIN IMMEDIATE")
        await tell(engine, "stop")
        await tell(engine, "stop")

    def other():
        return stack.enter_context(connect(project))

    project.config(endpoint)
    with ExitStack() as stack:
        run = start(project, watch=watch)
    assert (run.code, run.json["status"]) == (3, "stopped")
    go.set()
    assert resume(project).code == 0


def test_a_reader_of_a_stopped_run_does_not_cost_it_its_log(project, endpoint, caplog):
    async def watch(engine):
        assert engine.reader.query("PRAGMA journal_mode")[0][0] == "wal"

    def let_go():
        wait_for(lambda: any("has locked" in record.getMessage() for record in records))
        reader.rollback()

    project.config(endpoint)
    start(project, budget(0))
    records = caplog.records
    with connect(project) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM rollouts").fetchone()
        threading.Thread(target=let_go).start()
        assert resume(project, budget(9), watch=watch).code == 0


def from_the_future(path):
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA user_version = 99")


def with_a_bad_page(path):
    with closing(sqlite3.connect(path)) as connection:
        [(page,)] = connection.execute("SELECT rootpage FROM sqlite_master WHERE name = 'logs'")
    with path.open("r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(b"\xff" * 4096)


@pytest.mark.parametrize(
    ("harm", "named"),
    [
        (from_the_future, "newer vftui"),
        (with_a_bad_page, "is damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:20_000]), "is damaged"),
        (lambda path: path.write_text("no database " * 500), "is damaged"),
        (lambda path: path.write_text(""), "not a vftui run"),
    ],
)
def test_a_damaged_or_newer_run_is_named_and_left_alone(project, endpoint, harm, named):
    def files():
        return {path.name: path.read_bytes() for path in (project.path / "out").iterdir()}

    project.config(endpoint)
    start(project, budget(0))
    harm(project.path / "out/run.db")
    before = files()
    with pytest.raises(StoreError, match=named):
        resume(project, budget(9))
    assert files() == before


def test_a_finished_run_is_a_few_plain_files_that_reading_leaves_alone(project, endpoint):
    project.config(endpoint)
    start(project)
    assert read(project).code == 0
    names = sorted(path.name for path in (project.path / "out").iterdir())
    assert names == ["config.toml", "run.db", "run.lock", "run.log"]


@pytest.mark.skipif(not psutil.LINUX, reason="needs Linux")
def test_a_network_disk_gets_a_rollback_journal(project, endpoint, monkeypatch):
    """psutil reads the table of mounts from a folder that can be moved."""

    async def watch(engine):
        assert engine.reader.query("PRAGMA journal_mode")[0][0] == "delete"

    project.write("proc/self/mounts", f"/dev/sda / ext4 rw 0 0\nserver:/home {project.path} nfs4 rw 0 0\n")
    monkeypatch.setattr(psutil, "PROCFS_PATH", str(project.path / "proc"))
    project.config(endpoint, num_tasks=20)
    run = start(project, watch=watch)
    assert run.code == 0 and "network disk" in run.notices[0]


def test_a_run_named_after_an_unknown_user_is_not_found(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="~no-such-user"):
        find_run("~no-such-user")
