"""A live run whose folder is deleted stops paying, and one whose folder is moved goes on there."""

import shutil
import threading

import psutil
import pytest

import vftui as vf
from tests.resume.support import read, start
from tests.support import solve, wait_for
from vftui.cli.launch.tui import on_exit
from vftui.control.client import Controller
from vftui.control.launch import EngineProcess, EngineSpec
from vftui.store.reader import RunReader
from vftui.store.run_folders.lookup import find_run

PLAIN_FILES = ["config.toml", "run.db", "run.lock", "run.log"]
OTHERS = dict.fromkeys([*PLAIN_FILES, "run.db-wal", "run.db-shm", "control.json"], "another run's")


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def put_another_at(path):
    path.mkdir()
    for name, text in OTHERS.items():
        (path / name).write_text(text)


def texts_in(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


@pytest.fixture
def at_third_call(project, endpoint):
    """Sets up six rollouts, one at a time, and takes what to do to their folder."""

    def arrange(act):
        def script(call):
            if call.number == 2:
                act(project.path / "out")
            return solve(call)

        endpoint.script = script
        project.config(endpoint, num_tasks=6, max_concurrent=1)

    return arrange


def replace(out):
    shutil.rmtree(out)
    put_another_at(out)


def move(out):
    out.rename(out.with_name("moved"))
    put_another_at(out)


def test_a_deleted_run_stops_paying(project, endpoint, at_third_call):
    at_third_call(shutil.rmtree)
    result = project.run()
    assert (result.code, result.json["stop_reason"], len(endpoint.calls)) == (3, "deleted", 3)
    assert "run.db was deleted" in result.stderr and "Traceback" not in result.stderr
    assert not (project.path / "out").exists()


@pytest.mark.parametrize("act", [lambda out: (out / "run.db").unlink(), replace])
def test_a_script_is_told_that_its_run_is_gone(project, endpoint, at_third_call, act):
    at_third_call(act)
    with pytest.raises(vf.InputError, match=r"run\.db was deleted or replaced"):
        vf.run(project.path / "config.toml", output_dir=project.path / "out")
    assert len(endpoint.calls) == 3
    assert act is not replace or texts_in(project.path / "out") == OTHERS


def test_a_moved_run_ends_at_its_new_path(project, endpoint, at_third_call):
    at_third_call(move)
    result = project.run()
    assert (result.code, result.json["path"], result.json["rollouts"]["scored"]) == (0, "moved", 6)
    assert names_in(project.path / "moved") == PLAIN_FILES
    assert texts_in(project.path / "out") == OTHERS
    assert (read(project, "moved").json["reward"]["mean"], len(endpoint.calls)) == (1, 6)


def test_a_script_gets_its_moved_run(project, at_third_call):
    at_third_call(move)
    vf.run(project.path / "config.toml", output_dir=project.path / "out")
    assert read(project, "moved").json["rollouts"]["scored"] == 6
    assert find_run("moved").path == (project.path / "moved").resolve()


@pytest.mark.skipif(not psutil.LINUX, reason="needs Linux")
def test_a_run_on_a_network_disk_can_be_moved_too(project, at_third_call, monkeypatch):
    project.write("proc/self/mounts", f"/dev/sda / ext4 rw 0 0\nserver:/home {project.path} nfs4 rw 0 0\n")
    monkeypatch.setattr(psutil, "PROCFS_PATH", str(project.path / "proc"))
    at_third_call(lambda out: out.rename(out.with_name("moved")))
    run = start(project)
    assert (run.code, run.json["rollouts"]["scored"]) == (0, 6) and "network disk" in run.notices[0]


@pytest.mark.parametrize(("act", "code", "status"), [(move, 0, "finished"), (replace, 3, "stopped")])
def test_the_app_follows_its_child_engine(project, endpoint, at_third_call, capsys, act, code, status):
    def act_once_watched(out):
        watched.wait(90)
        act(out)
        if act is move:
            with Controller(folder) as controller:
                seen.append((reader.info().status, controller.send("continue")))

    watched, seen = threading.Event(), []
    at_third_call(act_once_watched)
    arguments = [str(project.path / "config.toml"), f"--output-dir={project.path / 'out'}"]
    folder = EngineProcess(EngineSpec(arguments=arguments)).wait_until_started()
    with RunReader(folder) as reader:
        opened = reader.info()
        watched.set()
        wait_for(lambda: reader.info().status == status)
        [(pid,)] = reader.query("SELECT pid FROM engines")
        wait_for(lambda: not psutil.pid_exists(pid))
    assert on_exit(folder, opened, stop=True) == code
    printed = capsys.readouterr()
    assert texts_in(project.path / "out") == OTHERS
    if act is move:
        assert seen == [("running", "Continuing.")] and "moved  (finished" in printed.out
        assert names_in(project.path / "moved") == PLAIN_FILES
    else:
        assert "was deleted or replaced" in printed.err and len(endpoint.calls) == 3
