"""Harbor's own package judges the test tasks, vftui's reading of them, and the ATIF export."""

import asyncio
import json

import pytest

from tests.endpoint import Endpoint
from tests.harbor.folders import TASKS, load
from tests.harbor.traces import SHAPES, run_every_shape
from tests.real.installs import virtualenv
from tests.real.needs import run
from tests.support import KEY
from vftui.tasksets.harbor.format.folder import TaskFolder

pytestmark = pytest.mark.usefixtures("offline")

READ_TASKS = """
import json, sys
from harbor.models.task.task import Task
from harbor.models.task.verifier_mode import task_has_any_separate_verifier

def facts(folder):
    assert Task.is_valid_dir(folder), folder
    task = Task(folder)
    config, environment = task.config, task.config.environment
    texts = [task.step_instruction(step.name) for step in config.steps or ()] or [task.instruction]
    return [
        task.name, [text.strip() for text in texts], environment.docker_image, environment.cpus,
        environment.memory_mb, environment.network_mode == "public", config.agent.timeout_sec,
        task_has_any_separate_verifier(config),
    ]

print(json.dumps([facts(folder) for folder in sys.argv[1:]]))
"""
VALIDATE = """
import json, sys
from harbor.utils.trajectory_validator import TrajectoryValidator

def errors(path):
    validator = TrajectoryValidator()
    return [] if validator.validate(path) else validator.get_errors()

print(json.dumps([errors(path) for path in sys.argv[1:]]))
"""


@pytest.fixture(scope="session")
def harbor():
    python = virtualenv("harbor", python="3.12", compiled=False) / "bin" / "python"
    return lambda code, *paths: json.loads(run("env", "HARBOR_TELEMETRY=0", python, "-c", code, *paths))


def test_harbor_accepts_the_test_tasks_and_reads_them_as_vftui_does(harbor):
    def facts(task):
        data, needs, folder = task.data, task.runtime_needs(), TaskFolder(TASKS / task.data.task_dir)
        texts = [folder.instruction(step) for step in folder.steps]
        memory, separate = needs.memory and needs.memory * 1024, bool(folder.steps[0].verifier_container)
        return [
            data.name,
            texts,
            needs.image,
            needs.cpu,
            memory,
            needs.network,
            data.timeout.harness,
            separate,
        ]

    assert harbor(READ_TASKS, *sorted(TASKS.iterdir())) == [facts(task) for task in load(path=TASKS)]


def test_harbor_validates_the_atif_export(harbor, offline, project, tmp_path, monkeypatch):
    monkeypatch.setenv("TEST_KEY", KEY)
    with Endpoint(None, key=KEY) as endpoint:
        folder = asyncio.run(run_every_shape(tmp_path, endpoint)).folder.path
    assert project.vftui("export", folder, "--format", "atif", "-o", "atif/").code == 0
    files = sorted(project.path.glob("atif/*/trajectory.json"))
    lines = project.vftui("export", folder, "--format", "atif").stdout.splitlines()
    files += [project.write(f"line{number}.json", line) for number, line in enumerate(lines)]
    assert harbor(VALIDATE, *files) == [[]] * (2 * len(SHAPES))

    # The validator does look for the images.
    next(files[2].parent.glob("images/*")).unlink()
    assert harbor(VALIDATE, files[2]) != [[]]
