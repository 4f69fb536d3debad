"""Envs that race their agents, cut them short or leave things behind, and verdicts on a mean over several models."""

import pytest

from tests.endpoint import Fault, Reply
from tests.engine.test_envs import SOURCE, play, traces
from tests.in_process import until
from tests.resume.support import ON_HOST, resume, start, tell
from vftui.analysis.present.summary import summary_fields
from vftui.analysis.results import summarise
from vftui.core.errors import InputError
from vftui.store.reader import RunReader


@pytest.fixture(autouse=True)
def _only_a_answers(endpoint):
    endpoint.script = lambda call: Reply("Late.", delay=600) if call.model == "other" else "At once."


@pytest.mark.parametrize("limit", [1, "None"])
def test_a_race_need_not_await_the_loser_that_it_cancels(project, endpoint, limit):
    body = """
async def talk():
    async with agents.b.interaction(task) as b:
        await b.turn()
racers = [asyncio.create_task(each) for each in (agents.a.run(task), talk(), agents.b.run(task))]
_, losers = await asyncio.wait(racers, return_when=asyncio.FIRST_COMPLETED)
for each in losers:
    each.cancel()
"""
    [row] = play(project, endpoint, body, env={"max_concurrent_agents": limit}).rows
    assert (row.phase, row.reward) == ("success", 1)
    assert set(traces(project, "agent, phase")) == {("a", "success"), ("b", "cancelled")}


CUT_SHORT = """
agents.a.trainable = False
await agents.a.run(task)
late = asyncio.create_task(agents.b.run(task))
await asyncio.sleep(0)
late.cancel()
"""


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (CUT_SHORT, "Mine.run let no trainable agent finish"),
        (CUT_SHORT + "await late", "Mine awaited an asyncio task that was cancelled"),
        (
            "self.a = agents.a\nawait self.a.run(task)\ndef finalize(self, task, _): await self.a.run(task)",
            "Mine started an agent after its `run` had returned",
        ),
        (
            "async with agents.a.provision(task) as box: pass\nawait agents.a.run(task, runtime=box)",
            "the runtime has been stopped",
        ),
        ("async with agents.a.interaction(silent) as i: await i.turn([])", "an empty list"),
    ],
)
def test_a_mistake_is_named(project, endpoint, body, words):
    [row] = play(project, endpoint, body).rows
    assert (row.phase, row.error.type) == ("error", "EnvError")
    assert words in row.error.message


def test_an_episode_is_not_accepted_without_its_only_trainable_agent(project, endpoint):
    endpoint.script = lambda call: Fault.status(400) if call.model == "other" else "Fine."
    body = """
agents.a.trainable = False
await agents.a.run(task)
await agents.b.run(task)
def complete(self, episode): return True
"""
    run = play(project, endpoint, body)
    assert (run.rows[0].error.type, run.json["reward"]["mean_errors_as_zero"]) == ("ProviderError", 0)


@pytest.mark.parametrize("step", ["b.turn('Hi')", "asyncio.gather(agents.b.run(task))"])
def test_an_env_that_swallows_a_cancellation_pays_for_no_more(project, endpoint, step):
    async def watch(engine):
        await until(lambda: endpoint.calls)
        await tell(engine, "cancel", "0-0")

    body = f"""
async with agents.b.interaction(silent) as b:
    for _ in range(3):
        try:
            await {step}
        except BaseException:
            pass
"""
    [row] = play(project, endpoint, body, watch).rows
    assert (row.phase, len(endpoint.calls)) == ("cancelled", 1)


def test_a_reward_may_run_an_agent_though_one_works_at_a_time(project, endpoint):
    body = """
class Judged(vf.Task):
    @vf.reward
    async def judged(self, trace):
        return 4 + (await agents.a.run(task)).reward
await agents.a.run(Judged(task.data))
"""
    assert play(project, endpoint, body, env={"timeout": {"episode": 60}}).rows[0].reward == (5 + 1) / 2


def test_a_runtime_that_is_never_left_ends_with_its_episode(project, endpoint):
    body = """
import os
earlier = vars(self).setdefault("boxes", {})
assert not any(map(os.path.exists, earlier))
box = await (held := agents.a.provision(task)).__aenter__()
earlier[(await box.run(["pwd"])).stdout.strip()] = held
await agents.a.run(task, runtime=box)
"""
    run = play(project, endpoint, body, harness=ON_HOST, num_rollouts=2, max_concurrent=1)
    assert [row.phase for row in run.rows] == ["success", "success"]


@pytest.mark.parametrize(("prompts", "calls", "diverged"), [("new,old", 2, 0), ("new", 2, 1)])
def test_a_new_run_leaves_a_later_one_its_stored_replies(project, endpoint, prompts, calls, diverged):
    body = """
import pathlib
prompts = (pathlib.Path(__file__).parent / "prompts").read_text().split(",")
for prompt in prompts:
    await agents.a.run(task.with_data(prompt=prompt))
assert "new" in prompts
"""
    project.write("prompts", "old")
    assert play(project, endpoint, body).rows[0].phase == "error"
    project.write("prompts", prompts)
    counts = resume(project).json["rollouts"]
    assert (counts["scored"], len(endpoint.calls), counts["diverged"]) == (1, calls, diverged)


def test_a_persona_that_would_not_be_told_the_task_is_refused(project, endpoint):
    project.config(endpoint, env={"id": "user-sim", "persona": "Be rude."})
    with pytest.raises(InputError, match=r"env\.persona: should have \{scenario\}"):
        start(project)


GAME = (
    SOURCE.replace("return trace.num_turns + trace.state.bonus", "return trace.last_reply == 'Won.'").replace(
        'prompt="Begin."), self.config.task)', 'prompt=f"Game {n}"), self.config.task) for n in range(60)'
    )
    + """
        agents.b.trainable = self.config.b.max_turns is None
        await agents.a.run(task)
        await agents.b.run(task)
"""
)
B_IS_NOT_TRAINABLE = "--env.b.max-turns=1"


@pytest.mark.parametrize(
    ("flags", "code", "is_refused"),
    [([], 4, True), ([B_IS_NOT_TRAINABLE], 0, False), (["--env.b.model=test-model"], 0, False)],
)
def test_fail_under_passes_no_mean_over_several_models(project, endpoint, flags, code, is_refused):
    endpoint.script = "Won."
    project.config(endpoint, GAME, num_tasks=1, fail_under=0.5)
    run = start(project, *flags)
    with RunReader(run.folder) as reader:
        verdict = dict(summary_fields(summarise(reader)))["verdict"]
    assert (run.json["reward"]["mean"], run.code, "trainable = False" in verdict) == (
        1,
        code,
        is_refused,
    )


@pytest.mark.long
@pytest.mark.parametrize(("flags", "winners"), [([], []), ([B_IS_NOT_TRAINABLE], ["strong"])])
def test_a_mean_over_several_models_calls_a_race_off(project, endpoint, flags, winners):
    endpoint.script = lambda call: "Lost." if call.model == "weak" else "Won."
    project.config(endpoint, GAME, models=["strong", "weak"], max_concurrent=2)
    run = start(project, "--race", *flags)
    is_off = any("called off: the reward of" in each for each in run.notices)
    assert (run.json["race"]["winners"], is_off) == (winners, not winners)
