"""The checks of a user's environment for Inspect, and the listing of a task file. None of it needs Inspect."""

import logging
import os
import subprocess
import sys
import threading
import venv

import pytest

from tests.support import wait_for
from vftui.core.errors import InputError
from vftui.core.progress import showing_time
from vftui.engine.log import capture_log
from vftui.harnesses.agents.install import install_blocking
from vftui.tasksets.inspect.catalogue import file_tasks
from vftui.tasksets.inspect.config import InspectConfig
from vftui.tasksets.inspect.environment import TESTED, advice_on, python_of


def environment(folder, **versions):
    """An environment with only the records of these packages."""
    venv.create(folder, symlinks=True)
    for name, version in versions.items():
        [site] = folder.glob("lib/*/site-packages")
        (record := site / f"{name}-{version}.dist-info").mkdir()
        (record / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n")
    return folder


@pytest.mark.parametrize(
    ("versions", "message"),
    [
        ({}, r"lacks inspect-ai and openai\. Install with: uv pip install --python \S+ inspect-ai==0"),
        (
            {"inspect_ai": "0.3.99", "openai": "3"},
            rf"holds Inspect 0\.3\.99, and vftui needs {TESTED['inspect-ai']}",
        ),
    ],
)
def test_an_environment_that_cannot_serve_is_refused(tmp_path, versions, message):
    config = InspectConfig(id="inspect:some/task", venv=environment(tmp_path, **versions))
    with pytest.raises(InputError, match=f"^taskset.venv: .*{message}"):
        python_of(config)


def test_a_folder_that_is_no_environment_is_refused(tmp_path):
    with pytest.raises(InputError, match="is no virtual environment"):
        python_of(InspectConfig(id="inspect:some/task", venv=tmp_path))


def test_a_newer_inspect_is_used_with_a_warning(tmp_path, caplog):
    folder = environment(tmp_path, inspect_ai="0.3.1000", openai="3")
    with caplog.at_level(logging.WARNING):
        assert python_of(InspectConfig(id="inspect:some/task", venv=folder)) == folder / "bin/python"
    assert caplog.messages == [
        f"taskset.venv holds Inspect 0.3.1000, and vftui was tested with {TESTED['inspect-ai']}."
    ]


@pytest.mark.parametrize(
    ("crash", "advice"),
    [
        ("ModuleNotFoundError: No module named 'scipy.stats'", "holds scipy. To add it, pass --taskset.venv"),
        ("DatasetNotFoundError: Dataset 'a/b' is a gated dataset on the Hub.", "--taskset.forward_env"),
        ("FileNotFoundError: [Errno 2] No such file or directory: 'docker'", "Docker's own client"),
        ("CalledProcessError: Command '['docker', 'pull', 'a']' returned 1", "--taskset.worker subprocess"),
    ],
)
def test_a_failed_load_gets_advice(crash, advice):
    assert advice in advice_on(crash, InspectConfig(id="inspect:some/task"))


def test_another_failure_gets_none():
    assert advice_on("ValueError: level must be 1 or 2", InspectConfig(id="inspect:some/task")) == ""


def test_the_tasks_of_a_file_are_listed_without_running_it(tmp_path):
    (file := tmp_path / "mine.py").write_text(
        "raise SystemExit\n@task\ndef one():\n    'Adds.\\n\\nMore.'\n@task(name='two')\ndef other(): ...\n"
        "@solver\ndef helper(): ...\n"
    )
    assert [(task.name, task.title) for task in file_tasks(file)] == [
        (f"{file}@one", "Adds."),
        (f"{file}@two", ""),
    ]
    file.write_text("def (")
    with pytest.raises(InputError, match=r"mine\.py is not valid Python"):
        file_tasks(file)


def test_progress_reaches_the_front_end_and_is_no_notice():
    lines = []
    with capture_log(pytest.fail, lines.append), showing_time("installing it", "once"):
        pass
    assert lines[0] == "installing it (once)"


@pytest.mark.long
def test_an_install_waits_for_the_installer_of_a_killed_run(tmp_path):
    folder, go = tmp_path / "env", tmp_path / "go"
    os.mkfifo(go)
    installer = ["sh", "-c", f"touch ../began; read _ < {go}; touch ../ended"]
    code = (
        "import pathlib, sys; from vftui.harnesses.agents.install import install_blocking, run_step\n"
        f"install_blocking(pathlib.Path(sys.argv[1]), lambda partial: run_step({installer}, partial))"
    )
    with subprocess.Popen([sys.executable, "-c", code, folder]) as killed:
        wait_for((tmp_path / "began").exists)
        killed.kill()
    seen = []
    second = threading.Thread(
        target=install_blocking, args=(folder, lambda partial: seen.append((tmp_path / "ended").exists()))
    )
    second.start()
    second.join(0.3)
    go.write_text("\n")
    second.join()
    assert seen == [True]
    assert folder.is_dir()
