"""Runs of several evals, and episodes of several agents."""

import json

import pytest

from tests.endpoint import Fault, Reply
from tests.engine.episodes import DEBATE, TASKS, check_kill_and_resume, reply
from tests.in_process import until
from tests.resume.support import resume, start, tell
from vftui.analysis.comparing.comparison import compare_runs
from vftui.analysis.export.records import atif_files
from vftui.core.errors import InputError
from vftui.store.filtering.filters import parse
from vftui.store.reader import RunReader

DEBATES = [{"env": DEBATE}]


def test_two_evals_and_an_episode_of_several_agents_survive_a_kill(project, endpoint):
    check_kill_and_resume(project, endpoint)


def test_evals_of_different_tasks_take_turns_and_each_grows_on_resume(project, endpoint):
    project.config(endpoint, max_concurrent=1, evals=[{}, {"model": "other", "taskset": {"seed": 5}}])
    run = start(project)
    assert [call.model for call in endpoint.calls] == ["test-model", "other"] * 2
    assert len({call.prompt for call in endpoint.calls}) == 4
    assert resume(project, "--num-tasks=3").json["rollouts"]["scored"] == 6
    assert [call.model for call in endpoint.calls[4:]] == ["test-model", "other"]
    resume(project, retry=["e2-1-0"])
    assert [(call.model, call.prompt) for call in endpoint.calls[6:]] == [("other", endpoint.calls[3].prompt)]
    with RunReader(run.folder) as reader:
        with pytest.raises(InputError, match="several evals"):
            compare_runs(reader, reader)
        assert compare_runs(reader, reader, parse("eval=other")).paired == 3
        models = {path: json.loads(data)["agent"]["model_name"] for path, data in atif_files(reader, None)}
    assert len(models) == 6 and all(
        (model == "other") == path.startswith("e2-") for path, model in models.items()
    )


def test_one_agents_failure_is_the_rollouts_error(project, endpoint):
    endpoint.script = lambda call: Fault.status(400) if call.model == "rival" else "answer 0"
    project.config(endpoint, TASKS, num_tasks=1, env=DEBATE | {"rival": {"model": "rival"}})
    run = start(project)
    assert [(row.phase, row.reward, row.error.type, row.error.phase) for row in run.rows] == [
        ("error", None, "ProviderError", "running")
    ]
    assert project.sql("SELECT agent FROM traces WHERE error IS NOT NULL") == [("rival",)]


def test_cancelling_an_episode_ends_each_of_its_agents(project, endpoint):
    async def watch(engine):
        await until(lambda: len(endpoint.calls) == 2)
        await tell(engine, "cancel", "0-0")

    endpoint.script = Reply("late", delay=600)
    project.config(endpoint, TASKS, num_tasks=1, evals=DEBATES)
    assert start(project, watch=watch).json["rollouts"]["cancelled"] == 1
    assert project.sql("SELECT phase FROM traces") == [("cancelled",)] * 2


def test_a_changed_reward_replays_an_episode_for_free(project, endpoint):
    endpoint.script = reply
    project.config(endpoint, TASKS, evals=DEBATES)
    assert start(project).json["reward"]["mean"] == 4 / 3
    project.write("my_tasks.py", TASKS.replace("weight=2", "weight=3"))
    assert resume(project, rerun_changed=True).json["reward"]["mean"] == 2
    assert len(endpoint.calls) == 9


def test_a_tasks_source_is_the_same_in_any_wording(project, endpoint):
    endpoint.script = "The answer is A."
    project.write("a.csv", "q,answer,A,B,C\nWhy?,A,yes,no,maybe\nHow?,B,so,thus,not\n")
    project.write("b.csv", "note,q,answer,A,B,C\nx,Why?,A,yes,no,maybe\ny,How?,B,so,thus,not\n")
    taskset = {"id": "dataset", "path": "a.csv", "prompt_field": "q", "choices_field": ["A", "B", "C"]}
    worded = {"path": str(project.path / "b.csv"), "system_prompt": "Be brief.", "shuffle_choices": True}
    worded["prompt_template"] = "Pick one. {q}\n{choices}"
    evals = [{}, {"name": "worded", "taskset": worded | {"prompt_field": "None"}}]
    project.config(endpoint, taskset=taskset, evals=evals)
    start(project)
    assert (
        project.sql("SELECT count(DISTINCT key), count(DISTINCT source) FROM tasks GROUP BY idx")
        == [(2, 1)] * 2
    )
    assert project.sql("SELECT count(DISTINCT source) FROM tasks") == [(2,)]


CHAINS = """
class Chains(Debate):
    async def run(self, task, agents):
        async def chain(name):
            reply = (await getattr(agents, name).run(task)).last_reply
            await agents.critic.run(Review(vf.TaskData(idx=0, prompt=f"Review the {name}: {reply}")))

        await asyncio.gather(chain("agent"), chain("rival"))
"""


def test_runs_that_begin_in_another_order_replay_their_own_replies(project, endpoint):
    async def script(call):
        if call.model == "test-model":  # In the replay it is the first to end.
            await until(lambda: any(each.model == "critic" for each in endpoint.calls))
        return reply(call)

    endpoint.script = script
    env = DEBATE | {"id": "my_tasks.py:Chains", "rival": {"model": "rival"}}
    project.config(endpoint, TASKS + CHAINS, num_tasks=1, env=env)
    start(project)
    project.write("my_tasks.py", TASKS.replace("return 100", "return 50").replace("=2", "=4") + CHAINS)
    run = resume(project, rerun_changed=True)
    assert (run.rows[0].attempt, len(endpoint.calls), run.json["rollouts"]["diverged"]) == (2, 4, 0)


def test_a_group_reward_is_refused_for_an_episode(project, endpoint):
    source = TASKS.replace("reward(weight=2)", "group_reward").replace(
        "correct(self, trace", "correct(self, traces"
    )
    project.config(endpoint, source, num_rollouts=2, evals=DEBATES)
    with pytest.raises(InputError, match="group reward"):
        start(project)


def test_a_harness_is_built_once(project, endpoint):
    harness = """
class Counted(vf.Harness):
    def __init__(self, config):
        super().__init__(config)
        with open("built", "a") as file:
            file.write("once")

    async def launch(self, ctx, trace):
        await ctx.chat([vf.UserMessage(content=f"Riddle 1 in {self.config.runtime.type}")])
"""
    endpoint.script = reply
    project.config(
        endpoint,
        TASKS + harness,
        num_tasks=1,
        harness={"id": "my_tasks.py:Counted", "runtime": {"type": "subprocess"}},
    )
    assert (project.run().code, (project.path / "built").read_text()) == (0, "once")
