"""Retries and resumes of an eval with an env, role by role."""

import json
from collections import Counter

import pytest

from tests.endpoint import Fault
from tests.resume.support import resume, start
from vftui.core.errors import InputError

PAIR = """
import vftui as vf

class Ask(vf.Task):
    @vf.reward
    async def one(self, trace):
        return 1

class Asks(vf.Taskset[Ask]):
    def load(self):
        return [Ask(vf.TaskData(idx=0, prompt="Hi"), self.config.task)]

class PairConfig(vf.EnvConfig):
    first: vf.AgentConfig = vf.AgentConfig()
    second: vf.AgentConfig = vf.AgentConfig(model="second")
    bonus: float = 0
    is_lenient: bool = False

class Pair(vf.Env[PairConfig]):
    async def run(self, task, agents):
        await agents.first.run(task)
        await agents.second.run(task)

    async def finalize(self, task, episode):
        for trace in episode.traces:
            trace.record_reward("bonus", self.config.bonus + 0)

    def complete(self, episode):
        return episode.ok or self.config.is_lenient
"""


def calls_by_model(endpoint):
    return Counter(call.model for call in endpoint.calls)


def rule(retries, **keys):
    return {"max_retries": retries, **keys}


@pytest.mark.parametrize(
    ("env", "tries"),
    [
        ({"first": {"retries": rule(3)}}, 1),
        ({"second": {"retries": rule(1)}, "retries": rule(1)}, 3),
        ({"second": {"retries": rule(1)}, "is_lenient": True}, 2),
        (
            {
                "retries": rule(
                    5, rules=[rule(4, status_code=["5xx"]), rule(1, status_code=["4xx"], message="no+")]
                )
            },
            2,
        ),
        ({"retries": rule(5, rules=[rule(0, type="ProviderError"), rule(4)])}, 1),
    ],
)
def test_a_retry_spends_the_budget_that_covers_it_and_pays_for_no_reply_again(project, endpoint, env, tries):
    refusal = Fault.status(400, "noo")
    endpoint.script = lambda call: refusal if call.model == "second" else "Hello"
    project.config(endpoint, PAIR, env=env)
    [row] = start(project).rows
    assert calls_by_model(endpoint) == {"test-model": 1, "second": tries}
    assert row.phase == ("success" if env.get("is_lenient") else "error")


def test_a_change_to_the_env_is_named_and_costs_only_what_it_must(project, endpoint):
    endpoint.script = "Hello"
    project.config(endpoint, PAIR)
    start(project)
    resume(
        project,
        "--env.retries.max-retries=1",
        "--env.second.timeout.setup=9",
        "--env.max-concurrent-agents=2",
    )
    for flag, words in (
        ("--env.second.model=third", 'env.second.model: "second" → "third"'),
        ("--env.second.harness=bash", "env.second.harness.id"),
        ("--env.first.sampling.temperature=1", "env.first.sampling.temperature"),
        ("--env.first.max-turns=1", "env.first.max_turns"),
    ):
        with pytest.raises(InputError, match=words):
            resume(project, flag)
    assert resume(project, "--env.bonus=2", "--env.first.max-turns=4", rerun_changed=True).rows[0].reward == 3
    project.write("my_tasks.py", PAIR.replace("+ 0", "+ 10"))
    with pytest.raises(InputError, match=r"Pair\.finalize changed"):
        resume(project)
    assert resume(project, rerun_changed=True).rows[0].reward == 13
    assert calls_by_model(endpoint) == {"test-model": 1, "second": 1}
    resume(project, "--env.second.model=third", rerun_changed=True)
    assert calls_by_model(endpoint)["third"] == 1


@pytest.mark.long
def test_check_tries_the_model_of_each_role(project, endpoint):
    endpoint.script = "Hello"
    project.config(endpoint, PAIR)
    found = json.loads(project.vftui("check", "config.toml", "--json").stdout)["endpoints"]
    assert [(each["agent"], each["model"]) for each in found] == [
        ("first", "test-model"),
        ("second", "second"),
    ]
    assert calls_by_model(endpoint).keys() == {"test-model", "second"}


def test_two_roles_with_one_model_are_priced_apart(project, endpoint):
    endpoint.script = "Hello"
    project.config(endpoint, PAIR, env={"second": {"model": "test-model"}})
    start(project)
    costs = "SELECT cost_usd FROM calls ORDER BY trace"
    [first, second] = project.sql(costs)
    assert first == second != (0,)
    resume(project, "--env.second.client.price.input=0", "--env.second.client.price.output=0", reprice=True)
    assert project.sql(costs) == [first, (0,)]
