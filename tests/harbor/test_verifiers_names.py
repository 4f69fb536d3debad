"""What verifiers 0.4 has for Harbor tasks either works or is refused by name."""

import pytest

import vftui as vf
from tests.harbor.folders import copy_task
from vftui.config.reading.load import load_config
from vftui.tasksets.harbor import HarborConfig, HarborEnvConfig, HarborTask, HarborTaskset


def load(**keys):
    return load_config(None, {"model": "m", **keys, "taskset": {"id": "harbor", **keys.get("taskset", {})}})


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ({"env": {"trust_compose": True}}, "trust_compose.*allow_compose"),
        ({"env": {"verifier": {"retries": 5}}}, "retries is not supported"),
        ({"env": {"verifier": {"env": {"A": "b"}}}}, r"\[verifier.env\]"),
        ({"taskset": {"ignore_separate_verifier": True}}, "ignore_separate_verifier.*Remove it"),
        ({"taskset": {"task": {"mcp_servers": [{"name": "a"}]}}}, "mcp_servers.*task.toml"),
    ],
)
def test_a_key_is_refused(keys, problem):
    with pytest.raises(vf.InputError, match=problem):
        load(**keys)


def test_the_defaults_that_verifiers_saves_are_taken():
    config = load(env={"trust_compose": False, "verifier": {"retries": 2}})
    assert isinstance(config.env, HarborEnvConfig)
    assert load().env is None


def test_a_task_has_its_reward_key_and_artifacts_and_no_field_that_is_not_read(tmp_path):
    folder = copy_task(tmp_path / "one", files={"task.toml": "artifacts = ['/app/out']"})
    config = HarborConfig(path=str(folder), task={"reward_key": "style"}, artifact_max_bytes=9)
    [task] = HarborTaskset(config).load()
    assert (task.data.options.reward_key, task.data.artifact_max_bytes) == ("style", 9)
    assert [(each.source, each.required) for each in task.data.declared_artifacts()] == [("/app/out", False)]
    with pytest.raises(vf.TaskError, match=r"HarborData.env.*runtime_env"):
        task.with_data(env={"A": "b"}).runtime_needs()


def test_a_step_of_verifiers_grading_is_refused_unless_it_is_the_classes_own_helper():
    async def solved(self, runtime):
        return await self.run_verifier(runtime)

    async def helper(self, runtime):
        return 1

    for members in ({"solved": solved}, {"run_verifier": helper}):
        with pytest.raises(TypeError, match=r"HarborTask.run_verifier is not supported"):
            type("Mine", (HarborTask,), members)
    assert type("Mine", (HarborTask,), {"solved": solved, "run_verifier": helper}).run_verifier is helper
