"""What a runtime cannot give a task is refused as the run is planned."""

import pytest

import vftui as vf
from vftui.config.plugins import HarnessConfig
from vftui.engine.plan.runtimes import RuntimePlanner, variables_of
from vftui.harnesses.null import NullHarness
from vftui.runtimes.auto import AutoRuntime


def choice(table, **fields):
    config = HarnessConfig.model_validate({"runtime": table})
    planner = RuntimePlanner(config.runtime, NullHarness(config), [])
    return planner.choice_for(vf.Task(vf.TaskData(idx=0, **fields)))[0]


@pytest.mark.parametrize(
    ("table", "fields", "problem"),
    [
        ("subprocess", {"network_allow": []}, r'cannot enforce.*"sandbox"'),
        ("subprocess", {"network_block": ["*"]}, "cannot enforce"),
        ("subprocess", {"agent_user": "dev"}, r'agent_user.*"container"'),
        ("auto", {"network_allow": ["a.test"]}, r"network_allow \(a.test\).*allow = \[\]"),
        ("auto", {"network_block": ["a.test"]}, "hosts in network_block"),
        ({"allow": ["a.test"]}, {}, "allow lists hosts"),
        ({"block": ["a.test"]}, {}, "block lists hosts"),
        ({"gpu": "A100"}, {}, "no runtime gives a GPU"),
        *((name, {}, f"no runtime '{name}'.*container") for name in ("prime", "modal", "e2b", "apptainer")),
    ],
)
def test_it_is_refused_by_name(table, fields, problem):
    with pytest.raises((vf.InputError, ValueError), match=problem):
        choice(table, **fields)


def test_a_chat_needs_no_sandbox_to_be_offline_and_blocking_all_honours_any_list():
    assert choice("auto", network_allow=[]) is AutoRuntime
    assert choice({"allow": []}, network_allow=["a.test"]) is AutoRuntime


@pytest.mark.parametrize("variables", [{"PORT": 80}, {"A B": "c"}])
def test_a_variable_that_no_shell_could_take_is_an_error(variables):
    class Mine(vf.Task):
        def runtime_env(self):
            return variables

    with pytest.raises(vf.TaskError, match=rf"Mine.runtime_env.*{next(iter(variables))}"):
        variables_of(Mine(vf.TaskData()))
