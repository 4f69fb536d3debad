"""Harbor tasks that declare what they need, and a model whose replies a test lets go one at a time."""

import asyncio
import json

import pytest

from tests.endpoint import Endpoint
from tests.harbor.folders import copy_task
from tests.real.containers import BASE
from tests.real.harbor.test_harbor import HARNESS
from tests.support import KEY

SOLVE = "echo hello > hello.txt"


@pytest.fixture
def project(podman, project):
    project.env |= podman.env
    return project


@pytest.fixture
def model(offline):
    """It solves each task. `held` has the prompts whose replies it keeps back."""

    async def script(call):
        while call.prompt in endpoint.held:
            await asyncio.sleep(0.02)
        return SOLVE

    with Endpoint(script, key=KEY) as endpoint:
        endpoint.held = set()
        yield endpoint
        endpoint.held = set()


@pytest.fixture
def cpus(podman):
    return int(podman("info", "--format", "{{.Host.CPUs}}"))


def write_task(project, name, dockerfile=None, more="", **environment):
    """A task whose prompt is its name."""
    keys = {"workdir": "/app"} | ({} if dockerfile else {"docker_image": BASE}) | environment
    settings = "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())
    files = {"task.toml": f"[environment]\n{settings}{more}", "instruction.md": name}
    files |= {"environment/Dockerfile": dockerfile} if dockerfile else {}
    return copy_task(project.path / "tasks" / name, files=files)


def configure(project, model, taskset=None, **keys):
    project.write("agent.py", HARNESS)
    taskset = {"id": "harbor", "path": "tasks", **(taskset or {})}
    project.config(model, taskset=taskset, harness={"id": "agent.py"}, **keys)


def notes(project):
    return [note for (note,) in project.sql("SELECT note FROM rollouts ORDER BY id")]


def prompts(model):
    return [call.prompt for call in model.calls]
