"""A reward's score and weight, scores of None, and what a trace tells each generation."""

import copy
import json
import pickle

import pytest

import vftui as vf
from tests.in_process import run_in_process
from vftui.core.clock import OutOfTime
from vftui.core.traces.graph import MessageNode
from vftui.core.traces.trace import TraceTask


def new_trace(generation):
    return vf.Trace(task=TraceTask("Task", vf.TaskData(prompt="Hi"), generation))


def test_a_reward_is_still_a_weighted_float():
    trace = new_trace("0.2")
    trace.record_reward("right", 1, weight=0.5)
    trace.record_reward("style", 0, weight=2)
    trace.rewards["bonus"] = 2
    assert json.dumps(trace.rewards) == '{"right": 0.5, "style": 0.0, "bonus": 2.0}'
    assert f"{trace.rewards}" == "{'right': 0.5, 'style': 0.0, 'bonus': 2.0}"
    assert not trace.rewards["style"]
    trace.rewards["bonus"] *= 2
    assert (trace.reward, trace.scores()["right"], trace.scores()["bonus"]) == (4.5, (1, 0.5), (4, 1))


@pytest.mark.parametrize("generation", ["0.2", "0.4"])
def test_a_weight_can_be_changed(generation):
    trace = new_trace(generation)
    trace.record_reward("right", 3)
    held = trace.rewards["right"]
    for weight in (0.5, 0, 2):
        held.weight = weight
        assert trace.rewards["right"] == trace.rewards["right"].value == trace.reward == 3 * weight
    for other in (trace.model_copy(deep=True), pickle.loads(pickle.dumps(trace)), copy.deepcopy(trace)):
        other.rewards["right"].score = 1
        assert (other.reward, trace.reward) == (2, 6)
    with pytest.raises(vf.TaskError, match="finite"):
        held.weight = float("nan")


def test_each_generation_has_its_own_meanings():
    told = {}
    for generation in ("0.2", "0.4"):
        trace = new_trace(generation)
        trace.nodes = [
            MessageNode(parent=None, message=vf.UserMessage(content="Hi")),
            *(
                MessageNode(parent=0, message=vf.ToolMessage(tool_call_id="a", content=text))
                for text in ("first", "second")
            ),
        ]
        trace.record_reward("right", 0)
        trace.stop("harness_timeout")
        assert (trace.stored_stop, trace.is_cut_short, trace.is_timeout) == ("harness_timeout", True, True)
        results = [message.content for message in trace.tool_messages]
        record = json.loads(trace.model_dump_json(include={"rewards", "stop_condition"}))
        told[generation] = bool(trace.rewards["right"]), results, trace.tools, trace.is_truncated, record
    old = {"rewards": {"right": 0}, "stop_condition": "harness_timeout"}
    new = {"rewards": {"right": {"score": 0, "weight": 1}}, "stop_condition": "agent_timeout"}
    assert told == {
        "0.2": (False, ["second"], None, True, old),
        "0.4": (True, ["first", "second"], [], False, new),
    }


def test_the_name_of_a_failure():
    failed, late = new_trace("0.4"), new_trace("0.4")
    failed.record_error(vf.ProviderError("down"))
    assert (failed.stop_condition, failed.stored_stop, failed.is_timeout) == (
        "provider_error",
        "error",
        False,
    )
    late.stop("agent_completed")
    error = vf.TaskError("scoring timed out")
    error.__context__ = OutOfTime(1, False, False)
    late.capture_error(error, "scoring")
    assert (late.stop_condition, late.is_timeout, late.last_error.type) == (
        "scoring_timeout",
        True,
        "TaskError",
    )


class Sometimes(vf.Task):
    @vf.metric
    def digits(self, task):
        return 4 if task.prompt == "sum" else None

    @vf.reward(weight=0.5)
    def exact(self, task) -> float | None:
        return 1 if task.prompt == "sum" else None

    @vf.reward
    def polite(self, task, trace):
        trace.metrics["unused"] = trace.rewards["unused"] = None
        if task.prompt != "forgotten":
            return 0.25


async def test_none_counts_in_no_mean_and_a_missing_return_is_an_error(tmp_path, endpoint):
    endpoint.script = "Here you are."
    run = await run_in_process(tmp_path, endpoint, task=Sometimes, prompts=["sum", "poem", "forgotten"])
    assert [row.reward for row in run.rows] == [0.75, 0.25, None]
    assert "-> float | None" in run.rows[2].error.message
    assert run.traces[1].scores() == {"polite": (0.25, 1)}
    assert (run.json["metrics"], run.json["reward"]["mean"]) == ({"digits": 4}, 0.5)
    assert run.json["rewards"] == {"exact": 0.5, "polite": 0.25}


async def test_a_reward_that_is_only_missing_counts_as_zero_in_its_mean(tmp_path, endpoint):
    class Tabled(vf.Task):
        @vf.reward
        def parts(self, task):
            return {"base": 1} | {"a": {"bonus": 1}, "b": {}}[task.prompt]

    endpoint.script = "Here you are."
    run = await run_in_process(tmp_path, endpoint, task=Tabled, prompts=["a", "b"])
    assert run.json["rewards"] == {"base": 1, "bonus": 0.5}


async def test_a_rollout_to_which_no_reward_applies_is_outside_the_mean(tmp_path, endpoint):
    class OnlySums(vf.Task):
        exact = Sometimes.exact

    endpoint.script = "Here you are."
    run = await run_in_process(tmp_path, endpoint, task=OnlySums, prompts=["sum", "poem"])
    assert ([row.reward for row in run.rows], run.json["reward"]["mean"]) == ([0.5, None], 0.5)


async def test_verifiers_04_finds_none_for_what_is_not_scored_yet():
    class Reading(vf.Task):
        @vf.metric
        def seen(self, trace):
            return {"unscored": trace.rewards["late"] is None}

        @vf.reward
        def late(self):
            return 1

    await Reading(vf.TaskData()).score(trace := new_trace("0.4"))
    assert (trace.metrics, trace.rewards) == ({"unscored": 1}, {"late": 1})
