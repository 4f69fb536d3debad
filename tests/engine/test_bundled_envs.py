"""`best-of-n`, `user-sim`, and the sample configs with several agents."""

import re
from itertools import count

import pytest
import tomli

from tests.resume.support import JUDGED, start
from tests.support import ROOT
from vftui.core.errors import InputError

SAMPLES = ROOT / "sample_configs"

TASKS = """
import vftui as vf

class Data(vf.TaskData):
    answer: str = "Paris"

class Question(vf.Task[Data]):
    @vf.reward
    async def correct(self, trace):
        return self.data.answer in trace.last_reply

class Questions(vf.Taskset[Question]):
    def load(self):
        prompt = [vf.SystemMessage(content="Be kind."), vf.UserMessage(content="Name France's {done} capital.")]
        return [Question(Data(prompt=prompt), self.config.task)]
"""
SHORTEST = """
    @vf.group_reward
    async def shortest(self, traces):
        return [len(t.last_reply) == min(len(u.last_reply) for u in traces) for t in traces]

class Questions"""
USER_SIM = {"id": "user-sim", "user": {"model": "user"}}


def contents(call):
    return [message["content"] for message in call.body["messages"]]


def run_sample(name, project, endpoint, **models):
    table = tomli.loads((SAMPLES / f"{name}.toml").read_text())
    del table["model"]
    key = "path" if "path" in table["taskset"] else "id"
    table["taskset"][key] = str(SAMPLES / table["taskset"][key])
    for role, model in models.items():
        table["env"][role]["model"] = model
    project.config(endpoint, **table)
    return start(project).json


@pytest.mark.parametrize(
    ("source", "rewards"), [(TASKS, [0, 1, 1]), (None, [0, 1, 2])], ids=["plain", "group"]
)
def test_best_of_n_compares_an_episodes_attempts(project, endpoint, source, rewards):
    replies = iter(["I believe it is Lyon.", "It is **Paris**.", "Paris."])
    endpoint.script = lambda call: next(replies)
    source = source or TASKS.replace("\nclass Questions", SHORTEST)
    project.config(endpoint, source, env={"id": "best-of-n", "n": 3})
    [row] = start(project).rows
    assert row.reward == pytest.approx(sum(rewards) / 3)
    metrics = project.sql("SELECT metrics ->> 'best', metrics ->> 'pass_at_n' FROM traces ORDER BY trace")
    assert metrics == [(reward == max(rewards), 1) for reward in rewards]


@pytest.mark.parametrize("farewell", ["###DONE###", "Thanks, that's all!\n\n**###DONE###**"])
def test_only_the_user_sees_the_prompt_and_a_judge_still_gets_it(project, endpoint, farewell):
    def script(call):
        if call.model == "user":
            return ["I need a capital.", "Of France. I'll say ###DONE### when I have it.", farewell][
                call.turn
            ]
        return "yes" if call.model == "judge" else ["Of which country?", "It is Paris."][call.turn]

    endpoint.script = script
    project.config(endpoint, TASKS, env=USER_SIM, taskset=JUDGED)
    run = start(project)
    user, assistant, judge = (
        [c for c in endpoint.calls if c.model == m] for m in ("user", "test-model", "judge")
    )
    assert "Name France's {done} capital." in contents(user[0])[0] and "Be kind" not in contents(user[0])[0]
    assert contents(assistant[0]) == ["Be kind.", "I need a capital."]
    assert (len(user), len(assistant)) == (3, 2) and "Name France's" in judge[0].prompt
    assert (run.rows[0].reward, run.rows[0].metrics["user_turns"]) == (2, 3)
    assert run.json["roles"]["user"]["usage"]["agent"]["calls"] == 3


def test_a_user_that_asks_for_nothing_is_an_error_and_no_zero(project, endpoint):
    endpoint.script = "###DONE###"
    project.config(endpoint, TASKS, env=USER_SIM)
    [row] = start(project).rows
    assert (row.reward, row.error.type, len(endpoint.calls)) == (None, "EnvError", 1)


def test_user_sim_refuses_an_assistant_that_cannot_resume(project, endpoint):
    project.config(
        endpoint, TASKS, env=USER_SIM | {"assistant": {"harness": {"id": "command", "command": "true"}}}
    )
    with pytest.raises(InputError, match="assistant"):
        start(project)


def test_the_game_sample(project, endpoint):
    def script(call):
        sticks = int(re.search(r"\d+", contents(call)[-1])[0])
        return "Hmm, I'd rather not say." if call.model == "rival" else f"With {sticks} left, I take **1**."

    endpoint.script = script
    roles = run_sample("two_players", project, endpoint, opponent="rival")["roles"]
    assert [(each["model"], each["reward"]["mean"]) for each in roles.values()] == [
        ("test-model", 1),
        ("rival", 0),
    ]


def test_the_proposer_sample(project, endpoint):
    attempts = {}

    def script(call):
        a, b = map(int, re.findall(r"\d+", call.prompt))
        if call.model != "solver":
            return f"Mia has {a} apples and picks {b} more. How many has she now?"
        return f"She has {a + b + (next(attempts.setdefault((a, b), count())) == 0)}."

    endpoint.script = script
    summary = run_sample("proposer", project, endpoint, solver="solver")
    assert (summary["reward"]["mean"], len(endpoint.calls)) == (pytest.approx(2 / 3), 4 * 4)


def test_the_user_sample(project, endpoint):
    def script(call):
        if call.model == "user":
            return "###DONE###" if call.turn else contents(call)[0].split("\n\n")[1]
        return "That is the Danube." if "river" in call.prompt else "I'm not sure, sorry."

    endpoint.script = script
    assert run_sample("model_user", project, endpoint, user="user")["reward"]["mean"] == 1 / 4
