"""What an Inspect sample's sandbox asks of the runtime, and what it may not."""

import json
import sys
from pathlib import Path

import pytest

from vftui.config.run import RunConfig
from vftui.core.errors import InputError
from vftui.engine.plan.runtimes import private_paths
from vftui.runtimes.sandbox.layout import HOME
from vftui.tasksets.hosting.sandbox import Program, Sandbox
from vftui.tasksets.inspect.config import InspectConfig
from vftui.tasksets.inspect.sandbox.needs import SampleSandbox, needs_of
from vftui.tasksets.inspect.taskset import InspectTaskset


@pytest.fixture
def read(tmp_path):
    """The needs of a Compose file beside a task, whose default service has these keys."""
    (tmp_path / "task").mkdir()

    def read(service=(), others=(), described=(), **keys):
        services = {"default": {"image": "debian", **dict(service)}, **dict(others)}
        fields = {"kind": "compose", "path": f"{tmp_path}/task/compose.yaml"}
        sandbox = SampleSandbox(**fields | {"text": json.dumps({"services": services})} | dict(described))
        config = InspectConfig(id=f"inspect:{tmp_path}/task/task.py", **keys)
        return needs_of(sandbox, config, {Path(HOME): tmp_path / "worker"})

    return read


def test_the_marked_service_is_the_default_and_keeps_its_images_command(read):
    project = read(
        others={"main": {"image": "a"}, "box": {"image": "b", "x-default": True, "x-local": True}}
    ).compose

    assert (project.main, project.never_pulled) == ("box", ["box"])
    assert {name: one.command for name, one in project.file.services.items()} == dict.fromkeys(
        ["default", "main", "box"]
    )


def test_only_a_compose_file_or_a_local_sandbox_may_have_the_network(read, tmp_path):
    for name in ("Dockerfile", "other.Dockerfile"):
        (tmp_path / "task" / name).touch()
    usual, other = (
        read(described={"kind": "dockerfile", "path": f"{tmp_path}/task/{name}"})
        for name in ("Dockerfile", "other.Dockerfile")
    )

    assert (usual.build, usual.network, usual.compose) == (tmp_path / "task", False, None)
    [service] = other.compose.file.services.values()
    assert (service.build.dockerfile, service.network_mode) == (f"{tmp_path}/task/other.Dockerfile", "none")
    kinds = ("default", "local", "compose")
    assert [read(described={"kind": kind}).network for kind in kinds] == [False, None, None]


def test_a_file_that_the_task_has_generated_is_found_in_the_workers_home(read, tmp_path):
    (made := tmp_path / "worker/.cache/made").mkdir(parents=True)
    (made / "Dockerfile").touch()

    for context in (".", "/home/sandbox/.cache/made"):
        needs = read({"build": context}, described={"path": "/home/sandbox/.cache/made/compose.yaml"})
        assert needs.compose.file.services["default"].build.context == str(made)


@pytest.mark.parametrize(
    ("service", "described", "message"),
    [
        ({"privileged": True}, {}, 'add "privileged" to taskset.allow_compose'),
        ({"volumes": ["/etc:/host:ro"]}, {}, "/etc is outside the task's folder"),
        ({"volumes": ["/etc:/host:ro"]}, {"package": "/"}, "/etc is outside the task's folder"),
        ({"volumes": ["./gone:/gone:ro"]}, {}, "there is no .*/task/gone"),
        ({"build": "."}, {}, "there is no .*/task/Dockerfile"),
        ({"image": None}, {}, "services.default.image is missing"),
        ({"gpus": "all"}, {}, "services.default.gpus is a key that vftui does not support"),
        ({}, {"text": "services: {box: {image: a}}"}, "no service is named default"),
    ],
)
def test_a_refusal_names_the_file_and_the_key(read, service, described, message):
    with pytest.raises(InputError, match=f"task/compose.yaml: .*{message}"):
        read(service, described=described)


def test_a_task_in_the_home_folder_may_not_mount_it(read, tmp_path, monkeypatch):
    monkeypatch.setattr(Path, "home", lambda: tmp_path / "task")

    with pytest.raises(InputError, match="outside the task's folder"):
        read({"volumes": [".:/home"]})


def test_the_users_variables_need_allow_env_also_in_a_dot_env_file(read, tmp_path, monkeypatch):
    monkeypatch.setenv("IN_THE_SHELL", "from the shell")
    (tmp_path / "task/.env").write_text("IN_THE_FILE=from the file\n")

    for name, value in (("IN_THE_SHELL", "from the shell"), ("IN_THE_FILE", "from the file")):
        service = {"environment": {"KEY": f"${{{name}}}"}}
        with pytest.raises(InputError, match=f"{name}.*taskset.allow_env"):
            read(service)
        assert read(service, allow_env=[name]).compose.file.services["default"].environment == {"KEY": value}


def test_an_image_is_built_from_the_workers_copy_which_has_only_what_it_could_read(tmp_path):
    (folder := tmp_path / "task").mkdir()
    for name in ("task.py", "Dockerfile", ".env"):
        (folder / name).write_text("old")
    program = Program(
        name="inspect", python=Path(sys.executable), script=Path(__file__), forward_env=(), project=folder
    )
    worker = Sandbox(None, [], ())
    (tmp_path / "other").mkdir()

    assert not worker.copy_for(program, tmp_path / "other/file")
    assert worker.copy_for(program, folder / "Dockerfile")

    copy = worker.copies[folder]
    assert sorted(path.name for path in copy.iterdir()) == ["Dockerfile", "task.py"]
    sandbox = SampleSandbox(kind="dockerfile", path=f"{folder}/Dockerfile")
    assert (
        needs_of(sandbox, InspectConfig(id=f"inspect:{folder}/task.py"), worker.copies).build
        == copy.resolve()
    )
    del worker
    assert not copy.exists()


def test_the_models_sandbox_hides_the_tasks_folder_and_mounts_inside_the_system():
    config = InspectConfig(id="inspect:/usr/src/bench/task.py@task", mounts=[Path("/usr/share/answers")])

    hidden = private_paths(RunConfig.model_construct(taskset=config), InspectTaskset(config))

    assert {Path("/usr/src/bench"), Path("/usr/share/answers")} <= {*hidden}
