"""The environment that vftui makes for Inspect, and its list of inspect-evals' tasks."""

import ast
import os
import re
import subprocess
from pathlib import Path
from unittest import mock

import pytest

from tests.real import installs
from tests.real.needs import CHECKOUT
from vftui.tasksets.inspect.catalogue import REFUSED_EVALS
from vftui.tasksets.inspect.config import InspectConfig
from vftui.tasksets.inspect.environment import TESTED, python_of
from vftui.tasksets.inspect.packages import Packages, name_in

pytestmark = pytest.mark.usefixtures("offline")

_DOUBTFUL_KEYS = {"approval", "review", "checkpoint", "cost_limit", "early_stopping", "sentinel"}


@pytest.fixture(scope="session")
def with_an_extra(inspect_venv):
    """The environment that vftui makes for AgentDojo, beside the main one."""
    path = f"{Path(installs.uv()).parent}:{os.environ['PATH']}"
    with mock.patch.dict(os.environ, VFTUI_HOME=str(inspect_venv.parents[2]), PATH=path):
        return python_of(InspectConfig(id="inspect:inspect_evals/agentdojo")).parents[1]


@pytest.fixture
def installed(project, inspect_venv, with_an_extra):
    """A project whose user has both environments in the cache."""
    (cache := project.home / ".cache/vftui/inspect").mkdir(parents=True)
    for folder in (inspect_venv, with_an_extra):
        (cache / folder.name).symlink_to(folder)
    return project


def test_the_environment_is_compiled_and_its_commands_work(inspect_venv, with_an_extra):
    packages = Packages.of(inspect_venv / "bin/python")
    assert {name: packages.versions[name] for name in TESTED} == TESTED
    assert list(packages.site.glob("pandas/io/__pycache__/stata.*.pyc"))
    assert "deepdiff" not in packages.versions
    asked = subprocess.run([with_an_extra / "bin/email_validator", "nobody"], capture_output=True, text=True)
    assert "@-sign" in asked.stdout


def test_every_declared_extra_is_fixed_at_a_version(inspect_venv):
    packages = Packages.of(inspect_venv / "bin/python")
    fixed = set(map(name_in, (CHECKOUT / "vftui/tasksets/inspect/constraints.txt").read_text().splitlines()))
    extras = [
        packages.requirements(each["dependency"])
        for each in packages.evals().values()
        if "dependency" in each
    ]
    assert all(extras)
    [loose] = {each for extra in extras for each in extra if name_in(each) not in fixed}
    assert re.fullmatch(r"instruction-following-eval @ https://\S+/[0-9a-f]{40}\.tar\.gz", loose)


def test_the_evals_listed_as_refused_are_those_whose_source_has_an_obstacle(inspect_venv):
    """Most tasks cannot be loaded without their data, so this reads the calls of `Task`."""
    catalogue, found = Packages.of(inspect_venv / "bin/python").catalogue, {}
    for path in catalogue.rglob("*.py"):
        source = path.read_bytes()
        for node in ast.walk(ast.parse(source)) if b"inspect_ai" in source and b" Task(" in source else ():
            if isinstance(node, ast.Call) and ast.unparse(node.func) == "Task":
                given = {each.arg: ast.unparse(each.value) for each in node.keywords}
                obstacles = {f"{key}={given[key]}" for key in given.keys() & _DOUBTFUL_KEYS}
                obstacles |= set() if "scorer" in given else {"no scorer"}
                found.setdefault(path.relative_to(catalogue).parts[0], set()).update(obstacles)
    assert len(found) > 100
    refused = {name: obstacles for name, obstacles in found.items() if obstacles}
    assert refused == {"gdm_self_proliferation": {"approval='human'"}}
    by_compose_key = {"theagentcompany": "include", "threecb": "cap_add"}
    assert REFUSED_EVALS.keys() == refused.keys() | by_compose_key.keys()
    for name, key in by_compose_key.items():
        assert any(f"{key}:" in path.read_text() for path in (catalogue / name).rglob("compose.yaml"))
        assert key in REFUSED_EVALS[name]


def test_a_task_with_an_extra_runs_with_no_environment_named(installed, endpoint):
    endpoint.script = "Done."
    installed.config(
        endpoint, taskset={"id": "inspect:inspect_evals/agentdojo", "args": {"workspace": "banking"}}
    )
    result = installed.run("-n", "1")
    assert result.code == 0, result.stderr
    assert installed.rollouts()[0]["reward"] is not None


def test_a_users_environment_without_the_extra_gets_the_command(inspect_venv, caplog):
    python_of(InspectConfig(id="inspect:inspect_evals/ifeval", venv=inspect_venv))
    [warning] = caplog.messages
    assert re.search(
        r"Install with: uv pip install --python \S+ 'instruction-following-eval @ https:", warning
    )


def test_an_isolated_eval_is_refused_with_the_command(installed, endpoint):
    installed.config(endpoint, taskset={"id": "inspect:inspect_evals/livebench"})
    result = installed.run()
    assert result.code == 2
    assert "#subdirectory=packages/livebench" in result.stderr


def test_a_failed_install_says_what_to_do_and_leaves_nothing(project):
    env = {"PATH": f"{Path(installs.uv()).parent}:/usr/bin:/bin", "UV_OFFLINE": "1"}
    result = project.vftui("tasksets", "inspect", env=env)
    assert result.code == 2
    assert result.stderr.startswith(f"installing Inspect {TESTED['inspect-ai']} and inspect-evals")
    assert re.search(
        r"error: cannot install Inspect .*Try again, or pass --taskset.venv", result.stderr, re.DOTALL
    )
    assert [path.suffix for path in (project.home / ".cache/vftui/inspect").iterdir()] == [".lock"]


def test_the_list_agrees_with_the_manual(installed):
    listed = installed.vftui("tasksets", "inspect", "--json").json
    [ifeval] = [task for task in listed if task["name"] == "inspect_evals/ifeval"]
    assert (ifeval["samples"], ifeval["needs"], ifeval["refused"]) == (541, ["hub", "packages"], None)
    manual = (CHECKOUT / "docs/reference/inspect.md").read_text()
    counts = dict(
        re.findall(r"^\| (Run|Only loaded|Refused|Not loaded[^|]*) \| (\d+) \|", manual, re.MULTILINE)
    )
    assert f"inspect-evals {TESTED['inspect-evals']} lists {len(listed)} tasks" in manual
    assert sum(map(int, counts.values())) == len(listed)
    assert int(counts["Refused"]) == sum(bool(task["refused"]) for task in listed)

    shown = installed.vftui("tasksets", "inspect", "gdm_sp01")
    assert re.fullmatch(r"name .*\ngdm_sp01_e2e +1 +GDM .* refused\n", shown.stdout)
    assert "inspect_evals/gdm_sp01_e2e has a person approve tool calls" in shown.stderr
