"""`import verifiers.v1`, without verifiers."""

import importlib
import subprocess
import sys

import pytest

import vftui
from tests.in_process import run_in_process
from vftui.compat.names import exported, modules
from vftui.config.reading.load import load_config
from vftui.plugins.registry import alias_verifiers

TASKSET = """
import verifiers.v1 as vf
from verifiers.v1.trace import Trace

class Greet(vf.Task):
    @vf.reward
    async def greeted(self, trace: Trace):
        from verifiers.v1.types import content_text
        return isinstance(trace.nodes[0].message, vf.types.UserMessage) and len(content_text(trace.last_reply))

class Greetings(vf.Taskset[Greet]):
    def load(self):
        yield Greet(vf.TaskData(idx=0, prompt="Hi"), self.config.task)

__all__ = ["Greetings"]
"""


@pytest.fixture(autouse=True)
def _alias():
    alias_verifiers()
    yield
    alias_verifiers(active=False)


def test_every_name_resolves():
    for module in modules():
        assert all(getattr(importlib.import_module(module), name) is not None for name in exported(module))
    assert importlib.import_module("verifiers").v1.utils.image.image_data_url is vftui.image_data_url


def test_an_envs_time_limits_and_an_agents_share_a_name():
    from verifiers.v1.configs import agent, env

    assert vftui.EnvConfig(timeout=env.TimeoutConfig(episode=5)).timeout.episode == 5
    assert vftui.AgentConfig(timeout=agent.TimeoutConfig(rollout=7)).timeout.rollout == 7


@pytest.mark.parametrize("harness", [None, "null"])
def test_a_taskset_runs_and_is_told_of_the_default_harness(project, endpoint, capsys, harness):
    endpoint.script = "Hello"
    path = project.config(endpoint, TASKSET, **({"harness": harness} if harness else {}))
    vftui.run(path, output_dir=project.path / "out")
    assert project.rollouts()[0]["rewards"] == {"greeted": 5}
    assert capsys.readouterr().err.count("where verifiers' is bash") == (harness is None)
    assert "verifiers" not in sys.modules


def test_a_native_taskset_gets_no_notice(tmp_path):
    path = tmp_path / "native_greetings.py"
    path.write_text(TASKSET.replace("import verifiers.v1 as vf", "import vftui as vf"))
    assert load_config(None, {"model": "m", "taskset": str(path)}).notices == []


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("from verifiers.v1 import Environment", "verifiers.v1.Environment is not supported.*vftui.run"),
        ("import verifiers.v1 as vf; vf.Tasket", "Did you mean 'Taskset'"),
        ("import verifiers as vf; vf.SingleTurnEnv", "Only the v1 API"),
        ("import verifiers.envs.tool_env", "Only the v1 API"),
        ("from verifiers.v1.tasksets.lean import LeanTask", "tasksets.lean is not supported"),
        (TASKSET + "class Mine(vf.Harness):\n async def score(self): ...", "Use a @metric"),
    ],
)
async def test_what_is_not_supported_says_what_to_use(tmp_path, endpoint, source, words):
    (tmp_path / "unsupported.py").write_text(source)
    with pytest.raises(vftui.InputError, match=rf"unsupported.py:\d+: .*{words}"):
        await run_in_process(tmp_path, endpoint, taskset=str(tmp_path / "unsupported.py"))


def test_importing_vftui_does_not_turn_it_on():
    code = "import sys, vftui, vftui.cli.main; vftui.Task; assert 'vftui.compat.alias' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_code_that_never_imports_verifiers_loads_none_of_its_members():
    code = (
        "import sys; from vftui.plugins.registry import alias_verifiers; alias_verifiers(); "
        "assert 'vftui.compat.members' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
