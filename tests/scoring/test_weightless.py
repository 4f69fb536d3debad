import vftui as vf
from tests.in_process import matching, run_in_process
from vftui.core.traces.trace import TraceTask


class Weightless(vf.Task):
    @vf.metric
    async def size(self):
        return 40

    @vf.reward(weight=0)
    async def parts(self):
        return {"style": -0.5, "size": 0.25}

    @vf.group_reward(weight=0)
    async def rank(self, traces):
        return [trace.rewards["style"] + 3 for trace in traces]


async def test_a_reward_of_weight_0_keeps_its_score_as_a_metric(tmp_path, endpoint, caplog):
    endpoint.script = "Here you are."
    run = await run_in_process(tmp_path, endpoint, task=Weightless, prompts=["a"], num_rollouts=2)
    assert run.json["rewards"] == {"style": 0, "size": 0, "rank": 0}
    assert run.json["metrics"] == {"size": 40, "style": -0.5, "size/unweighted": 0.25, "rank": 3}
    assert matching(run.folder, "style=-0.5") == {1, 2}
    assert "every reward has weight 0" in caplog.text


async def test_scoring_again_keeps_a_metric_apart_from_the_reward_of_its_name():
    task = Weightless(vf.TaskData(idx=0, prompt="a"), vf.TaskConfig())
    trace = vf.Trace(
        task=TraceTask("Weightless", task.data), rewards={"size": 0, "style": 0}, metrics={"size": 9}
    )
    for _ in range(2):
        await task.score(trace)
        assert trace.metrics == {"size": 40, "style": -0.5, "size/unweighted": 0.25}
    trace.record_reward("style", 1, weight=0)
    assert (trace.metrics["style"], trace.reward) == (1, 0)
